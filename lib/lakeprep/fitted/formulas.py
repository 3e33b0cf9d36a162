"""The arithmetic of the `Formula` operations, on the values of any backend."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, partialmethod, singledispatch
from typing import Any

import numpy as np

from lakeprep.fitted import operations as ops

type Number = Any  # a backend's column of doubles, with the operators + - * / < and >

_MAX_EXPONENT, _MAX_FACTOR = 300.0, 1e150  # results stay finite, also after scaling
_MIN_PROBABILITY = 1e-7 - np.spacing(1)  # as in scikit-learn
_NORMAL_DEGREE = 20


class Algebra(ABC):
    """What a backend provides. Results for missing inputs are discarded."""

    @abstractmethod
    def call_function(self, name: str, *arguments: Number | float) -> Number:
        """`name` is NumPy's abs, exp, log, maximum, minimum or where, or one that `Symbol` calls."""

    @abstractmethod
    def count_smaller(self, edges: np.ndarray, number: Number) -> Any:
        """Return the number of the sorted `edges` that are less than `number`, as an index."""

    @abstractmethod
    def take_values(self, table: np.ndarray, index: Any) -> Number: ...

    def clip_number(self, number: Number, low: float, high: float) -> Number:
        return self.call_function("minimum", self.call_function("maximum", number, low), high)

    def invert_normal(self, probability: Number) -> Number:
        """Return the standard normal quantile within 1e-10, from a polynomial in log(-log(tail probability))."""
        call, (offset, scale, coefficients) = self.call_function, _fit_normal_polynomial()
        tail = call("minimum", probability, probability * -1.0 + 1.0)
        variable = call("log", call("log", tail) * -1.0) * scale + offset
        magnitude = _evaluate_polynomial(coefficients, variable)
        return call("where", probability < 0.5, magnitude * -1.0, magnitude)


@dataclass(frozen=True)
class Symbol:
    """A `Number` of a backend that generates code. `text` is an expression, or the name of a value."""

    algebra: Algebra
    text: str

    def _call_binary(self, name: str, other: Number | float) -> Number:
        return self.algebra.call_function(name, self, other)

    __add__ = partialmethod(_call_binary, "add")
    __sub__ = partialmethod(_call_binary, "subtract")
    __mul__ = partialmethod(_call_binary, "multiply")
    __truediv__ = partialmethod(_call_binary, "divide")
    __lt__ = partialmethod(_call_binary, "less")
    __gt__ = partialmethod(_call_binary, "greater")


@cache
def _fit_normal_polynomial() -> tuple[float, float, list[float]]:
    from scipy.special import ndtri

    domain = np.log(-np.log([0.5, _MIN_PROBABILITY]))
    series = np.polynomial.Chebyshev.interpolate(lambda x: -ndtri(np.exp(-np.exp(x))), _NORMAL_DEGREE, domain)
    offset, scale = series.mapparms()
    return float(offset), float(scale), np.polynomial.chebyshev.cheb2poly(series.coef)[::-1].tolist()


def _evaluate_polynomial(coefficients: list[Any], variable: Number) -> Number:
    """`coefficients` are in descending order of power."""
    result = variable * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        result = result * variable + coefficient
    return result


@singledispatch
def evaluate_formula(operation: ops.Formula, algebra: Algebra, inputs: dict[str, Number]) -> list[Number]:
    """Return a value for each of `operation.writes`."""
    raise NotImplementedError(f"There is no formula for {type(operation).__name__}.")


@evaluate_formula.register
def _evaluate_power(operation: ops.Power, algebra: Algebra, inputs: dict[str, Number]) -> list[Number]:
    call, number, exponent = algebra.call_function, inputs[operation.column], operation.exponent

    def apply_box_cox(logarithm: Number, exponent: float) -> Number:
        if not exponent:
            return logarithm
        return (call("exp", call("minimum", logarithm * exponent, _MAX_EXPONENT)) - 1.0) / exponent

    if operation.floor is not None:
        return [apply_box_cox(call("log", call("where", number > 0.0, number, operation.floor)), exponent)]
    logarithm = call("log", call("abs", number) + 1.0)
    negative = apply_box_cox(logarithm, 2 - exponent) * -1.0
    return [call("where", number < 0.0, negative, apply_box_cox(logarithm, exponent))]


@evaluate_formula.register
def _evaluate_rank(operation: ops.Rank, algebra: Algebra, inputs: dict[str, Number]) -> list[Number]:
    values = operation.segments[0]
    number = algebra.clip_number(inputs[operation.column], float(values[0]), float(values[-1]))
    index = algebra.count_smaller(values[:-1], number)
    end, end_rank, start, start_rank, slope = (algebra.take_values(table, index) for table in operation.segments)
    rank = algebra.call_function("where", number < end, (number - start) * slope + start_rank, end_rank)
    if operation.output == "uniform":
        return [algebra.clip_number(rank, 0.0, 1.0)]
    return [algebra.invert_normal(algebra.clip_number(rank, float(_MIN_PROBABILITY), float(1 - _MIN_PROBABILITY)))]


@evaluate_formula.register
def _evaluate_spline(operation: ops.Spline, algebra: Algebra, inputs: dict[str, Number]) -> list[Number]:
    knots = np.array(operation.knots)
    number = algebra.clip_number(inputs[operation.column], operation.knots[0], operation.knots[-1])
    index = algebra.count_smaller(knots[1:-1], number)
    position = (number - algebra.take_values(knots, index)) / algebra.take_values(np.diff(knots), index)
    return [_evaluate_polynomial([algebra.take_values(x, index) for x in y], position) for y in operation.coefficients]


@evaluate_formula.register
def _evaluate_product(operation: ops.Product, algebra: Algebra, inputs: dict[str, Number]) -> list[Number]:
    left, right = (algebra.clip_number(inputs[name], -_MAX_FACTOR, _MAX_FACTOR) for name in operation.factors)
    return [left * right]


class NumpyAlgebra(Algebra):
    def call_function(self, name: str, *arguments: Number | float) -> Number:
        return getattr(np, name)(*arguments)

    def count_smaller(self, edges: np.ndarray, number: Number) -> Any:
        return edges.searchsorted(number)

    def take_values(self, table: np.ndarray, index: Any) -> Number:
        return table.take(index)

    def invert_normal(self, probability: Number) -> Number:
        from scipy.special import ndtri

        return ndtri(probability)
