"""Steps that change the shape of a number's distribution."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
from pydantic import Field

from lakeprep.columns import ARITHMETIC, Column
from lakeprep.errors import DataError
from lakeprep.fitted import operations as ops
from lakeprep.fitted.formulas import NumpyAlgebra, evaluate_formula
from lakeprep.fitted.operations.base import Operation
from lakeprep.stats.columns import Numbers
from lakeprep.stats.distribution import Distribution
from lakeprep.stats.request import Request
from lakeprep.steps.base import Answers, ColumnStep, Selection, Table

_MAX_EXPONENT = 10.0
_MAX_SPREAD = 1e8  # of a transformed column's magnitude over its deviation; beyond it, rounding erases the differences


class PowerTransform(ColumnStep):
    name = "power"
    accepts = ARITHMETIC - {"boolean"}

    columns: Selection = "numeric"
    method: Literal["yeo_johnson", "box_cox"] = "yeo_johnson"
    standardize: bool = True
    min_skew: float = Field(0, ge=0)  # columns with a smaller absolute skewness stay unchanged

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [Numbers(column.name)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        distribution = answers[Numbers(column.name)]
        if self.method == "box_cox" and distribution.count and distribution.min <= 0:
            raise DataError(
                f'"{column.name}" has values that are not positive, which box_cox cannot transform. '
                "Use method yeo_johnson, or nullify them with valid_range."
            )
        if distribution.is_constant or (self.min_skew and not is_skewed(distribution, self.min_skew)):
            return
        floor = distribution.min if self.method == "box_cox" else None
        operation, mean, deviation = _fit_power(column.name, distribution, floor)
        yield operation
        if self.standardize:
            yield ops.Affine(column=column.name, center=mean, scale=deviation or 1)


def is_skewed(distribution: Distribution, min_skew: float) -> bool:
    """No transformation makes a column with few values less skewed."""
    return len(distribution.lows) > 10 and abs(distribution.skew) >= min_skew


def _fit_power(name: str, distribution: Distribution, floor: float | None) -> tuple[ops.Power, float, float]:
    """Return the operation with the greatest normal likelihood, and the mean and deviation of its output."""
    from scipy.optimize import minimize_scalar

    values, weights = distribution.midpoints, distribution.counts / distribution.count
    mean_logarithm = weights @ (np.log(values) if floor else np.sign(values) * np.log1p(np.abs(values)))

    def measure_output(exponent: float) -> tuple[ops.Power, float, float]:
        operation = ops.Power(column=name, exponent=exponent, floor=floor)
        (output,) = evaluate_formula(operation, NumpyAlgebra(), {name: values})
        mean = float(weights @ output)
        return operation, mean, float(np.sqrt(weights @ (output - mean) ** 2))

    def compute_loss(exponent: float) -> float:
        _, mean, deviation = measure_output(exponent)
        if not deviation * _MAX_SPREAD > abs(mean):
            return 1e6 + abs(exponent - 1)
        return float(np.log(deviation) - (exponent - 1) * mean_logarithm)

    with np.errstate(all="ignore"):
        best = minimize_scalar(compute_loss, bounds=(-_MAX_EXPONENT, _MAX_EXPONENT), options={"xatol": 1e-7})
        return measure_output(round(float(best.x), 6))


class QuantileTransform(ColumnStep):
    name = "quantile_transform"
    accepts = ARITHMETIC - {"boolean"}

    columns: Selection = "numeric"
    output: Literal["uniform", "normal"] = "uniform"
    quantiles: int = Field(1000, ge=2, le=1000)

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [Numbers(column.name)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        distribution = answers[Numbers(column.name)]
        quantiles = _compute_quantiles(distribution, self.quantiles) if distribution.count else [0.0]
        yield ops.Rank(column=column.name, quantiles=quantiles, output=self.output)


def _compute_quantiles(distribution: Distribution, count: int) -> list[float]:
    """Use NumPy's averaged_inverted_cdf of percentages, whose rounding decides ties as in scikit-learn."""
    positions = np.linspace(0, 1, min(count, distribution.count)) * 100 / 100 * distribution.count - 1
    indices = (x.clip(0, distribution.count - 1) for x in (np.ceil(positions), np.floor(positions) + 1))
    lower, upper = map(distribution.find_sorted_values, indices)
    return list(np.maximum.accumulate(lower / 2 + upper / 2).tolist())
