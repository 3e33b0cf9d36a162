"""Exact nearest neighbour search whose result for a query is independent of its batch.

A fast search selects candidates. Its rounding error varies with the batch, so their distances are recomputed,
and ties are broken by reference row index.
"""

from functools import cached_property
from typing import Any

import numpy as np

MAX_TREE_COLUMNS = 6  # with more columns, a k-d tree is slower than brute force
_MIN_SKLEARN_PAIRS = 200_000  # below this, scikit-learn's input validation costs more than the search
_MAX_ARRAY_SIZE = 1_000_000  # elements per temporary array
_RELATIVE_TOLERANCE = 1e-11


class Index:
    """Uses the Euclidean distance over the columns that both rows have, scaled up for the missing columns."""

    def __init__(self, rows: np.ndarray) -> None:
        # Deduplicate the rows, so that duplicates add no search cost.
        points, first_indices, inverse, counts = np.unique(np.nan_to_num(rows, nan=np.inf), True, True, True, axis=0)
        order = np.argsort(first_indices)
        self.points, self.counts = rows[first_indices[order]], counts[order]
        self.point_indices = np.argsort(order)[inverse.ravel()]  # for each row
        self._members = np.argsort(self.point_indices, kind="stable")
        self._starts = np.cumsum(self.counts) - self.counts
        self._has_missing = bool(np.isinf(points).any())

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached search structures: an executor may have another version of scikit-learn."""
        return {name: value for name, value in vars(self).items() if name not in ("_search", "_terms")}

    def find_nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances (infinite if no column is shared) and indices of each query's `k` nearest rows."""
        distances, points = self.find_nearest_points(queries, k)
        counts = self.counts[points]
        ends = np.cumsum(counts, axis=1)
        take_counts = (np.minimum(ends, k) - np.minimum(ends - counts, k)).ravel()
        offsets = np.arange(take_counts.sum()) - np.repeat(np.cumsum(take_counts) - take_counts, take_counts)
        rows = self._members[np.repeat(self._starts[points].ravel(), take_counts) + offsets]
        shape = len(queries), min(k, len(self._members))
        return np.repeat(distances.ravel(), take_counts).reshape(shape), rows.reshape(shape)

    def find_nearest_excluding_self(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Like `find_nearest`, but exclude one reference row that equals the query, as the query itself."""
        distances, rows = self.find_nearest(queries, k + 1)
        is_self = distances[:, :1] == 0
        return np.where(is_self, distances[:, 1:], distances[:, :-1]), np.where(is_self, rows[:, 1:], rows[:, :-1])

    def find_nearest_points(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Like `find_nearest`, but return indices into the distinct `points`."""
        k = min(k, len(self.points))
        squares, points = np.empty((len(queries), k)), np.empty((len(queries), k), np.intp)
        pending, candidate_count = np.arange(len(queries)), k + 1
        while len(pending):
            candidate_count, tied = min(candidate_count, len(self.points)), []
            batch_size = max(_MAX_ARRAY_SIZE // (candidate_count * queries.shape[1]), 1)
            for batch in np.split(pending, range(batch_size, len(pending), batch_size)):
                ranked, candidates = self._rank_candidates(queries[batch], candidate_count)
                squares[batch], points[batch] = ranked[:, :k], candidates[:, :k]
                tolerance = _RELATIVE_TOLERANCE * (ranked[:, k - 1] + np.nansum(queries[batch] ** 2, axis=1))
                # If the last candidate ties with the k-th, points outside the candidates may tie too.
                tied.append(batch[(ranked[:, -1] <= ranked[:, k - 1] + tolerance) & np.isfinite(tolerance)])
            pending = np.concatenate(tied) if candidate_count < len(self.points) else pending[:0]
            candidate_count *= 4
        return np.sqrt(squares), points

    def _rank_candidates(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        has_missing = self._has_missing or bool(np.isnan(queries).any())
        if has_missing or len(queries) * len(self.points) < _MIN_SKLEARN_PAIRS:
            candidates = self._find_candidates(queries, count)
        else:
            candidates = self._search.kneighbors(queries, count, return_distance=False)
        differences = self.points[candidates] - queries[:, None]
        squares = np.nansum(differences**2, axis=2)
        if has_missing:
            shared_counts = np.count_nonzero(differences == differences, axis=2)
            squares = np.where(shared_counts > 0, squares * (queries.shape[1] / np.maximum(shared_counts, 1)), np.inf)
        # Round off the low 12 bits, so that mathematically equal distances tie.
        order = np.lexsort((candidates, (squares.view(np.int64) + 2**11) >> 12))
        return np.take_along_axis(squares, order, 1), np.take_along_axis(candidates, order, 1)

    @cached_property
    def _search(self) -> Any:
        from sklearn.neighbors import NearestNeighbors

        algorithm = "kd_tree" if self.points.shape[1] <= MAX_TREE_COLUMNS else "brute"
        return NearestNeighbors(algorithm=algorithm).fit(self.points)

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        present, values = (~np.isnan(self.points)).astype(float), np.nan_to_num(self.points)
        return np.hstack([present, values**2, -2 * values]).T.copy(), present.T.astype(np.float32)

    def _find_candidates(self, queries: np.ndarray, count: int) -> np.ndarray:
        """Search with missing values, for which scikit-learn has only a slow, full distance matrix."""
        terms, present = self._terms
        candidates, batch_size = [], max(_MAX_ARRAY_SIZE // len(self.points), 1)
        for batch in np.split(queries, range(batch_size, len(queries), batch_size)):
            has_value, values = (~np.isnan(batch)).astype(np.float32), np.nan_to_num(batch)
            means = np.hstack([values**2, has_value, values]) @ terms
            with np.errstate(invalid="ignore"):
                means /= has_value @ present  # NaN where nothing is shared, which sorts last
            candidates.append(np.argpartition(means, count - 1, axis=1)[:, :count].copy())
        return np.concatenate(candidates)
