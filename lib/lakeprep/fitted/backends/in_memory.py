"""Transforms one record or an Arrow table without Spark."""

from collections.abc import Callable, Mapping
from typing import Any

import pyarrow as pa

from lakeprep.fitted.backends.numpy import apply_operation
from lakeprep.fitted.backends.records import apply_to_record
from lakeprep.fitted.conversion import convert_from_arrow, convert_from_python, convert_to_arrow, convert_to_python
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.state import State
from lakeprep.fitted.vectors import Vectors

_SLICE_ROW_COUNT = 32_768  # a slice stays in the CPU cache between operations


def transform_record(state: State, record: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: convert_from_python(name, record[name], state.inputs[name]) for name in state.inputs}
    for operation in state.operations:
        apply_to_record(operation, values)
    return {
        x.name: record[x.column] if x.is_identifier else convert_to_python(values[x.column], x.type)
        for x in state.outputs
    }


def transform_table(state: State, table: pa.Table) -> pa.Table:
    starts = range(0, max(table.num_rows, 1), _SLICE_ROW_COUNT)
    return pa.concat_tables(transform_slice(state, table.slice(start, _SLICE_ROW_COUNT)) for start in starts)


def transform_slice(
    state: State, table: pa.Table, compute: Callable[[Operation, Vectors], None] = apply_operation
) -> pa.Table:
    inputs = state.get_used_inputs()
    vectors: Vectors = {name: convert_from_arrow(name, table[name].combine_chunks(), inputs[name]) for name in inputs}
    for operation in state.operations:
        compute(operation, vectors)
    columns = {
        x.name: table[x.column] if x.is_identifier else convert_to_arrow(vectors[x.column], x.type)
        for x in state.outputs
    }
    return pa.table(columns)
