"""Co-partitions tables into slots. Spark shuffles a few Arrow blocks, not millions of rows."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import cast

import numpy as np
import pyarrow as pa

from lakeprep.core import files
from lakeprep.core.paths import strip_file_scheme
from lakeprep.engine.streams import Batches, Changes, Stream, buffer_items
from lakeprep.engine.types import DataFrame, StructType
from lakeprep.execution.scratch import Scratch

_ROWS_PER_SLOT = 1_000_000
_MAX_BUFFERED_BYTES = 48 << 20

# Yields slots, each with the rows that it needs.
Partitioner = Callable[[pa.Table], Iterable[tuple[int, pa.Table]]]
# Takes one slot's rows of each table. A table without rows in that slot is None.
SlotReducer = Callable[[Sequence[pa.Table | None]], Iterable[pa.RecordBatch]]


def shuffle_blocks(
    sides: Sequence[tuple[DataFrame, Partitioner]],
    slot_count: int,
    reduce_slot: SlotReducer,
    schema: StructType,
    scratch: Scratch,
) -> Stream:
    """Return the results of `reduce_slot` for every slot. A task holds its slots in memory.

    On one machine, the blocks pass through scratch files instead of the JVM.
    """

    def map_sides(write_blocks: Callable[..., Iterator[pa.RecordBatch]], block_schema: str) -> DataFrame:
        parts = (x.mapInArrow(partial(write_blocks, side, y), block_schema) for side, (x, y) in enumerate(sides))
        return reduce(lambda left, right: left.union(right), parts)

    if not scratch.is_local:
        blocks = map_sides(_pack_blocks, "slot int, side int, block binary").repartition(slot_count, "slot")
        return Stream(schema, [(blocks, partial(_reduce_packed_blocks, len(sides), reduce_slot))])
    write_file = partial(_write_block_file, scratch.allocate_directory())
    locations = defaultdict(list)
    for slot, *location in map_sides(write_file, "slot long, side long, path string, start long").collect():
        locations[slot].append(tuple(location))
    tasks = [partial(_reduce_file_blocks, len(sides), reduce_slot, x) for x in locations.values()]
    return replace(Stream.from_tasks(sides[0][0].sparkSession, tasks), schema=schema)


def reduce_by_hash(
    dataframes: list[DataFrame], row_count: int, reduce_slot: SlotReducer, schema: str, scratch: Scratch
) -> DataFrame:
    """Rows with equal `hash` reach one call of `reduce_slot`. `row_count` is about that of all `dataframes`."""
    slot_count = row_count // _ROWS_PER_SLOT + 1
    sides = [(dataframe, partial(partition_by_hash, slot_count)) for dataframe in dataframes]
    return shuffle_blocks(sides, slot_count, reduce_slot, cast(StructType, schema), scratch).to_dataframe()


def partition_by_hash(slot_count: int, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    return partition_by_slot(table, table["hash"].to_numpy().view(np.uint64) % np.uint64(slot_count))


def partition_by_slot(table: pa.Table, slots: np.ndarray) -> Iterator[tuple[int, pa.Table]]:
    slots = slots.astype(np.min_scalar_type(slots.max(initial=0)))  # NumPy radix-sorts narrow integers
    table, sizes = table.take(np.argsort(slots, kind="stable")), np.bincount(slots.astype(np.intp))
    starts = np.cumsum(sizes) - sizes
    return ((int(slot), table.slice(starts[slot], sizes[slot])) for slot in np.flatnonzero(sizes))


def _iterate_blocks(partitioner: Partitioner, batches: Batches) -> Iterator[tuple[int, pa.Table]]:
    for buffered in buffer_items(filter(len, batches), pa.RecordBatch.get_total_buffer_size, _MAX_BUFFERED_BYTES):
        yield from partitioner(pa.Table.from_batches(buffered).combine_chunks())


def _pack_blocks(side: int, partitioner: Partitioner, batches: Batches) -> Iterator[pa.RecordBatch]:
    def serialize_table(table: pa.Table) -> bytes:
        _write_table(table, stream := pa.BufferOutputStream())
        return bytes(stream.getvalue().to_pybytes())

    blocks = ((slot, serialize_table(rows)) for slot, rows in _iterate_blocks(partitioner, batches))
    for group in buffer_items(blocks, lambda pair: len(pair[1]), _MAX_BUFFERED_BYTES):
        slots, contents = zip(*group, strict=True)
        columns = [pa.array(slots, pa.int32()), pa.array([side] * len(group), pa.int32()), pa.array(contents)]
        yield pa.record_batch(columns, ["slot", "side", "block"])


def _write_block_file(
    directory: str, side: int, partitioner: Partitioner, batches: Batches
) -> Iterator[pa.RecordBatch]:
    path, locations = f"{strip_file_scheme(directory)}/{uuid.uuid4().hex}", []
    with files.open_for_writing(path) as file:
        for slot, rows in _iterate_blocks(partitioner, batches):
            locations.append({"slot": slot, "side": side, "path": path, "start": file.tell()})
            _write_table(rows, file)
    if locations:
        yield pa.RecordBatch.from_pylist(locations)


def _write_table(table: pa.Table, stream: pa.NativeFile) -> None:
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)


def _reduce_packed_blocks(side_count: int, reduce_slot: SlotReducer, batches: Batches, changes: Changes) -> Batches:
    blocks = defaultdict(list)
    for batch in batches:
        for slot, side, block in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            blocks[slot].append((side, block))
    while blocks:
        yield from reduce_slot(_read_sides(side_count, blocks.popitem()[1]))


def _reduce_file_blocks(side_count: int, reduce_slot: SlotReducer, locations: list[tuple[int, str, int]]) -> Batches:
    contents = {path: pa.memory_map(path).read_buffer() for path in {path for _, path, _ in locations}}
    return reduce_slot(_read_sides(side_count, [(side, contents[path][start:]) for side, path, start in locations]))


def _read_sides(side_count: int, blocks: list[tuple[int, bytes | pa.Buffer]]) -> list[pa.Table | None]:
    sides = ([pa.ipc.open_stream(block).read_all() for x, block in blocks if x == side] for side in range(side_count))
    return [pa.concat_tables(tables, promote_options="default") if tables else None for tables in sides]
