"""Maintenance commands for an output: history, read, rollback, validate and clean."""

import json
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from lakeprep.core import files
from lakeprep.core.paths import resolve_path
from lakeprep.engine.sql import format_literal
from lakeprep.engine.types import DataFrame, SparkSession
from lakeprep.errors import RecipeError, ValidationFailed
from lakeprep.pipeline.validation.availability import require_great_expectations
from lakeprep.pipeline.validation.validator import ValidationResult, validate_stored_suites
from lakeprep.recipe.reader import resolve_environment
from lakeprep.session import get_session
from lakeprep.storage.output import Store

Location = str | os.PathLike[str]


def history(output: Location, spark: SparkSession | None = None) -> list[dict[str, Any]]:
    """Return all recorded runs of `output`, newest first."""
    store = _open_store(output, spark)
    published_id, versions = store.get_published_id(), store.data.get_retained_versions()
    records = store.runs.read_dataframe().selectExpr(
        "run_id",
        "unix_micros(started_at) AS started",
        "status",
        "error",
        "get_json_object(summary, '$.as_of') AS as_of",
        "bigint(get_json_object(summary, '$.rows.published')) AS rows",
    )
    runs = {}
    # A run that failed while publishing has two records, and the failure comes last here.
    for record in sorted(records.collect(), key=lambda record: (-record["started"], record["status"] == "failed")):
        run_id, status = record["run_id"], "failed" if record["status"] == "failed" else "not kept"
        runs[run_id] = {
            "run_id": run_id,
            "started_at": datetime.fromtimestamp(record["started"] // 10**6, UTC).isoformat(),
            "status": "published" if run_id == published_id else "kept" if run_id in versions else status,
            "version": versions.get(run_id),
            **{name: record[name] for name in ("as_of", "rows", "error")},
        }
    return list(runs.values())


def read(output: Location, run_id: str | None = None, spark: SparkSession | None = None) -> DataFrame:
    """Return the published table, or the table of the retained run `run_id`."""
    return _open_store(output, spark).read_retained_run(run_id)[1]


def rollback(output: Location, run_id: str | None = None, spark: SparkSession | None = None) -> str:
    """Republish run `run_id`, by default the one that the published run replaced, and return its id."""
    store = _open_store(output, spark, is_writer=True)
    published_id, versions = store.get_published_id(), store.data.get_retained_versions()
    if run_id is None:
        version = versions.get(published_id or "", 0)
        has_earlier_run = any(other < version for other in versions.values())
        # After a rollback, the run that was replaced is not the one that was written last.
        replaced = store.data.find_row(["run_id"], version=version - 1) if has_earlier_run else None
        if not replaced:
            raise RecipeError(f"{output} retains no run before the published one. See lakeprep history.")
        run_id = str(replaced["run_id"])
    record, _ = store.find_retained_run(run_id)
    summary, directory = record.parsed_summary, store.directory
    if store.data.in_catalog:
        directory = resolve_environment(summary["output"]["files"], "output.files")
    if run_id != published_id:
        keep_days = store.data.get_retention_days()
        store.data.restore_version(versions[run_id])
        if store.data.get_retention_days() != keep_days:  # restoring also reverts the table properties
            store.data.set_retention_days(keep_days)
    contents = {f"{name}.json": getattr(record, name) for name in ("fitted", "suites", "validation")}
    files.replace_directory(f"{directory}/latest", contents | {"summary.json": summary})
    return run_id


def validate(
    output: Location, suites: Sequence[Location] = (), run_id: str | None = None, spark: SparkSession | None = None
) -> dict[str, Any]:
    """Run the Great Expectations files `suites`, by default the run's stored suites, on a published table."""
    require_great_expectations()
    from lakeprep.pipeline.validation import gx_runner

    file_suites = gx_runner.read_suites([resolve_path(os.fspath(path), Path.cwd()) for path in suites])
    store = _open_store(output, spark)
    record, version = store.find_retained_run(run_id)
    rows = store.data.read_dataframe(version)
    if file_suites:
        with gx_runner.open_gx_context() as context:
            validation = ValidationResult(gx_runner.validate_table(file_suites, rows, context))
    else:
        validation = validate_stored_suites(json.loads(record.suites or "[]"), rows, store.data.read_stream(version))
    if validation.failures:
        raise ValidationFailed(validation.format_failures(f" on run {record.run_id}."))
    return {"run_id": record.run_id, "passed": validation.passed_count, "warnings": validation.warnings}


def clean(output: Location, spark: SparkSession | None = None) -> dict[str, Any]:
    """Delete the files and rejected rows of runs past the retention, and old uncommitted files."""
    store = _open_store(output, spark, is_writer=True)
    keep_days, published_id = store.data.get_retention_days(), store.get_published_id()
    # Run ids start with a timestamp, so they sort chronologically.
    cutoff = f"{datetime.now(UTC) - timedelta(days=keep_days):%Y%m%dT%H%M%SZ}"
    is_expired_sql = f"run_id < {format_literal(cutoff)} AND run_id != {format_literal(published_id or '')}"
    expired_count = store.rejected.read_dataframe().where(is_expired_sql).count() if store.rejected.exists() else 0
    if expired_count:
        store.rejected.delete_rows(is_expired_sql)
    for table in (store.data, store.rejected, store.splits, store.folds, store.runs):
        if table.exists():
            table.vacuum_files()
    return {"keep_days": keep_days, "rejected_rows": expired_count}


def _open_store(output: Location, spark: SparkSession | None, is_writer: bool = False) -> Store:
    store = Store.open_existing(spark or get_session(), os.fspath(output))
    if not store.runs.exists():
        raise RecipeError(f"There are no run records at {output}. Specify a recipe's output.")
    return Store.open_existing(store.engine.spark, os.fspath(output), True) if is_writer else store
