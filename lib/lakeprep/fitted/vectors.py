"""Column representations of the NumPy backend."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class DictionaryVector(NamedTuple):
    """A dictionary-encoded column, so that an operation visits each distinct value once."""

    codes: np.ndarray
    values: list[Any]  # None means missing

    def map_values(self, function: Callable[[Any], Any]) -> "DictionaryVector":
        return DictionaryVector(self.codes, [function(value) for value in self.values])


# Numbers are float64 with NaN for missing, and timestamps are datetime64[us] with NaT.
Vector = np.ndarray | DictionaryVector
Vectors = dict[str, Any]
# One row: Python values with None for missing, but timestamps as in a `Vector`.
Record = dict[str, Any]

_SCALAR_CODES = np.zeros(1, dtype=np.intp)


def wrap_scalar(value: Any) -> Vector:
    if isinstance(value, int | str):
        return DictionaryVector(_SCALAR_CODES, [value])
    return np.array([np.nan if value is None else value])


def unwrap_scalar(vector: Vector) -> Any:
    if isinstance(vector, DictionaryVector):
        return vector.values[vector.codes[0]]
    if vector.dtype.kind == "M":
        return vector[0]
    return None if np.isnan(vector[0]) else vector.item()


def decode_numbers(vector: Vector) -> np.ndarray:
    if isinstance(vector, DictionaryVector):
        return np.array(vector.values, dtype=float)[vector.codes]
    return vector


def dictionary_encode(vector: Vector) -> DictionaryVector:
    if isinstance(vector, DictionaryVector):
        return vector
    values, codes = np.unique(vector, return_inverse=True)
    return DictionaryVector(codes, [value if value == value else None for value in values.tolist()])


def is_missing(vector: Vector) -> np.ndarray:
    if isinstance(vector, DictionaryVector):
        return np.array([value is None for value in vector.values], dtype=bool)[vector.codes]
    return np.isnan(vector)


def mask_infinities(values: np.ndarray) -> np.ndarray:
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values
