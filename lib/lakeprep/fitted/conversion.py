"""Converts Python values and Arrow arrays to and from the NumPy backend's vectors."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import DATETIME, NUMERIC, Type
from lakeprep.core.values import ARROW_TYPES, ColumnFormat, parse_numeric_null_tokens, strip_text
from lakeprep.errors import DataError
from lakeprep.fitted.vectors import DictionaryVector, Vector, decode_numbers, mask_infinities, unwrap_scalar

MAX_EXACT_INTEGER = 2**53  # float64 rounds larger integers
_parse_null_tokens = lru_cache(maxsize=256)(parse_numeric_null_tokens)


def _build_type_error(name: str, actual: object, column_format: ColumnFormat) -> DataError:
    return DataError(f'"{name}" contains {actual}, but it was {column_format.type} in training. Correct the input.')


def convert_from_python(name: str, value: Any, column_format: ColumnFormat) -> Any:
    """Convert common types in plain Python: Arrow's overhead would exceed the cost of the whole record."""
    if column_format.type == "other":
        return value
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, Decimal) and column_format.type == "integer" and value == value.to_integral_value():
        value = int(value)
    elif isinstance(value, time) and column_format.time_of_day:
        value = value.isoformat()
    elif type(value) in (int, Decimal) and column_format.from_numbers:
        value = str(value)
    value_type, type_ = type(value), column_format.type
    if (value_type is float or value_type is int) and type_ in NUMERIC and abs(value) < MAX_EXACT_INTEGER:
        if type_ == "number" or value % 1 == 0:
            null_values = column_format.null_values
            return None if null_values and value in _parse_null_tokens(null_values) else float(value)
    elif value is None or (value_type is float and value != value):
        if type_ not in DATETIME:
            return None
    elif value_type is str and type_ == "text":
        return _normalize_text(value, column_format)
    elif value_type is bool and type_ == "boolean":
        return value
    try:
        array = pa.array([float(value) if value_type is Decimal else value], from_pandas=True)
    except (pa.ArrowException, OverflowError):
        raise _build_type_error(name, f"a {value_type.__name__}", column_format) from None
    return unwrap_scalar(convert_from_arrow(name, array, column_format))


def _normalize_text(value: str, column_format: ColumnFormat) -> str | None:
    stripped = strip_text(value) if column_format.trimmed else value.strip(" ")
    if not stripped or stripped in column_format.null_values:
        return None
    return stripped if column_format.trimmed else value


def convert_from_arrow(name: str, array: pa.Array, column_format: ColumnFormat) -> Any:
    type_ = column_format.type
    if type_ == "other":
        return array
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    is_exact_number = pa.types.is_decimal(array.type) or pa.types.is_integer(array.type)
    if (pa.types.is_time(array.type) and column_format.time_of_day) or (is_exact_number and column_format.from_numbers):
        array = array.cast(pa.string())
    elif pa.types.is_floating(array.type) and column_format.from_numbers:
        with suppress(pa.ArrowInvalid):  # a fractional value, which is rejected below
            array = array.cast(pa.int64()).cast(pa.string())
    elif pa.types.is_decimal(array.type) and type_ == "integer":
        with suppress(pa.ArrowInvalid):
            array = array.cast(pa.int64())
    if array.null_count == len(array):
        array = pa.nulls(len(array), ARROW_TYPES[type_])
    if str(array.type) in ("string", "large_string", "string_view"):
        text = array.cast(pa.string())
        if type_ == "text":
            return _encode_array(text).map_values(
                lambda value: (value and _normalize_text(value, column_format)) or None
            )
        array, is_invalid = column_format.read_array(text)
        if is_invalid is not None:
            raise _build_type_error(name, f'"{text.filter(is_invalid)[0]}"', column_format)
    is_number = pa.types.is_floating(array.type) or pa.types.is_decimal(array.type)
    if type_ in NUMERIC and (is_number or pa.types.is_integer(array.type)):
        return _convert_numbers(name, array, column_format)
    if type_ == "boolean" and pa.types.is_boolean(array.type):
        return _encode_array(array)
    if type_ in DATETIME and (pa.types.is_date(array.type) or pa.types.is_timestamp(array.type)):
        return array.cast(pa.timestamp("us"), safe=False).to_numpy(False)
    raise _build_type_error(name, f"{array.type} values", column_format)


def _encode_array(array: pa.Array) -> DictionaryVector:
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    return DictionaryVector(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())


def _convert_numbers(name: str, array: pa.Array, column_format: ColumnFormat) -> Vector:
    values = mask_infinities(array.cast(pa.float64(), safe=False).to_numpy(False))
    if null_numbers := _parse_null_tokens(column_format.null_values):
        values = np.where(np.isin(values, null_numbers), np.nan, values)
    if column_format.type == "integer":
        if not pa.types.is_integer(array.type):
            if (is_fraction := np.floor(values) < values).any():
                raise _build_type_error(name, values[is_fraction][0], column_format)
        elif (np.abs(values) >= MAX_EXACT_INTEGER).any():
            return _encode_array(pc.if_else(np.isnan(values), None, array))
    return values


def convert_to_arrow(vector: Any, type_: Type) -> pa.Array:
    if type_ == "other":
        return vector
    arrow_type = ARROW_TYPES[type_]
    if type_ in DATETIME:
        return pa.array(vector).cast(arrow_type)
    if isinstance(vector, DictionaryVector) and type_ != "number":
        return pa.array([convert_to_python(value, type_) for value in vector.values], arrow_type).take(vector.codes)
    values = decode_numbers(vector)
    missing = np.isnan(values)
    if not missing.any():
        return pa.array(values.astype(arrow_type.to_pandas_dtype(), copy=False))
    return pa.array(np.where(missing, 0, values).astype(arrow_type.to_pandas_dtype()), mask=missing)


def convert_to_python(value: Any, type_: Type) -> Any:
    return None if value is None else _PYTHON_CONVERTERS[type_](value)


_PYTHON_CONVERTERS: dict[Type, Callable[[Any], Any]] = {
    "number": float,
    "integer": int,
    "flag": int,
    "code": int,
    "text": str,
    "boolean": bool,
    "date": lambda timestamp: timestamp.astype("datetime64[D]").item(),
    "timestamp": lambda timestamp: None if np.isnat(timestamp) else timestamp.item().replace(tzinfo=UTC),
    "other": lambda value: value,
}
