"""jobs/airflow_dag.py in Airflow 3, whose tasks start real spark-submit jobs."""

import json
from importlib.metadata import version

import pandas as pd
import pytest
import workload
from processes import PLATFORMS_DIRECTORY, ROOT, ensure_python, run_to_completion, write_spark_defaults

import lakeprep
from lakeprep.engine.local_jvm import fetch_delta_jars


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory, all_orders = tmp_path_factory.mktemp("airflow"), workload.build_orders()
    for name, rows in (("orders", all_orders), ("new_orders/2024-07-02", all_orders[:30].drop(columns="returned"))):
        (directory / "data" / name).mkdir(parents=True)
        rows.to_csv(directory / "data" / name / "part.csv", index=False)
    return directory


@pytest.fixture(scope="module")
def run_dag(directory, lakeprep_zip):
    # Delta's jars come only from the DAG's packages, and the jobs have to enable it themselves.
    settings = {"spark.submit.pyFiles": lakeprep_zip, "spark.jars.ivy": fetch_delta_jars()[0].parents[1]}
    spark_release = version("pyspark").rpartition(".")[0]
    delta_package = f"io.delta:delta-spark_{spark_release}_2.13:{version('delta-spark')}"
    variables = write_spark_defaults(directory, [], settings) | {
        "AIRFLOW_VAR_LAKEPREP_PACKAGES": delta_package,
        "PYSPARK_PYTHON": ensure_python("client"),
        "PYTHONPATH": ROOT / "jobs",
        "AIRFLOW_HOME": directory,
        "AIRFLOW__CORE__DAGS_FOLDER": ROOT / "jobs",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": 1,
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": 600,
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        "AIRFLOW_VAR_LAKEPREP_DATA": directory / "data",
        "AIRFLOW_VAR_LAKEPREP_OUT": directory / "out",
    }
    python = ensure_python("airflow")
    run_to_completion([python, "-m", "airflow", "db", "migrate"], directory / "migrate.log", **variables)

    def run_for_day(day, name="orders", **overrides):
        result_path = directory / f"{day}.json"
        command = [python, PLATFORMS_DIRECTORY / "dag_run.py", result_path, name, day, directory / "out/orders/latest"]
        log = run_to_completion(command, directory / f"{day}.log", **variables | overrides)
        return json.loads(result_path.read_text()), log

    return run_for_day


@pytest.fixture(scope="module")
def published(directory, run_dag):
    """The run for 2 July. `latest` exists as a regular file, so the first try fails after publishing."""
    (directory / "out/orders").mkdir(parents=True)
    (directory / "out/orders/latest").touch()
    tasks, log = run_dag("2024-07-03")
    assert {task["state"] for task in tasks.values()} == {"success"}, log[-6000:]
    return tasks


def assert_failed_without_retry(tasks, directory, published):
    assert (tasks["prepare"]["state"], tasks["prepare"]["tries"]) == ("failed", 1)
    assert tasks["prepare"]["events"] == []
    assert tasks["apply"]["state"] == "upstream_failed"
    assert lakeprep.load(directory / "out/orders").run_id == published["prepare"]["result"]["run_id"]


def test_dag_retries_failed_write_and_selects_rows_by_data_interval(directory, published):
    assert published["prepare"]["tries"] == 2
    assert list(workload.read_table(directory / "out/orders/data", "order_id").order_id) == list(range(200))
    assert len(workload.read_table(directory / "out/orders/splits", "key_hash")) == 200
    assert len(workload.read_table(directory / "out/new_orders/2024-07-02", "order_id")) == 30


def test_downstream_task_receives_job_summaries(directory, published):
    run_id = lakeprep.load(directory / "out/orders").run_id
    assert published["prepare"]["events"] == [{"run_id": run_id, "rows": 200}]
    assert published["announce"]["result"] == f"Run {run_id} published 200 rows, and 30 new rows are ready."


@pytest.mark.extended
def test_dag_keeps_published_table_for_older_interval(directory, run_dag, published):
    tasks, log = run_dag("2024-07-02")
    assert_failed_without_retry(tasks, directory, published)
    assert "the published table is as of 2024-07-03" in log


@pytest.mark.extended
def test_dag_fails_without_retry_on_invalid_data_and_no_logical_date(directory, run_dag, published):
    workload.build_orders().assign(amount="plenty").to_csv(directory / "data/orders/bad.csv", index=False)
    tasks, log = run_dag("none")
    assert_failed_without_retry(tasks, directory, published)
    assert "Invalid data (exit code 3)" in log
    assert "plenty" in log


@pytest.mark.extended
def test_churn_dag_featurizes_every_customer_at_end_of_interval(directory, run_dag):
    customers = pd.DataFrame({"customer_id": range(100), "signed_up_at": pd.Timestamp("2024-01-01").date()})
    orders = workload.build_orders().assign(customer_id=lambda rows: rows.order_id * 7 % 100)
    orders["ordered_at"] = pd.date_range("2024-01-01", "2024-08-01", len(orders), tz="UTC").floor("s")
    for name, rows in (("customers", customers), ("orders", orders)):
        (directory / "events" / name).mkdir(parents=True)
        rows.to_csv(directory / "events" / name / "part.csv", index=False)
    tasks, log = run_dag("2024-08-01", "churn", AIRFLOW_VAR_LAKEPREP_DATA=directory / "events")
    assert {task["state"] for task in tasks.values()} == {"success"}, log[-6000:]
    features = workload.read_table(directory / "out/churn_features/2024-08-01", "customer_id")
    assert (len(features), set(features.snapshot_at)) == (100, {pd.Timestamp("2024-08-01", tz="UTC")})
    training_tasks, log = run_dag("none", "training")
    assert training_tasks["train"]["result"] == lakeprep.load(directory / "out/churn").run_id, log[-6000:]
