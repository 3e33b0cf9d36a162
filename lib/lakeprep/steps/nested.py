"""Steps that turn structs, arrays and maps into scalar columns."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pydantic import Field

from lakeprep.columns import CATEGORICAL, MAX_COLUMNS, Column, Type, Value, format_level
from lakeprep.errors import DataError, RecipeError
from lakeprep.fitted import operations as ops
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.nested import PathPart, format_path
from lakeprep.fitted.operations.structural import REPLACED_BY_PARTS
from lakeprep.stats.columns import MAX_LEVELS, Cardinality
from lakeprep.stats.request import Request
from lakeprep.stats.shapes import Shape, Structure
from lakeprep.steps.base import Answers, ColumnStep, Selection, Table, require_level_counts
from lakeprep.steps.encoding import MAX_INDICATORS, FrequencyLimits
from lakeprep.steps.identifiers import is_item_list, is_personal

_MAX_FIXED_LENGTH = 4_096
_DEFAULT_SEPARATORS = ",;|"


class MultiHot(ColumnStep, FrequencyLimits):
    """A selector takes arrays of text or booleans, and text columns that contain lists."""

    name = "multi_hot"
    accepts = frozenset[Type]({"other", "text"})
    adds_columns = True

    columns: Selection = "all"
    max_categories: int | None = Field(100, ge=2, le=MAX_INDICATORS)
    separator: str = Field(_DEFAULT_SEPARATORS, min_length=1)  # for text: each of these characters separates items

    def _build_request(self, column: Column, table: Table) -> Structure | None:
        if column.type == "other":
            return Structure(column.name)
        sketch = None if self.get_named_columns() else table.find_answer(Cardinality(column.name))
        is_list = sketch and is_item_list(sketch) and not is_personal(column.name, sketch)
        return Structure(column.name, self.separator) if self.get_named_columns() or is_list else None

    def needs_for(self, column: Column, table: Table) -> Iterator[Request[Any]]:
        yield from [Cardinality(column.name)] if column.type == "text" and not self.get_named_columns() else []
        yield from filter(None, [self._build_request(column, table)])

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        if not (request := self._build_request(column, table)):
            return
        shape = answers[request]
        if not self.get_named_columns() and not _is_category_array(shape):
            return
        if shape.kind != "array" or not shape.levels:
            raise RecipeError(f'"{column.name}" is not an array of text, integers or booleans. Use flatten.')
        yield from _build_flags(self, column, [], shape, table, request.separators)
        yield ops.Drop(column=column.name, reason=REPLACED_BY_PARTS)


def _is_category_array(shape: Shape) -> bool:
    return shape.kind == "array" and shape.children[""].kind in CATEGORICAL


def _select_levels(limits: FrequencyLimits, column: Column, shape: Shape) -> list[Value]:
    if not shape.levels:
        return []
    counts = require_level_counts(shape.levels, column, MAX_LEVELS, "Drop the column.")
    counts = {level: count for level, count in counts.items() if str(level).strip()}
    return limits.select_frequent_levels(counts, shape.levels.count, has_pool=False)


def _build_flags(
    limits: FrequencyLimits,
    column: Column,
    path: list[PathPart],
    shape: Shape,
    table: Table,
    separators: str | None = None,
) -> Iterator[Operation]:
    if levels := _select_levels(limits, column, shape):
        outputs = [table.new_name(f"{format_path(column.name, path)}_{format_level(level)}") for level in levels]
        yield ops.Contains(column=column.name, path=path, separators=separators, levels=levels, outputs=outputs)


class Flatten(ColumnStep):
    """A selector skips binary columns."""

    name = "flatten"
    accepts = frozenset[Type]({"other"})
    adds_columns = True

    columns: Selection = "all"
    max_length: int = Field(10, ge=0, le=_MAX_FIXED_LENGTH)  # of the positions kept of arrays whose length varies
    max_keys: int = Field(100, ge=2, le=MAX_INDICATORS)  # of a map, and the flags of an array of categories

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [Structure(column.name)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        if (shape := answers[Structure(column.name)]).kind == "other":
            if self.get_named_columns():
                raise RecipeError(f'"{column.name}" is not a struct, an array or a map. Drop it.')
            return
        operations = list(islice(self._flatten_shape(column, [], shape, table), MAX_COLUMNS + 1))
        yield from operations
        yield ops.Drop(column=column.name, reason=REPLACED_BY_PARTS if operations else "it has no scalar values")

    def _flatten_shape(self, column: Column, path: list[PathPart], shape: Shape, table: Table) -> Iterator[Operation]:
        limits, is_ragged = FrequencyLimits(max_categories=self.max_keys), len(shape.lengths) > 1
        parts: list[tuple[PathPart, Shape]] = []
        if shape.kind == "struct":
            parts = [(("field", name), child) for name, child in shape.children.items()]
        elif shape.kind == "map":
            parts = [(("key", key), shape.children[""]) for key in _select_levels(limits, column, shape)]
        elif is_ragged and _is_category_array(shape):  # their positions mean nothing
            yield from _build_flags(limits, column, path, shape, table)
        elif shape.kind == "array":
            length = max(shape.lengths, default=0)
            if not is_ragged and length > _MAX_FIXED_LENGTH:
                raise DataError(f'"{column.name}" has {length:,} elements, and the limit is {_MAX_FIXED_LENGTH:,}.')
            parts = [
                (("index", x), shape.children[""]) for x in range(min(length, self.max_length) if is_ragged else length)
            ]
            parts += [(("length", 0), Shape("integer"))] if is_ragged else []
        elif shape.kind != "other":
            output = table.new_name(format_path(column.name, path))
            yield ops.Extract(column=column.name, output=output, path=path, type=shape.kind, is_naive=shape.is_naive)
        for part, child in parts:
            yield from self._flatten_shape(column, [*path, part], child, table)
