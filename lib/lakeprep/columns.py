"""Column types, column constraints, and names that Delta accepts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

# "flag" (0 or 1) and "code" (a category's index) are created by steps. Selectors skip them.
Type = Literal["integer", "number", "text", "boolean", "date", "timestamp", "flag", "code", "other"]
Value = bool | int | float | str

NUMERIC: frozenset[Type] = frozenset({"integer", "number"})
CATEGORICAL: frozenset[Type] = frozenset({"text", "boolean"})
DATETIME: frozenset[Type] = frozenset({"date", "timestamp"})
ARITHMETIC: frozenset[Type] = NUMERIC | {"boolean", "flag", "code"}
DISCRETE: frozenset[Type] = ARITHMETIC | CATEGORICAL
ANY: frozenset[Type] = DISCRETE | DATETIME | {"other"}

SQL_TYPES: dict[Type, str] = {
    "integer": "bigint",
    "number": "double",
    "text": "string",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "flag": "tinyint",
    "code": "int",
}

# Internal columns. Source columns must not use the prefix.
INTERNAL_COLUMN_PREFIX = "__lp_"
REJECT_REASON_COLUMN = INTERNAL_COLUMN_PREFIX + "reason"  # null unless the row is rejected
RAW_VALUE_COLUMN = INTERNAL_COLUMN_PREFIX + "detail"  # the raw text that caused the rejection
KEY_HASH_COLUMN = INTERNAL_COLUMN_PREFIX + "hash"
# Identifies the row itself, when the key hash covers only its group or part of its content.
SAMPLE_HASH_COLUMN = INTERNAL_COLUMN_PREFIX + "lot"
FILE_PATH_COLUMN = INTERNAL_COLUMN_PREFIX + "file"
ROW_INDEX_COLUMN = INTERNAL_COLUMN_PREFIX + "row"  # within that Parquet file
ROW_LOCATION_COLUMNS = (FILE_PATH_COLUMN, ROW_INDEX_COLUMN)
SPLIT_COLUMN = INTERNAL_COLUMN_PREFIX + "split"
LABEL_END_COLUMN = INTERNAL_COLUMN_PREFIX + "label_end"  # of the label window, exclusive, in epoch microseconds
FOLD_COLUMN = INTERNAL_COLUMN_PREFIX + "fold"
# The key hash modulo HASH_BUCKET_COUNT, which assigns a row to a deterministic fold.
HASH_BUCKET_COLUMN = INTERNAL_COLUMN_PREFIX + "ticket"
HASH_BUCKET_COUNT = 1_000_000

MAX_COLUMNS = 5_000
RESERVED_NAMES = ("split", "run_id", "fold", "sample_weight", "is_synthetic", "parent_key")


@dataclass(frozen=True)
class Column:
    """A column between two operations. Validation checks the output against these constraints."""

    name: str
    type: Type
    complete: bool = False
    bounds: tuple[float | None, float | None] | None = None
    train_bounds: tuple[float, float] | None = None
    levels: tuple[Value, ...] | None = None


def convert_spark_type(spark_type: str) -> Type:
    """Return the column type for Spark's `DataType.simpleString()`."""
    match spark_type.split("(")[0].split(" ")[0]:
        case "tinyint" | "smallint" | "int" | "bigint":
            return "integer"
        case "float" | "double" | "decimal":
            return "number"
        case "string" | "varchar" | "char" | "void":
            return "text"
        case "boolean":
            return "boolean"
        case "date":
            return "date"
        case "timestamp" | "timestamp_ntz":
            return "timestamp"
    return "other"


def format_level(level: Value) -> str:
    if isinstance(level, bool):
        return str(level).lower()
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


def reserve_unique_name(name: str, used_names: set[str]) -> str:
    """Return `name`, with a numeric suffix if its lower case is in `used_names`. Add the result to that set."""
    candidate, suffix = name, 1
    while candidate.lower() in used_names:
        suffix += 1
        candidate = f"{name}_{suffix}"
    used_names.add(candidate.lower())
    return candidate


def sanitize_names(names: Iterable[str]) -> dict[str, str]:
    """Map `names` to names that every Delta reader accepts and that are unique regardless of case."""
    used_names = set(RESERVED_NAMES)
    valid_names = {}
    # Valid names are reserved first, so that they never change.
    for name in sorted(names, key=lambda name: not re.fullmatch(r"\w+", name)):
        base_name = re.sub(r"_*\W[\W_]*", "_", re.sub(r"^\W+|\W+$", "", name))
        valid_names[name] = reserve_unique_name(base_name or "column", used_names)
    return valid_names
