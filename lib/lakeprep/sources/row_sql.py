"""The SQL that a recipe may apply to each row: `compute` and `where`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from lakeprep.columns import REJECT_REASON_COLUMN
from lakeprep.engine.dataframes import add_columns
from lakeprep.engine.sql import add_error_context, format_literal
from lakeprep.engine.types import DataFrame
from lakeprep.errors import RecipeError

_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"|`[^`]*`")
_NONDETERMINISTIC = re.compile(
    r"\b(rand|randn|random|randstr|uniform|uuid|shuffle|now|curdate|getdate|monotonically_increasing_id"
    r"|spark_partition_id|input_file_name)\s*\(|\b(current_date|current_timestamp|localtimestamp)\b"
    r"|\b(unix_timestamp)\s*\(\s*\)"
)
_CROSS_ROW = re.compile(r"\bover\s*\(|\bselect\b|\b(pos)?explode(_outer)?\s*\(|\b(inline|stack)\s*\(")


def add_computed_columns(dataframe: DataFrame, expressions: dict[str, str], config_path: str) -> DataFrame:
    for name, expression in expressions.items():
        with _validate_expression(expression, f"{config_path}.{name}"):
            dataframe = add_columns(dataframe, {name: expression})
            dataframe.where(f"{REJECT_REASON_COLUMN} IS NULL").selectExpr("1").schema  # noqa: B018  Connect analyzes lazily
    return dataframe


def apply_filter(dataframe: DataFrame, condition: str | None, reason: str, config_path: str) -> DataFrame:
    """Set `reason` on rows that fail `condition`. If it is NULL, an earlier reason, such as a parse error, stays."""
    if not condition:
        return dataframe
    with _validate_condition(dataframe, condition, config_path):
        reason_sql = format_literal(reason)
        case_sql = f"CASE ({condition}\n) WHEN true THEN {REJECT_REASON_COLUMN} WHEN false THEN {reason_sql}"
        case_sql += f" ELSE coalesce({REJECT_REASON_COLUMN}, {reason_sql}) END"
        return add_columns(dataframe, {REJECT_REASON_COLUMN: case_sql})


@contextmanager
def _validate_condition(dataframe: DataFrame, condition: str, config_path: str) -> Iterator[None]:
    with _validate_expression(condition, config_path):
        dataframe.where(condition).selectExpr("1").schema  # noqa: B018
        yield


@contextmanager
def _validate_expression(expression: str, config_path: str) -> Iterator[None]:
    unquoted_sql = _QUOTED.sub("", expression).lower()
    if match := _NONDETERMINISTIC.search(unquoted_sql):
        raise RecipeError(
            f"{config_path}: {match[match.lastindex or 0]} can give another value at each pass over the rows. "
            "Pass a fixed value with --param, or use a hash of a column."
        )
    if _CROSS_ROW.search(unquoted_sql):
        raise RecipeError(
            f"{config_path}: this must give one value from its own row, or test rows could reach training rows. "
            "Use a join with aggregate, or a source with query."
        )
    with add_error_context(config_path):
        yield


def add_condition_column(dataframe: DataFrame, name: str, condition: str, config_path: str) -> DataFrame:
    with _validate_condition(dataframe, condition, config_path):
        return add_columns(dataframe, {name: condition})
