"""Finds the 64-bit hashes that occur more than once.

Grouping millions of distinct keys costs Spark a shuffled row for each. Here each task sorts its hashes in
NumPy and shuffles a few blocks of them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from lakeprep.engine.streams import Batches, buffer_items
from lakeprep.engine.types import DataFrame

BLOCK_SCHEMA = "slot int, block binary"
_HASHES_PER_SLOT = 3_000_000
_MAX_BUFFERED_HASHES = 8_000_000


def compute_slot_count(row_count: int) -> int:
    return row_count // _HASHES_PER_SLOT + 1


def find_duplicate_hashes(dataframe: DataFrame, hash_sql: str, row_count: int) -> DataFrame:
    """Return the repeated values of `hash_sql` in the column `hash`. `row_count` is approximate."""
    slot_count = compute_slot_count(row_count)
    blocks = dataframe.selectExpr(f"{hash_sql} AS hash").mapInArrow(partial(_pack_batches, slot_count), BLOCK_SCHEMA)
    return blocks.repartition(slot_count, "slot").mapInArrow(_find_duplicates, "hash long")


def pack_hash_blocks(arrays: Iterable[np.ndarray], slot_count: int) -> Iterator[pa.RecordBatch]:
    return map(partial(_partition_hashes, slot_count), buffer_items(arrays, len, _MAX_BUFFERED_HASHES))


def find_duplicates_in_blocks(blocks: Iterable[tuple[int, bytes]]) -> Iterator[np.ndarray]:
    arrays_by_slot = defaultdict(list)
    for slot, block in blocks:
        arrays_by_slot[slot].append(np.frombuffer(block, np.int64))
    for arrays in arrays_by_slot.values():
        hashes = np.sort(np.concatenate(arrays))
        yield np.unique(hashes[1:][hashes[1:] == hashes[:-1]])


def build_block_batch(slot_indices: Iterable[int], blocks: list[bytes]) -> pa.RecordBatch:
    return pa.record_batch([pa.array(slot_indices, pa.int32()), pa.array(blocks, pa.binary())], ["slot", "block"])


def iterate_blocks(batches: Batches) -> Iterator[tuple[int, bytes]]:
    for batch in batches:
        yield from zip(batch["slot"].to_pylist(), batch["block"].to_pylist(), strict=True)


def _partition_hashes(slot_count: int, arrays: list[np.ndarray]) -> pa.RecordBatch:
    hashes = np.sort(np.concatenate(arrays))
    hashes = np.concatenate([hashes[:2], hashes[2:][hashes[2:] != hashes[:-2]]])  # keeps at most two copies
    boundaries = np.array([slot * 2**64 // slot_count - 2**63 for slot in range(1, slot_count)], dtype=np.int64)
    blocks = np.split(hashes, hashes.searchsorted(boundaries))
    return build_block_batch(range(slot_count), [block.tobytes() for block in blocks])


def _pack_batches(slot_count: int, batches: Batches) -> Iterator[pa.RecordBatch]:
    return pack_hash_blocks((batch["hash"].to_numpy() for batch in batches), slot_count)


def _find_duplicates(batches: Batches) -> Iterator[pa.RecordBatch]:
    return (pa.record_batch([hashes], ["hash"]) for hashes in find_duplicates_in_blocks(iterate_blocks(batches)))
