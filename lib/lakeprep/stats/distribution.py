"""A mergeable histogram of a numeric column that gives quantiles and moments, also after imputing and clipping.

Values with the same leading float64 bits fall in one bin, and the histogram keeps as many bits as its size allows.
The bit count depends only on the set of values, so quantiles are independent of partitioning and row order. With few
enough distinct values, every bin holds one value and results are exact.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

RANK_ERROR = 0.001
_RELATIVE_TOLERANCE = 64 * np.finfo(float).eps


def is_rounding_noise(low: float, high: float) -> bool:
    """Return whether `low` and `high` differ only by floating-point rounding. Integers are compared exactly."""
    is_exact = low % 1 == 0 == high % 1
    return bool(low == high or (not is_exact and high - low <= _RELATIVE_TOLERANCE * max(abs(low), abs(high))))


@dataclass(frozen=True)
class Distribution:
    """Bins in ascending order, with their minimum, maximum, count, mean and sum of squared deviations."""

    lows: np.ndarray
    highs: np.ndarray
    counts: np.ndarray
    means: np.ndarray
    squares: np.ndarray | None  # None if every bin holds one distinct value
    missing: int
    shift: int = 0  # trailing bits that bins ignore

    @classmethod
    def from_values(cls, values: np.ndarray, size: int) -> Distribution:
        present = np.sort(values)[: len(values) - np.count_nonzero(np.isnan(values))]
        present += 0.0  # -0.0 becomes 0.0
        ones = np.broadcast_to(np.int64(1), len(present))
        return cls(present, present, ones, present, None, len(values) - len(present))._limit_bins(size)

    @classmethod
    def from_moments(cls, values: np.ndarray) -> Distribution:
        present = values[~np.isnan(values)]
        if not len(present):
            return cls.from_values(values, 1)
        statistics = (present.min(), present.max(), len(present), present.mean(), present.var() * len(present))
        lows, highs, counts, means, squares = (np.array([statistic]) for statistic in statistics)
        return cls(lows, highs, counts, means, squares, len(values) - len(present))

    def collapse_bins(self) -> Distribution:
        return self._pool_bins(np.zeros(len(self.lows[1:]), bool), is_exact=False)

    def merge_bins(self, other: Distribution, size: int) -> Distribution:
        return self.concat_bins(other)._limit_bins(size)

    def concat_bins(self, other: Distribution) -> Distribution:
        """Return the bins of both distributions, sorted but not pooled."""
        lows = np.concatenate([self.lows, other.lows])
        order = np.argsort(lows, kind="stable")

        def concat_sorted(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return np.concatenate([first, second])[order]

        is_exact = self.squares is None and other.squares is None
        return Distribution(
            lows[order],
            concat_sorted(self.highs, other.highs),
            concat_sorted(self.counts, other.counts),
            concat_sorted(self.means, other.means),
            None if is_exact else concat_sorted(self._squares, other._squares),
            self.missing + other.missing,
            max(self.shift, other.shift),
        )

    def _limit_bins(self, size: int) -> Distribution:
        bits = self.lows.view(np.uint64)
        differing_bits = bits[1:] ^ bits[:-1]  # the highest set bit gives the shift that merges adjacent bins
        shift = self.shift
        if np.count_nonzero(differing_bits >= np.uint64(1 << shift)) >= size:
            shift = int(np.partition(differing_bits, -size)[-size]).bit_length()
        return replace(self._pool_bins(differing_bits >= np.uint64(1 << shift), shift == 0), shift=shift)

    def _pool_bins(self, is_bin_start: np.ndarray, is_exact: bool) -> Distribution:
        if not len(self.lows):
            return self
        starts = np.concatenate([[0], np.flatnonzero(is_bin_start) + 1])
        lows, counts = self.lows[starts], np.add.reduceat(self.counts, starts)
        if is_exact:
            return Distribution(lows, lows, counts, lows, None, self.missing)
        # Summing offsets from the bin's minimum preserves precision even for values near 1e9.
        distances = self.means - np.repeat(lows, np.diff(starts, append=len(self.lows)))
        weighted = distances * self.counts
        sums = np.add.reduceat(weighted, starts)
        squares = np.add.reduceat(weighted * distances, starts) - sums * sums / counts
        if self.squares is not None:
            squares += np.add.reduceat(self.squares, starts)
        highs = np.maximum.reduceat(self.highs, starts)
        return Distribution(lows, highs, counts, lows + sums / counts, np.maximum(squares, 0), self.missing)

    def compact_bins(self) -> Distribution:
        """Pool adjacent low-count bins into bins that hold at most RANK_ERROR / 2 of the values."""
        if self.squares is None:
            return self
        min_heavy_count = max(self.count * RANK_ERROR / 4, 1)
        slots, is_heavy = np.cumsum(self.counts) // min_heavy_count, self.counts >= min_heavy_count
        return self._pool_bins((slots[1:] != slots[:-1]) | is_heavy[1:] | is_heavy[:-1], is_exact=False)

    @property
    def _squares(self) -> np.ndarray:
        return np.zeros(len(self.lows)) if self.squares is None else self.squares

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    @property
    def is_constant(self) -> bool:
        return not self.count or is_rounding_noise(self.min, self.max)

    @property
    def min(self) -> float:
        return float(self.lows[0])

    @property
    def max(self) -> float:
        return float(self.highs.max())

    @property
    def mean(self) -> float:
        center = self.means[np.argmax(self.counts)]
        return float(center + (self.means - center) @ self.counts / self.count)

    @property
    def deviation(self) -> float:
        """The population standard deviation, as in scikit-learn's StandardScaler."""
        between = (self.means - self.mean) ** 2 @ self.counts
        return float(np.sqrt((between + self._squares.sum()) / self.count))

    def quantile(self, share: float) -> float:
        return float(self.compute_quantiles(np.array([share]))[0])

    def compute_quantiles(self, fractions: np.ndarray) -> np.ndarray:
        return self.find_sorted_values(fractions * (self.count - 1))

    def find_sorted_values(self, positions: np.ndarray) -> np.ndarray:
        """Interpolate linearly, as NumPy does, between exact bins; otherwise return the nearest bin edge."""
        ends = np.cumsum(self.counts)
        below, above = np.searchsorted(ends, [np.floor(positions), np.ceil(positions)], side="right")
        # An imputed value may lie inside the preceding bin, and then truncates that bin.
        upper_edges = np.minimum(self.highs[below], np.append(self.lows, np.inf)[below + 1])
        in_lower_half = ends[below] - 1 - positions > (self.counts[below] - 1) / 2
        with np.errstate(over="ignore", invalid="ignore"):
            between_bins = upper_edges + (self.lows[above] - upper_edges) * (positions % 1)
        return np.where(below != above, between_bins, np.where(in_lower_half, self.lows[below], upper_edges))

    @property
    def midpoints(self) -> np.ndarray:
        """One value for each bin. Unlike `means`, these do not depend on partitioning in any bit."""
        return self.lows / 2 + self.highs / 2

    @property
    def skew(self) -> float:
        with np.errstate(all="ignore"):
            scores = (self.midpoints - self.mean) / self.deviation
            return 0.0 if self.is_constant else float(np.nan_to_num(scores**3 @ self.counts / self.count))

    def count_below(self, limits: np.ndarray) -> np.ndarray:
        """Return the count of values less than each of `limits`, assuming uniform values within a bin."""
        points, spans = self.select_bins(self.lows == self.highs), self.select_bins(self.lows < self.highs)
        point_ranks = np.concatenate([[0], np.cumsum(points.counts)])[np.searchsorted(points.lows, limits)]
        if not len(spans.lows):
            return point_ranks
        ends = np.cumsum(spans.counts)
        knots = np.column_stack([spans.lows, spans.highs]).ravel()
        ranks = np.column_stack([ends - spans.counts, ends]).ravel()
        return point_ranks + np.rint(np.nan_to_num(np.interp(limits, knots, ranks))).astype(np.int64)

    def find_coarse_bins(self, max_fraction: float = 2 * RANK_ERROR) -> np.ndarray:
        """Return a mask of the multi-valued bins above `max_fraction` of the count, which exceed the rank error."""
        return (self.lows < self.highs) & (self.counts > max(max_fraction * self.count, 2))

    def select_bins(self, keep: np.ndarray) -> Distribution:
        squares = None if self.squares is None else self.squares[keep]
        lows, highs, counts, means = self.lows[keep], self.highs[keep], self.counts[keep], self.means[keep]
        return Distribution(lows, highs, counts, means, squares, self.missing)

    def add_point(self, value: float, count: int) -> Distribution:
        point = np.array([value])
        return self.concat_bins(Distribution(point, point, np.array([count]), point, None, 0)) if count else self

    def fill_missing(self, value: float) -> Distribution | None:
        if (self.find_coarse_bins(RANK_ERROR) & (self.lows < value) & (value < self.highs)).any():
            return None
        # The point must sort before a bin that starts at `value`.
        point = Distribution.from_values(np.array([]), 1).add_point(value, self.missing)
        return replace(point.concat_bins(self), missing=0)

    def split_tails(self, low: float, high: float) -> tuple[Distribution, int, int] | None:
        """Return the bins within [`low`, `high`] and the counts below and above, or None if a limit splits a bin."""
        below, above = self.lows < low, self.highs > high
        if (below & (self.highs > low)).any() or (above & (self.lows < high)).any():
            return None
        return self.select_bins(~below & ~above), int(self.counts[below].sum()), int(self.counts[above].sum())

    def rescale_bins(self, center: float, scale: float) -> Distribution:
        lows, highs, means = ((values - center) / scale for values in (self.lows, self.highs, self.means))
        squares = None if self.squares is None else self.squares / scale**2
        return Distribution(lows, highs, self.counts, means, squares, self.missing)
