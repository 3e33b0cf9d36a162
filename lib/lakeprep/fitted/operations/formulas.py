"""Operations that are closed-form functions of numbers. `fitted.formulas` defines each once, for every backend."""

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np

from lakeprep.columns import Column
from lakeprep.fitted.operations.base import Columns, InPlaceOperation, Operation


class Formula(Operation):
    """Every output is finite, or missing if an input is."""

    @property
    def output_bounds(self) -> tuple[float, float] | None:
        return None

    def update_schema(self, columns: Columns) -> None:
        is_complete = all(columns[name].complete for name in self.reads)
        columns.update({name: Column(name, "number", is_complete, self.output_bounds) for name in self.writes})


class Power(Formula, InPlaceOperation):
    op: Literal["power"] = "power"
    exponent: float
    floor: float | None = None  # set for Box-Cox: it replaces the values that are not positive


class Rank(Formula, InPlaceOperation):
    """Interpolates a value's position among evenly spaced `quantiles`."""

    op: Literal["rank"] = "rank"
    quantiles: list[float]
    output: Literal["uniform", "normal"]

    @property
    def output_bounds(self) -> tuple[float, float]:
        return (0, 1) if self.output == "uniform" else (-5.2, 5.2)

    @cached_property
    def segments(self) -> tuple[np.ndarray, ...]:
        """For each distinct quantile: its value and rank, and the value, rank and slope of the segment before it."""
        values, first_indices, counts = np.unique(self.quantiles, return_index=True, return_counts=True)
        lows, highs = (x / max(len(self.quantiles) - 1, 1) for x in (first_indices, first_indices + counts - 1))
        ranks = (lows + highs) / 2
        ranks[-1], ranks[0] = 1, 0
        slopes = np.append(0, (lows[1:] - highs[:-1]) / np.diff(values))
        return values, ranks, np.roll(values, 1), np.roll(highs, 1), slopes


class Spline(Formula, InPlaceOperation):
    """The cubic B-spline basis on `knots`. It is constant beyond the first and the last knot."""

    op: Literal["spline"] = "spline"
    knots: list[float]
    outputs: list[str]

    @property
    def writes(self) -> list[str]:
        return self.outputs

    @cached_property
    def coefficients(self) -> np.ndarray:
        """Indexed by output, descending power and interval. The variable runs from 0 to 1 in each interval."""
        from scipy.interpolate import BSpline

        knots, steps = np.array(self.knots), np.arange(1, 4)
        widths = np.diff(knots)
        padded = np.concatenate([knots[0] - widths[0] * steps[::-1], knots, knots[-1] + widths[-1] * steps])
        basis = BSpline(padded, np.eye(len(self.outputs)), 3)
        return np.stack([basis(knots[:-1], x).T * widths**x / math.factorial(x) for x in (3, 2, 1, 0)], axis=1)

    def get_parameters(self) -> dict[str, Any]:
        return {"knots": self.knots}


class Product(Formula):
    op: Literal["product"] = "product"
    factors: tuple[str, str]
    output: str

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(self.factors))

    @property
    def writes(self) -> list[str]:
        return [self.output]

    def get_parameters(self) -> dict[str, Any]:
        return {"factors": list(self.factors)}
