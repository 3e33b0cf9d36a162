"""Imputes a column from the nearest reference rows that have a value in it."""

import numpy as np

from lakeprep.fitted.neighbors.search import Index


class Donors:
    def __init__(self, reference: np.ndarray, values: np.ndarray, k: int, by_vote: bool) -> None:
        """`values` are NaN where a reference row lacks one."""
        has_value = ~np.isnan(values)
        self._values, self._k, self._by_vote = values[has_value], k, by_vote
        self._index = Index(reference[has_value]) if has_value.any() and reference.shape[1] else None

    def impute_values(self, queries: np.ndarray) -> np.ndarray:
        """Return one value per query, or NaN if the query shares no column with any donor."""
        if self._index is None or not len(queries):
            return np.full(len(queries), np.nan)
        distances, row_indices = self._index.find_nearest(queries, self._k)
        is_neighbor = np.isfinite(distances)
        values = np.where(is_neighbor, self._values[row_indices], np.nan)
        if self._by_vote:  # the nearest neighbour breaks ties
            votes = np.array([(values == neighbor_values[:, None]).sum(axis=1) for neighbor_values in values.T])
            return values[np.arange(len(values)), votes.argmax(axis=0)]
        return np.where(is_neighbor[:, 0], np.nansum(values, axis=1) / np.maximum(is_neighbor.sum(axis=1), 1), np.nan)
