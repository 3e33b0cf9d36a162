"""Fetches columns directly from their Parquet files, for rows that Spark has deduplicated, joined and split.

Spark then processes only each row's file path and index. It would otherwise copy a wide row at every join,
and once more into Arrow, which takes ten times as long as reading it here.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakeprep.columns import FILE_PATH_COLUMN, ROW_INDEX_COLUMN, Type
from lakeprep.core import files
from lakeprep.core.values import ARROW_TYPES, ColumnFormat
from lakeprep.engine.streams import Batches, Changes
from lakeprep.fitted.vectors import mask_infinities

ROW_LOCATION_SQL = {FILE_PATH_COLUMN: "_metadata.file_path", ROW_INDEX_COLUMN: "_metadata.row_index"}
FETCHABLE_TYPES = ("double", "float", "bigint", "int", "smallint", "tinyint", "string", "boolean")
_MIN_FETCHED_COLUMNS = 4  # the file path and the row index add two columns
_MAX_BATCH_CELLS, _MAX_BATCH_ROWS = 4_000_000, 32_768


class ParquetColumn(NamedTuple):
    name: str  # in the files
    column_format: ColumnFormat  # the normalization applied before the files were written

    def is_compatible(self, requested: ColumnFormat) -> bool:
        normalizations = (((), False), (self.column_format.null_values, self.column_format.trimmed))
        is_normalized = (requested.null_values, requested.trimmed) in normalizations
        return is_normalized and requested.type == self.column_format.type


@dataclass(frozen=True)
class ParquetProjection:
    """The columns of a DataFrame with row locations that are unchanged from its Parquet files."""

    columns: dict[str, ParquetColumn]
    deferred: frozenset[str] = frozenset()  # if Spark reads any of these, it shuffles the rows out of file order

    def select_columns(self, names: Collection[str]) -> ParquetProjection:
        return ParquetProjection({name: column for name, column in self.columns.items() if name in names})

    def rename_columns(self, new_names: dict[str, str]) -> ParquetProjection:
        """Add the columns under `new_names`, which maps a new name to an existing one."""
        return ParquetProjection(
            self.columns | {new: self.columns[old] for new, old in new_names.items() if old in self.columns}
        )

    def select_inputs(self, inputs: dict[str, ColumnFormat], columns: list[str]) -> dict[str, ParquetColumn]:
        """Return the `inputs` to fetch for a DataFrame that has `columns`."""
        selected = {
            x: self.columns[x] for x in inputs if x in self.columns and self.columns[x].is_compatible(inputs[x])
        }
        deferred = self.deferred & inputs.keys()
        is_useful = deferred <= selected.keys() if deferred else len(selected) >= _MIN_FETCHED_COLUMNS
        return selected if ROW_INDEX_COLUMN in columns and is_useful else {}


EMPTY_PROJECTION = ParquetProjection({})


def fetch_columns(requested: dict[str, ParquetColumn], batches: Batches, changes: Changes) -> Iterator[pa.RecordBatch]:
    """Replace row locations with `requested` columns. Rows are mostly in file order, so few are decoded twice."""
    reader = None
    for batch in batches:
        other_columns = batch.select([name for name in batch.schema.names if name not in ROW_LOCATION_SQL])
        uris, row_indices = batch[FILE_PATH_COLUMN], batch[ROW_INDEX_COLUMN].to_numpy()
        is_new_run = pc.not_equal(uris[1:], uris[:-1]).to_numpy(False) | (row_indices[1:] < row_indices[:-1])
        for start, end in pairwise([0, *(np.flatnonzero(is_new_run) + 1), len(batch)]):
            if not reader or reader.uri != uris[start].as_py():
                reader = _FileReader(uris[start].as_py(), requested.values())
            while start < end:
                row_count, columns = reader.read_rows(row_indices[start:end])
                sliced = other_columns.slice(start, row_count)
                yield pa.record_batch([*sliced.columns, *columns], [*sliced.schema.names, *requested])
                start += row_count


def read_file_batches(path: str, partition_values: dict[str, str | None], names: list[str]) -> Iterator[pa.RecordBatch]:
    """Yield a file's columns `names`. Partition values are text, and any other column that the file lacks is null."""
    file = pq.ParquetFile(files.open_for_reading(path), coerce_int96_timestamp_unit="us")
    stored_names = [name for name in file.schema_arrow.names if name not in partition_values]
    batch_size = min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // len(names))
    for batch in file.iter_batches(batch_size, columns=stored_names, use_threads=False):
        stored = dict(zip(batch.schema.names, batch.columns, strict=True))
        constants = {x: pa.repeat(partition_values.get(x), len(batch)) for x in names if x not in stored}
        yield pa.record_batch([stored[x] if x in stored else constants[x] for x in names], names)


class _FileReader:
    def __init__(self, uri: str, requested: Collection[ParquetColumn]) -> None:
        # Buffering a row group merges its columns into a few large requests to an object store.
        self.uri, self._file = (
            uri,
            pq.ParquetFile(files.open_for_reading(unquote(uri)), pre_buffer=not uri.startswith("file:")),
        )
        names_by_key = {name.lower(): name for name in self._file.schema_arrow.names}  # as Spark matches them
        self._columns = [(names_by_key.get(name.lower()), column_format.type) for name, column_format in requested]
        row_counts = (self._file.metadata.row_group(x).num_rows for x in range(self._file.num_row_groups))
        self._group_starts = np.cumsum([0, *row_counts])
        self._start = self._end = self._group_end = 0  # of the decoded batch, and of its row group

    def read_rows(self, row_indices: np.ndarray) -> tuple[int, list[pa.Array]]:
        """Return the count and the columns of the leading ascending `row_indices` that are in one decoded batch."""
        if not self._start <= row_indices[0] < self._group_end:
            self._open_group(int(self._group_starts.searchsorted(row_indices[0], "right")) - 1)
        while row_indices[0] >= self._end:
            self._batch = next(self._batches)
            self._start, self._end = self._end, self._end + len(self._batch)
        indices = row_indices[: row_indices.searchsorted(self._end)] - self._start
        nulls = pa.nulls(len(self._batch))
        columns = [_take_values(self._batch[name] if name else nulls, type_, indices) for name, type_ in self._columns]
        return len(indices), columns

    def _open_group(self, group_index: int) -> None:
        names = [name for name, _ in self._columns if name]
        batch_size = min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // len(self._columns))
        self._batches = self._file.iter_batches(batch_size, [group_index], names, use_threads=False)
        self._start = self._end = self._group_starts[group_index]
        self._group_end = self._group_starts[group_index + 1]


def _take_values(column: pa.Array, type_: Type, indices: np.ndarray) -> pa.Array:
    """Infinities and blank text become missing, as in `build_input_sql`."""
    column = column.cast(ARROW_TYPES[type_])
    if type_ == "number":
        return pa.array(mask_infinities(column.to_numpy(False).take(indices)))
    column = column.take(indices)
    if type_ == "text" and pc.any(is_blank := pc.equal(pc.ascii_ltrim(column, " "), "")).as_py():
        return pc.if_else(is_blank, None, column)
    return column
