"""One pass over a transformed table that writes its files, counts rows and detects duplicate keys."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from lakeprep.engine.streams import Batches, Changes, Stream
from lakeprep.execution.duplicate_hashes import (
    BLOCK_SCHEMA,
    build_block_batch,
    compute_slot_count,
    find_duplicates_in_blocks,
    iterate_blocks,
    pack_hash_blocks,
)
from lakeprep.execution.parquet_writer import DataFile, ParquetSink, TaskWriter

_TOTALS_SLOT = -1  # the slots of the key hashes start at 0

RowCounter = Callable[[pa.RecordBatch], list[int]]


@dataclass
class ScanResult:
    counts: Counter[int] = field(default_factory=Counter)  # by index in the RowCounter's result
    changes: Changes = field(default_factory=Changes)
    files: list[DataFile] = field(default_factory=list)
    has_duplicate_hashes: bool = False

    def merge_result(self, other: ScanResult) -> None:
        self.counts.update(other.counts)
        self.changes.update(other.changes)
        self.files += other.files
        self.has_duplicate_hashes |= other.has_duplicate_hashes


def scan_table(
    table: Stream,
    sink: ParquetSink | None,
    count_rows: RowCounter | None = None,
    key: Sequence[str] = (),
    row_count: int = 0,
) -> ScanResult:
    """`row_count` is approximate, and sizes the search for a duplicate `key`."""
    slot_count, total = compute_slot_count(row_count), ScanResult()
    blocks = table.scan_batches(partial(_scan_partition, sink, count_rows, list(key), slot_count), BLOCK_SCHEMA)
    for _, block in blocks.repartition(slot_count, "slot").mapInArrow(_merge_blocks, BLOCK_SCHEMA).collect():
        total.merge_result(pickle.loads(block))  # only this run's tasks produce the pickles
    return total


def _scan_partition(
    sink: ParquetSink | None,
    count_rows: RowCounter | None,
    key: list[str],
    slot_count: int,
    batches: Batches,
    changes: Changes,
) -> Iterator[pa.RecordBatch]:
    result, writer = ScanResult(changes=changes), sink and TaskWriter(sink)

    def iterate_key_hashes() -> Iterator[np.ndarray]:
        for batch in batches:
            if count_rows:
                result.counts.update(dict(enumerate(count_rows(batch))))
            if writer:
                writer.add_batch(batch)
            if key:
                yield _hash_keys(pa.table({name: batch[name] for name in key}))

    yield from pack_hash_blocks(iterate_key_hashes(), slot_count)
    result.files = writer.close() if writer else []
    yield build_block_batch([_TOTALS_SLOT], [pickle.dumps(result)])


def _merge_blocks(batches: Batches) -> Iterator[pa.RecordBatch]:
    blocks = list(iterate_blocks(batches))
    duplicates = find_duplicates_in_blocks((slot, block) for slot, block in blocks if slot != _TOTALS_SLOT)
    total = ScanResult(has_duplicate_hashes=any(map(len, duplicates)))
    for slot, block in blocks:
        if slot == _TOTALS_SLOT:
            total.merge_result(pickle.loads(block))
    yield build_block_batch([_TOTALS_SLOT], [pickle.dumps(total)])


def _hash_keys(keys: pa.Table) -> np.ndarray:
    """Hash the non-null keys. Rows that balancing added have a null key."""
    from pandas.util import hash_pandas_object

    # As integers, dates hash faster and are not limited to the years that pandas can represent.
    fields = [(x.name, f"int{x.type.bit_width}") if pa.types.is_temporal(x.type) else x for x in keys.schema]
    dataframe = keys.drop_null().cast(pa.schema(fields)).to_pandas(use_threads=False)
    return hash_pandas_object(dataframe, index=False, categorize=False).to_numpy().view(np.int64)
