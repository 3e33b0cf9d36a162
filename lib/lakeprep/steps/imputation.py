"""The `impute` step."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator

from lakeprep.columns import ARITHMETIC, DISCRETE, NUMERIC, Column, Type, Value
from lakeprep.core.options import Name, Names, Text
from lakeprep.errors import RecipeError
from lakeprep.fitted import operations as ops
from lakeprep.fitted.operations.base import Operation
from lakeprep.stats.columns import MAX_LEVELS, Levels, Mean, Moments, Numbers
from lakeprep.stats.groups import MAX_GROUPS, PerGroup, Sums
from lakeprep.stats.relations import Products
from lakeprep.stats.request import Request
from lakeprep.steps.base import (
    Answers,
    ColumnStep,
    Selection,
    Table,
    build_cardinality_error,
    parse_column_value,
    require_level_counts,
)
from lakeprep.steps.neighbors import MAX_K, REFERENCE_ROWS, NeighborConfig, convert_nan_to_none

_MAX_PREDICTORS = 50
_MAX_GROUP_VALUES = 4096  # distinct values per group
_REQUESTS: dict[str, Callable[[str], Request[Any]]] = {"mean": Mean, "median": Numbers, "mode": Levels}
_EMPTY_COLUMN_DEFAULTS: dict[Type, Value] = {"text": "missing", "boolean": False, "number": 0.0}


class Impute(ColumnStep):
    name = "impute"

    columns: Selection = "all"
    strategy: Literal["mean", "median", "mode", "constant", "linear", "knn"] | None = None
    value: Text | None = None
    by: Name | None = None
    using: Names | None = Field(None, min_length=1)
    k: int = Field(5, ge=1, le=MAX_K)
    reference_rows: int = Field(REFERENCE_ROWS, ge=2)

    @model_validator(mode="after")
    def _check_strategy_options(self) -> "Impute":
        if self.strategy not in (None, "constant") and self.value is not None:
            raise ValueError('value goes only with strategy "constant"')
        if self.strategy == "constant" and self.value is None:
            raise ValueError('strategy "constant" needs a value')
        if self.by and (self.value is not None or self.strategy in ("linear", "knn")):
            raise ValueError("by goes only with mean, median or mode")
        if self.using and self.strategy not in ("linear", "knn"):
            raise ValueError('using goes only with strategy "linear" or "knn"')
        if self.strategy != "knn" and (knn_options := self.model_fields_set & {"k", "reference_rows"}):
            raise ValueError(f'{min(knn_options)} goes only with strategy "knn"')
        return self

    def get_accepted_types(self) -> frozenset[Type]:
        return ARITHMETIC if self.strategy in ("mean", "median", "linear") else DISCRETE

    def select_columns(self, table: Table) -> list[Column]:
        return [column for column in super().select_columns(table) if not column.complete]

    def _get_strategy(self, column: Column) -> str:
        if self.value is not None:
            return "constant"
        return self.strategy or ("median" if column.type in ("integer", "number") else "mode")

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        if self.strategy != "knn":
            return super().needs(table)
        config = self._build_neighbor_config(table)
        if not self.select_columns(table):
            return []
        return [*config.request_statistics(table), *map(Moments, config.extra_numbers)]

    def needs_for(self, column: Column, table: Table) -> Iterator[Request[Any]]:
        strategy = self._get_strategy(column)
        if strategy == "linear":
            yield self._build_regression_request(column, table)
        elif strategy != "constant":
            yield _REQUESTS[strategy](column.name)
            if self.by and self.by != column.name:
                yield from (self._build_group_request(column, group) for group in self._get_group_columns(table))

    def fit(self, table: Table, answers: Answers) -> Iterable[Operation]:
        if self.strategy == "knn":
            return self._fit_neighbors(table, answers)
        # Helper columns come first: they were fitted on the other columns before imputation.
        return sorted(super().fit(table, answers), key=lambda operation: isinstance(operation, ops.Fill | ops.FillFrom))

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        strategy, helper = self._get_strategy(column), None
        if self.value is not None:
            is_fraction = column.type == "integer" and "." in self.value
            value = parse_column_value(self.value, Column(column.name, "number") if is_fraction else column)
        elif strategy == "linear":
            helper = self._fit_regression(column, table, answers)
        else:
            result = answers[_REQUESTS[strategy](column.name)]
            if result.count:
                value = _compute_fill_value(strategy, result, column)
            else:
                value = _choose_default_value(column, table, is_category=strategy == "mode")
            if self.by and self.by != column.name:
                helper = self._fit_groups(column, table, answers, value)
        if helper:
            yield from (helper, ops.FillFrom(column=column.name, helper=helper.writes[0]))
        else:
            yield ops.Fill(column=column.name, value=value)

    def _get_group_columns(self, table: Table) -> list[Column]:
        groups = table.get_columns([self.by] if self.by else [])
        if self.by == table.target or any(group.type not in DISCRETE for group in groups):
            raise RecipeError(f'"{self.by}" is not valid for `by`. Use a discrete column other than the target.')
        return groups

    def _build_group_request(self, column: Column, group: Column) -> Sums | PerGroup:
        strategy = self._get_strategy(column)
        if strategy == "mean":
            return Sums(group.name, (column.name,))
        request_class = Levels if strategy == "mode" else Numbers
        return PerGroup(group.name, request_class(column.name, _MAX_GROUP_VALUES))

    def _fit_groups(self, column: Column, table: Table, results: Answers, fallback: Value) -> Operation:
        (group,) = self._get_group_columns(table)
        request = self._build_group_request(column, group)
        result: Any = results[request]  # type: ignore[misc]
        if result is None:
            limit = request.limit if isinstance(request, Sums) else MAX_GROUPS
            raise build_cardinality_error(group.name, limit, "Set `by` to a column with fewer levels.")
        if isinstance(request, Sums):
            totals = zip(result.levels, result.sums.ravel().tolist(), result.counts.ravel().tolist(), strict=True)
            values = {level: total / count for level, total, count in totals if count}
        else:
            strategy = self._get_strategy(column)
            levels = [level for level in sorted(result) if result[level].count]
            values = {
                level: _compute_fill_value(strategy, result[level], column, _MAX_GROUP_VALUES) for level in levels
            }
        return ops.Lookup(
            column=group.name,
            outputs=[table.reserve_helper_name()],
            type="number" if isinstance(fallback, float) else column.type,
            levels=list(values),
            tables=[list(values.values())],
            unseen=[fallback],
            is_helper=True,
        )

    def _build_regression_request(self, column: Column, table: Table) -> Products:
        using = [other.name for other in table.select_predictors(self.using) if other.name != column.name]
        if not 0 < len(using) <= _MAX_PREDICTORS:
            raise RecipeError(f'name 1 to {_MAX_PREDICTORS} numeric columns in `using` to predict "{column.name}".')
        return Products((column.name, *using), needs_first=True)

    def _fit_regression(self, column: Column, table: Table, results: Answers) -> Operation:
        request = self._build_regression_request(column, table)
        means = results[request].means
        products = results[request].recenter_sums(means).products
        scales = np.sqrt(products.diagonal()[1:].clip(0))
        scales[scales <= 1e-12 * np.abs(means[1:])] = np.inf  # a constant gets no weight
        weights = np.linalg.lstsq(products[1:, 1:] / np.outer(scales, scales), products[1:, 0] / scales, 1e-12)[0]
        return ops.Linear(
            output=table.reserve_helper_name(),
            using=list(request.columns[1:]),
            centers=means[1:].tolist(),
            weights=(weights / scales).tolist(),
            intercept=means[0],
        )

    def _build_neighbor_config(self, table: Table) -> NeighborConfig:
        columns = self.select_columns(table)
        numbers = tuple(column.name for column in columns if column.type in NUMERIC and not column.levels)
        categories = tuple(column.name for column in columns if column.name not in numbers)
        return NeighborConfig(table.select_predictors(self.using), self.k, self.reference_rows, numbers, categories)

    def _fit_neighbors(self, table: Table, results: Answers) -> Iterator[Operation]:
        config, columns = self._build_neighbor_config(table), self.select_columns(table)
        if targets := [_build_knn_target(column, config, table, results) for column in columns]:
            yield ops.KnnImpute(guesses=targets, **config.get_parameters(table, results))
            yield from (ops.FillFrom(column=target.column, helper=target.output) for target in targets)


def _build_knn_target(column: Column, config: NeighborConfig, table: Table, results: Answers) -> ops.ImputationTarget:
    name, sample, output = column.name, results[config.request_sample(table)], table.reserve_helper_name()
    if name in config.extra_numbers:
        moments = results[Moments(name)]
        mean = moments.mean if moments.count else float(_choose_default_value(column, table, is_category=False))
        values = None if name in config.names else convert_nan_to_none(sample.numbers[name])
        return ops.ImputationTarget(column=name, output=output, type="number", values=values, fallback=mean)
    sample_values = sample.values[name].to_pylist()
    counts = Counter(value for value in sample_values if value is not None)
    levels = sorted(counts) or [_choose_default_value(column, table, is_category=True)]
    level_indices: dict[Any, float] = {level: index for index, level in enumerate(levels)}
    return ops.ImputationTarget(
        column=name,
        output=output,
        type=column.type,
        levels=levels,
        values=list(map(level_indices.get, sample_values)),
        fallback=level_indices[max(levels, key=counts.__getitem__)],
    )


def _choose_default_value(column: Column, table: Table, is_category: bool) -> Value:
    value = _EMPTY_COLUMN_DEFAULTS.get(column.type, 0) if is_category else 0.0
    table.notes.append(f'"{column.name}" is missing in every training row, and is filled with {value}.')
    return value


def _compute_fill_value(strategy: str, result: Any, column: Column, limit: int = MAX_LEVELS) -> Value:
    if strategy == "mode":
        counts = require_level_counts(result, column, limit, "Set `value` to a constant, or exclude the column.")
        return max(counts, key=counts.__getitem__)  # the smallest of equally frequent values
    return result.mean if strategy == "mean" else result.quantile(0.5)
