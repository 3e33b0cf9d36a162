"""Single-column requests."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import CATEGORICAL, Column, Value
from lakeprep.core.privacy import PERSONAL_PATTERNS
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.categorical import Allow
from lakeprep.fitted.operations.missing import Fill
from lakeprep.fitted.operations.numeric import Affine, Clip, Nullify
from lakeprep.stats.distribution import Distribution
from lakeprep.stats.request import Chunk, Request

EXACT_VALUES = 25_000
MAX_LEVELS = 250_000
SKETCH_SIZE = 8192
_LIST_PATTERN = r'^\[".*"\]$|^[^|;]{1,40}([|;][^|;]{1,40})+$'


@dataclass(frozen=True)
class NumericColumnRequest[Result](Request[Result]):
    column: str

    @property
    def numbers(self) -> tuple[str, ...]:
        return (self.column,)


@dataclass(frozen=True)
class Numbers(NumericColumnRequest[Distribution]):
    size: int = EXACT_VALUES
    within: tuple[tuple[float, float], ...] = ()  # ranges of the coarse bins that a follow-up refines

    def compute_partial(self, chunk: Chunk) -> Distribution:
        values = chunk.numbers[self.column]
        if self.within:
            lows, highs = np.array(self.within).T
            values = values[(values >= lows[0]) & (values <= highs[np.searchsorted(lows, values, "right") - 1])]
        return Distribution.from_values(values, self.size)

    def merge_results(self, left: Distribution, right: Distribution) -> Distribution:
        return left.merge_bins(right, self.size)

    def finalize_result(self, result: Distribution) -> Distribution:
        return result if self.within else result.compact_bins()

    def get_follow_up(self, result: Distribution) -> Numbers | None:
        coarse = result.select_bins(result.find_coarse_bins())
        within = tuple(zip(coarse.lows.tolist(), coarse.highs.tolist(), strict=True))
        return replace(self, within=within) if within else None

    def refine_result(self, result: Distribution, follow_up_result: Distribution) -> Distribution:
        return result.select_bins(~result.find_coarse_bins()).concat_bins(follow_up_result)

    def propagate_result(self, operation: Operation, result: Distribution) -> Distribution | None:
        if isinstance(operation, Fill):
            return result.fill_missing(float(operation.value))
        if isinstance(operation, Affine):
            return result.rescale_bins(operation.center, operation.scale)
        if isinstance(operation, Clip | Nullify):
            low = -np.inf if operation.low is None else operation.low
            high = np.inf if operation.high is None else operation.high
            # Clip treats a value on a limit like the rest of its bin; Nullify does not.
            on_limit = (result.lows < result.highs) & ((result.highs == low) | (result.lows == high))
            if isinstance(operation, Nullify) and on_limit.any():
                return None
            if parts := result.split_tails(low, high):
                inside, below_count, above_count = parts
                if isinstance(operation, Nullify):
                    # Removing values increases the fraction in every remaining bin.
                    remaining = replace(inside, missing=inside.missing + below_count + above_count)
                    return None if remaining.find_coarse_bins().any() else remaining
                lower_tail = inside.select_bins(np.zeros(len(inside.lows), bool)).add_point(low, below_count)
                return replace(lower_tail, missing=0).concat_bins(inside).add_point(high, above_count)
        return None


@dataclass(frozen=True)
class Moments(NumericColumnRequest[Distribution]):
    """A single-bin distribution: min, max, mean and standard deviation without a sort."""

    def compute_partial(self, chunk: Chunk) -> Distribution:
        return Distribution.from_moments(chunk.numbers[self.column])

    def merge_results(self, left: Distribution, right: Distribution) -> Distribution:
        return left.concat_bins(right).collapse_bins()

    def get_superset_request(self) -> Numbers:
        return Numbers(self.column)

    def propagate_result(self, operation: Operation, result: Distribution) -> Distribution | None:
        if isinstance(operation, Fill):
            return replace(result.add_point(float(operation.value), result.missing), missing=0)
        return result.rescale_bins(operation.center, operation.scale) if isinstance(operation, Affine) else None


@dataclass(frozen=True)
class Total:
    count: int
    sum: float

    @property
    def mean(self) -> float:
        return self.sum / self.count


@dataclass(frozen=True)
class Mean(NumericColumnRequest[Total]):
    def compute_partial(self, chunk: Chunk) -> Total:
        values = chunk.numbers[self.column]
        return Total(int(np.count_nonzero(values == values)), float(np.nansum(values)))

    def merge_results(self, left: Total, right: Total) -> Total:
        return Total(left.count + right.count, left.sum + right.sum)

    def get_superset_request(self) -> Numbers:
        return Numbers(self.column)


@dataclass(frozen=True)
class LevelCounts:
    counts: Counter[Value] | None  # None if the level count exceeds the request's `limit`
    count: int
    missing: int

    @property
    def is_constant(self) -> bool:
        return self.counts is not None and len(self.counts) <= 1


@dataclass(frozen=True)
class Levels(Request[LevelCounts]):
    """Counts rows per level. Above `limit` levels, executors discard the values, so none reach the driver."""

    column: str
    limit: int = MAX_LEVELS

    @property
    def values(self) -> tuple[str, ...]:
        return (self.column,)

    def compute_partial(self, chunk: Chunk) -> LevelCounts:
        array = chunk.values[self.column]
        levels, row_counts = pc.value_counts(array.drop_null()).flatten()
        counts = None
        if len(levels) <= self.limit:
            counts = Counter(dict(zip(levels.to_numpy(False).tolist(), row_counts.to_numpy().tolist(), strict=True)))
        return LevelCounts(counts, len(array) - array.null_count, array.null_count)

    def merge_results(self, left: LevelCounts, right: LevelCounts) -> LevelCounts:
        counts = None if left.counts is None or right.counts is None else left.counts + right.counts
        within_limit = counts if counts is not None and len(counts) <= self.limit else None
        return LevelCounts(within_limit, left.count + right.count, left.missing + right.missing)

    def propagate_result(self, operation: Operation, result: LevelCounts) -> LevelCounts | None:
        if isinstance(operation, Fill) and not isinstance(operation.value, float):
            fill = LevelCounts(Counter({operation.value: result.missing}), result.missing, -result.missing)
            return self.merge_results(result, fill)
        if isinstance(operation, Allow) and result.counts is not None:
            kept = +Counter({level: result.counts[level] for level in operation.levels})
            return LevelCounts(kept, kept.total(), result.missing + result.count - kept.total())
        return None


def request_summary(column: Column) -> Moments | Levels:
    """Return the request that other steps most likely reuse. Both give `count`, `missing` and `is_constant`."""
    return Levels(column.name) if column.type in CATEGORICAL else Moments(column.name)


@dataclass(frozen=True)
class CardinalitySketch:
    count: int
    matches: Counter[str]  # matching row count per PERSONAL_PATTERNS entry
    hashes: np.ndarray  # the smallest hashes of the distinct values
    word_count: int = 0  # of a text column, counting the words between spaces
    list_count: int = 0  # of the texts that look like a JSON array or a list with | or ;

    @property
    def distinct(self) -> int:
        """Exact below SKETCH_SIZE; otherwise a k-minimum-values estimate, accurate to about 1%."""
        if len(self.hashes) < SKETCH_SIZE:
            return len(self.hashes)
        return min(self.count, round((SKETCH_SIZE - 1) * 2**64 / int(self.hashes[-1])))


@dataclass(frozen=True)
class Cardinality(Request[CardinalitySketch]):
    """Counts distinct values and personal data pattern matches without collecting the values."""

    column: str

    @property
    def values(self) -> tuple[str, ...]:
        return (self.column,)

    def compute_partial(self, chunk: Chunk) -> CardinalitySketch:
        from pandas.util import hash_array

        array = chunk.values[self.column].drop_null()
        distinct, counts = pc.value_counts(array).flatten()
        matches, word_count, list_count = Counter[str](), 0, 0
        if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
            for name, pattern in PERSONAL_PATTERNS.items():
                matches[name] = pc.sum(counts.filter(pc.match_substring_regex(distinct, pattern))).as_py() or 0
            word_count = int((pc.count_substring(distinct, " ").to_numpy() + 1) @ counts.to_numpy())
            list_count = pc.sum(counts.filter(pc.match_substring_regex(distinct, _LIST_PATTERN))).as_py() or 0
        hashes = hash_array(distinct.to_numpy(False), categorize=False)
        return CardinalitySketch(len(array), matches, np.sort(hashes)[:SKETCH_SIZE], word_count, list_count)

    def merge_results(self, left: CardinalitySketch, right: CardinalitySketch) -> CardinalitySketch:
        hashes = np.union1d(left.hashes, right.hashes)[:SKETCH_SIZE]
        totals = left.word_count + right.word_count, left.list_count + right.list_count
        return CardinalitySketch(left.count + right.count, left.matches + right.matches, hashes, *totals)
