"""Executes operations on one record. Plain Python is ten times as fast as NumPy on a single value."""

from collections.abc import Callable
from typing import Any

from lakeprep.fitted import operations as ops
from lakeprep.fitted.backends.numpy import apply_operation
from lakeprep.fitted.nested_values import convert_nested_values
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.vectors import Record, unwrap_scalar, wrap_scalar


def apply_to_record(operation: Operation, record: Record) -> None:
    _RECORD_FUNCTIONS.get(type(operation), _apply_with_numpy)(operation, record)


def _apply_with_numpy(operation: Operation, record: Record) -> None:
    if isinstance(operation, ops.Extract) or (isinstance(operation, ops.Contains) and not operation.separators):
        vectors = {operation.column: convert_nested_values(operation.column, [record[operation.column]])}
    else:
        vectors = {name: wrap_scalar(record[name]) for name in operation.reads}
    apply_operation(operation, vectors)
    record.update({name: unwrap_scalar(vectors[name]) for name in operation.writes})


def _apply_fill(operation: ops.Fill, record: Record) -> None:
    if (value := record[operation.column]) is None:
        record[operation.column] = operation.value
    elif isinstance(operation.value, float):
        record[operation.column] = float(value)


def _apply_clip(operation: ops.Clip, record: Record) -> None:
    if (value := record[operation.column]) is not None:
        low, high = operation.low, operation.high
        value = float(value) if low is None or value > low else low
        record[operation.column] = value if high is None or value < high else high


def _apply_affine(operation: ops.Affine, record: Record) -> None:
    if (value := record[operation.column]) is not None:
        record[operation.column] = (value - operation.center) / operation.scale


def _apply_lookup(operation: ops.Lookup, record: Record) -> None:
    index = operation.level_indices.get(record[operation.column], len(operation.levels))
    record.update(zip(operation.outputs, [values[index] for values in operation.values_by_index], strict=True))


def _apply_indicators(operation: ops.Indicators, record: Record) -> None:
    index = operation.level_indices.get(record[operation.column], len(operation.levels))
    flags = operation.flags_by_index[:, index].tolist()
    record.update(zip(operation.outputs, [flag if flag == flag else None for flag in flags], strict=True))


_RECORD_FUNCTIONS: dict[type, Callable[[Any, Record], None]] = {
    ops.Fill: _apply_fill,
    ops.Clip: _apply_clip,
    ops.Affine: _apply_affine,
    ops.Lookup: _apply_lookup,
    ops.Indicators: _apply_indicators,
}
