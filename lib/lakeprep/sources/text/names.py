"""Normalizes and matches column names, and extracts file names and partition values from paths."""

from collections.abc import Iterable, Sequence
from urllib.parse import unquote

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, reserve_unique_name
from lakeprep.core.values import strip_text
from lakeprep.errors import DataError


def normalize_name(name: str) -> str:
    """Return a comparison key that ignores letter case and surrounding whitespace."""
    return strip_text(name).lower()


def match_names(names: Sequence[str], preferred: Iterable[str]) -> list[str]:
    """Return `names` made unique, each replaced by its first match in `preferred`."""
    by_key: dict[str, str] = {}
    for name in preferred:
        by_key.setdefault(normalize_name(name), name)
    matched = [by_key.get(normalize_name(name), name) for name in names]
    reserved, seen = {name.lower() for name in matched}, set()
    distinct_names = []
    for name in matched:
        distinct_names.append(reserve_unique_name(name, reserved) if name.lower() in seen else name)
        seen.add(name.lower())
    return distinct_names


def reject_reserved_names(config_path: str, names: Iterable[str]) -> None:
    for name in names:
        if name.lower().startswith(INTERNAL_COLUMN_PREFIX):
            raise DataError(f'{config_path}: the prefix "{INTERNAL_COLUMN_PREFIX}" is reserved. Rename "{name}".')


def get_file_name(path: str) -> str:
    return path.rpartition("/")[2]


def parse_partition_values(path: str) -> dict[str, str]:
    """Return the values of the name=value directories in `path`, as Spark and Hive write them."""
    pairs = [directory.partition("=") for directory in path.split("/")[:-1]]
    return {
        unquote(name): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }
