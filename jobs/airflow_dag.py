"""Two daily DAGs for Airflow 3.2 or later. Each prepares a training table, and then the rows to score.
A third DAG starts when a churn table is published.

They read the Variables lakeprep_data, lakeprep_out and lakeprep_packages, and the connection spark_default.
Airflow's environment needs the Spark provider, but not lakeprep.
"""

import json
import re
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Asset, BaseHook, CronDataIntervalTimetable, Param, task
from airflow.sdk.exceptions import AirflowException, AirflowFailException

JOBS = Path(__file__).resolve().parent
RECIPES = JOBS.parent / "conf/scheduled"
DATA_ROOT, OUTPUT_ROOT = "{{ var.value.lakeprep_data }}", "{{ var.value.lakeprep_out }}"
# For Spark 4.3. Set the Variable for another Spark, or to an empty string if the cluster has the jars.
DEFAULT_PACKAGES = "io.delta:delta-spark_4.3_2.13:4.5.0,org.apache.hadoop:hadoop-aws:3.5.0"
PACKAGES = f"{{{{ var.value.get('lakeprep_packages', '{DEFAULT_PACKAGES}') }}}}"
# A manual run may have no interval. It then processes the last complete day.
START = "{{ data_interval_start | default(dag_run.run_after - macros.timedelta(days=1), true) | ds }}"
END = "{{ data_interval_end | default(dag_run.run_after, true) | ds }}"
ACCEPT_CHANGES = "{{ '--accept-changes' if params.accept_changes else '--no-accept-changes' }}"
ORDERS_TABLE, CHURN_TABLE = Asset("lakeprep_orders"), Asset("lakeprep_churn")
_NON_RETRYABLE_EXIT_CODES = {"2": "Invalid recipe or parameters", "3": "Invalid data"}


class LakeprepOperator(SparkSubmitOperator):
    """Returns the job's summary, and fails without retries on exit codes 2 and 3."""

    application_args: list[str]

    def __init__(self, **options: Any) -> None:
        # Only in client mode do the driver's exit code and its summary file reach this process.
        super().__init__(deploy_mode="client", packages=PACKAGES, **options)

    def execute(self, context: Any) -> Any:
        BaseHook.get_connection(self._conn_id)  # raises if absent; the provider would fall back to YARN
        with tempfile.TemporaryDirectory() as directory:
            summary = Path(directory, "summary.json")
            self.application_args = [*self.application_args, "--summary", str(summary)]
            try:
                super().execute(context)
            except AirflowException as error:
                exit_code = re.search(r"Error code is: (-?\d+)", str(error))
                if exit_code and (cause := _NON_RETRYABLE_EXIT_CODES.get(exit_code[1])):
                    raise AirflowFailException(f"{cause} (exit code {exit_code[1]}). See the log above.") from None
                raise
            result = json.loads(summary.read_text())
        for asset in self.outlets:  # Airflow emits the event only if the task succeeds
            context["outlet_events"][asset].extra = {"run_id": result["run_id"], "rows": result["rows"]["published"]}
        return result


@task(task_id="announce")
def report_row_counts(prepared: dict[str, Any], applied: dict[str, Any]) -> str:
    """Placeholder for a training or scoring task."""
    published_count, new_count = prepared["rows"]["published"], applied["rows"]
    return f"Run {prepared['run_id']} published {published_count} rows, and {new_count} new rows are ready."


@task(task_id="train", inlets=[CHURN_TABLE])
def select_training_run(**context: Any) -> str:
    """Placeholder for a training task. Return the run id to pass to `lakeprep.iter_batches` and `lakeprep.load`."""
    events = context["inlet_events"][CHURN_TABLE]  # in order of time
    return str(events[-1].extra["run_id"])


def create_dag(name: str) -> DAG:
    return DAG(
        f"lakeprep_{name}",
        schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
        start_date=datetime(2024, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,  # of two concurrent runs on one output, only one can publish
        default_args={"retries": 3},
        params={
            "replace_newer": Param(False, type="boolean", description="Replace a later day's table."),
            "accept_changes": Param(False, type="boolean", description="Publish despite exceeded change limits."),
        },
    )


def create_task(job: str, *arguments: str, **options: Any) -> LakeprepOperator:
    application = str(JOBS / f"{job}.py")
    return LakeprepOperator(
        task_id=job, name=f"lakeprep {job}", application=application, application_args=list(arguments), **options
    )


def build_recipe_arguments(name: str) -> list[str]:
    params = {"data": DATA_ROOT, "out": f"{OUTPUT_ROOT}/{name}", "start": START, "end": END}
    params["replace_newer"] = "{{ params.replace_newer }}"
    return [str(RECIPES / f"{name}.yaml"), *(f"--param={key}={text}" for key, text in params.items())]


# In both DAGs, each day's features have a separate table, which a retry replaces.
with create_dag("orders") as dag:
    prepare = create_task("prepare", *build_recipe_arguments("orders"), ACCEPT_CHANGES, outlets=[ORDERS_TABLE])
    apply = create_task(
        "apply", f"{OUTPUT_ROOT}/orders", f"{DATA_ROOT}/new_orders/{START}", f"{OUTPUT_ROOT}/new_orders/{START}"
    )
    prepare >> apply >> report_row_counts(prepare.output, apply.output)

with create_dag("churn") as churn_dag:
    prepare = create_task("prepare", *build_recipe_arguments("churn"), ACCEPT_CHANGES, outlets=[CHURN_TABLE])
    featurize = create_task(
        "featurize", *build_recipe_arguments("churn"), f"{OUTPUT_ROOT}/churn_features/{END}", f"--at={END}"
    )
    prepare >> featurize >> report_row_counts(prepare.output, featurize.output)


with DAG("lakeprep_train_churn", schedule=[CHURN_TABLE], max_active_runs=1) as training_dag:
    select_training_run()
