"""Operations on missing values."""

from dataclasses import replace
from typing import Literal

from lakeprep.columns import Column, Type, Value
from lakeprep.fitted.operations.base import Columns, InPlaceOperation, NewColumnOperation


class Fill(InPlaceOperation):
    """A float `value` changes the type to number, so that the mean of an integer column is not rounded."""

    op: Literal["fill"] = "fill"
    value: Value

    def update_schema(self, columns: Columns) -> None:
        column = columns[self.column]
        bounds = column.bounds
        if bounds and not isinstance(self.value, str):
            low, high = bounds
            bounds = (low if low is None else min(low, self.value), high if high is None else max(high, self.value))
        levels = column.levels and tuple(dict.fromkeys([*column.levels, self.value]))
        columns[self.column] = Column(self.column, self.get_output_type(column), True, bounds, levels=levels)

    def get_output_type(self, column: Column) -> Type:
        return "number" if isinstance(self.value, float) else column.type


class FillFrom(InPlaceOperation):
    """Fills from a helper column that has no missing values, and removes the helper."""

    op: Literal["fill_from"] = "fill_from"
    helper: str

    @property
    def reads(self) -> list[str]:
        return [self.column, self.helper]

    def update_schema(self, columns: Columns) -> None:
        columns[self.column] = Column(self.column, columns.pop(self.helper).type, True)


class FlagMissing(NewColumnOperation):
    op: Literal["flag_missing"] = "flag_missing"

    def update_schema(self, columns: Columns) -> None:
        columns[self.output] = Column(self.output, "flag", True, (0, 1))


class NullifyFlagged(InPlaceOperation):
    op: Literal["nullify_flagged"] = "nullify_flagged"
    flag: str

    @property
    def reads(self) -> list[str]:
        return [self.column, self.flag]

    def update_schema(self, columns: Columns) -> None:
        columns[self.column] = replace(columns[self.column], complete=False)
