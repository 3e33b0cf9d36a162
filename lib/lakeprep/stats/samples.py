"""A bounded sample of the training rows, independent of partitioning."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import SAMPLE_HASH_COLUMN
from lakeprep.fitted.backends.numpy import apply_operation
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.missing import Fill
from lakeprep.fitted.operations.numeric import Affine, Clip, Nullify
from lakeprep.stats.request import Chunk, Request

_OVERSAMPLING_FACTOR = 8  # the prefilter passes this multiple of the sample size


@dataclass(frozen=True)
class SampleResult(Chunk):
    """Rows in sample hash order. Until finalized, duplicate rows are stored once, with a count in `copy_counts`."""

    hashes: np.ndarray
    copy_counts: np.ndarray
    is_final: bool = False  # no further pass can improve it

    def __len__(self) -> int:
        return len(self.hashes)

    def take_rows(self, indices: np.ndarray, copy_counts: np.ndarray) -> SampleResult:
        numbers = {name: array[indices] for name, array in self.numbers.items()}
        values = {name: array.take(indices) for name, array in self.values.items()}
        return SampleResult(numbers, values, self.hashes[indices], copy_counts)

    def select_lowest(self, size: int) -> SampleResult:
        _, first_indices, groups = np.unique(self.hashes, return_index=True, return_inverse=True)
        return self.take_rows(first_indices[:size], np.bincount(groups, self.copy_counts)[:size].astype(np.int64))


@dataclass(frozen=True)
class Sample(Request[SampleResult]):
    """The `size` rows with the lowest sample hashes, or every row of a smaller table.

    One task merges all partial results, so a prefilter drops rows whose hash is too high to be selected.
    """

    size: int
    as_numbers: tuple[str, ...] = ()
    as_values: tuple[str, ...] = ()
    of_rows: int = 0  # approximate row count; 0 disables the prefilter
    longest_text: int | None = None

    @property
    def _is_prefiltered(self) -> bool:
        return self.of_rows > _OVERSAMPLING_FACTOR * self.size

    @property
    def numbers(self) -> tuple[str, ...]:
        return (*self.as_numbers, SAMPLE_HASH_COLUMN)

    @property
    def values(self) -> tuple[str, ...]:
        return self.as_values

    def compute_partial(self, chunk: Chunk) -> SampleResult:
        numbers = {name: chunk.numbers[name] for name in self.as_numbers}
        values = {name: chunk.values[name] for name in self.as_values}
        hashes = chunk.numbers[SAMPLE_HASH_COLUMN]
        sample = SampleResult(numbers, values, hashes, np.ones(len(hashes)))
        if self._is_prefiltered:
            kept = np.flatnonzero(hashes < (_OVERSAMPLING_FACTOR * self.size / self.of_rows - 0.5) * 2**64)
            sample = sample.take_rows(kept, sample.copy_counts[kept])
        sample = sample.select_lowest(self.size)
        return replace(sample, values={name: self._truncate_text(array) for name, array in sample.values.items()})

    def _truncate_text(self, array: pa.Array) -> pa.Array:
        is_limited = self.longest_text and pa.types.is_string(array.type)
        return pc.utf8_slice_codeunits(array, 0, self.longest_text) if is_limited else array

    def merge_results(self, left: SampleResult, right: SampleResult) -> SampleResult:
        return SampleResult(
            {name: np.concatenate([array, right.numbers[name]]) for name, array in left.numbers.items()},
            {name: pa.concat_arrays([array, right.values[name]]) for name, array in left.values.items()},
            np.concatenate([left.hashes, right.hashes]),
            np.concatenate([left.copy_counts, right.copy_counts]),
        ).select_lowest(self.size)

    def finalize_result(self, result: SampleResult) -> SampleResult:
        """Expand duplicate rows, which have equal hashes, in proportion to their `copy_counts`."""
        ends, total = np.cumsum(result.copy_counts), int(result.copy_counts.sum())
        size = min(self.size, total)
        indices = np.searchsorted(ends, np.arange(size) * total // max(size, 1), "right")
        return result.take_rows(indices, np.ones(size, np.int64))

    def get_follow_up(self, result: SampleResult) -> Sample | None:
        """Retry without the prefilter if it passed too few distinct hashes, as with many duplicate rows."""
        is_undersized = self._is_prefiltered and len(np.unique(result.hashes)) < self.size / _OVERSAMPLING_FACTOR
        return replace(self, of_rows=0) if is_undersized and not result.is_final else None

    def refine_result(self, result: SampleResult, follow_up_result: SampleResult) -> SampleResult:
        return replace(follow_up_result, is_final=True)

    def propagate_result(self, operation: Operation, result: SampleResult) -> SampleResult | None:
        if not isinstance(operation, Fill | Clip | Nullify | Affine) or operation.column in self.as_values:
            return None
        numbers = dict(result.numbers)
        apply_operation(operation, numbers)
        return replace(result, numbers=numbers)
