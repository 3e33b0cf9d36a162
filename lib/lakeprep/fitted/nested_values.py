"""Reads parts of nested Arrow arrays, whether Spark typed them or Arrow inferred them from Python values."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import format_level
from lakeprep.errors import DataError
from lakeprep.fitted.operations.nested import PathPart

ITEM_PADDING = " \t[]\"'"  # trimmed from the items of a text, so that a JSON array of words works too


def convert_nested_values(name: str, values: Iterable[Any]) -> pa.Array:
    """Maps become structs. pandas represents a map as a list of pairs, and an array as a NumPy array."""

    def normalize_value(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype != object:
            return value.tolist()
        if isinstance(value, list) and value and isinstance(value[0], tuple):
            value = dict(value)
        if isinstance(value, Mapping):
            return {format_level(key): normalize_value(item) for key, item in value.items()} or None
        if isinstance(value, list | np.ndarray):
            return list(map(normalize_value, value))
        return value

    normalized = list(map(normalize_value, values))
    has_structs = any(isinstance(value, dict) for value in normalized)  # then an empty list is an empty map
    try:
        return pa.array([None if has_structs and x == [] else x for x in normalized], from_pandas=True)
    except pa.ArrowException as error:
        raise DataError(f'"{name}" contains values of different structures ({error}). Correct the input.') from None


def is_list_type(type_: pa.DataType) -> bool:
    return bool(pa.types.is_list(type_) or pa.types.is_large_list(type_) or pa.types.is_fixed_size_list(type_))


def extract_path(name: str, array: pa.Array, path: list[PathPart]) -> pa.Array:
    for kind, value in path:
        type_ = array.type
        if kind in ("field", "key") and pa.types.is_struct(type_):
            index = type_.get_field_index(format_level(value))
            array = pa.nulls(len(array)) if index < 0 else pc.struct_field(array, [index])
        elif kind == "key" and pa.types.is_map(type_):
            array = pc.map_lookup(array, pa.scalar(value, type_.key_type), "first")
        elif kind == "length" and is_list_type(type_):
            array = pc.list_value_length(array)
        elif kind == "index" and is_list_type(type_):
            lengths = pc.list_value_length(array).fill_null(0).to_numpy()
            array = array.flatten().take(pa.array(lengths.cumsum() - lengths + int(value), mask=lengths <= int(value)))
        elif array.null_count == len(array) or (is_list_type(type_) and not len(array.flatten())):
            return pa.nulls(len(array))
        else:
            expected = "a struct or a map" if kind in ("field", "key") else "an array"
            raise DataError(f'"{name}" contains {type_} values, but {expected} in training. Correct the input.')
    return array


def list_items(name: str, array: pa.Array, separators: str | None) -> tuple[pa.Array, np.ndarray]:
    """Return the items of an array of lists, or of texts with `separators`, and each item's row index."""
    if separators:
        array = pc.split_pattern_regex(array.cast(pa.string()), build_separator_pattern(separators))
    if array.null_count == len(array):
        return pa.nulls(0), np.zeros(0, np.intp)
    if not is_list_type(array.type):
        raise DataError(f'"{name}" contains {array.type} values, but an array in training. Correct the input.')
    items, lengths = array.flatten(), pc.list_value_length(array).fill_null(0).to_numpy()
    return pc.utf8_trim(items, ITEM_PADDING) if separators else items, np.repeat(np.arange(len(array)), lengths)


def build_separator_pattern(separators: str) -> str:
    """Return a character class that RE2 and Java read alike."""
    return "[" + "".join(f"\\x{{{ord(character):x}}}" for character in separators) + "]"
