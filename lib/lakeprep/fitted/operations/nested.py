"""Operations that read structs, arrays and maps."""

from typing import Any, Literal

from lakeprep.columns import Column, Type, Value, format_level
from lakeprep.fitted.operations.base import Columns, InPlaceOperation, NewColumnOperation

# One level of nesting: a struct's field, a map's key, an array's index, or an array's length.
PathPart = tuple[Literal["field", "key", "index", "length"], Value]


def format_path(column: str, path: list[PathPart]) -> str:
    return "_".join([column, *("length" if kind == "length" else format_level(value) for kind, value in path)])


class Extract(NewColumnOperation):
    """The scalar at `path`, or missing if any level lacks it."""

    op: Literal["extract"] = "extract"
    path: list[PathPart]
    type: Type
    is_naive: bool = False  # a timestamp without a time zone

    def update_schema(self, columns: Columns) -> None:
        columns[self.output] = Column(self.output, self.type)

    def get_parameters(self) -> dict[str, Any]:
        return {self.output: self.type}


class Contains(InPlaceOperation):
    """One flag for each of `levels`: whether the array at `path` contains it. A missing array contains nothing."""

    op: Literal["contains"] = "contains"
    path: list[PathPart] = []
    separators: str | None = None  # set for a text column: each of these characters separates two items
    levels: list[Value]
    outputs: list[str]

    @property
    def writes(self) -> list[str]:
        return self.outputs

    def update_schema(self, columns: Columns) -> None:
        columns.update({name: Column(name, "flag", True, (0, 1)) for name in self.outputs})

    def get_parameters(self) -> dict[str, Any]:
        return dict(zip(map(repr, self.levels), self.outputs, strict=True))
