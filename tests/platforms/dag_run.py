"""Runs the DAG once in Airflow's Python, and saves each task's state, try count, result and asset events.

Arguments: the result file, the DAG, a logical date or "none", and a file to delete before `prepare` is retried.
"""

import json
import sys
from datetime import datetime
from pathlib import Path

from airflow.models.asset import AssetEvent
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from airflow_dag import churn_dag, dag, training_dag

result_path, name, day, blocking_path = sys.argv[1:]
dag = {"orders": dag, "churn": churn_dag, "training": training_dag}[name]
dag.roots[0].on_retry_callback = [lambda context: Path(blocking_path).unlink()]
run = dag.test(logical_date=None if day == "none" else datetime.fromisoformat(f"{day}T00:00Z"))
with create_session() as session:
    xcoms = session.query(XComModel).filter_by(dag_id=dag.dag_id, run_id=run.run_id, key="return_value")
    results = {xcom.task_id: xcom.value for xcom in xcoms}
    events = session.query(AssetEvent).filter_by(source_dag_id=dag.dag_id, source_run_id=run.run_id)
    extras = [(event.source_task_id, event.extra) for event in events]
tasks = {
    task.task_id: {
        "state": task.state,
        "tries": task.try_number,
        "result": results.get(task.task_id),
        "events": [extra for task_id, extra in extras if task_id == task.task_id],
    }
    for task in run.get_task_instances()
}
Path(result_path).write_text(json.dumps(tasks))
