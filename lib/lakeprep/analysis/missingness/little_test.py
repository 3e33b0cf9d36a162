"""Little's MCAR test (1988): tests whether numeric columns have equal means in all missing-value patterns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lakeprep.analysis.missingness.patterns import encode_patterns
from lakeprep.analysis.missingness.sample import Sample

_MAX_COLUMNS, _MAX_INCOMPLETE_COLUMNS = 20, 14
_MAX_PATTERNS = 500
_MIN_ROWS_PER_COLUMN = 10
_MAX_ITERATIONS, _TOLERANCE = 100, 1e-6
_RIDGE = 1e-9  # keeps a column that is a sum of others from making the covariance singular


@dataclass(frozen=True)
class LittleTestResult:
    statistic: float
    degrees_of_freedom: int
    p_value: float
    columns: list[str]
    rows: int
    patterns: int


def run_little_test(sample: Sample) -> LittleTestResult | None:
    from scipy.special import chdtrc

    selected = _select_columns(sample)
    if len(selected) < 2:
        return None
    values = np.column_stack([sample.get_numbers(index) for index in selected])
    values = values[~np.isnan(values).all(axis=1)]
    # The truncation index depends only on the missing-value mask, so it does not bias the test.
    first_indices = np.sort(np.unique(encode_patterns(np.isnan(values)), return_index=True)[1])
    if len(first_indices) > _MAX_PATTERNS:
        values = values[: first_indices[_MAX_PATTERNS]]
        sample.notes.append(f"Little's test uses {len(values):,} rows, with the first {_MAX_PATTERNS} patterns.")
    usable = [index for index, column in enumerate(values.T) if _is_testable(column)]
    values = values[:, usable][~np.isnan(values[:, usable]).all(axis=1)]
    if len(usable) < 2 or not np.isnan(values).any():
        return None
    groups = _PatternGroups(_compute_normal_scores(values))
    degrees_of_freedom = int(groups.observed.sum()) - len(usable)
    if degrees_of_freedom < 1:  # no column is observed in two patterns
        return None
    statistic = groups.compute_statistic(*groups.estimate_parameters())
    names = [sample.names[selected[index]] for index in usable]
    p_value = float(chdtrc(degrees_of_freedom, statistic))
    return LittleTestResult(statistic, degrees_of_freedom, p_value, names, len(values), len(groups.row_counts))


def _compute_normal_scores(values: np.ndarray) -> np.ndarray:
    """The test assumes normality: on raw `values`, heavy tails would cause false positives."""
    from scipy.special import ndtri

    ranks = pd.DataFrame(values).rank()
    scores = ndtri((ranks / (ranks.count() + 1)).to_numpy())
    return (scores - np.nanmean(scores, axis=0)) / np.nanstd(scores, axis=0)


def _select_columns(sample: Sample) -> list[int]:
    """Return the indices of the numeric columns with most missing values, then complete ones up to the limit."""
    max_count = min(_MAX_COLUMNS, len(sample) // _MIN_ROWS_PER_COLUMN)
    numeric = {index for index in sample.numeric_indices if _is_testable(sample.get_numbers(index))}
    incomplete = [index for index in sample.incomplete_indices if index in numeric]
    if not incomplete or max_count < 2:
        return []
    incomplete_count = min(_MAX_INCOMPLETE_COLUMNS, max_count - 1)
    ranked = [*incomplete[:incomplete_count], *sorted(numeric.difference(incomplete)), *incomplete[incomplete_count:]]
    return sorted(sample.limit_items(max_count, ranked, "Little's test uses {} numeric columns."))


def _is_testable(values: np.ndarray) -> bool:
    has_enough_values = np.count_nonzero(values == values) >= _MIN_ROWS_PER_COLUMN
    return bool(has_enough_values and np.fmin.reduce(values) < np.fmax.reduce(values))


class _PatternGroups:
    """Row count, sums and cross products per missing-value pattern. Missing values count as 0."""

    def __init__(self, values: np.ndarray) -> None:
        codes = encode_patterns(np.isnan(values))
        order = np.argsort(codes, kind="stable")
        _, starts, self.row_counts = np.unique(codes[order], return_index=True, return_counts=True)
        blocks = np.split(np.nan_to_num(values[order]), starts[1:])
        self.observed = ~np.isnan(values[order[starts]])
        self.sums = np.array([block.sum(axis=0) for block in blocks])
        self.products = np.array([block.T @ block for block in blocks])

    def _compute_precisions(self, covariance: np.ndarray) -> np.ndarray:
        """Return, per pattern, the inverse covariance of its observed columns, with 0 elsewhere."""
        is_pair_observed, identity = self.observed[:, :, None] & self.observed[:, None, :], np.eye(len(covariance))
        return np.linalg.inv(np.where(is_pair_observed, covariance + _RIDGE * identity, identity)) * is_pair_observed

    def estimate_parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the maximum-likelihood mean and covariance of a normal distribution, by expectation-maximization."""
        row_count, column_count = self.row_counts.sum(), self.observed.shape[1]
        mean, covariance = np.zeros(column_count), np.eye(column_count)
        for _ in range(_MAX_ITERATIONS):
            weights = covariance @ self._compute_precisions(covariance)  # regresses all columns on the observed ones
            observed_mean = mean * self.observed
            sums = self.sums - self.row_counts[:, None] * observed_mean
            cross_terms = observed_mean[:, :, None] * (self.sums + sums)[:, None, :] / 2
            products = self.products - cross_terms - cross_terms.transpose(0, 2, 1)
            mean_update = np.einsum("pij,pj->i", weights, sums) / row_count
            explained = (weights @ products @ weights.transpose(0, 2, 1)).sum(axis=0) / row_count
            unexplained = covariance - np.tensordot(self.row_counts, weights, 1) @ covariance / row_count
            updated = explained + unexplained - np.outer(mean_update, mean_update)
            change = max(np.abs(mean_update).max(), np.abs(updated - covariance).max())
            mean, covariance = mean + mean_update, (updated + updated.T) / 2
            if change < _TOLERANCE:
                break
        return mean, covariance

    def compute_statistic(self, mean: np.ndarray, covariance: np.ndarray) -> float:
        residuals = self.sums / self.row_counts[:, None] - mean
        precisions = self._compute_precisions(covariance)
        return max(float(np.einsum("p,pi,pij,pj->", self.row_counts, residuals, precisions, residuals)), 0.0)
