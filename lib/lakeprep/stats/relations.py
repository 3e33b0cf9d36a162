"""Requests for relations between numeric columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lakeprep.stats.request import Chunk, Request


@dataclass(frozen=True)
class CrossSums:
    """Entry [i, j] sums over the rows where both columns are present, with `centers` subtracted."""

    centers: np.ndarray
    counts: np.ndarray
    sums: np.ndarray  # of column i
    squares: np.ndarray  # of column i
    products: np.ndarray

    def recenter_sums(self, centers: np.ndarray) -> CrossSums:
        shift = (self.centers - centers)[:, None]
        sums = self.sums + shift * self.counts
        squares = self.squares + shift * (self.sums + sums)
        products = self.products + shift * self.sums.T + shift.T * sums
        return CrossSums(centers, self.counts, sums, squares, products)

    @property
    def means(self) -> np.ndarray:
        return self.centers + self.sums.diagonal() / np.maximum(self.counts.diagonal(), 1)

    def correlations(self) -> np.ndarray:
        """Return Pearson's r over pairwise complete rows, and 0 where either column is constant."""
        counts = np.maximum(self.counts, 1)
        variation = self.squares - self.sums**2 / counts
        variation[variation <= 1e-12 * self.squares] = 0  # rounding error of a constant column
        scale = np.sqrt(variation * variation.T)
        covariation = self.products - self.sums * self.sums.T / counts
        return np.divide(covariation, scale, out=np.zeros_like(scale), where=scale > 0).clip(-1, 1)


@dataclass(frozen=True)
class Products(Request[CrossSums]):
    columns: tuple[str, ...]
    needs_first: bool = False  # use only the rows where the first column is present

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.columns

    def compute_partial(self, chunk: Chunk) -> CrossSums:
        matrix = chunk.stack_columns(self.columns)
        if self.needs_first:
            matrix = matrix[:, ~np.isnan(matrix[0])]
        missing = np.isnan(matrix)
        centers = np.fmax.reduce(matrix, axis=1, initial=-np.inf)  # centering on an observed value preserves precision
        centers[np.isinf(centers)] = 0
        matrix -= centers[:, None]
        matrix[missing] = 0
        present = (~missing).astype(float)
        offsets = matrix.sum(axis=1) / np.maximum(present.sum(axis=1), 1)
        matrix -= offsets[:, None] * present
        counts, sums = present @ present.T, matrix @ present.T
        return CrossSums(centers + offsets, counts, sums, matrix**2 @ present.T, matrix @ matrix.T)

    def merge_results(self, left: CrossSums, right: CrossSums) -> CrossSums:
        centers = np.where(left.counts.diagonal() > 0, left.centers, right.centers)
        a, b = left.recenter_sums(centers), right.recenter_sums(centers)
        return CrossSums(centers, a.counts + b.counts, a.sums + b.sums, a.squares + b.squares, a.products + b.products)


# column with at most two distinct values -> value -> (row count, every column's minimum and maximum on those rows)
RangesByValue = dict[str, dict[float, tuple[int, np.ndarray, np.ndarray]]]


@dataclass(frozen=True)
class BinaryColumnRanges(Request[RangesByValue]):
    """Detects a binary column that is a threshold on another column, such as is_adult on age."""

    columns: tuple[str, ...]

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.columns

    def compute_partial(self, chunk: Chunk) -> RangesByValue:
        matrix, ranges = chunk.stack_columns(self.columns), RangesByValue()
        for name, values in zip(self.columns, matrix, strict=True):
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            if not ((values > low) & (values < high)).any():
                parts = {float(value): matrix[:, values == value] for value in (low, high) if not np.isnan(value)}
                ranges[name] = {
                    value: (rows.shape[1], np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1))
                    for value, rows in parts.items()
                }
        return ranges

    def merge_results(self, left: RangesByValue, right: RangesByValue) -> RangesByValue:
        ranges = RangesByValue()
        for name in left.keys() & right.keys():
            merged = left[name] | right[name]
            for value in left[name].keys() & right[name].keys():
                a, b = left[name][value], right[name][value]
                merged[value] = (a[0] + b[0], np.fmin(a[1], b[1]), np.fmax(a[2], b[2]))
            if len(merged) <= 2:
                ranges[name] = merged
        return ranges
