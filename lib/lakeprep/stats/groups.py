"""Requests computed per level of a column. Rows with a missing level are ignored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lakeprep.columns import HASH_BUCKET_COLUMN, Value
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.categorical import Lookup
from lakeprep.stats.columns import MAX_LEVELS
from lakeprep.stats.request import Chunk, Request

MAX_GROUPS = 1_000
_MAX_CELLS = 20_000_000


def _encode_levels(array: pa.Array) -> tuple[list[Value], np.ndarray]:
    """Return the levels and the level index per row. A missing value has index len(levels)."""
    encoded = array.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()


@dataclass(frozen=True)
class LevelSums:
    """Arrays indexed by level, fold and column."""

    levels: list[Value]
    counts: np.ndarray
    sums: np.ndarray


@dataclass(frozen=True)
class Sums(Request[LevelSums | None]):
    """Counts and sums of the non-missing values of `columns` per level of `by`, or None above `limit` levels."""

    by: str
    columns: tuple[str, ...]
    folds: int = 1
    classes: int = 0  # if nonzero, the single column holds class codes, summed as one indicator per class

    @property
    def numbers(self) -> tuple[str, ...]:
        return (*self.columns, HASH_BUCKET_COLUMN) if self.folds > 1 else self.columns

    @property
    def values(self) -> tuple[str, ...]:
        return (self.by,)

    @property
    def limit(self) -> int:
        return min(MAX_LEVELS, _MAX_CELLS // (self.folds * (self.classes or len(self.columns))))

    def compute_partial(self, chunk: Chunk) -> LevelSums | None:
        levels, cells = _encode_levels(chunk.values[self.by])
        if len(levels) > self.limit:
            return None
        if self.folds > 1:
            cells = cells * self.folds + chunk.numbers[HASH_BUCKET_COLUMN].astype(np.int64) % self.folds
        columns = [chunk.numbers[name] for name in self.columns]
        if self.classes:
            columns = [(columns[0] == code).astype(float) for code in range(self.classes)]

        def sum_per_cell(weights: list[np.ndarray]) -> np.ndarray:
            totals = [np.bincount(cells, weight, (len(levels) + 1) * self.folds) for weight in weights]
            return np.stack(totals, axis=-1).reshape(-1, self.folds, len(weights))[:-1]

        counts = sum_per_cell([~np.isnan(column) for column in columns])
        return LevelSums(levels, counts, sum_per_cell([np.nan_to_num(column) for column in columns]))

    def merge_results(self, left: LevelSums | None, right: LevelSums | None) -> LevelSums | None:
        return self._sum_by_level(left.levels + right.levels, [left, right]) if left and right else None

    def finalize_result(self, result: LevelSums | None) -> LevelSums | None:
        return result and self._sum_by_level(result.levels, [result])

    def propagate_result(self, operation: Operation, result: LevelSums | None) -> LevelSums | None:
        """A code lookup renames the levels of `by` and leaves their sums unchanged."""
        if not isinstance(operation, Lookup) or operation.type != "code" or not result:
            return None
        codes = dict(zip(operation.levels, operation.tables[0], strict=True))
        if operation.writes != [self.by] or self.by in self.columns or not codes.keys() >= set(result.levels):
            return None
        return self._sum_by_level([int(codes[level] or 0) for level in result.levels], [result])

    def _sum_by_level(self, levels: list[Value], parts: list[LevelSums]) -> LevelSums | None:
        level_indices = {level: index for index, level in enumerate(sorted(set(levels)))}
        if len(level_indices) > self.limit:
            return None
        counts, sums = np.zeros((2, len(level_indices), *parts[0].counts.shape[1:]))
        indices = np.array([level_indices[level] for level in levels], dtype=np.intp)
        np.add.at(counts, indices, np.concatenate([part.counts for part in parts]))
        np.add.at(sums, indices, np.concatenate([part.sums for part in parts]))
        return LevelSums(list(level_indices), counts, sums)


GroupResults = dict[Value, Any] | None


@dataclass(frozen=True)
class PerGroup(Request[GroupResults]):
    """The result of `request` per level of `by`, or None above MAX_GROUPS levels."""

    by: str
    request: Request[Any]
    follow_ups: tuple[tuple[Value, Request[Any]], ...] = ()

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.request.numbers

    @property
    def values(self) -> tuple[str, ...]:
        return (self.by, *self.request.values)

    def _get_group_requests(self, levels: Any) -> dict[Value, Request[Any]]:
        return dict(self.follow_ups) or dict.fromkeys(levels, self.request)

    def compute_partial(self, chunk: Chunk) -> GroupResults:
        levels, codes = _encode_levels(chunk.values[self.by])
        if len(levels) > MAX_GROUPS:
            return None
        requests, results = self._get_group_requests(levels), {}
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=len(levels))))
        for level, row_indices in zip(levels, groups, strict=False):
            if level in requests:
                numbers = {name: chunk.numbers[name][row_indices] for name in self.request.numbers}
                values = {name: chunk.values[name].take(row_indices) for name in self.request.values}
                results[level] = requests[level].compute_partial(Chunk(numbers, values))
        return results

    def merge_results(self, left: GroupResults, right: GroupResults) -> GroupResults:
        if left is None or right is None or len(left | right) > MAX_GROUPS:
            return None
        merged = {level: self.request.merge_results(left[level], right[level]) for level in left.keys() & right.keys()}
        return left | right | merged

    def finalize_result(self, result: GroupResults) -> GroupResults:
        requests = self._get_group_requests(result or ())
        return result and {level: requests[level].finalize_result(group) for level, group in result.items()}

    def get_follow_up(self, result: GroupResults) -> PerGroup | None:
        candidates = ((level, self.request.get_follow_up(group)) for level, group in (result or {}).items())
        follow_ups = tuple((level, request) for level, request in candidates if request)
        return replace(self, follow_ups=follow_ups) if follow_ups else None

    def refine_result(self, result: GroupResults, follow_up_result: GroupResults) -> GroupResults:
        assert result and follow_up_result
        refine = self.request.refine_result
        return result | {level: refine(result[level], refined) for level, refined in follow_up_result.items()}
