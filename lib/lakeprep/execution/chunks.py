"""Applies operations to transferred rows with NumPy, and builds the chunks that requests read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lakeprep.columns import HASH_BUCKET_COLUMN, HASH_BUCKET_COUNT, KEY_HASH_COLUMN, SAMPLE_HASH_COLUMN, Type
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.streams import Batches, buffer_items
from lakeprep.execution.arrow_transfer import IS_TRAIN_COLUMN, convert_to_vectors, get_neighbor_columns
from lakeprep.fitted.backends.numpy import apply_operation
from lakeprep.fitted.conversion import convert_from_arrow, convert_to_arrow
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.state import find_dependencies, infer_schema
from lakeprep.fitted.vectors import decode_numbers
from lakeprep.stats.request import Chunk, Request

_CHUNK_CELLS = 6_000_000  # enough rows to make merging rare, few enough to fit a 1 GB worker
_MAX_CELL_BYTES = 8
_INTERNAL_COLUMNS = (KEY_HASH_COLUMN, SAMPLE_HASH_COLUMN, IS_TRAIN_COLUMN)
_DATETIME_DTYPES = {"date": "datetime64[D]", "timestamp": "datetime64[us]"}


@dataclass(frozen=True)
class StatisticsPlan:
    requests: Sequence[Request[Any]]
    inputs: dict[str, Type]  # those that the requests depend on
    operations: list[Operation]  # likewise
    types: dict[str, Type]  # after the operations

    @classmethod
    def from_requests(
        cls, inputs: dict[str, ColumnFormat], operations: Sequence[Operation], requests: Sequence[Request[Any]]
    ) -> StatisticsPlan:
        types = {name: column.type for name, column in infer_schema(inputs, operations).items()}
        input_types = {name: column_format.type for name, column_format in inputs.items()}
        return cls(requests, input_types, list(operations), types).select_requests(requests)

    def select_requests(self, requests: Sequence[Request[Any]]) -> StatisticsPlan:
        requested_names = {name for request in requests for name in (*request.numbers, *request.values)}
        required_names, operations = find_dependencies(requested_names, self.operations)
        inputs = {name: type_ for name, type_ in self.inputs.items() if name in required_names}
        return StatisticsPlan(requests, inputs, operations, self.types)

    def iterate_chunks(self, batches: Batches) -> Iterator[Chunk]:
        required_names = {*self.inputs, *get_neighbor_columns(self.operations), *_INTERNAL_COLUMNS}
        projected = (batch.select([x for x in batch.schema.names if x in required_names]) for batch in batches)
        added_count = len({name for operation in self.operations for name in operation.writes} - self.inputs.keys())

        def count_cells(batch: pa.RecordBatch) -> int:
            """Long texts and arrays count as several cells."""
            return max(len(batch) * batch.num_columns, batch.nbytes // _MAX_CELL_BYTES) + len(batch) * added_count

        return map(self.build_chunk, map(_concat_columns, buffer_items(projected, count_cells, _CHUNK_CELLS)))

    def build_chunk(self, arrays: dict[str, pa.Array]) -> Chunk:
        """`arrays` are transferred columns, and include the key hash."""
        read_names = {name for operation in self.operations for name in operation.reads}
        number_names = dict.fromkeys(name for request in self.requests for name in request.numbers)
        types = {name: type_ for name, type_ in self.inputs.items() if name in read_names or name in number_names}
        vectors = convert_to_vectors(arrays, types, self.operations)
        for operation in self.operations:
            apply_operation(operation, vectors)

        def get_numbers(name: str) -> np.ndarray:
            if name == HASH_BUCKET_COLUMN:
                return (arrays[KEY_HASH_COLUMN].to_numpy() % HASH_BUCKET_COUNT).astype(float)
            if name == SAMPLE_HASH_COLUMN:
                return arrays.get(SAMPLE_HASH_COLUMN, arrays[KEY_HASH_COLUMN]).to_numpy().astype(float)
            vector, type_ = vectors[name], self.types[name]
            if type_ in _DATETIME_DTYPES:
                return np.where(np.isnat(vector), np.nan, vector.astype(_DATETIME_DTYPES[type_]).astype(np.int64))
            return np.where(vector.is_null(), np.nan, 0) if type_ == "other" else decode_numbers(vector)

        def get_values(name: str) -> pa.Array:
            vector = vectors.get(name)
            if self.types[name] == "number":  # adding zero turns -0.0 into 0.0, or Arrow would count both
                numbers = decode_numbers(arrays[name].to_numpy() if vector is None else vector)
                return convert_to_arrow(numbers + 0.0, "number")
            return arrays[name] if vector is None else convert_to_arrow(vector, self.types[name])

        value_names = dict.fromkeys(name for request in self.requests for name in request.values)
        return Chunk({x: get_numbers(x) for x in number_names}, {x: get_values(x) for x in value_names})


def _concat_columns(batches: list[pa.RecordBatch]) -> dict[str, pa.Array]:
    table = pa.Table.from_batches(batches)
    return {name: column.combine_chunks() for name, column in zip(table.column_names, table.columns, strict=True)}


def build_chunk_from_table(
    table: pa.Table,
    indices: np.ndarray,
    inputs: dict[str, ColumnFormat],
    operations: Sequence[Operation],
    requests: Sequence[Request[Any]],
) -> Chunk:
    """Build a chunk from the rows of `table` at `indices`. The row index serves as the key hash."""
    plan, selected_rows = StatisticsPlan.from_requests(inputs, operations, requests), table.take(indices)
    arrays = {KEY_HASH_COLUMN: pa.array(indices)}
    for name, type_ in plan.inputs.items():
        vector = convert_from_arrow(name, selected_rows[name].combine_chunks(), inputs[name])
        arrays[name] = pa.array(vector) if type_ == "number" else convert_to_arrow(vector, type_)
    return plan.build_chunk(arrays)
