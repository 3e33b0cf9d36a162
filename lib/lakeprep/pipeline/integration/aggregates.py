"""Aggregates a one-to-many source by key, over all its rows."""

from lakeprep.columns import ARITHMETIC, INTERNAL_COLUMN_PREFIX, convert_spark_type
from lakeprep.engine.dataframes import aggregate_rows
from lakeprep.engine.keys import SparkTypes, build_key_text_sql, build_null_normalization_sql
from lakeprep.engine.types import DataFrame
from lakeprep.errors import RecipeError
from lakeprep.pipeline.integration.source_set import Sources
from lakeprep.recipe.joins import Aggregate, Join
from lakeprep.recipe.label import LabelJoin
from lakeprep.sources.row_sql import add_condition_column
from lakeprep.sources.time_zone import evaluate_in_time_zone

IS_MATCHED_COLUMN = INTERNAL_COLUMN_PREFIX + "is_matched"  # whether any source row was aggregated
ZERO_FUNCTIONS = ("count", "count_distinct", "sum")  # their value is 0, not null, for a key without rows
_SQL_FUNCTIONS = {"mean": "avg", "stddev": "stddev_samp"}


def add_filter_columns(
    sources: Sources, events: DataFrame, spec: Join, prefix: str, config_path: str
) -> tuple[DataFrame, dict[str, str]]:
    """Return `events` with a column for each aggregate's `where`, and SQL for whether each aggregate uses a row."""
    conditions = {x.where: name for name, x in spec.aggregate.items() if x.where}
    aliases = {condition: f"{prefix}where{index}" for index, condition in enumerate(conditions)}

    def add_conditions() -> DataFrame:
        dataframe = events
        for condition, name in conditions.items():
            path = config_path if isinstance(spec, LabelJoin) else f"{config_path}.aggregate.{name}"
            dataframe = add_condition_column(dataframe, aliases[condition], condition, f"{path}.where")
        return dataframe

    filtered = evaluate_in_time_zone(sources.context, sources.recipe.timezone, add_conditions) if aliases else events
    return filtered, {name: aliases[x.where] for name, x in spec.aggregate.items() if x.where}


def build_value_sql(spec: Aggregate, types: SparkTypes, filter_sql: str | None, config_path: str) -> str:
    """Return the aggregate's input, which is null in the rows that it ignores."""
    value = build_null_normalization_sql(spec.column, types) if spec.column else "1L"
    column_type = convert_spark_type(types[spec.column]) if spec.column else "integer"
    if spec.function in ("sum", "mean", "stddev"):
        if column_type not in ARITHMETIC:
            raise RecipeError(f'{config_path}: "{spec.column}" is {column_type}, but {spec.function} needs numbers.')
        sql_type = "double" if column_type == "number" or spec.function == "stddev" else "bigint"
        value = value if types[spec.column or ""] == sql_type else f"{sql_type}({value})"
    elif spec.function == "count_distinct" and column_type == "other":
        value = f"IF({value} IS NULL, NULL, {build_key_text_sql(spec.column or '', types)})"
    return f"IF({filter_sql}, {value}, NULL)" if filter_sql else value


def aggregate_by_key(events: DataFrame, keys: list[str], specs: dict[str, tuple[Aggregate, str]]) -> DataFrame:
    """`specs` maps each result's name to its aggregate and the SQL of its input."""
    types, results = dict(events.dtypes), []
    for name, (spec, value) in specs.items():
        if spec.function == "latest":
            order_sql = build_null_normalization_sql(spec.order_by or "", types)
            sql = f"max(IF({value} IS NULL, NULL, named_struct('order_key', {order_sql}, 'value', {value}))).value"
        elif spec.function == "count_distinct":
            sql = f"count(DISTINCT {value})"
        else:
            sql = f"{_SQL_FUNCTIONS.get(spec.function, spec.function)}({value})"
        results.append(f"{sql} AS {name}")
    return aggregate_rows(events, keys, [*results, f"true AS {IS_MATCHED_COLUMN}"])
