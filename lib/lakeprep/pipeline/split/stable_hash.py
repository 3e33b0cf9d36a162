"""Hashes each column as the type of its first run, so that a change of type moves no row."""

from lakeprep.columns import convert_spark_type
from lakeprep.core.values import NULL_TOKENS
from lakeprep.engine.keys import (
    SparkTypes,
    build_key_text_sql,
    build_null_normalization_sql,
    build_number_text_sql,
    build_numeric_text_sql,
    build_text_hash_sql,
)
from lakeprep.engine.sql import format_literal, format_literals

# For each hashed column: "float" for a 32-bit float, "decimal", or else its lakeprep type.
HashTypes = dict[str, str]

_MISSING_NUMBER_TEXT = "x42"  # the key text of a missing number; for other types it is empty


def get_hash_type(spark_type: str) -> str:
    if spark_type.startswith("decimal"):
        return "decimal"
    return "float" if spark_type == "float" else convert_spark_type(spark_type)


def build_hash_sql(hash_types: HashTypes, types: SparkTypes, salt: str) -> str:
    return build_text_hash_sql((build_hash_text_sql(name, hash_types[name], types) for name in hash_types), salt)


def build_hash_text_sql(name: str, hash_type: str, types: SparkTypes) -> str:
    """Return the text that a value had when its column was of `hash_type`."""
    current_type, value = get_hash_type(types[name]), build_null_normalization_sql(name, types)
    if hash_type == current_type or "other" in (hash_type, current_type):
        return build_key_text_sql(name, types)
    if hash_type == "float" and current_type in ("number", "integer", "decimal"):
        return build_number_text_sql(f"float({value})")
    text = build_key_text_sql(name, types)
    if hash_type in ("float", "number") and current_type in ("integer", "text"):
        number = f"try_cast({value} AS double)"
        if current_type == "text":  # the number may have had a decimal comma
            number = f"coalesce({number}, try_cast(replace({value}, ',', '.') AS double))"
        text = f"IF({number} IS NULL, {text}, {build_number_text_sql(number)})"
    elif hash_type in ("integer", "decimal") and current_type == "text":
        text = build_numeric_text_sql(value, has_fractions=hash_type == "decimal")
    missing_text = _MISSING_NUMBER_TEXT if hash_type in ("float", "number", "decimal") else ""
    is_missing = f"{value} IS NULL"
    if current_type == "text" and hash_type in ("integer", "number"):  # null tokens were read as missing
        is_missing += f" OR lower({value}) IN ({format_literals(sorted(NULL_TOKENS))})"
    return f"IF({is_missing}, {format_literal(missing_text)}, {text})"


def has_lossy_hash_type(hash_types: HashTypes, types: SparkTypes) -> bool:
    """Whether different keys can have one hash, because they are converted to doubles before hashing."""
    return any(
        hash_type in ("number", "float") or (hash_type == "decimal" and not types[name].endswith(",0)"))
        for name, hash_type in hash_types.items()
    )
