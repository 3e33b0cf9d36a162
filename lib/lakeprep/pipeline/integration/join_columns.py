"""The columns of a join: its keys, as SQL that is comparable between both sides, and the names that it adds."""

from collections.abc import Iterable

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, NUMERIC, convert_spark_type
from lakeprep.engine.broadcasts import broadcast_if, is_broadcastable
from lakeprep.engine.dataframes import get_user_columns, join_dataframes
from lakeprep.engine.keys import SparkTypes, build_key_text_sql, build_null_normalization_sql, build_numeric_text_sql
from lakeprep.engine.types import DataFrame
from lakeprep.recipe.joins import Join
from lakeprep.recipe.label import LabelJoin


def build_join_keys(
    spec: Join, left_types: SparkTypes, right_types: SparkTypes
) -> tuple[dict[str, str], dict[str, str]]:
    """Return for the left and the right side a mapping from each key's alias to its SQL."""
    left_keys, right_keys = {}, {}
    for index, (left_name, right_name) in enumerate(spec.by.items()):
        alias = f"{INTERNAL_COLUMN_PREFIX}k{index}"
        left_keys[alias] = _build_join_key_sql(left_name, left_types, right_types[right_name])
        right_keys[alias] = _build_join_key_sql(right_name, right_types, left_types[left_name])
    return left_keys, right_keys


def build_all_present_sql(expressions: Iterable[str]) -> str:
    return " AND ".join(f"{sql} IS NOT NULL" for sql in expressions)


def _build_join_key_sql(name: str, types: SparkTypes, other_spark_type: str) -> str:
    """Return the value to compare. Across types that is text, since a common numeric type could round."""
    value = build_null_normalization_sql(name, types)
    column_type, other_type = convert_spark_type(types[name]), convert_spark_type(other_spark_type)
    if column_type == other_type and types[name].startswith("decimal") == other_spark_type.startswith("decimal"):
        return value
    if column_type == "text" and other_type in NUMERIC:
        return build_numeric_text_sql(value, other_type == "number")
    return f"IF({value} IS NULL, NULL, {build_key_text_sql(name, types)})"  # key text is never null


def format_join_path(index: int, spec: Join) -> str:
    return "label" if isinstance(spec, LabelJoin) else f"joins[{index}] ({spec.source})"


def select_joined_names(spec: Join, right: DataFrame) -> list[str]:
    """Return the aggregates, or the source's columns, that the join adds."""
    return list(spec.aggregate) or [x for x in spec.columns or get_user_columns(right) if x not in spec.by.values()]


def join_lookup(
    left: DataFrame, left_keys: dict[str, str], lookup: DataFrame, row_count: int
) -> tuple[DataFrame, bool]:
    """Left-join `lookup`, whose key columns are the aliases of `left_keys`. Also return whether Spark shuffles."""
    is_small = is_broadcastable(lookup, row_count)
    conditions = [f"{sql} = {name}" for name, sql in left_keys.items()]
    return join_dataframes(left, broadcast_if(is_small, lookup), conditions, "left"), not is_small
