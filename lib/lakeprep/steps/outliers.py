"""Steps that detect and treat outliers."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator

from lakeprep.columns import ARITHMETIC, Column
from lakeprep.fitted import operations as ops
from lakeprep.fitted.neighbors.search import MAX_TREE_COLUMNS
from lakeprep.fitted.operations.base import Operation
from lakeprep.stats.columns import Numbers
from lakeprep.stats.request import Request
from lakeprep.steps.base import Answers, ColumnStep, Selection, Table
from lakeprep.steps.neighbors import MAX_K, REFERENCE_ROWS, TREE_REFERENCE_ROWS, NeighborConfig

_DEFAULT_K = {"knn": 5, "lof": 20}


class LimitStep(ColumnStep):
    accepts = ARITHMETIC - {"boolean"}

    columns: Selection = "numeric"
    method: Literal["quantile", "iqr", "sigma"] = "iqr"
    lower: float = Field(0.01, ge=0, le=1)
    upper: float = Field(0.99, ge=0, le=1)
    factor: float | None = Field(None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _infer_quantile_method(cls, data: Any) -> Any:
        has_quantiles = isinstance(data, dict) and data.keys() & {"lower", "upper"}
        return {"method": "quantile"} | data if has_quantiles else data

    @model_validator(mode="after")
    def _check_method_options(self) -> "LimitStep":
        if self.method != "quantile" and self.model_fields_set & {"lower", "upper"}:
            raise ValueError('lower and upper go only with method "quantile"')
        if self.method not in ("iqr", "sigma") and self.factor:
            raise ValueError('factor goes only with method "iqr" or "sigma"')
        if self.lower >= self.upper:
            raise ValueError("lower must be below upper")
        return self

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [Numbers(column.name)]

    def compute_limits(self, column: Column, table: Table, results: Answers) -> tuple[float | None, float | None]:
        """Return (None, None) if the limits coincide: nearly all rows are equal, and the rest are informative."""
        distribution = results[Numbers(column.name)]
        if distribution.is_constant:
            return None, None
        if self.method == "quantile":
            low, high, margin = distribution.quantile(self.lower), distribution.quantile(self.upper), 0.0
        elif self.method == "iqr":
            low, high = distribution.quantile(0.25), distribution.quantile(0.75)
            margin = (self.factor or 1.5) * (high - low)
        else:
            low = high = distribution.mean
            margin = (self.factor or 3) * distribution.deviation
        if low == high and not margin:
            table.notes.append(f'"{column.name}" is {low:g} in most training rows, so {self.name} leaves it unchanged.')
            return None, None
        return low - margin, high + margin


class Cap(LimitStep):
    name = "cap"
    may_change_target = True

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        low, high = self.compute_limits(column, table, answers)
        yield ops.Clip(column=column.name, low=low, high=high)


class Outliers(LimitStep):
    """The knn and lof methods are multivariate: they score a row on all selected columns."""

    name = "outliers"
    adds_columns = True

    method: Literal["quantile", "iqr", "sigma", "knn", "lof"] = "iqr"  # type: ignore[assignment]
    action: Literal["flag", "nullify", "exclude"] = "flag"
    k: int | None = Field(None, ge=1, le=MAX_K)
    threshold: float | None = Field(None, gt=0)
    share: float = Field(0.01, gt=0, lt=1)
    reference_rows: int | None = Field(None, ge=2)

    @model_validator(mode="after")
    def _check_neighbor_options(self) -> "Outliers":
        set_options = self.model_fields_set & {"k", "threshold", "share", "reference_rows"}
        if set_options and self.method not in _DEFAULT_K:
            raise ValueError(f'{min(set_options)} goes only with method "knn" or "lof"')
        if {"threshold", "share"} <= set_options:
            raise ValueError("give threshold or share, not both")
        return self

    def is_target_allowed(self) -> bool:
        return self.action == "exclude" and self.method not in _DEFAULT_K

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        if self.method in _DEFAULT_K:
            return list(self._build_neighbor_config(table).request_statistics(table))
        return super().needs(table)

    def fit(self, table: Table, answers: Answers) -> Iterable[Operation]:
        return self._fit_neighbor_scores(table, answers) if self.method in _DEFAULT_K else super().fit(table, answers)

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        low, high = self.compute_limits(column, table, answers)
        if self.action == "flag":
            output = table.new_name(f"{column.name}_outlier")
            yield ops.FlagOutside(column=column.name, low=low, high=high, output=output)
        elif low is not None:
            operation_class = ops.Nullify if self.action == "nullify" else ops.ExcludeOutside
            yield operation_class(column=column.name, low=low, high=high)

    def _build_neighbor_config(self, table: Table) -> NeighborConfig:
        columns = self.select_columns(table)
        default_size = TREE_REFERENCE_ROWS if len(columns) <= MAX_TREE_COLUMNS else REFERENCE_ROWS
        return NeighborConfig(columns, self.k or _DEFAULT_K[self.method], self.reference_rows or default_size)

    def _fit_neighbor_scores(self, table: Table, results: Answers) -> Iterator[Operation]:
        config, name = self._build_neighbor_config(table), table.new_name(f"{self.method}_score")
        parameters = config.get_parameters(table, results)
        score = ops.NeighborScore.model_validate({"method": self.method, "output": name, **parameters})
        yield score
        if (high := self.threshold) is None:
            scores = score.compute_matrix(score.reference_rows)[:, 0]
            high = float(np.quantile(scores, 1 - self.share) * (1 + 1e-9))  # so rounding cannot flag tied rows
        if self.action == "exclude":
            yield ops.ExcludeOutside(column=name, high=high)
            return
        flag = table.new_name(f"{self.method}_outlier")
        yield ops.FlagOutside(column=name, high=high, output=flag)
        if self.action == "nullify":
            yield from (ops.NullifyFlagged(column=column, flag=flag) for column in config.names)
