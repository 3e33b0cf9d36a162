"""SQL that converts input columns to the types and null handling that operations expect."""

from collections.abc import Iterable

from lakeprep.columns import NUMERIC, SQL_TYPES, convert_spark_type
from lakeprep.core.values import ColumnFormat, parse_numeric_null_tokens
from lakeprep.engine.sql import build_finite_sql, format_literal, format_literals, quote_name
from lakeprep.errors import DataError

_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # as in `str.strip`


def convert_to_utc(column: str, spark_type: str) -> str:
    """Interpret a `timestamp_ntz` column as UTC, regardless of the session's time zone."""
    if spark_type != "timestamp_ntz":
        return column
    parts = ", ".join(f"extract({part} FROM {column})" for part in ["year", "month", "day", "hour", "minute", "second"])
    return f"make_timestamp({parts}, 'UTC')"


def build_null_token_sql(name: str, spark_type: str, null_values: Iterable[str]) -> str:
    column, null_tokens = quote_name(name), list(null_values)
    if convert_spark_type(spark_type) == "text" and null_tokens:
        return f"IF(trim({column}) IN ({format_literals(null_tokens)}), NULL, {column})"
    if convert_spark_type(spark_type) in NUMERIC and (numbers := parse_numeric_null_tokens(null_tokens)):
        return f"IF(double({column}) IN ({format_literals(numbers)}), NULL, {column})"
    return column


def build_number_as_text_sql(column: str, spark_type: str) -> str:
    """Format integral doubles without a fraction, so that the id 7.0 becomes "7"."""
    if spark_type not in ("float", "double"):
        return f"string({column})"
    integer = f"try_cast({column} AS decimal(38, 0))"
    return f"IF({column} = {integer}, string({integer}), IF(isnan({column}), NULL, string({column})))"


def build_input_sql(name: str, spark_type: str, column_format: ColumnFormat, is_run: bool) -> str:
    """Return SQL for column `name` in `column_format`. NaN, infinities, blanks and null tokens become null."""
    actual_type, expected_type = convert_spark_type(spark_type), column_format.type
    column = build_null_token_sql(name, spark_type, column_format.null_values)
    if spark_type == "void" and expected_type != "other":
        return f"CAST(NULL AS {SQL_TYPES[expected_type]})"
    match actual_type, expected_type:
        case "number", "number":
            return build_finite_sql(column if spark_type == "double" else f"double({column})")
        case "integer", "number" | "integer":
            return f"{SQL_TYPES[expected_type]}({column})"
        case "number" | "integer", "text" if column_format.from_numbers:
            return build_number_as_text_sql(column, spark_type)
        case "number", "integer":
            is_exact = spark_type.startswith("decimal")
            number = column if is_exact else build_finite_sql(f"double({column})")
            error = format_literal(f'lakeprep: "{name}" must contain integers, as it did in training.')
            return f"IF({number} != floor({number}), raise_error({error}), bigint({number}))"
        case "text", "text" if column_format.trimmed and not is_run:  # a run's reader has trimmed it already
            spaced = f"replace({quote_name(name)}, {format_literal(_NO_BREAK_SPACE)}, ' ')"
            trimmed = f"btrim({spaced}, {format_literal(_WHITESPACE)})"
            return f"IF({trimmed} IN ({format_literals(['', *column_format.null_values])}), NULL, {trimmed})"
        case "text", "text":
            return f"IF(trim({column}) = '', NULL, {column})"
        case "date", "timestamp":
            return f"timestamp_seconds(unix_date({column}) * 86400L)"
        case _ if actual_type == expected_type:
            return convert_to_utc(column, spark_type)
    raise DataError(f'"{name}" is {spark_type}, but it was {expected_type} in training. Cast it first.')
