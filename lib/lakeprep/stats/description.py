"""Descriptive requests: higher moments, numeric cardinality and missing values per row."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.missing import Fill
from lakeprep.fitted.operations.numeric import Affine
from lakeprep.stats.columns import SKETCH_SIZE, Cardinality, CardinalitySketch, NumericColumnRequest
from lakeprep.stats.distribution import Distribution
from lakeprep.stats.request import Chunk, Request

_ORDERS = np.arange(5)
_BINOMIALS = np.array([[1, 0, 0, 0, 0], [1, 1, 0, 0, 0], [1, 2, 1, 0, 0], [1, 3, 3, 1, 0], [1, 4, 6, 4, 1]])


@dataclass(frozen=True)
class PowerSums:
    """Sums of deviations from the mean, raised to the powers 0 to 4."""

    mean: float
    sums: np.ndarray
    missing: int

    @classmethod
    def from_bins(cls, bins: Distribution) -> PowerSums:
        """Exact if every bin holds one distinct value; otherwise assumes symmetric bins."""
        deviations, squares = bins.means - bins.mean, 0 if bins.squares is None else bins.squares
        within = [0, 0, squares, 3 * deviations * squares, 6 * deviations**2 * squares]
        sums = [np.sum(bins.counts * deviations**order + within[order]) for order in _ORDERS]
        return cls(bins.mean, np.array(sums), bins.missing)

    def merge_sums(self, other: PowerSums) -> PowerSums:
        parts = [part for part in (self, other) if part.sums[0]] or [self]
        first, last = parts[0], parts[-1]
        mean = first.mean + (last.mean - first.mean) * last.sums[0] / max(self.sums[0] + other.sums[0], 1)
        return PowerSums(mean, np.sum([part._shift_sums(mean) for part in parts], axis=0), self.missing + other.missing)

    def _shift_sums(self, center: float) -> np.ndarray:
        return _BINOMIALS * (self.mean - center) ** np.maximum(_ORDERS[:, None] - _ORDERS, 0) @ self.sums

    @property
    def skew(self) -> float:
        """Bias-corrected sample skewness, as in pandas. NaN for a constant or fewer than 3 values."""
        n, _, squares, cubes, _ = self.sums
        return float(n * np.sqrt(n - 1) / (n - 2) * cubes / squares**1.5) if n > 2 and squares else np.nan

    @property
    def kurtosis(self) -> float:
        """Excess kurtosis, bias-corrected like `skew`."""
        n, _, squares, _, fourth_powers = self.sums
        if n < 4 or not squares:
            return np.nan
        return float((n - 1) / ((n - 2) * (n - 3)) * (n * (n + 1) * fourth_powers / squares**2 - 3 * (n - 1)))


@dataclass(frozen=True)
class CentralMoments(NumericColumnRequest[PowerSums]):
    """Computed from raw values: extreme values dominate the kurtosis, and a Distribution pools them into bins."""

    def compute_partial(self, chunk: Chunk) -> PowerSums:
        values = chunk.numbers[self.column]
        deviations = values[~np.isnan(values)]
        mean = deviations.mean() if len(deviations) else 0.0
        deviations -= mean
        with np.errstate(all="ignore"):  # an overflow makes only the dependent statistics non-finite
            squares = deviations * deviations
            sums = [len(deviations), deviations.sum(), squares.sum(), squares @ deviations, squares @ squares]
        return PowerSums(mean, np.array(sums, float), len(values) - len(deviations))

    def merge_results(self, left: PowerSums, right: PowerSums) -> PowerSums:
        return left.merge_sums(right)

    def propagate_result(self, operation: Operation, result: PowerSums) -> PowerSums | None:
        if isinstance(operation, Fill):
            filled = np.where(_ORDERS == 0, float(result.missing), 0)
            return result.merge_sums(PowerSums(float(operation.value), filled, -result.missing))
        if isinstance(operation, Affine):
            mean = (result.mean - operation.center) / operation.scale
            return PowerSums(mean, result.sums / operation.scale**_ORDERS, result.missing)
        return None


@dataclass(frozen=True)
class NumericCardinality(Cardinality):
    """Cardinality of a column that is already transferred as float64."""

    @property
    def numbers(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def values(self) -> tuple[str, ...]:
        return ()

    def compute_partial(self, chunk: Chunk) -> CardinalitySketch:
        import pandas as pd

        values = chunk.numbers[self.column]
        hashes = pd.util.hash_array(values[~np.isnan(values)] + 0.0)
        # If most values are distinct, the smallest hashes lie in a small fraction of the hash range.
        fraction = min(2 * SKETCH_SIZE / max(len(hashes), 1), 0.5)
        smallest = pd.unique(hashes[hashes < np.uint64(fraction * 2**64)])
        if len(smallest) < SKETCH_SIZE:
            smallest = pd.unique(hashes)
        return CardinalitySketch(len(hashes), Counter(), np.sort(smallest)[:SKETCH_SIZE])


@dataclass(frozen=True)
class MissingPerRow(Request[np.ndarray]):
    """Histogram of the missing value count per row."""

    as_numbers: tuple[str, ...]
    as_values: tuple[str, ...]

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.as_numbers

    @property
    def values(self) -> tuple[str, ...]:
        return self.as_values

    def compute_partial(self, chunk: Chunk) -> np.ndarray:
        masks = [np.isnan(chunk.numbers[name]) for name in self.numbers]
        masks += [chunk.values[name].is_null().to_numpy(False) for name in self.values]
        return np.bincount(np.sum(masks, axis=0, dtype=np.int32), minlength=len(masks) + 1)

    def merge_results(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left + right
