"""Operations that remove columns or, inside a run only, rows."""

from typing import Literal

from lakeprep.fitted.operations.base import Columns, InPlaceOperation, Operation
from lakeprep.fitted.operations.numeric import RangeOperation

REPLACED_BY_PARTS = "replaced by its parts"  # drop reason of a column that other columns are derived from


class Drop(InPlaceOperation):
    op: Literal["drop"] = "drop"
    reason: str

    @property
    def reads(self) -> list[str]:
        return []

    def update_schema(self, columns: Columns) -> None:
        del columns[self.column]


class RowFilter(Operation):
    """Rejects rows inside a run. `Fitted.transform` never drops rows, so there it is a no-op."""

    @property
    def reads(self) -> list[str]:
        return []

    @property
    def writes(self) -> list[str]:
        return []

    def update_schema(self, columns: Columns) -> None:
        """The schema is unchanged."""


class ExcludeOutside(RowFilter, RangeOperation):
    """Applies to training rows only: a model must still be evaluated on outliers."""

    op: Literal["exclude_outside"] = "exclude_outside"


class ExcludeIncomplete(RowFilter):
    op: Literal["exclude_incomplete"] = "exclude_incomplete"
    columns: list[str]
    most_missing: int
    reason: str
