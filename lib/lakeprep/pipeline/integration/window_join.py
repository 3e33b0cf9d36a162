"""Computes all as-of joins that share a source, keys and times with one shuffle."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from lakeprep.columns import (
    INTERNAL_COLUMN_PREFIX,
    ROW_LOCATION_COLUMNS,
    convert_spark_type,
)
from lakeprep.core.privacy import PrivateColumns
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.dataframes import IS_KEPT_SQL, add_columns
from lakeprep.engine.keys import SparkTypes, build_key_text_sql
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.execution.context import RunContext
from lakeprep.execution.parquet_reader import (
    EMPTY_PROJECTION,
    FETCHABLE_TYPES,
    ROW_LOCATION_SQL,
    ParquetColumn,
    ParquetProjection,
)
from lakeprep.pipeline.integration.aggregates import add_filter_columns
from lakeprep.pipeline.integration.as_of import TIME_COLUMN, MeasurePlanner, build_time_sql
from lakeprep.pipeline.integration.join_columns import (
    build_all_present_sql,
    build_join_keys,
    format_join_path,
    join_lookup,
    select_joined_names,
)
from lakeprep.pipeline.integration.source_set import Sources
from lakeprep.pipeline.integration.windows.shuffle import WindowJob, plan_window_job
from lakeprep.pipeline.integration.windows.spec import HASH, SECOND_HASH, TIME, Measure, select_outer_windows
from lakeprep.recipe.joins import Join


@dataclass(frozen=True)
class WindowColumns:
    """The internal columns that hold one join's results."""

    values: dict[str, str]  # by the name in the recipe or the source
    flags: list[str]  # one of them is true if any of the join's windows contains a source row
    notes: list[str]


class WindowRows(NamedTuple):
    dataframe: DataFrame
    projection: ParquetProjection | None  # if the rows were staged: the columns to fetch from their new files
    is_shuffled: bool  # whether each query on `dataframe` makes Spark shuffle it


def add_window_columns(
    sources: Sources, left: DataFrame, specs: dict[int, Join], private: PrivateColumns, is_wide: bool
) -> tuple[WindowRows, dict[int, WindowColumns]]:
    """Return `left` with the results of `specs`, and their columns by join index."""
    first_index, first = next(iter(specs.items()))
    right, left_types = sources.get_dataframe(first.source), dict(left.dtypes)
    right_types = dict(right.dtypes)
    left_keys, right_keys = build_join_keys(first, left_types, right_types)
    keys = list(left_keys)
    for index, spec in specs.items():  # the SQL is the same, but each join has its own requirements
        times = build_time_sql(spec, left_types, right_types, format_join_path(index, spec))
    left_keys[TIME_COLUMN], right_keys[TIME_COLUMN] = times
    events, filter_sqls = right, {}
    for index, spec in specs.items():
        prefix, config_path = f"{INTERNAL_COLUMN_PREFIX}j{index}_", format_join_path(index, spec)
        events, filter_sqls[index] = add_filter_columns(sources, events, spec, prefix, config_path)
    events = add_columns(events.where(IS_KEPT_SQL), right_keys).where(build_all_present_sql(right_keys))
    planner, measures, columns = MeasurePlanner(events, keys, left_types, private), dict[Measure, str](), {}

    def name_measure(measure: Measure) -> str:
        return measures.setdefault(measure, f"{INTERNAL_COLUMN_PREFIX}w{first_index}_{len(measures)}")

    for index, spec in specs.items():
        config_path, notes = format_join_path(index, spec), list[str]()
        if spec.aggregate:
            planned = planner.plan_aggregates(spec, filter_sqls[index], config_path)
        else:
            planned, notes = planner.plan_latest_row(spec, select_joined_names(spec, right), config_path)
        flags = [name_measure(Measure("any", window)) for window in select_outer_windows(planned.values())]
        columns[index] = WindowColumns({name: name_measure(x) for name, x in planned.items()}, flags, notes)
    event_columns = _build_hash_sqls(keys, dict(events.dtypes)) | planner.columns
    events = events.selectExpr(*(f"{sql} AS {name}" for sql, name in event_columns.items()))
    named_measures = {name: measure for measure, name in measures.items()}
    plan_job = partial(plan_window_job, events=events, event_count=right.count(), measures=named_measures)
    return _attach_results(left, left_keys, plan_job, sources.context, is_wide), columns


def _attach_results(
    left: DataFrame,
    left_keys: dict[str, str],
    plan_job: Callable[[DataFrame], WindowJob],
    context: RunContext,
    is_wide: bool,
) -> WindowRows:
    """Carry the rows of `left` through the shuffle, or else shuffle only their distinct keys and times."""
    keyed = add_columns(left, left_keys)
    names = [name for name in left.columns if name not in ROW_LOCATION_COLUMNS]
    scratch = context.scratch
    is_flat = all(convert_spark_type(spark_type) != "other" and spark_type != "void" for _, spark_type in left.dtypes)
    if is_flat and not is_wide and not (job := plan_job(_build_queries(keyed, list(left_keys), names))).has_hot_query:
        return _stage_rows(job, [*names, *job.measures], context)
    distinct = scratch.stage_dataframe(keyed.select(*left_keys).distinct())
    job = plan_job(_build_queries(distinct, list(left_keys), list(left_keys)))
    lookup = job.stage_results(scratch).toDF(*left_keys, *job.measures)
    joined, is_shuffled = join_lookup(left, left_keys, lookup, lookup.count())
    return WindowRows(joined.drop(*left_keys), None, is_shuffled)


def _stage_rows(job: WindowJob, names: list[str], context: RunContext) -> WindowRows:
    staged = job.stage_results(context.scratch)
    if not (context.scratch.is_direct and job.is_flat and context.engine.has_feature("jvm_rows")):
        return WindowRows(staged.toDF(*names), EMPTY_PROJECTION, False)
    columns = {
        name: ParquetColumn(staged_name, ColumnFormat(type=convert_spark_type(spark_type)))
        for name, (staged_name, spark_type) in zip(names, staged.dtypes, strict=True)
        if spark_type in FETCHABLE_TYPES
    }
    located = staged.selectExpr(*staged.columns, *ROW_LOCATION_SQL.values()).toDF(*names, *ROW_LOCATION_SQL)
    return WindowRows(located, ParquetProjection(columns), False)


def _build_queries(dataframe: DataFrame, keys_and_time: list[str], carried_names: list[str]) -> DataFrame:
    """A row without a key is hashed by its time, which spreads such rows over the slots."""
    *keys, _ = keys_and_time
    is_valid, has_key = build_all_present_sql(keys_and_time), build_all_present_sql(keys)
    key_hashes = _build_hash_sqls(keys, dict(dataframe.dtypes))
    hashes = (f"IF({has_key}, {sql}, xxhash64({TIME_COLUMN})) AS {name}" for sql, name in key_hashes.items())
    carried = (f"{quote_name(name)} AS c{index}" for index, name in enumerate(carried_names))
    return dataframe.selectExpr(*hashes, f"IF({is_valid}, {TIME_COLUMN}, NULL) AS {TIME}", *carried)


def _build_hash_sqls(keys: list[str], types: SparkTypes) -> dict[str, str]:
    """Map SQL to column names. XXH64 of one integer has no collisions, and any other key gets 128 bits."""

    def build_part_sql(name: str) -> str:
        if convert_spark_type(types[name]) == "integer":
            return f"bigint({name})"
        return name if types[name] == "string" else build_key_text_sql(name, types)

    parts = ", ".join(map(build_part_sql, keys))
    if [convert_spark_type(types[name]) for name in keys] == ["integer"]:
        return {f"xxhash64({parts})": HASH}
    return {f"xxhash64({parts})": HASH, f"xxhash64('second', {parts})": SECOND_HASH}
