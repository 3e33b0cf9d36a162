"""Expands each base row into one row for each snapshot time at which it is active."""

from dataclasses import dataclass
from datetime import UTC

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, ROW_LOCATION_COLUMNS
from lakeprep.engine.dataframes import (
    INACTIVE_REASON,
    IS_KEPT_SQL,
    add_columns,
    add_interval,
    build_date_sql,
    format_epoch_micros,
    get_user_columns,
    reject_rows,
)
from lakeprep.engine.keys import require_epoch_micros_sql
from lakeprep.engine.sql import collect_aggregates, format_literal, quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import RecipeError
from lakeprep.recipe.snapshots import Snapshots

MAX_SNAPSHOT_ROWS = 5_000_000_000
_ROWS_PER_TASK = 2_000_000
_FIRST_INDEX, _END_INDEX = INTERNAL_COLUMN_PREFIX + "first_snapshot", INTERNAL_COLUMN_PREFIX + "end_snapshot"


@dataclass(frozen=True)
class SnapshotCounts:
    time_count: int
    row_count: int
    added_count: int  # the rows beyond one for each base row

    def to_summary(self) -> dict[str, int]:
        return {"times": self.time_count, "rows": self.row_count, "added": self.added_count}


def expand_snapshots(base: DataFrame, spec: Snapshots) -> tuple[DataFrame, SnapshotCounts]:
    """A base row that is rejected, or never active, stays one rejected row without a snapshot time."""
    if spec.column.lower() in map(str.lower, get_user_columns(base)):
        raise RecipeError(
            f'snapshots.column: the base table already has a column "{spec.column}". Choose another name.'
        )
    first_sql, end_sql = "0L", format_literal(spec.time_count)
    if spec.active_from:
        first_sql = _build_index_sql(spec, require_epoch_micros_sql("snapshots.active_from", spec.active_from, base))
        base = reject_rows(
            base, {f'the time "{spec.active_from}" is missing': f"{quote_name(spec.active_from)} IS NULL"}
        )
    if spec.active_until:
        until_sql = require_epoch_micros_sql("snapshots.active_until", spec.active_until, base)
        end_sql = f"IF({until_sql} IS NULL, {end_sql}, {_build_index_sql(spec, until_sql)})"
    base = add_columns(base.drop(*ROW_LOCATION_COLUMNS), {_FIRST_INDEX: first_sql, _END_INDEX: end_sql})
    base = reject_rows(base, {INACTIVE_REASON: f"{_FIRST_INDEX} >= {_END_INDEX}"})
    totals = [f"count_if({IS_KEPT_SQL})", f"coalesce(sum(IF({IS_KEPT_SQL}, {_END_INDEX} - {_FIRST_INDEX}, 0)), 0)"]
    entity_count, row_count = collect_aggregates(base, totals)
    if row_count > MAX_SNAPSHOT_ROWS:
        raise RecipeError(
            f"snapshots: {entity_count:,} base rows at {spec.time_count:,} times give {row_count:,} rows, and the "
            f"limit is {MAX_SNAPSHOT_ROWS:,}. Lengthen every, move start and end closer, or filter the base table."
        )
    if row_count > _ROWS_PER_TASK:
        base = base.repartition(row_count // _ROWS_PER_TASK + 1)
    indices_sql = f"IF({IS_KEPT_SQL}, sequence({_FIRST_INDEX}, {_END_INDEX} - 1), array(bigint(NULL)))"
    names = [quote_name(name) for name in base.columns if name not in (_FIRST_INDEX, _END_INDEX)]
    rows = base.selectExpr(*names, f"explode({indices_sql}) AS {_FIRST_INDEX}")
    time_sql = f"timestamp_micros({_build_snapshot_time_sql(spec, _FIRST_INDEX)}) AS {quote_name(spec.column)}"
    return rows.selectExpr(*names, time_sql), SnapshotCounts(spec.time_count, row_count, row_count - entity_count)


def _build_snapshot_time_sql(spec: Snapshots, index_sql: str) -> str:
    months, seconds = (count and f"({index_sql}) * {count}L" for count in (spec.every.months, spec.every.seconds))
    return add_interval(format_epoch_micros(spec.start), months, seconds)


def _build_index_sql(spec: Snapshots, time_sql: str) -> str:
    """Return SQL for the number of snapshot times before `time_sql`."""
    start_sql, start = format_epoch_micros(spec.start), spec.start.astimezone(UTC)
    clipped_sql = f"least(greatest({time_sql}, {start_sql}), {format_epoch_micros(spec.end)} + 1)"
    if spec.every.months:
        date_sql = build_date_sql(clipped_sql)
        elapsed_sql, step = (
            f"year({date_sql}) * 12L + month({date_sql}) - {start.year * 12 + start.month}",
            spec.every.months,
        )
    else:
        elapsed_sql, step = f"{clipped_sql} - {start_sql}", spec.every.seconds * 1_000_000
    index_sql = f"(({elapsed_sql}) DIV {step}L)"
    return f"({index_sql} + bigint({_build_snapshot_time_sql(spec, index_sql)} < {clipped_sql}))"
