"""Loads a stored fitted state. Loading from a path does not need Spark."""

import os
from pathlib import Path
from typing import cast

from lakeprep.core import files
from lakeprep.core.paths import resolve_path
from lakeprep.engine.base import Engine
from lakeprep.engine.delta_snapshot import DeltaSnapshot
from lakeprep.engine.types import SparkSession
from lakeprep.errors import RecipeError
from lakeprep.fitted.model import Fitted, from_json
from lakeprep.storage.delta_rs_table import DeltaRsTable
from lakeprep.storage.output import Store
from lakeprep.storage.run_records import read_published_run_id, read_run_record


def load(location: str | os.PathLike[str], spark: SparkSession | None = None, run_id: str | None = None) -> Fitted:
    """Return the fitted state at `location`: a fitted.json, or an output's published run or run `run_id`.

    With `spark`, the output may also be a catalog table.
    """
    path = resolve_path(os.fspath(location), Path.cwd()).rstrip("/")
    if files.is_file(path):
        fitted = from_json(files.read_bytes(path))
        if run_id and run_id != fitted.run_id:
            raise RecipeError(f"{location} is of run {fitted.run_id}, not {run_id}. Specify the recipe's output.")
        return fitted
    if spark is None:  # delta-rs reads single rows without an engine
        data, runs = (DeltaRsTable(cast(Engine, None), f"{path}/{role}") for role in ("data", "runs"))
        record = (selected_id := run_id or read_published_run_id(data)) and read_run_record(runs, selected_id)
    else:
        store = Store.open_existing(spark, os.fspath(location))
        record = store.get_run(run_id) if run_id else store.get_published_run()
    if not record or not record.fitted:
        problem = f"no run {run_id}" if run_id else "nothing published"
        raise RecipeError(f"There is {problem} at {location}. Specify a recipe's output, or a fitted.json.")
    return from_json(record.fitted)


def open_run_snapshot(output: str | os.PathLike[str], run_id: str | None = None) -> DeltaSnapshot:
    """Return the published table or that of run `run_id`. `output` is a recipe's output path, or the table's path."""
    path = resolve_path(os.fspath(output), Path.cwd()).rstrip("/")
    tables = (DeltaRsTable(cast(Engine, None), candidate) for candidate in (f"{path}/data", path))
    if not (data := next((table for table in tables if table.exists()), None)):
        raise RecipeError(f"There is nothing published at {output}. Specify a recipe's output, or its table's path.")
    if (snapshot := DeltaSnapshot(data.name)).partition_columns != ["split"]:
        raise RecipeError(f"{data.name} is not a table that lakeprep run published. Specify a recipe's output.")
    if run_id is None:
        return snapshot
    if (version := data.get_retained_versions().get(run_id)) is not None:
        return DeltaSnapshot(data.name, version)
    if data.find_row(["run_id"], version=snapshot.version) != {"run_id": run_id}:  # the published run never expires
        raise RecipeError(f"{output} retains no table of run {run_id}. See lakeprep history for the retained runs.")
    return snapshot
