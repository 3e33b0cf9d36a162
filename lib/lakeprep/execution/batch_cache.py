"""Caches transferred rows in local Arrow files, so that later passes do not repeat the joins."""

from __future__ import annotations

import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from lakeprep.columns import SPLIT_COLUMN
from lakeprep.core import files
from lakeprep.engine.streams import Batches, Stream, collect_task_results, partition_batch
from lakeprep.engine.types import SparkSession
from lakeprep.execution.context import RunContext

_TARGET_BATCH_ROWS, _MAX_BATCH_BYTES = 10_000, 16 << 20  # smaller batches are concatenated


class CacheFile(NamedTuple):
    path: str
    split_index: int


@dataclass(frozen=True)
class BatchCache:
    spark: SparkSession
    directory: str
    tasks: list[list[CacheFile]]

    @classmethod
    def write_stream(cls, stream: Stream, context: RunContext, max_row_bytes: float) -> BatchCache | None:
        """Return None if the average row is larger than `max_row_bytes`."""
        directory = context.scratch.allocate_directory()
        Path(directory).mkdir(parents=True)
        tasks = collect_task_results(stream, partial(_write_cache_files, directory, max_row_bytes))
        if None in tasks:
            files.delete_path(directory)
            return None
        return cls(context.engine.spark, directory, sorted(filter(None, tasks)))

    def list_paths(self, split_index: int | None = None) -> list[list[str]]:
        return [[file.path for file in task if split_index in (None, file.split_index)] for task in self.tasks]

    def read_stream(self, split_index: int | None = None) -> Stream:
        return Stream.from_tasks(self.spark, [partial(read_cached_batches, x) for x in self.list_paths(split_index)])


def get_cache_capacity_bytes(context: RunContext) -> float:
    """The files are uncompressed, so they help only while they fit the operating system's page cache."""
    directory = context.scratch.directory
    if not directory or not files.is_local_path(directory) or not context.engine.is_local_mode:
        return 0
    Path(directory).mkdir(parents=True, exist_ok=True)
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(memory_bytes / 2, shutil.disk_usage(directory).free / 4)


def read_cached_batches(paths: list[str]) -> Iterator[pa.RecordBatch]:
    for path in paths:
        yield from pa.ipc.open_stream(pa.memory_map(path))


def _write_cache_files(directory: str, max_row_bytes: float, batches: Batches) -> list[CacheFile] | None:
    """Write one file per split, so that later passes need no filter. Return None if the rows are too large."""
    buffers: dict[int, list[pa.RecordBatch]] = defaultdict(list)
    writers: dict[int, tuple[str, pa.ipc.RecordBatchStreamWriter]] = {}

    def flush_buffer(split_index: int) -> None:
        rows = pa.Table.from_batches(buffers.pop(split_index)).combine_chunks()
        if split_index not in writers:
            path = f"{directory}/{uuid.uuid4().hex}"
            writers[split_index] = path, pa.ipc.new_stream(path, rows.schema)
        writers[split_index][1].write_table(rows)

    free_bytes = 0.0
    for batch in batches:
        batch_bytes = batch.nbytes
        if (free_bytes := free_bytes + max_row_bytes * len(batch) - batch_bytes) < 0:
            return None
        flush_row_count = min(_TARGET_BATCH_ROWS, _MAX_BATCH_BYTES * len(batch) / batch_bytes)
        for split_index, rows in partition_batch(batch, SPLIT_COLUMN):
            buffers[split_index].append(rows)
            if sum(map(len, buffers[split_index])) >= flush_row_count:
                flush_buffer(split_index)
    for split_index in list(buffers):
        flush_buffer(split_index)
    for _, writer in writers.values():
        writer.close()
    return [CacheFile(path, split_index) for split_index, (path, _) in sorted(writers.items())]
