"""Spark Connect with the restrictions of serverless compute, from a Python client without a JVM."""

import json
import os
import re
import shutil

import workload
import yaml
from processes import (
    LAKEPREP_ENVIRONMENT,
    PLATFORMS_DIRECTORY,
    ROOT,
    ensure_python,
    run_to_completion,
)

import lakeprep

SERVERLESS_ENVIRONMENT = {"PYTHONPATH": os.pathsep.join([str(PLATFORMS_DIRECTORY), *LAKEPREP_ENVIRONMENT.values()])}


def execute_notebook(name, directory, setup="", **variables):
    """Run notebook `name` in Jupyter after a `setup` cell, and return the text output of each code cell."""
    notebook = json.loads((ROOT / "notebooks" / name).read_text())
    first_cell = next(cell for cell in notebook["cells"] if cell["cell_type"] == "code")
    notebook["cells"].insert(0, first_cell | {"id": "setup", "source": f"import serverless\n{setup}"})
    copy = directory / "notebooks" / name
    copy.parent.mkdir(exist_ok=True)
    copy.write_text(json.dumps(notebook))
    shutil.copytree(ROOT / "conf", directory / "conf", dirs_exist_ok=True)
    bin_directory = ensure_python("client").parent
    run_to_completion(
        [bin_directory / "jupyter-execute", "--inplace", "--startup_timeout=600", copy],
        copy.with_suffix(".log"),
        JUPYTER_DATA_DIR=directory,
        IPYTHONDIR=directory,
        TMPDIR=directory,
        **SERVERLESS_ENVIRONMENT | variables,
    )
    cells = [cell for cell in json.loads(copy.read_text())["cells"][1:] if cell["cell_type"] == "code"]
    return ["".join("".join(x.get("text") or x["data"]["text/plain"]) for x in cell["outputs"]) for cell in cells]


def test_catalog_output_matches_local_mode_for_every_step(address, warehouse, sources, local_results, tmp_path):
    shutil.copy(PLATFORMS_DIRECTORY / "suite.json", tmp_path)
    for name in ("every_step.yaml", "later.yaml"):
        recipe = yaml.safe_load((PLATFORMS_DIRECTORY / name).read_text())
        recipe["output"] = {"table": "spark_catalog.default.prepared", "files": "${out}"}
        (tmp_path / name).write_text(yaml.safe_dump(recipe, sort_keys=False))
    commands = workload.build_commands(sources, tmp_path, tmp_path, "spark_catalog.default.prepared")
    remote = json.dumps([[*arguments, "--remote", address] for arguments in commands])
    (tmp_path / "main.py").write_text("import serverless, commands")
    command = [ensure_python("client"), "main.py", remote]
    run_to_completion(command, tmp_path / "commands.log", **SERVERLESS_ENVIRONMENT)

    (tmp_path / "table/data").symlink_to(warehouse / "prepared")
    for role in ("splits", "folds", "rejected", "runs"):
        (tmp_path / "table" / role).symlink_to(warehouse / f"prepared_{role}")
    workload.assert_same_results(tmp_path, local_results)


def test_tour_notebook_shows_splits_report_and_fitted_values(address, tmp_path):
    *_, counts, report, parameters, record = execute_notebook("tour.ipynb", tmp_path, SPARK_REMOTE=address)
    assert re.search(r"\| +1\| +5\|", counts)
    assert report.startswith("Report(")
    assert "impute" in parameters
    assert "'channel_web': 1" in record


def test_model_notebook_scores_new_customers_with_registered_model(address, tmp_path):
    *_, score, lineage, scored = execute_notebook("model.ipynb", tmp_path, SPARK_REMOTE=address)
    assert float(re.search(r"Test AUC: (\S+)", score)[1]) > 0.7
    assert "'lakeprep.version': '0'" in lineage
    assert "Scored 600 customers, 50 of them new." in scored


def test_serving_notebook_loads_output_of_job_notebook(address, warehouse, tmp_path):
    workload.build_orders().to_parquet(tmp_path / "orders.parquet", coerce_timestamps="us")
    widgets = {"source": "orders", "table": "orders_prepared", "files": f"{tmp_path}/out", "end": "2024-07-03"}
    widget_setup = f"dbutils = serverless.build_dbutils_stub({widgets})"
    source_setup = (
        "from lakeprep.session import get_session\n"
        f"get_session().read.parquet('{tmp_path}/orders.parquet').write.format('delta').saveAsTable('orders')"
    )
    databricks = {"SPARK_REMOTE": address, "DATABRICKS_RUNTIME_VERSION": "client.4.0"}
    result = json.loads(execute_notebook("job.ipynb", tmp_path, f"{source_setup}\n{widget_setup}", **databricks)[-1])

    fitted = lakeprep.load(tmp_path / "out/latest/fitted.json")
    assert (result["run_id"], result["rows"]["published"]) == (fitted.run_id, 200)
    assert list(workload.read_table(warehouse / "orders_prepared", "order_id").order_id) == list(range(200))

    features, record, _ = execute_notebook("serving.ipynb", tmp_path, widget_setup)
    assert re.findall(r"\w+", features) == fitted.features
    assert "'channel_web': 0" in record


def test_bundle_matches_databricks_models_and_notebook_widgets(tmp_path):
    bundle = yaml.safe_load((ROOT / "databricks.yml").read_text())
    job = bundle["resources"]["jobs"]["prepare_orders"]
    parse = "import json, sys; from databricks.bundles.jobs import Job; Job.from_dict(json.loads(sys.argv[1]))"
    command = [ensure_python("client"), "-c", parse]
    run_to_completion([*command, json.dumps(job)], tmp_path / "job.log")
    run_to_completion([*command, json.dumps(job | {"taks": []})], tmp_path / "bad.log", exit_code=1)

    assert set(re.findall(r"\$\{var\.(\w+)", json.dumps(job))) == set(bundle["variables"])
    notebook = json.loads((ROOT / job["tasks"][0]["notebook_task"]["notebook_path"]).read_text())
    widgets = re.findall(r'^ +"(\w+)": ', "".join(notebook["cells"][1]["source"]), re.MULTILINE)
    assert {"recipe", *(parameter["name"] for parameter in job["parameters"])} == set(widgets)
