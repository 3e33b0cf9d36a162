"""Steps that let a linear model fit curves and interactions."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, combinations, pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from lakeprep.columns import ARITHMETIC
from lakeprep.core.options import Name
from lakeprep.errors import RecipeError
from lakeprep.fitted import operations as ops
from lakeprep.fitted.formulas import NumpyAlgebra, evaluate_formula
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.structural import REPLACED_BY_PARTS
from lakeprep.stats.columns import Numbers
from lakeprep.stats.distribution import Distribution, is_rounding_noise
from lakeprep.stats.request import Request
from lakeprep.stats.samples import Sample, SampleResult
from lakeprep.steps.base import Answers, SelectingStep, Selection, Table
from lakeprep.steps.term_selection import LinearModel, request_model_sample, standardize_rows

_MAX_PAIRS = 2_000
_MAX_SELECTED_SPLINES = 30
_MIN_ROWS_PER_PAIR = 20
_CANDIDATES_PER_ROUND, _PAIRS_PER_ROUND = 120, 12


class SelectiveStep(SelectingStep):
    """With `select`, adds only the features that help a linear model of the target."""

    adds_columns = True

    columns: Selection = "numeric"
    select: bool = False

    def _request_sample(self, table: Table) -> Sample | None:
        predictors = {x.name: x for x in (*table.select_features(ARITHMETIC), *self.select_columns(table))}
        is_needed = self.select and predictors and not table.is_lookahead  # earlier steps may change any predictor
        return request_model_sample(table, predictors.values()) if is_needed else None

    def _fit_model(self, table: Table, answers: Answers) -> tuple[SampleResult, LinearModel] | None:
        if not (request := self._request_sample(table)):
            return None
        return answers[request], LinearModel(answers[request], table, table.get_columns(request.as_numbers[:-1]))


class SplineBasis(SelectiveStep):
    name = "spline"
    accepts = ARITHMETIC - {"boolean"}

    knots: int = Field(5, ge=2, le=100)
    method: Literal["uniform", "quantile"] = "uniform"
    keep: bool = False

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        sample = self._request_sample(table)
        columns = self.select_columns(table) if sample or not self.select else []
        return [*(Numbers(column.name) for column in columns), *filter(None, [sample])]

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        fitted_model = self._fit_model(table, answers)
        columns = self.select_columns(table) if fitted_model or not self.select else []
        all_knots = {column.name: self._compute_knots(answers[Numbers(column.name)]) for column in columns}
        all_knots = {name: knots for name, knots in all_knots.items() if len(knots) > 1}
        for name in _select_splines(all_knots, *fitted_model) if fitted_model else all_knots:
            outputs = [table.new_name(f"{name}_spline_{index}") for index in range(len(all_knots[name]) + 2)]
            yield ops.Spline(column=name, knots=all_knots[name], outputs=outputs)
            if not self.keep:
                yield ops.Drop(column=name, reason=REPLACED_BY_PARTS)

    def _compute_knots(self, distribution: Distribution) -> list[float]:
        if distribution.is_constant:
            return []
        if self.method == "uniform":
            return np.unique(np.linspace(distribution.min, distribution.max, self.knots)).tolist()
        knots = np.unique(distribution.compute_quantiles(np.linspace(0, 1, self.knots))).tolist()
        return [
            x for previous, x in pairwise([-math.inf, *knots]) if x == knots[0] or not is_rounding_noise(previous, x)
        ]


def _select_splines(all_knots: dict[str, list[float]], sample: SampleResult, model: LinearModel) -> list[str]:
    def compute_basis(name: str) -> np.ndarray:
        operation = ops.Spline(column=name, knots=all_knots[name], outputs=[""] * (len(all_knots[name]) + 2))
        return np.array(evaluate_formula(operation, NumpyAlgebra(), sample.numbers))

    scores = {name: model.compute_score(model.remove_known_part(compute_basis(name))) for name in all_knots}
    selected = set[str]()
    for name in sorted(scores, key=lambda name: -round(scores[name], 6))[: 2 * _MAX_SELECTED_SPLINES]:
        if len(selected) < _MAX_SELECTED_SPLINES and model.is_significant(basis := compute_basis(name), len(scores)):
            model.add_features(basis)
            selected.add(name)
    return [name for name in all_knots if name in selected]


class Interact(SelectiveStep):
    name = "interact"
    accepts = ARITHMETIC

    pairs: list[tuple[Name, Name]] | None = Field(None, min_length=1, max_length=_MAX_PAIRS)
    max_pairs: int = Field(100, ge=1, le=_MAX_PAIRS)  # with `select`

    @model_validator(mode="after")
    def _check_pairs_or_columns(self) -> Self:
        if self.pairs and (others := self.model_fields_set & {"columns", "exclude", "select"}):
            raise ValueError(f"give pairs or {min(others)}, not both")
        if "max_pairs" in self.model_fields_set and not self.select:
            raise ValueError("max_pairs goes only with select")
        return self

    def get_named_columns(self) -> list[str]:
        return list(dict.fromkeys(chain(*self.pairs))) if self.pairs else super().get_named_columns()

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        return list(filter(None, [self._request_sample(table)]))

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        for left, right in dict.fromkeys(self._list_pairs(table, answers)):
            yield ops.Product(factors=(left, right), output=table.new_name(f"{left}_x_{right}"))

    def _list_pairs(self, table: Table, answers: Answers) -> Iterable[tuple[str, str]]:
        if self.pairs:
            table.select_predictors(self.get_named_columns())
            return self.pairs
        names = [column.name for column in self.select_columns(table)]
        if self.select:
            fitted_model = self._fit_model(table, answers)
            return _select_pairs(names, self.max_pairs, *fitted_model) if fitted_model else []
        if (count := math.comb(len(names), 2)) > _MAX_PAIRS:
            raise RecipeError(
                f"{len(names):,} columns give {count:,} pairs, and the limit is {_MAX_PAIRS:,}. Set pairs or select."
            )
        return combinations(names, 2)


def _select_pairs(names: list[str], max_count: int, sample: SampleResult, model: LinearModel) -> list[tuple[str, str]]:
    """Each round screens all pairs by their correlation with the residuals, and tests the strongest."""
    if len(names := [name for name in model.predictor_names if name in names]) < 2:
        return []
    values = np.nan_to_num(sample.stack_columns(tuple(names)))
    values /= np.maximum(np.abs(values).max(axis=1, keepdims=True), 1e-300)
    scores, (lefts, rights) = standardize_rows(values), np.triu_indices(len(names), 1)
    pairs, max_count = list[tuple[str, str]](), min(max_count, len(sample) // _MIN_ROWS_PER_PAIR)
    while len(pairs) < max_count:
        strengths = model.screen_products(scores)[lefts, rights]
        order = np.argsort(-strengths.round(6), kind="stable")[:_CANDIDATES_PER_ROUND]
        products = values[lefts[order]] * values[rights[order]]
        if not (chosen := model.select_features(products, min(_PAIRS_PER_ROUND, max_count - len(pairs)), len(lefts))):
            break
        model.add_features(products[chosen])
        pairs += [(names[lefts[index]], names[rights[index]]) for index in order[chosen]]
    return pairs
