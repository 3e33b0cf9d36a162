"""Aggregates in which each event contributes to a range of consecutive queries.

The cost is independent of the ranges' lengths, and the events can be in any order.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Ranges:
    """The event `event_indices[i]` contributes to the queries from `starts[i]` to `ends[i]`, exclusive."""

    event_indices: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    query_count: int

    @classmethod
    def from_bounds(cls, starts: np.ndarray, ends: np.ndarray, query_count: int) -> Self:
        indices = np.flatnonzero(starts < ends)
        return cls(indices, starts[indices], ends[indices], query_count)

    def compute_sums(self, values: np.ndarray) -> np.ndarray:
        """`values` are int64, so the running total is exact."""
        differences, selected = np.zeros(self.query_count + 1, np.int64), values[self.event_indices]
        np.add.at(differences, self.starts, selected)
        np.subtract.at(differences, self.ends, selected)
        return differences[:-1].cumsum()

    def compute_maxima(self, values: np.ndarray, identity: float) -> np.ndarray:
        """Fill a sparse table from its widest level: a range is the union of two of length 2**level."""
        maxima, selected = np.full(self.query_count, identity, values.dtype), values[self.event_indices]
        for level in range(int(self._levels.max(initial=-1)), -1, -1):
            width, indices = 1 << level, np.flatnonzero(self._levels == level)
            maxima[width:] = np.maximum(maxima[width:], maxima[:-width])
            np.maximum.at(maxima, self.starts[indices], selected[indices])
            np.maximum.at(maxima, self.ends[indices] - width, selected[indices])
        return maxima

    def count_distinct(self, codes: np.ndarray) -> np.ndarray:
        """Count the distinct non-negative `codes`, by making the ranges of each code disjoint."""
        size, selected = self.query_count + 1, codes[self.event_indices]
        starts, ends = (np.sort((selected * size + bounds)[selected >= 0]) for bounds in (self.starts, self.ends))
        starts[1:] = np.maximum(starts[1:], ends[:-1])
        differences = np.bincount(starts % size, minlength=size) - np.bincount(ends % size, minlength=size)
        return differences[:-1].cumsum()

    @cached_property
    def _levels(self) -> np.ndarray:
        return (np.frexp(self.ends - self.starts)[1] - 1).astype(np.int8)
