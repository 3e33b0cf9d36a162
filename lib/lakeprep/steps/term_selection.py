"""Selects the features that improve a linear model of the target, on a sample of the training rows."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from lakeprep.columns import ARITHMETIC, Column
from lakeprep.stats.samples import Sample, SampleResult
from lakeprep.steps.base import Table

_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 30_000, 4_000_000
_MAX_PREDICTORS, _MAX_CLASSES = 256, 5
_RIDGE_PENALTY = 1.0
_NEWTON_STEPS = 4
_SIGNIFICANCE_LEVEL = 0.01
_MIN_NEW_VARIANCE = 1e-3  # of a standardized feature, beyond what the model has


def request_model_sample(table: Table, predictors: Iterable[Column], others: Iterable[str] = ()) -> Sample | None:
    """Return the request for `predictors` and the target, and for `others` as values. None without a usable target."""
    target = table.columns.get(table.target or "")
    if not target or target.type not in ARITHMETIC:
        return None
    names, others = (*(column.name for column in predictors), target.name), tuple(others)
    size = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // (len(names) + len(others)))
    return Sample(size, names, others, table.row_count)


def standardize_rows(matrix: np.ndarray) -> np.ndarray:
    """Return the z-scores within each row of `matrix`, with 0 for missing values."""
    is_present = ~np.isnan(matrix)
    scaled = np.nan_to_num(matrix) / np.maximum(np.abs(np.nan_to_num(matrix)).max(axis=1, keepdims=True), 1e-300)
    means = scaled.sum(axis=1, keepdims=True) / np.maximum(is_present.sum(axis=1, keepdims=True), 1)
    centered = (scaled - means) * is_present
    deviations = centered.std(axis=1, keepdims=True)
    return centered / np.where(deviations > 1e-12, deviations, np.inf)


class LinearModel:
    """Ridge regression, or logistic regression for two classes. Matrices have one row per feature."""

    def __init__(self, sample: SampleResult, table: Table, predictors: Sequence[Column]) -> None:
        target = table.columns[table.target or ""]
        labels = sample.numbers[target.name]
        values, counts = np.unique(labels, return_counts=True)
        self._is_logistic = len(values) == 2
        if self._is_logistic:
            self._targets = (labels == values[1])[None].astype(float)
        elif target.type == "code":  # an indicator for each frequent class
            self._targets = (labels == values[np.argsort(-counts, kind="stable")[:_MAX_CLASSES], None]).astype(float)
        else:
            self._targets = standardize_rows(labels[None])
        names = tuple(column.name for column in predictors)
        features = standardize_rows(sample.stack_columns(names).reshape(len(names), len(labels)))
        strengths = ((features @ self._targets.T) ** 2).sum(axis=1).round(6)
        kept = np.sort(np.argsort(-strengths, kind="stable")[: min(_MAX_PREDICTORS, len(labels) // 4)])
        self.predictor_names = [names[index] for index in kept]
        self._features, self._coefficients = np.ones((1, len(labels))), np.zeros((len(self._targets), 1))
        self.add_features(features[kept])

    def add_features(self, features: np.ndarray) -> None:
        self._features = matrix = np.vstack([self._features, standardize_rows(features)])
        self._coefficients = np.pad(self._coefficients, ((0, 0), (0, len(features))))
        for _ in range(_NEWTON_STEPS if self._is_logistic else 1):
            self._update_residuals()
            scaled = matrix * np.sqrt(self.weights)
            self._inverse = np.linalg.inv(scaled @ scaled.T + _RIDGE_PENALTY * np.eye(len(matrix)))
            gradient = self.residuals @ matrix.T - _RIDGE_PENALTY * self._coefficients
            self._coefficients = self._coefficients + gradient @ self._inverse
        self._update_residuals()

    def _update_residuals(self) -> None:
        predictions = self._coefficients @ self._features
        if self._is_logistic:
            predictions = 1 / (1 + np.exp(-predictions.clip(-30, 30)))
        self.weights = (predictions * (1 - predictions))[0] if self._is_logistic else np.ones(predictions.shape[1])
        self.residuals = self._targets - predictions

    def remove_known_part(self, candidates: np.ndarray) -> np.ndarray:
        """Return what the model's features do not explain of `candidates`, and 0 where that is next to nothing."""
        candidates = standardize_rows(candidates)
        remainders = candidates - (candidates * self.weights) @ self._features.T @ self._inverse @ self._features
        return np.where((remainders**2).mean(axis=1, keepdims=True) > _MIN_NEW_VARIANCE, remainders, 0)

    def compute_score(self, remainders: np.ndarray) -> float:
        """Return -log of the p-value of a score test that `remainders` have no effect.

        The variance is estimated from the residuals, so that a few extreme rows cannot make a feature significant.
        """
        from scipy.stats import chi2

        statistic, degrees = 0.0, 0
        for residuals in self.residuals:
            terms = remainders * residuals
            variances, axes = np.linalg.eigh(terms @ terms.T)
            is_used = variances > max(1e-6 * variances.max(), 1e-12)
            statistic += float(((terms.sum(axis=1) @ axes[:, is_used]) ** 2 / variances[is_used]).sum())
            degrees += int(is_used.sum())
        return float(min(-chi2.logsf(statistic, degrees), statistic / 2)) if degrees else 0.0

    def is_significant(self, candidates: np.ndarray, candidate_count: int) -> bool:
        """Whether `candidates` help together, after correcting for `candidate_count` such tests."""
        return self.compute_score(self.remove_known_part(candidates)) > math.log(candidate_count / _SIGNIFICANCE_LEVEL)

    def screen_products(self, features: np.ndarray) -> np.ndarray:
        """Return an approximate test statistic for the product of each pair of `features`."""
        terms = (features * residuals for residuals in self.residuals)
        return np.sum([(x @ features.T) ** 2 / (x**2 @ (features**2).T + 1e-12) for x in terms], axis=0)

    def select_features(self, candidates: np.ndarray, max_count: int, candidate_count: int) -> list[int]:
        """Return the indices of `candidates` that are significant in turn, each given the earlier ones."""
        from scipy.stats import chi2

        remainders, residuals, chosen = self.remove_known_part(candidates), self.residuals, list[int]()
        threshold = chi2.isf(_SIGNIFICANCE_LEVEL / candidate_count, len(residuals))
        while len(chosen) < max_count:
            statistics = ((remainders @ residuals.T) ** 2 / (remainders**2 @ (residuals**2).T + 1e-9)).sum(axis=1)
            statistics[(remainders**2).mean(axis=1) < _MIN_NEW_VARIANCE] = 0
            if statistics[best := int(statistics.round(6).argmax())] < threshold:
                break
            weighted = remainders[best] * self.weights / (remainders[best] ** 2 @ self.weights)
            residuals = residuals - np.outer(residuals @ remainders[best], weighted)
            remainders = remainders - np.outer(remainders @ weighted, remainders[best])
            chosen.append(best)
        return chosen
