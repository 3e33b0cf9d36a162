"""Operations on numbers."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, Literal

from lakeprep.columns import Column
from lakeprep.fitted.operations.base import Columns, InPlaceOperation, NewColumnOperation, Operation


class RangeOperation(InPlaceOperation):
    """An operation with inclusive, optional limits `low` and `high`."""

    low: float | None = None
    high: float | None = None

    @property
    def bounds(self) -> tuple[float | None, float | None] | None:
        return None if self.low is None and self.high is None else (self.low, self.high)


class Clip(RangeOperation):
    op: Literal["clip"] = "clip"

    def update_schema(self, columns: Columns) -> None:
        complete = columns[self.column].complete
        columns[self.column] = Column(self.column, "number", complete, self.bounds)


class Nullify(RangeOperation):
    op: Literal["nullify"] = "nullify"

    def update_schema(self, columns: Columns) -> None:
        columns[self.column] = Column(self.column, columns[self.column].type, bounds=self.bounds)


class FlagOutside(RangeOperation, NewColumnOperation):
    op: Literal["flag_outside"] = "flag_outside"

    def update_schema(self, columns: Columns) -> None:
        columns[self.output] = Column(self.output, "flag", True, (0, 1))


class Affine(InPlaceOperation):
    op: Literal["affine"] = "affine"
    center: float
    scale: float
    fits_train_in_unit: bool = False

    def update_schema(self, columns: Columns) -> None:
        column = columns[self.column]
        low, high = (None if x is None else (x - self.center) / self.scale for x in column.bounds or (None,) * 2)
        train_bounds = (0.0, 1.0) if self.fits_train_in_unit else None
        bounds = column.bounds and (low, high)
        columns[self.column] = Column(self.column, "number", column.complete, bounds, train_bounds)

    def get_parameters(self) -> dict[str, Any]:
        return {"center": self.center, "scale": self.scale}


class Bucket(InPlaceOperation):
    """Replaces a number with its zero-based bin index. `edges` are inclusive upper bounds."""

    op: Literal["bucket"] = "bucket"
    edges: list[float]

    def update_schema(self, columns: Columns) -> None:
        columns[self.column] = Column(self.column, "code", columns[self.column].complete, (0, len(self.edges)))


class Normalize(Operation):
    """Divides a row by its norm. Missing values add nothing to it, and a row of zeros stays zeros."""

    op: Literal["normalize"] = "normalize"
    columns: list[str]
    norm: Literal["l1", "l2", "max"]

    @property
    def reads(self) -> list[str]:
        return self.columns

    @property
    def writes(self) -> list[str]:
        return self.columns

    def update_schema(self, columns: Columns) -> None:
        for name in self.columns:
            columns[name] = Column(name, "number", columns[name].complete, (-1, 1))


class Linear(Operation):
    """A linear regression's prediction. A missing predictor contributes 0."""

    op: Literal["linear"] = "linear"
    output: str
    using: list[str]
    centers: list[float]
    weights: list[float]
    intercept: float

    @property
    def reads(self) -> list[str]:
        return self.using

    @property
    def writes(self) -> list[str]:
        return [self.output]

    def update_schema(self, columns: Columns) -> None:
        columns[self.output] = Column(self.output, "number", True)

    def get_parameters(self) -> dict[str, Any]:
        weights = {f"weight of {name}": weight for name, _, weight in self.terms}
        centers = {f"center of {name}": center for name, center, _ in self.terms}
        return {"intercept": self.intercept} | weights | centers

    @property
    def terms(self) -> list[tuple[str, float, float]]:
        """Column, center and weight of each predictor."""
        return list(zip(self.using, self.centers, self.weights, strict=True))


def find_inverse_scaling(operations: Sequence[Operation]) -> tuple[float, float]:
    """Return the `scale` and `center` with which `value * scale + center` inverts the final `operations`."""
    scale, center = 1.0, 0.0
    for operation in takewhile(lambda candidate: isinstance(candidate, Affine | Clip), reversed(operations)):
        if isinstance(operation, Affine):
            scale, center = scale * operation.scale, center * operation.scale + operation.center
    return scale, center
