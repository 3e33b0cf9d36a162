"""Translates an as-of join into measures over windows."""

import re
from dataclasses import dataclass, field
from datetime import time
from functools import partial

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, convert_spark_type
from lakeprep.core.privacy import PrivateColumns
from lakeprep.engine.dataframes import MICROSECONDS_PER_DAY, add_columns, format_epoch_micros
from lakeprep.engine.keys import SparkTypes, build_epoch_micros_sql
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError, RecipeError
from lakeprep.pipeline.integration.aggregates import build_value_sql
from lakeprep.pipeline.integration.dedupe import count_unique_keys
from lakeprep.pipeline.integration.windows.spec import TIME, Edge, Measure, Shift, Window
from lakeprep.recipe.joins import RECENCY_FUNCTIONS, AsOf, Join
from lakeprep.recipe.label import LabelJoin
from lakeprep.recipe.times import Duration

TIME_COLUMN = INTERNAL_COLUMN_PREFIX + "time"
_ARRIVAL_TIME = INTERNAL_COLUMN_PREFIX + "arrival_time"
_ARRIVAL_NAME_PATTERN = re.compile(r"(?i)load|ingest|insert|creat|updat|modif|receiv|arriv|availab|record|publish")
_FIXED_WIDTH_TYPES = ("double", "bigint")


def build_time_sql(spec: Join, left_types: SparkTypes, right_types: SparkTypes, config_path: str) -> tuple[str, str]:
    """Return the time of a base row and of a source row, as bigint."""
    as_of = spec.as_of
    assert as_of
    left_sql = format_epoch_micros(as_of.at) if as_of.at else build_epoch_micros_sql(as_of.left or "", left_types)
    if left_sql and (right_sql := _build_available_at_sql(as_of, as_of.right, left_types, right_types)):
        return left_sql, right_sql
    left_type = convert_spark_type(left_types[as_of.left]) if as_of.left else "timestamp"
    column_types = {left_type, convert_spark_type(right_types[as_of.right])}
    has_durations = any(x.window or x.offset or x.function in RECENCY_FUNCTIONS for x in spec.aggregate.values())
    if column_types == {"integer"} and not has_durations and not as_of.delay:
        return f"bigint({quote_name(as_of.left or '')})", f"bigint({quote_name(as_of.right)})"
    raise RecipeError(
        f"{config_path}: as_of compares {' with '.join(sorted(column_types))}. It needs dates or timestamps, or else "
        "integers on both sides and no window or other duration. Set the source's `types`."
    )


@dataclass
class MeasurePlanner:
    """Collects the event columns that one shuffle's measures read. `events` has the `keys` and TIME_COLUMN."""

    events: DataFrame
    keys: list[str]
    left_types: SparkTypes
    private: PrivateColumns
    columns: dict[str, str] = field(default_factory=lambda: {TIME_COLUMN: TIME})  # maps SQL to its column's name

    def plan_aggregates(self, spec: Join, filter_sqls: dict[str, str], config_path: str) -> dict[str, Measure]:
        assert spec.as_of
        types, arrival_column, measures = dict(self.events.dtypes), None, {}
        if name := spec.as_of.available_at:
            arrival_column = self._add_column(self._build_arrival_sql(spec.as_of, name, config_path))
        for name, aggregate in spec.aggregate.items():
            value, function = build_value_sql(aggregate, types, filter_sqls.get(name), config_path), aggregate.function
            spark_type, order = types[aggregate.column] if aggregate.column else "bigint", tuple[str, ...]()
            is_nested = convert_spark_type(spark_type) == "other" and spark_type != "binary"
            if function in RECENCY_FUNCTIONS:  # from the start of a date, although it is available only at its end
                value = _mask_like(value, build_epoch_micros_sql(spec.as_of.right, types) or "")
            elif function == "count" and (value == "1L" or spark_type not in _FIXED_WIDTH_TYPES):
                value = _mask_like(value, TIME_COLUMN)
            elif function == "latest":  # of simultaneous rows, the one with the highest value
                tie_breaker = f"to_json({value})" if is_nested else value
                order = (self._add_column(_mask_like(value, TIME_COLUMN)), self._add_column(tie_breaker))
            elif function in ("min", "max") and is_nested:
                raise RecipeError(
                    f'{config_path}: "{aggregate.column}" is nested, so it has no {function}. Use latest.'
                )
            window = _build_window(spec, aggregate.window, aggregate.offset, arrival_column)
            measures[name] = Measure(function, window, self._add_column(value), order)
        return measures

    def plan_latest_row(self, spec: Join, names: list[str], config_path: str) -> tuple[dict[str, Measure], list[str]]:
        """Return the measures that select the columns `names` of the latest row, and notes."""
        arrival_sql, available_sql, notes = self._resolve_versions(spec, config_path)
        order = (TIME, self._add_column(arrival_sql)) if arrival_sql else (TIME,)
        window = _build_window(spec, None, None, self._add_column(available_sql) if available_sql else None)
        columns = {name: self._add_column(quote_name(name)) for name in names or [TIME_COLUMN]}
        return {name: Measure("latest", window, column, order) for name, column in columns.items()}, notes

    def _add_column(self, sql: str) -> str:
        return self.columns.setdefault(sql, f"v{len(self.columns)}")

    def _build_arrival_sql(self, as_of: AsOf, name: str, config_path: str) -> str:
        if not (arrival_sql := _build_available_at_sql(as_of, name, self.left_types, dict(self.events.dtypes))):
            raise RecipeError(f'{config_path}: available_at "{name}" is not a date or timestamp. Set `types`.')
        return f"coalesce({arrival_sql}, {TIME_COLUMN})"

    def _resolve_versions(self, spec: Join, config_path: str) -> tuple[str | None, str | None, list[str]]:
        """Require unique rows. If they have versions, return SQL for a row's arrival and for its availability."""
        assert spec.as_of
        version_key, reported_columns = [*self.keys, TIME_COLUMN], [*spec.by.values(), spec.as_of.right]
        remedy = (
            "If one corrects the other, set as_of.available_at to the column with each row's arrival time. "
            "Otherwise set key and dedupe on that source."
        )
        subject = f"{config_path}: the source holds"
        require_unique = partial(count_unique_keys, subject=subject, remedy=remedy, private=self.private)
        arrival_name, notes = spec.as_of.available_at, list[str]()
        if not arrival_name:
            try:
                require_unique(self.events, version_key, reported_columns)
                return None, None, notes
            except DataError:
                if not (arrival_name := _find_arrival_column(dict(self.events.dtypes), spec.as_of.right)):
                    raise
            notes.append(f'{config_path}: a correction (same key and time) takes effect at its "{arrival_name}".')
        arrival_sql = self._build_arrival_sql(spec.as_of, arrival_name, config_path)
        versions = add_columns(self.events, {_ARRIVAL_TIME: arrival_sql})
        require_unique(versions, [*version_key, _ARRIVAL_TIME], [*reported_columns, arrival_name])
        if spec.as_of.available_at:
            return arrival_sql, arrival_sql, notes
        # An inferred arrival time delays only corrections, not the first version.
        first_arrival = f"min({arrival_sql}) OVER (PARTITION BY {', '.join(version_key)})"
        return arrival_sql, f"IF({arrival_sql} = {first_arrival}, {TIME_COLUMN}, {arrival_sql})", notes


def _mask_like(value_sql: str, sql: str) -> str:
    """Return `sql`, but null wherever `value_sql` is."""
    return sql if value_sql == "1L" else f"IF({value_sql} IS NULL, NULL, {sql})"


def _build_window(spec: Join, length: Duration | None, offset: Duration | None, arrival_column: str | None) -> Window:
    as_of = spec.as_of
    assert as_of

    def build_edge(column: str, *durations: Duration | None, sign: int = -1) -> Edge:
        shifts = [Shift(sign * x.months, sign * x.seconds * 1_000_000) for x in durations if x]
        return Edge(column, (*shifts, *[Shift(micros=1)] * as_of.inclusive))

    if isinstance(spec, LabelJoin):
        return Window(build_edge(TIME), (build_edge(TIME, length, sign=1),))
    ends = [build_edge(TIME, offset)]
    ends += [build_edge(TIME, as_of.delay)] if as_of.delay else []
    ends += [build_edge(arrival_column)] if arrival_column else []
    return Window(build_edge(TIME, offset, length) if length else None, tuple(ends))


def _build_available_at_sql(as_of: AsOf, name: str, left_types: SparkTypes, right_types: SparkTypes) -> str | None:
    """Return column `name` in epoch microseconds. Compared with a timestamp, a date counts as its last microsecond."""
    is_timestamp = as_of.at.time() != time() if as_of.at else left_types[as_of.left or ""] == "timestamp"
    start = build_epoch_micros_sql(name, right_types)
    return f"({start} + {MICROSECONDS_PER_DAY - 1}L)" if is_timestamp and right_types[name] == "date" else start


def _find_arrival_column(types: SparkTypes, event_column: str) -> str | None:
    """Return the source's only other time column that is named like `loaded_at`, if there is one."""
    time_columns = (name for name in types if name != event_column and build_epoch_micros_sql(name, types))
    names = list(filter(_ARRIVAL_NAME_PATTERN.search, time_columns))
    return names[0] if len(names) == 1 else None
