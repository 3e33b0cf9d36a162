"""Masks observed values, imputes them with each strategy of the `impute` step, and measures the errors."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from lakeprep.analysis.missingness.sample import Sample
from lakeprep.columns import Column
from lakeprep.core.values import ColumnFormat
from lakeprep.execution.chunks import build_chunk_from_table
from lakeprep.fitted.backends.numpy import apply_operation
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.vectors import decode_numbers
from lakeprep.stats.request import Request
from lakeprep.steps import STEPS, Step, Table, planner

_HOLDOUT_FRACTION = 0.2
_MAX_ROWS, _MAX_COLUMNS = 5_000, 8
_MAX_CANDIDATES, _MAX_PREDICTORS = 200, 8
_MIN_OBSERVED_VALUES = 25
_BIN_COUNT = 20
_UNIVARIATE_STRATEGIES = ("mean", "median", "mode")
_MULTIVARIATE_STRATEGIES = ("linear", "knn")


@dataclass(frozen=True)
class StrategyResult:
    """A strategy's errors on the held-out values, and the distribution of the imputed column."""

    strategy: str
    rmse: float
    mae: float
    mean: float
    deviation: float
    distance: float  # Kolmogorov-Smirnov statistic against the true column
    histogram: list[int]


@dataclass(frozen=True)
class ColumnTrial:
    column: str
    known: int
    hidden: int
    using: list[str]  # predictors of the linear and knn strategies
    mean: float  # this and the next three describe the true column
    deviation: float
    edges: list[float]  # of the histograms, one more than their bins
    histogram: list[int]
    strategies: list[StrategyResult]
    best: str  # the strategy with the smallest RMSE


@dataclass(frozen=True)
class Trial:
    rows: int
    hidden_share: float
    columns: list[ColumnTrial]
    bounds: list[str]  # a note for each limit that truncated the sample


def run_imputation_trial(rows: pd.DataFrame, exclude: Collection[str] = ()) -> Trial:
    """Evaluate the incomplete numeric columns, or complete ones if there are none. `exclude` the key and target."""
    sample = Sample(rows.iloc[:_MAX_ROWS], exclude)
    if len(rows) > _MAX_ROWS:
        sample.notes.append(f"The trial uses {_MAX_ROWS:,} of {len(rows):,} rows.")
    usable = [i for i in sample.numeric_indices if len(sample) - sample.missing_counts[i] >= _MIN_OBSERVED_VALUES]
    ranked = [index for index in sample.incomplete_indices if index in usable] or usable
    selected = sample.limit_items(_MAX_COLUMNS, ranked, "The trial covers the {} most incomplete numeric columns.")
    indices = sample.limit_items(_MAX_CANDIDATES, usable, "The trial's predictors come from the first {} columns.")
    candidates = pd.DataFrame({sample.names[index]: sample.get_numbers(index) for index in indices})
    trials = [_evaluate_column(sample.names[index], sample.get_numbers(index), candidates) for index in selected]
    return Trial(len(sample), _HOLDOUT_FRACTION, trials, sample.notes)


def _evaluate_column(name: str, values: np.ndarray, candidates: pd.DataFrame) -> ColumnTrial:
    from scipy.stats import ks_2samp

    observed = np.flatnonzero(values == values)
    holdout = np.random.default_rng(0).choice(observed, round(_HOLDOUT_FRACTION * len(observed)), replace=False)
    masked = values.copy()
    masked[holdout] = np.nan
    predictors = _select_predictors(masked, candidates.drop(columns=name, errors="ignore"))
    rows = pa.table({name: masked, **{predictor: candidates[predictor].to_numpy() for predictor in predictors}})
    actual = np.sort(values[observed])
    low, high = np.quantile(actual, [0.005, 0.995])  # values outside this range count in the outer bins
    edges = np.unique(np.linspace(low, high, _BIN_COUNT + 1))
    edges = edges if len(edges) > 1 else np.repeat(edges, 2)

    def count_bins(column: np.ndarray) -> list[int]:
        return np.bincount(np.searchsorted(edges[1:-1], column), minlength=len(edges) - 1).tolist()

    def evaluate_strategy(strategy: str) -> StrategyResult:
        options = {} if strategy in _UNIVARIATE_STRATEGIES else {"using": predictors}
        step = STEPS["impute"].model_validate({"columns": [name], "strategy": strategy, **options})
        filled = _impute_column(rows, step, name)
        errors, imputed = filled[holdout] - values[holdout], np.sort(filled[observed])
        distance = ks_2samp(actual, imputed, method="asymp").statistic
        metrics = np.sqrt(np.mean(errors**2)), np.abs(errors).mean(), imputed.mean(), imputed.std(), distance
        rmse, mae, mean, standard_deviation, distance = map(float, metrics)
        return StrategyResult(strategy, rmse, mae, mean, standard_deviation, distance, count_bins(imputed))

    results = list(map(evaluate_strategy, (*_UNIVARIATE_STRATEGIES, *(_MULTIVARIATE_STRATEGIES if predictors else ()))))
    best = min(results, key=lambda result: result.rmse).strategy
    summary = float(actual.mean()), float(actual.std()), edges.tolist(), count_bins(actual)
    return ColumnTrial(name, len(observed), len(holdout), predictors, *summary, results, best)


def _select_predictors(values: np.ndarray, candidates: pd.DataFrame) -> list[str]:
    """Return the `candidates` most correlated with `values`, whose holdout must be masked to avoid leakage."""
    is_observed = values == values
    matrix = candidates[is_observed].to_numpy(float)
    counts = np.maximum((matrix == matrix).sum(axis=0), 1)
    matrix = np.nan_to_num(matrix - np.nansum(matrix, axis=0) / counts)
    norms = np.linalg.norm(matrix, axis=0)
    strengths = np.abs((values[is_observed] - values[is_observed].mean()) @ matrix) / np.maximum(norms, 1e-300)
    return [candidates.columns[x] for x in np.argsort(-strengths, kind="stable") if norms[x]][:_MAX_PREDICTORS]


def _impute_column(rows: pa.Table, step: Step, name: str) -> np.ndarray:
    inputs = dict.fromkeys(rows.column_names, ColumnFormat(type="number"))

    def compute_statistics(operations: list[Operation], requests: list[Request[Any]]) -> list[Any]:
        chunk = build_chunk_from_table(rows, np.arange(len(rows)), inputs, operations, requests)
        return [request.finalize_result(request.compute_partial(chunk)) for request in requests]

    table = Table({column: Column(column, "number") for column in inputs})
    vectors = {column: rows[column].to_numpy() for column in inputs}
    for operation in planner.fit_operations([("impute", step)], table, compute_statistics, len(rows)).operations:
        apply_operation(operation, vectors)
    return decode_numbers(vectors[name])
