"""Encoders that represent a level by statistics of other columns."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from pydantic import Field

from lakeprep.columns import ARITHMETIC, Column
from lakeprep.core.options import Names
from lakeprep.errors import RecipeError
from lakeprep.fitted.cross_fitting import FOLD_COUNT, compute_target_means, smooth_means
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.categorical import DEFAULT_SMOOTHING, Lookup
from lakeprep.stats.columns import Numbers
from lakeprep.stats.groups import LevelSums, Sums
from lakeprep.stats.request import Request
from lakeprep.steps.base import Answers, Table, build_cardinality_error
from lakeprep.steps.encoding import HASH_REMEDY, Encoder
from lakeprep.steps.projections import find_principal_axes

_MAX_CLASSES = 50
_MAX_EMBED_COLUMNS = 100


def _require_level_sums(request: Sums, results: Answers) -> LevelSums:
    level_sums = results[request]
    if level_sums is None:
        raise build_cardinality_error(request.by, request.limit, HASH_REMEDY)
    return level_sums


def _build_lookup(column: Column, outputs: list[str], sums: LevelSums, table: np.ndarray, unseen: np.ndarray) -> Lookup:
    name, levels, tables = column.name, sums.levels, table.T.tolist()
    return Lookup(column=name, outputs=outputs, type="number", levels=levels, tables=tables, unseen=unseen.tolist())


class TargetEncode(Encoder):
    """Training rows are encoded out of fold, so that a row's encoding never depends on its label."""

    name = "target_encode"
    adds_columns = True

    smoothing: float = Field(DEFAULT_SMOOTHING, ge=0)
    keep: bool = False

    def _build_request(self, column: Column, table: Table) -> Sums:
        target = table.columns[table.target] if table.target else None
        if not target or target.type not in ARITHMETIC:
            raise RecipeError("target_encode needs a `target` that is numeric or label-encoded.")
        class_count = int(target.bounds[1] or 0) + 1 if target.type == "code" and target.bounds else 0
        if class_count > _MAX_CLASSES:
            raise RecipeError(f"the target has {class_count:,} classes; the limit is {_MAX_CLASSES}. Use frequency.")
        return Sums(column.name, (target.name,), FOLD_COUNT, class_count if class_count > 2 else 0)

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [self._build_request(column, table)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        request = self._build_request(column, table)
        level_sums = _require_level_sums(request, answers)
        suffixes = range(request.classes) or ["target"] * self.keep
        outputs = [table.new_name(f"{column.name}_{suffix}") for suffix in suffixes] or [column.name]

        def fit_folds(folds: np.ndarray) -> Lookup:
            means, prior = compute_target_means(level_sums.sums[:, folds], level_sums.counts[:, folds], self.smoothing)
            return _build_lookup(column, outputs, level_sums, means, prior).model_copy(update={"is_helper": self.keep})

        folds = np.arange(FOLD_COUNT)
        held_out = [fit_folds(folds != fold) for fold in folds]
        yield fit_folds(folds).model_copy(update={"smoothing": self.smoothing, "held_out": held_out})


class Embed(Encoder):
    """Encodes a level as the principal components of its mean standardized features. The target is not used."""

    name = "embed"
    adds_columns = True

    dimensions: int = Field(4, ge=1, le=_MAX_EMBED_COLUMNS)
    using: Names | None = Field(None, min_length=1)
    smoothing: float = Field(10, ge=0)

    def _build_request(self, column: Column, table: Table) -> Sums:
        using = tuple(other.name for other in table.select_predictors(self.using) if other.name != column.name)
        if not 0 < len(using) <= _MAX_EMBED_COLUMNS:
            raise RecipeError(f'name 1 to {_MAX_EMBED_COLUMNS} numeric columns in `using` to describe "{column.name}".')
        return Sums(column.name, using)

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        request = self._build_request(column, table)
        return [request, *map(Numbers, request.columns)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        request = self._build_request(column, table)
        level_sums = _require_level_sums(request, answers)
        sums, counts = level_sums.sums[:, 0], level_sums.counts[:, 0]
        distributions = [answers[Numbers(name)] for name in request.columns]
        means = np.array([feature.mean if feature.count else 0 for feature in distributions])
        deviations = np.array([np.inf if feature.is_constant else feature.deviation for feature in distributions])
        profiles = (smooth_means(sums, counts, means, self.smoothing) - means) / deviations
        row_counts = counts.max(axis=1, initial=0)
        variances, axes = find_principal_axes(profiles.T * row_counts @ profiles / max(row_counts.sum(), 1))
        variances, axes = variances[: self.dimensions], (axes * (variances > 1e-12))[:, : self.dimensions]
        outputs = [table.new_name(f"{column.name}_{index}") for index in range(len(variances))]
        yield _build_lookup(column, outputs, level_sums, profiles @ axes, np.zeros(len(outputs)))
