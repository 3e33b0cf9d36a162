"""SQL for row keys. Stored ledgers depend on the text representations, so these must never change."""

from collections.abc import Iterable

from lakeprep.columns import convert_spark_type
from lakeprep.engine.dataframes import MICROSECONDS_PER_DAY, build_date_sql, get_user_columns
from lakeprep.engine.sql import build_finite_sql, format_literal, quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import RecipeError, require_columns

SparkTypes = dict[str, str]  # Spark's type for each column, as `DataFrame.dtypes` gives them


def build_null_normalization_sql(name: str, types: SparkTypes) -> str:
    """Return SQL for column `name`, with blank text, NaN and infinities as null."""
    column = quote_name(name)
    if types[name] in ("float", "double"):
        return build_finite_sql(column)
    return f"IF(trim({column}) = '', NULL, {column})" if types[name] == "string" else column


def build_any_missing_sql(names: Iterable[str], types: SparkTypes) -> str:
    return f"({' OR '.join(f'{build_null_normalization_sql(name, types)} IS NULL' for name in names) or 'false'})"


def build_key_text_sql(name: str, types: SparkTypes) -> str:
    """Return SQL for the same text from 7, 7L, 7.0 and "7". Fractions are hashed: engines format them differently."""
    value = build_null_normalization_sql(name, types)
    match convert_spark_type(types[name]):
        case "number":
            return build_number_text_sql(value)
        case "timestamp":  # midnight is formatted as a date, so widening a date preserves the key
            micros = f"unix_micros({value})"
            return f"IF({micros} % {MICROSECONDS_PER_DAY}L = 0, string({build_date_sql(micros)}), string({micros}))"
        case "other":
            return f"hex({value})" if types[name] == "binary" else f"to_json(array({value}))"
    return f"string({value})"


def build_number_text_sql(value: str) -> str:
    return f"IF({value} = floor({value}), string(floor({value})), 'x' || xxhash64(double({value})))"


def build_numeric_text_sql(text: str, has_fractions: bool) -> str:
    """Return the key text that `text` would have in a numeric column: "7.0" is 7, but "007" is not."""
    is_integer_sql = f"{text} RLIKE '^(0|-?[1-9][0-9]*)[.]0+$'"
    cases = f"WHEN {is_integer_sql} THEN split_part({text}, '.', 1)"
    if has_fractions:
        number = build_number_text_sql(f"try_cast({text} AS double)")
        cases += f" WHEN {text} RLIKE '^-?(0|[1-9][0-9]*)[.][0-9]+$' THEN {number}"
    return f"CASE {cases} ELSE {text} END"


def build_key_hash_sql(names: Iterable[str], types: SparkTypes, salt: str) -> str:
    return build_text_hash_sql((build_key_text_sql(name, types) for name in names), salt)


def build_text_hash_sql(texts: Iterable[str], salt: str) -> str:
    """Each hash seeds the next, so ("a,b", "c") differs from ("a", "b,c"). `xxhash64` would skip a null."""
    arguments = (f"coalesce({text}, '')" for text in texts)
    return f"xxhash64({', '.join([format_literal(salt), *arguments])})"


def build_epoch_micros_sql(name: str, types: SparkTypes) -> str | None:
    """Return SQL for a date or timestamp column in epoch microseconds, or None for another type."""
    templates = {"date": f"(unix_date({{}}) * {MICROSECONDS_PER_DAY}L)", "timestamp": "unix_micros({})"}
    return templates[types[name]].format(quote_name(name)) if types[name] in templates else None


def require_epoch_micros_sql(config_path: str, name: str, dataframe: DataFrame) -> str:
    """Return `build_epoch_micros_sql` for the column that the option `config_path` names, or raise RecipeError."""
    require_columns(config_path, [name], get_user_columns(dataframe))
    types = dict(dataframe.dtypes)
    if not (time_sql := build_epoch_micros_sql(name, types)):
        raise RecipeError(f'{config_path}: "{name}" is {types[name]}, not a date or time. Set its `types`.')
    return time_sql
