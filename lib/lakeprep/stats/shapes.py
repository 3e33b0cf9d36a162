"""Requests for the structure of nested columns, and for the items of delimited text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from lakeprep.columns import Type
from lakeprep.fitted.nested_values import is_list_type, list_items
from lakeprep.stats.columns import LevelCounts, Levels
from lakeprep.stats.request import Chunk, Request

_SCALAR_TYPES: dict[Type, tuple[Callable[[pa.DataType], bool], ...]] = {
    "integer": (pa.types.is_integer,),
    "number": (pa.types.is_floating, pa.types.is_decimal),
    "text": (pa.types.is_string, pa.types.is_large_string),
    "boolean": (pa.types.is_boolean,),
    "date": (pa.types.is_date,),
    "timestamp": (pa.types.is_timestamp,),
}
_LEVEL_TYPES = ("text", "integer", "boolean")


@dataclass(frozen=True)
class Shape:
    kind: Type | Literal["struct", "array", "map"]  # "other" is a scalar that no step reads, such as binary
    is_naive: bool = False  # of a timestamp
    children: dict[str, Shape] = field(default_factory=dict)  # a struct's fields, or the elements under ""
    lengths: frozenset[int] = frozenset()  # the least and the greatest of an array
    levels: LevelCounts | None = None  # an array's items, once per row, or a map's keys


@dataclass(frozen=True)
class Structure(Request[Shape]):
    column: str
    separators: str | None = None  # for a text column, which is then an array of its items

    @property
    def values(self) -> tuple[str, ...]:
        return (self.column,)

    def compute_partial(self, chunk: Chunk) -> Shape:
        array = chunk.values[self.column]
        return self._measure_array(array, self.separators) if self.separators else self._measure_shape(array)

    def _measure_shape(self, array: pa.Array) -> Shape:
        type_, array = array.type, array.drop_null()
        if pa.types.is_struct(type_):
            fields = zip(type_, array.flatten(), strict=True)
            return Shape("struct", children={field.name: self._measure_shape(values) for field, values in fields})
        if pa.types.is_map(type_):
            start, end = array.offsets[0].as_py(), array.offsets[-1].as_py()
            keys, items = array.keys[start:end], array.items[start:end]
            levels = self._count_levels(keys, len(array)) if self._measure_shape(keys).kind in _LEVEL_TYPES else None
            return Shape("map", children={"": self._measure_shape(items)}, levels=levels)
        if is_list_type(type_):
            return self._measure_array(array, None)
        kind = next((name for name, tests in _SCALAR_TYPES.items() if any(test(type_) for test in tests)), None)
        return Shape(kind or "other", kind == "timestamp" and not type_.tz)

    def _measure_array(self, array: pa.Array, separators: str | None) -> Shape:
        items, rows = list_items(self.column, array := array.drop_null(), separators)
        items = items.cast(pa.string() if separators else array.type.value_type) if not len(items) else items
        element, lengths, levels = self._measure_shape(items), np.bincount(rows, minlength=len(array)), None
        if element.kind in _LEVEL_TYPES:
            pairs = pa.table({"item": items, "row": rows}).group_by(["item", "row"], use_threads=False).aggregate([])
            levels = self._count_levels(pairs["item"].combine_chunks(), len(array))
        extremes = frozenset(map(int, (lengths.min(), lengths.max())) if len(lengths) else ())
        return Shape("array", children={"": element}, lengths=extremes, levels=levels)

    def _count_levels(self, items: pa.Array, row_count: int) -> LevelCounts:
        counts = Levels(self.column).compute_partial(Chunk({}, {self.column: items})).counts
        return LevelCounts(counts, row_count, 0)

    def merge_results(self, left: Shape, right: Shape) -> Shape:
        children = {name: self.merge_results(child, right.children[name]) for name, child in left.children.items()}
        lengths = sorted(left.lengths | right.lengths)
        levels = left.levels and right.levels and Levels(self.column).merge_results(left.levels, right.levels)
        return replace(left, children=children, lengths=frozenset(lengths[:1] + lengths[-1:]), levels=levels)
