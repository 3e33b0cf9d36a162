"""Installs and runs lakeprep outside the checkout. Run with `make test-installed`."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
README_RECIPE = re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("user"), np.random.default_rng(0)
    orders = pd.DataFrame({"order_id": range(200), "customer_id": rng.integers(0, 20, 200), "updated_at": 1})
    orders = orders.assign(label=rng.choice(["no", "yes"], 200), amount=rng.normal(size=200))
    customers = pd.DataFrame({"customer_id": range(20), "region": ["a", "b", "c", "a", None] * 4})
    (directory / "data/orders").mkdir(parents=True)
    orders.to_parquet(directory / "data/orders/part.parquet")
    customers.to_csv(directory / "data/customers.csv", index=False, na_rep="?")
    orders.merge(customers).sort_values("order_id").to_csv(directory / "rows.csv", index=False)
    (directory / "recipe.yaml").write_text(README_RECIPE.replace("{path: out/orders}", '"${out}"'))
    return directory


def run_command(directory, *command, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYSPARK"))}
    process = subprocess.run(command, cwd=directory, env=inherited | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def install_in_venv(directory, name, requirement, python=sys.executable):
    """Install the newest releases that `requirement` allows, and return the bin directory."""
    run_command(directory, python, "-m", "venv", name)
    run_command(directory, find_uv_bin(), "pip", "install", "--python", name, requirement)
    return directory / name / "bin"


def read_table(path):
    rows = DeltaTable(str(path)).to_pandas(engine="datafusion")
    return rows.drop(columns="run_id").set_index("order_id").sort_index()


@pytest.fixture(scope="module")
def wheel(directory):
    run_command(directory, "git", "clone", ROOT, "clone")
    run_command(directory, sys.executable, "-m", "build", "--outdir", "dist", "clone")
    return next((directory / "dist").glob("*.whl"))


@pytest.fixture(scope="module")
def spark_bin(directory, wheel):
    bin_directory = install_in_venv(directory, "full", f"{wheel}[spark]")
    process = run_command(directory, bin_directory / "lakeprep", "run", "recipe.yaml", "--param", "out=wheel", "--json")
    assert json.loads(process.stdout)["rows"]["published"] == 200
    assert [line.split()[-1] for line in process.stderr.splitlines()] == ["read", "split", "fit", "validate", "publish"]
    assert list(bin_directory.parent.rglob("lakeprep/conf/suites/flights.json"))
    return bin_directory


@pytest.mark.extended
def test_spark_submit_matches_wheel_output_after_git_install(directory, spark_bin):
    run_command(directory, spark_bin / "pip", "uninstall", "--yes", "lakeprep")
    run_command(directory, spark_bin / "pip", "install", f"lakeprep[spark] @ git+file://localhost{ROOT}")
    spark = version("pyspark").rpartition(".")[0]
    submit = [spark_bin / "spark-submit", "--packages", f"io.delta:delta-spark_{spark}_2.13:{version('delta-spark')}"]
    submit += ["--properties-file", ROOT / "conf/spark-defaults.conf", "--conf", "spark.ui.enabled=false"]
    environment = {"PATH": f"{spark_bin}{os.pathsep}{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
    run_command(directory, *submit, ROOT / "jobs/prepare.py", "recipe.yaml", "--param", "out=submitted", **environment)
    run_command(directory, *submit, ROOT / "jobs/apply.py", "submitted", "rows.csv", "applied", **environment)
    expected = read_table(directory / "wheel/data")
    pd.testing.assert_frame_equal(read_table(directory / "submitted/data"), expected)
    pd.testing.assert_frame_equal(read_table(directory / "applied"), expected.drop(columns=["split", "sample_weight"]))


@pytest.fixture(scope="module")
def serving_bin(directory, wheel):
    if not (python := shutil.which("python3.15")):
        pytest.skip("python3.15 is not on PATH")
    return install_in_venv(directory, "plain", str(wheel), python)


@pytest.mark.parametrize("command", [["run", "recipe.yaml"], ["validate", "wheel"]])
def test_command_names_missing_great_expectations_on_python_315(directory, serving_bin, command):
    process = subprocess.run([serving_bin / "lakeprep", *command], cwd=directory, capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.startswith("error: This command needs Great Expectations")


def test_serving_matches_published_table_without_spark_or_java(directory, serving_bin, spark_bin):
    code = (
        "import importlib.util, lakeprep, pandas; assert not importlib.util.find_spec('pyspark');"
        "lakeprep.load('wheel').transform(pandas.read_csv('rows.csv')).to_parquet('served.parquet')"
    )
    run_command(directory, serving_bin / "python", "-c", code, PATH="", JAVA_HOME="")
    served = pd.read_parquet(directory / "served.parquet")
    np.testing.assert_allclose(served, read_table(directory / "wheel/data")[served.columns], atol=1e-9)


def test_sail_extra_matches_spark_output_without_java(directory, wheel, spark_bin):
    command = [install_in_venv(directory, "native", f"{wheel}[sail]") / "lakeprep", "run", "recipe.yaml"]
    process = run_command(directory, *command, "--param", "out=sail", "--engine", "sail", PATH="", JAVA_HOME="")
    assert "Warning" not in process.stderr
    pd.testing.assert_frame_equal(read_table(directory / "sail/data"), read_table(directory / "wheel/data"), rtol=1e-9)


def test_run_prints_one_line_error_without_java(directory, spark_bin):
    command = [spark_bin / "lakeprep", "run", "recipe.yaml", "--param", "out=none"]
    process = subprocess.run(command, cwd=directory, env={"PATH": ""}, capture_output=True, text=True)
    assert process.returncode == 2
    assert process.stderr.startswith("error: Spark needs Java 17")
    assert process.stderr.count("\n") == 1
