PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INSTALL_OPTIONS := install --quiet --disable-pip-version-check --constraint constraints.txt

# Small Spark jobs keep one core busy, so two parts run side by side, without BLAS threads that compete for it.
IN_PARALLEL := OMP_NUM_THREADS=1 $(MAKE) --no-print-directory --jobs=2
MARKERS := not extended
PYTEST := $(BIN)/pytest --quiet -m '$(MARKERS)'

.PHONY: demo test test-spark test-sail test-quick test-installed test-extended lint prerequisites
.PHONY: test-platforms test-platform-results test-platform-operation platform-environments

demo: .venv/installed
	$(BIN)/lakeprep demo

test: .venv-sail/installed
	+@$(IN_PARALLEL) test-spark test-sail

test-spark: .venv-sail/installed
	$(PYTEST) --engine spark

test-sail: .venv-sail/installed
	.venv-sail/bin/python -m pytest --quiet --engine sail

test-quick: .venv-sail/installed
	.venv-sail/bin/python -m pytest --quiet --engine sail -m 'not slow and not engine_independent'

test-installed: .venv/installed
	$(PYTEST) tests/installed

test-platforms: .venv-sail/installed
	+@$(IN_PARALLEL) test-platform-results test-platform-operation

# These share the fixture that has local mode's results.
COMPARED_TESTS := $(addprefix tests/platforms/test_,cluster.py databricks.py remote_storage.py versions.py)

test-platform-results: .venv-sail/installed
	$(PYTEST) $(COMPARED_TESTS)

test-platform-operation: .venv-sail/installed
	$(PYTEST) tests/platforms $(addprefix --ignore=,$(COMPARED_TESTS))

test-extended: .venv-sail/installed
	+@$(IN_PARALLEL) --keep-going MARKERS=extended test-platform-results test-platform-operation test-spark test-installed

platform-environments: .venv/installed
	$(BIN)/python tests/platforms/processes.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Checked before the long installation.
prerequisites:
	@$(PYTHON) -c '' 2>/dev/null || { echo "$(PYTHON) is not on PATH: install it (uv python install \
	$(PYTHON_VERSION), or brew install python@$(PYTHON_VERSION)), or pass PYTHON=/path/to/python." >&2; exit 1; }
	@PYTHONPATH=lib $(PYTHON) -m lakeprep.engine.java

# imbalanced-learn, a reference in the tests, runs on scikit-learn 1.10, but sklearn-compat's metadata forbids it.
.venv/installed: setup.py constraints.txt .python-version | prerequisites
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip $(INSTALL_OPTIONS) --editable '.[spark,demo,mlflow,onnx,dev]'
	$(BIN)/pip $(INSTALL_OPTIONS) --no-deps imbalanced-learn sklearn-compat
	touch $@

# Sail needs an older pyspark than .venv has. This environment adds both, and shares .venv's other packages.
.venv-sail/installed: .venv/installed
	$(PYTHON) -m venv --clear --without-pip .venv-sail
	$(BIN)/pip --python .venv-sail $(INSTALL_OPTIONS) --no-deps pysail pyspark-client
	echo "import site; site.addsitedir('$$(echo "$(CURDIR)"/.venv/lib/*/site-packages)')" \
		> "$$(echo .venv-sail/lib/*/site-packages)/shared.pth"
	touch $@
