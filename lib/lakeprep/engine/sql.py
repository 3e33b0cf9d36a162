"""Spark SQL text. One `selectExpr` of many expressions is one round trip; `Column` calls are one each."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lakeprep.engine.types import DataFrame, SparkSession
from lakeprep.errors import DataError, RecipeError

_PLAIN_TEXT = re.compile(r"[\w .,:<>=()/+-]*", re.ASCII)


def quote_name(name: str) -> str:
    if "${" in name:  # Spark substitutes variables even between backticks
        raise DataError(f'The column name "{name}" contains "${{", which Spark reads as a variable. Rename it.')
    return "`" + name.replace("`", "``") + "`"


def split_table_name(name: str) -> list[str]:
    """Split catalog.schema.table. Any part may be quoted with backticks."""
    return [unquoted or quoted.replace("``", "`") for quoted, unquoted in re.findall(r"`((?:[^`]|``)+)`|([^.]+)", name)]


def format_literal(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int):
        return f"{value}L" if value > -(2**63) else f"bigint('{value}')"  # Sail negates after parsing
    if isinstance(value, float):
        return f"{float(value)!r}D"
    if _PLAIN_TEXT.fullmatch(value):
        return f"'{value}'"
    # Hex means the same whatever the session's escaping and substitution settings.
    return f"CAST(X'{value.encode().hex()}' AS STRING)"


def format_type(data_type: Any) -> str:
    """Return a Spark type as SQL. Unlike `simpleString`, this quotes the names of a struct's fields."""
    match data_type.typeName():
        case "struct":
            fields = (f"{quote_name(field.name)}: {format_type(field.dataType)}" for field in data_type)
            return f"struct<{', '.join(fields)}>"
        case "array":
            return f"array<{format_type(data_type.elementType)}>"
        case "map":
            return f"map<{format_type(data_type.keyType)}, {format_type(data_type.valueType)}>"
    return str(data_type.simpleString())


def format_literals(values: Iterable[Any]) -> str:
    return ", ".join(map(format_literal, values))


def build_choice_sql(values: Iterable[Any], index_sql: str) -> str:
    return build_element_sql(f"array({format_literals(values)})", index_sql)


def build_element_sql(array_sql: str, index_sql: str) -> str:
    """Return SQL for the element at the zero-based `index_sql`. Sail accepts only a literal in brackets."""
    return f"get({array_sql}, int({index_sql}))"


def build_finite_sql(number_sql: str) -> str:
    """Return SQL that maps NaN and infinities to null. NaN sorts above infinity, so one comparison suffices."""
    return f"IF(abs({number_sql}) < double('inf'), {number_sql}, NULL)"


def join_balanced(conditions: Sequence[str], operator: str) -> str:
    """Join as a balanced tree: a flat chain of thousands overflows Spark's stack."""
    if len(conditions) == 1:
        return f"({conditions[0]})"
    half = len(conditions) // 2
    return f"({join_balanced(conditions[:half], operator)} {operator} {join_balanced(conditions[half:], operator)})"


def build_bucket_sql(number_sql: str, edges: Sequence[float]) -> str:
    """Return SQL for the bin index of `number_sql`. A value on an edge belongs to the lower bin."""

    def build_search_sql(first: int, last: int) -> str:
        if first == last:
            return str(first)
        middle = (first + last) // 2
        is_below_sql = f"{number_sql} <= {format_literal(float(edges[middle]))}"
        return f"IF({is_below_sql}, {build_search_sql(first, middle)}, {build_search_sql(middle + 1, last)})"

    return f"IF({number_sql} IS NULL, NULL, {build_search_sql(0, len(edges))})"


def build_row_hash_sql(expressions: Iterable[str]) -> str:
    """`xxhash64` skips nulls, so each value is followed by its null indicator."""
    return f"xxhash64({', '.join(f'{sql}, {sql} IS NULL' for sql in expressions) or '0'})"


def _encode_rows(types: dict[str, str], rows: Iterable[Sequence[Any]]) -> tuple[str, str]:
    """Return `rows` as JSON, and its schema."""
    fields = [str(index) for index in range(len(types))]
    text = json.dumps([dict(zip(fields, row, strict=True)) for row in rows], separators=(",", ":"))
    schema = ",".join(f"`{field}`:{type_}" for field, type_ in zip(fields, types.values(), strict=True))
    return text, f"array<struct<{schema}>>"


def create_small_table(spark: SparkSession, types: dict[str, str], rows: Iterable[Sequence[Any]]) -> DataFrame:
    """Return `rows` as a DataFrame that, unlike `createDataFrame`, needs no Python worker to read."""
    from pyspark.sql import functions as F

    text, schema = _encode_rows(types, rows)
    parsed = F.from_json(F.lit(text), schema, {"mode": "FAILFAST"})
    return spark.range(0, 1, 1, 1).select(F.inline(parsed)).toDF(*types)


def build_small_table_sql(types: dict[str, str], rows: Iterable[Sequence[Any]]) -> str:
    text, schema = _encode_rows(types, rows)
    return f"SELECT inline(from_json({format_literal(text)}, '{schema}')) AS ({', '.join(types)})"


def collect_aggregates(dataframe: DataFrame, aggregates: Sequence[str]) -> list[Any]:
    return list(dataframe.selectExpr(*(f"{sql} AS a{i}" for i, sql in enumerate(aggregates))).collect()[0])


@contextmanager
def add_error_context(config_path: str) -> Iterator[None]:
    """Convert Spark's AnalysisException about the user's SQL or table to a RecipeError at `config_path`."""
    from pyspark.errors import AnalysisException

    try:
        yield
    except AnalysisException as error:
        cause = str(error).strip().splitlines()[0].split(" SQLSTATE")[0].rstrip(";")
        raise RecipeError(f"{config_path}: {cause}") from None
