"""Operations that compute a new column."""

from typing import Literal

from lakeprep.columns import Column
from lakeprep.fitted import arithmetic
from lakeprep.fitted.operations.base import Columns, NewColumnOperation, Operation

Part = Literal["year", "quarter", "month", "week", "day", "day_of_year", "day_of_week", "hour", "minute", "is_weekend"]

PART_BOUNDS = {
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 31),
    "day_of_year": (1, 366),
    "day_of_week": (0, 6),  # Monday is 0
    "hour": (0, 23),
    "minute": (0, 59),
    "is_weekend": (0, 1),
}


class DatePart(NewColumnOperation):
    op: Literal["date_part"] = "date_part"
    part: Part
    timezone: str | None = None  # None for a date, which has no zone

    def update_schema(self, columns: Columns) -> None:
        type_: Literal["flag", "integer"] = "flag" if self.part == "is_weekend" else "integer"
        is_complete = columns[self.column].complete
        columns[self.output] = Column(self.output, type_, is_complete, PART_BOUNDS.get(self.part))


class Derive(Operation):
    op: Literal["derive"] = "derive"
    output: str
    expression: str

    @property
    def reads(self) -> list[str]:
        return arithmetic.find_columns(arithmetic.parse_expression(self.expression))

    @property
    def writes(self) -> list[str]:
        return [self.output]

    def update_schema(self, columns: Columns) -> None:
        columns[self.output] = Column(self.output, "number")
