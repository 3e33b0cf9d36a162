"""Streams a split of a published table as Arrow batches, without Spark."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakeprep.commands.load import open_run_snapshot
from lakeprep.core import files
from lakeprep.errors import RecipeError, require_columns, suggest_name

_FOOTER_THREADS = 16


class _Piece(NamedTuple):
    """The rows from `start` to `stop` of a row group."""

    path: str
    row_group: int
    row_count: int  # of the whole row group
    start: int
    stop: int


def iter_batches(
    output: str | os.PathLike[str],
    split: str = "train",
    batch_size: int = 4096,
    shard: tuple[int, int] = (0, 1),
    shuffle_seed: int | None = None,
    columns: Sequence[str] | None = None,
    run_id: str | None = None,
    shuffle_bytes: int = 256 << 20,
) -> Iterator[pa.RecordBatch]:
    """Return the rows of `split` in batches of `batch_size`, from the table version that is published at the call.

    `shard` is (index, count): with the same `run_id` and `shuffle_seed`, the shards are disjoint, complete and equal
    within one row. `shuffle_seed` shuffles the row groups, and the rows within about `shuffle_bytes` of them.
    """
    if batch_size < 1 or not 0 <= shard[0] < shard[1] or (shuffle_seed or 0) < 0:
        raise RecipeError(
            "Expected batch_size >= 1, shard=(index, count) with 0 <= index < count, and shuffle_seed >= 0, "
            f"not {batch_size}, {shard} and {shuffle_seed}."
        )
    snapshot = open_run_snapshot(output, run_id)
    if not snapshot.has_plain_files:
        raise RecipeError(f"{snapshot.path} has deletion vectors or column mapping. Read it with lakeprep.read.")
    schema = pa.schema(snapshot.log.schema().to_arrow())
    require_columns("columns", columns or [], schema.names)
    schema = pa.schema([schema.field(name) for name in columns or schema.names])
    splits = {path: str(values["split"]) for path, values in sorted(snapshot.partition_values.items())}
    if split not in splits.values():
        raise RecipeError(f'{snapshot.path} has no rows of a split "{split}". {suggest_name(split, splits.values())}')
    with ThreadPoolExecutor(_FOOTER_THREADS) as pool:
        pieces = [x for listed in pool.map(_list_row_groups, [x for x in splits if splits[x] == split]) for x in listed]
    if shuffle_seed is not None:
        pieces = [pieces[index] for index in np.random.default_rng(shuffle_seed).permutation(len(pieces))]
    tables = _prefetch_tables(partial(_read_piece, schema, split, shuffle_seed), _select_shard(pieces, *shard))
    if shuffle_seed is not None:
        tables = _shuffle_rows(tables, shuffle_bytes, np.random.default_rng([shuffle_seed, *shard]))
    return _resize_batches(tables, batch_size)


def _list_row_groups(path: str) -> list[_Piece]:
    metadata = pq.read_metadata(files.open_for_reading(path))
    row_counts = (metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
    return [_Piece(path, index, row_count, 0, row_count) for index, row_count in enumerate(row_counts)]


def _select_shard(pieces: list[_Piece], index: int, count: int) -> Iterator[_Piece]:
    total = sum(piece.row_count for piece in pieces)
    start, stop = total * index // count, total * (index + 1) // count
    for piece in pieces:
        if max(start, 0) < min(stop, piece.row_count):
            yield piece._replace(start=max(start, 0), stop=min(stop, piece.row_count))
        start, stop = start - piece.row_count, stop - piece.row_count


def _read_piece(schema: pa.Schema, split: str, shuffle_seed: int | None, piece: _Piece) -> pa.Table:
    is_remote = not files.is_local_path(piece.path)  # buffering merges the columns into a few large requests
    file = pq.ParquetFile(files.open_for_reading(piece.path), pre_buffer=is_remote, coerce_int96_timestamp_unit="us")
    stored = file.read_row_group(piece.row_group, [name for name in schema.names if name != "split"])
    table = pa.table([pa.repeat(split, piece.row_count) if x == "split" else stored[x] for x in schema.names], schema)
    if shuffle_seed is None or piece.stop - piece.start == piece.row_count:
        return table[piece.start : piece.stop]
    # Shards that share a row group get random rows of it, since its rows may be sorted.
    return table.take(np.random.default_rng(shuffle_seed).permutation(piece.row_count)[piece.start : piece.stop])


def _prefetch_tables(read_piece: Callable[[_Piece], pa.Table], pieces: Iterable[_Piece]) -> Iterator[pa.Table]:
    """Read the next piece while the caller works on the current one."""
    with ThreadPoolExecutor(1) as pool:
        futures = []
        for piece in pieces:
            futures.append(pool.submit(read_piece, piece))
            if len(futures) > 1:
                yield futures.pop(0).result()
        yield from (future.result() for future in futures)


def _shuffle_rows(tables: Iterator[pa.Table], byte_count: int, rng: np.random.Generator) -> Iterator[pa.Table]:
    for window in tables:
        while window.nbytes < byte_count and (table := next(tables, None)) is not None:
            window = pa.concat_tables([window, table])
        yield window.take(rng.permutation(len(window)))


def _resize_batches(tables: Iterable[pa.Table], batch_size: int) -> Iterator[pa.RecordBatch]:
    """Only a batch that spans two tables is copied."""
    pending: list[pa.RecordBatch] = []
    for batch in (batch for table in tables for batch in table.to_batches()):
        while len(batch) >= (missing_count := batch_size - sum(map(len, pending))):
            yield _concatenate_batches([*pending, batch[:missing_count]]) if pending else batch[:missing_count]
            pending, batch = [], batch[missing_count:]
        pending += [batch] if len(batch) else []
    if pending:
        yield _concatenate_batches(pending)


def _concatenate_batches(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return pa.Table.from_batches(batches).combine_chunks().to_batches()[0]
