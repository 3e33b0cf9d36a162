"""Counts rows into the bins of a baseline, so that the comparison is exact and the result is small."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import NUMERIC, Column, Value
from lakeprep.fitted.state import State
from lakeprep.stats.columns import LevelCounts, Levels
from lakeprep.stats.request import Chunk, Request

_MAX_UNLISTED_LEVELS = 100  # with more distinct values, no examples are reported


@dataclass(frozen=True)
class BinCounts:
    counts: np.ndarray  # aligned with BaselineHistogram.counts
    missing: int
    unlisted: LevelCounts | None = None  # values that are not in BaselineHistogram.levels


@dataclass(frozen=True)
class BinCountRequest(Request[BinCounts]):
    column: str
    edges: tuple[float, ...] = ()
    levels: tuple[Value, ...] | None = None

    @property
    def numbers(self) -> tuple[str, ...]:
        return (self.column,) if self.levels is None else ()

    @property
    def values(self) -> tuple[str, ...]:
        return () if self.levels is None else (self.column,)

    def compute_partial(self, chunk: Chunk) -> BinCounts:
        if self.levels is None:
            numbers = chunk.numbers[self.column]
            cumulative_counts = [np.count_nonzero(numbers <= edge) for edge in (*self.edges, np.inf)]
            return BinCounts(np.diff(cumulative_counts, prepend=0), len(numbers) - int(cumulative_counts[-1]))
        array = chunk.values[self.column]
        non_null = array.drop_null()
        indices = pc.index_in(non_null, pa.array(self.levels, array.type))
        counts = np.bincount(indices.fill_null(len(self.levels)).to_numpy(), minlength=len(self.levels) + 1)
        unlisted = self._levels_request.compute_partial(Chunk({}, {self.column: non_null.filter(indices.is_null())}))
        return BinCounts(counts, array.null_count, unlisted)

    def merge_results(self, left: BinCounts, right: BinCounts) -> BinCounts:
        unlisted = (
            left.unlisted and right.unlisted and self._levels_request.merge_results(left.unlisted, right.unlisted)
        )
        return BinCounts(left.counts + right.counts, left.missing + right.missing, unlisted)

    @property
    def _levels_request(self) -> Levels:
        return Levels(self.column, _MAX_UNLISTED_LEVELS)


def request_bin_counts(previous: State, columns: dict[str, Column]) -> list[BinCountRequest]:
    """Return a request per baseline column of `previous` that is in `columns` with a compatible type."""
    return [
        # Text is counted as text, even where the baseline lists none of its values.
        BinCountRequest(name, histogram.edges or (), histogram.levels or (() if columns[name].type == "text" else None))
        for name, histogram in (previous.baseline or {}).items()
        if name in columns and (len(types := {columns[name].type, previous.inputs[name].type}) == 1 or types == NUMERIC)
    ]
