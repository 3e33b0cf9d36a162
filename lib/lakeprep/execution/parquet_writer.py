"""Writes Parquet files from the executors' Python. That is faster than Spark, and can share a pass."""

import re
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from lakeprep.core import files
from lakeprep.engine.base import Engine
from lakeprep.engine.streams import Batches, Stream, collect_task_results, partition_batch
from lakeprep.engine.types import DataFrame, StructType

_ROW_GROUP_BYTES = 64 << 20
_ROW_GROUPS_PER_FILE = 8
_CARDINALITY_SAMPLE_SIZE = 4096
# A column that overflows a small dictionary would overflow a large one too, after more hashing.
_PARQUET_OPTIONS = {"dictionary_pagesize_limit": 256 << 10, "store_schema": False}
SINK_FILE_NAME = re.compile(r"part-[0-9a-f]{16}-[0-9a-f]{32}\.snappy\.parquet")


class DataFile(NamedTuple):
    path: str  # relative to the sink's directory
    partition: str | None
    row_count: int
    byte_count: int


@dataclass(frozen=True)
class ParquetSink:
    """A directory that tasks write into. Files of failed or speculative tasks are never reported."""

    directory: str
    schema: StructType
    partition_column: str | None = None
    is_compressed: bool = True  # a scratch file on a local disk is faster without
    file_prefix: str = field(default_factory=lambda: f"part-{uuid.uuid4().hex[:16]}-")

    def write_stream(self, stream: Stream) -> list[DataFile]:
        return list(chain(*collect_task_results(stream, self._write_batches)))

    def read_files(self, engine: Engine, data_files: list[DataFile]) -> DataFrame:
        scheme = "file:" * self.directory.startswith("/")  # Spark's default file system may be HDFS
        return engine.read_parquet((f"{scheme}{self.directory}/{x.path}" for x in data_files), self.schema)

    def delete_files(self) -> None:
        for path in files.list_tree(self.directory):
            if path.rpartition("/")[2].startswith(self.file_prefix):
                files.delete_path(f"{self.directory}/{path}")

    def _write_batches(self, batches: Batches) -> list[DataFile]:
        writer = TaskWriter(self)
        for batch in filter(len, batches):
            writer.add_batch(batch)
        return writer.close()


@contextmanager
def delete_files_on_error(sink: ParquetSink | None) -> Iterator[None]:
    """The block must not commit the files: a commit that raises may still have succeeded."""
    try:
        yield
    except BaseException:
        if sink:
            with suppress(OSError):  # `lakeprep clean` removes what remains
                sink.delete_files()
        raise


@dataclass
class _OpenFile:
    path: str
    stream: pa.NativeFile
    writer: pq.ParquetWriter
    row_counts: list[int]  # of each row group


class TaskWriter:
    """Writes one task's files. `pyarrow.dataset` cannot size row groups in bytes or accept pushed batches."""

    def __init__(self, sink: ParquetSink) -> None:
        self._sink = sink
        self._buffers: dict[str | None, list[pa.RecordBatch]] = defaultdict(list)
        self._buffered_bytes: dict[str | None, int] = defaultdict(int)
        self._open_files: dict[str | None, _OpenFile] = {}
        self._closed_files: list[DataFile] = []

    def add_batch(self, batch: pa.RecordBatch) -> None:
        column, row_bytes = self._sink.partition_column, batch.nbytes / len(batch)
        for partition, rows in partition_batch(batch, column) if column else [(None, batch)]:
            self._buffers[partition].append(rows)
            self._buffered_bytes[partition] += int(row_bytes * len(rows))
            if self._buffered_bytes[partition] >= _ROW_GROUP_BYTES:
                self._write_row_group(partition)

    def close(self) -> list[DataFile]:
        for partition in list(self._buffers):
            self._write_row_group(partition)
        for partition in list(self._open_files):
            self._close_file(partition)
        return self._closed_files

    def _write_row_group(self, partition: str | None) -> None:
        table = pa.Table.from_batches(self._buffers.pop(partition))
        del self._buffered_bytes[partition]
        if partition not in self._open_files:
            path = f"{self._sink.file_prefix}{uuid.uuid4().hex}.snappy.parquet"
            if partition:  # the Delta log has the exact value, so the directory name only needs to be safe
                path = f"{self._sink.partition_column}={re.sub(r'[^A-Za-z0-9_-]', '_', partition)}/{path}"
            stream = files.open_for_writing(f"{self._sink.directory}/{path}")
            options = _select_encoding_options(table, self._sink.is_compressed)
            writer = pq.ParquetWriter(stream, table.schema, **options, **_PARQUET_OPTIONS)
            self._open_files[partition] = _OpenFile(path, stream, writer, [])
        file = self._open_files[partition]
        file.writer.write_table(table)
        file.row_counts.append(len(table))
        if len(file.row_counts) == _ROW_GROUPS_PER_FILE:
            self._close_file(partition)

    def _close_file(self, partition: str | None) -> None:
        file = self._open_files.pop(partition)
        with file.stream:
            file.writer.close()
            self._closed_files.append(DataFile(file.path, partition, sum(file.row_counts), file.stream.tell()))


def _select_encoding_options(table: pa.Table, is_compressed: bool) -> dict[str, Any]:
    """Attempting a dictionary on high-cardinality columns doubles the time of a wide write."""
    if not is_compressed:
        text_names = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
        return {"use_dictionary": text_names, "compression": "none", "write_statistics": False}
    sample = table.slice(0, _CARDINALITY_SAMPLE_SIZE)
    return {"use_dictionary": [name for name in sample.column_names if not _has_high_cardinality(sample[name])]}


def _has_high_cardinality(values: pa.ChunkedArray) -> bool:
    return values.type in (pa.float64(), pa.int64()) and len(values.unique()) > 0.75 * len(values)
