"""The rows of the `runs` table."""

import json
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter

from lakeprep.core.values import ColumnFormat
from lakeprep.engine.sql import format_literal
from lakeprep.errors import RecipeError
from lakeprep.fitted.state import State
from lakeprep.storage.series_state import SeriesState
from lakeprep.storage.table import DeltaTable

_FORMAT_VERSION = 1
SourceTypes = dict[str, dict[str, ColumnFormat]]
SOURCE_TYPES = TypeAdapter(SourceTypes)


@dataclass(frozen=True)
class RunRecord:
    """A row of `runs`. It is stored before the publication, so `status` does not imply one."""

    run_id: str
    started_at: str
    status: str  # "validated" or "failed"
    recipe: str  # this and the rest, apart from `error`, are JSON
    error: str | None = None
    summary: str | None = None
    fitted: str | None = None
    source_types: str | None = None
    suites: str | None = None
    validation: str | None = None

    @cached_property
    def parsed_summary(self) -> dict[str, Any]:
        return dict(json.loads(self.summary or "{}"))

    @cached_property
    def parsed_source_types(self) -> SourceTypes:
        return SOURCE_TYPES.validate_json(self.source_types or "{}")

    @cached_property
    def state(self) -> State:
        return State.from_json(self.fitted or "")

    @cached_property
    def series(self) -> SeriesState:
        return SeriesState.model_validate(self.parsed_summary.get("series", {}))


def read_run_record(runs: DeltaTable, run_id: str) -> RunRecord | None:
    """Return the record of `run_id`, if that run passed validation."""
    columns = [*(field.name for field in fields(RunRecord)), "format"]
    condition = f"run_id = {format_literal(run_id)} AND status = 'validated'"
    row = runs.find_row(columns, condition) if runs.exists() else None
    if row and (format_version := row.pop("format")) != _FORMAT_VERSION:
        raise RecipeError(f"The run {run_id} has format {format_version}. Upgrade lakeprep to use it.")
    return RunRecord(**row) if row else None


def append_run_record(runs: DeltaTable, record: RunRecord) -> None:
    values = asdict(record) | {"format": _FORMAT_VERSION}
    types = dict.fromkeys(values, "string") | {"started_at": "timestamp", "format": "int"}
    runs.append_rows(types, [list(values.values())], record.run_id)


def read_published_run_id(data: DeltaTable) -> str | None:
    return (data.find_row(["run_id"]) or {}).get("run_id") if data.exists() else None
