"""Translates operations to ONNX."""

from collections.abc import Iterable
from functools import partial, reduce, singledispatch

import numpy as np

from lakeprep.columns import Value
from lakeprep.fitted import arithmetic
from lakeprep.fitted import operations as ops
from lakeprep.fitted.backends.numpy import apply_operation
from lakeprep.fitted.backends.onnx_export.dates import compute_date_part
from lakeprep.fitted.backends.onnx_export.values import Frame, TableColumn, build_table
from lakeprep.fitted.conversion import MAX_EXACT_INTEGER
from lakeprep.fitted.formulas import Number, evaluate_formula
from lakeprep.fitted.operations.neighbors import NeighborOperation
from lakeprep.fitted.operations.numeric import RangeOperation
from lakeprep.fitted.vectors import dictionary_encode, is_missing

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal")
_REFUSAL_REASONS: dict[type, str] = {
    ops.Hash: "ONNX has no hash function",
    ops.ProjectText: "ONNX cannot split text as this step does",
    ops.Contains: "an ONNX input is not a list",
    ops.Extract: "an ONNX input is not nested",
    NeighborOperation: "ONNX has no neighbour search",
}


@singledispatch
def translate_operation(operation: ops.Operation, frame: Frame) -> None:
    """Update `frame` with the outputs of `operation`, or raise RecipeError."""
    raise NotImplementedError(f"The ONNX backend has no function for {type(operation).__name__}.")


def _refuse_operation(reason: str, operation: ops.Operation, frame: Frame) -> None:
    raise operation.build_export_error(reason)


for _class, _reason in _REFUSAL_REASONS.items():
    translate_operation.register(_class, partial(_refuse_operation, _reason))


def _transform_table(operation: ops.Operation, frame: Frame) -> bool:
    """Apply `operation` with the NumPy backend if its one input is a `TableColumn`, and return whether it is."""
    (name,) = operation.reads
    if isinstance(column := frame.values[name], TableColumn):
        apply_operation(operation, vectors := {name: column.table})
        frame.values.update({name: TableColumn(column.index, vectors[name]) for name in operation.writes})
    return isinstance(column, TableColumn)


@translate_operation.register
def _translate_no_op(operation: ops.Drop | ops.RowFilter, frame: Frame) -> None:
    """Only the features are read, and no row is dropped."""


@translate_operation.register
def _translate_levels(operation: ops.Lookup | ops.Indicators | ops.Allow, frame: Frame) -> None:
    if _transform_table(operation, frame):
        return
    graph, number, levels = frame.graph, frame.values[operation.column], sorted(map(float, operation.levels))
    if any(isinstance(x, int) and abs(x) >= MAX_EXACT_INTEGER for x in operation.levels):
        raise operation.build_export_error("a double cannot tell its integers above 2^53 apart")
    position = graph.count_smaller(np.array(levels), number)
    is_level = graph.call_function("equal", graph.take_values(np.array([*levels, np.nan]), position), number)
    index = frame.replace_missing(
        graph.call_function("where", is_level, position, len(levels)), len(levels) + 1, number
    )
    values: list[Value | None] = [*levels, np.inf, None]  # no level is infinite
    frame.values[operation.column] = TableColumn(index, build_table(values))
    _transform_table(operation, frame)
    if operation.column not in operation.writes:
        frame.values[operation.column] = number


@translate_operation.register
def _translate_fill(operation: ops.Fill, frame: Frame) -> None:
    if not _transform_table(operation, frame):
        frame.values[operation.column] = frame.replace_missing(frame.values[operation.column], float(operation.value))


@translate_operation.register
def _translate_fill_from(operation: ops.FillFrom, frame: Frame) -> None:
    graph, column, helper = frame.graph, frame.values[operation.column], frame.values[operation.helper]
    if isinstance(column, TableColumn) and isinstance(helper, TableColumn):
        values, helper_values = (
            [x.values[code] for code in x.codes] for x in map(dictionary_encode, (column.table, helper.table))
        )
        is_absent = graph.take_values(is_missing(column.table), column.index) > 0
        index = graph.call_function("where", is_absent, helper.index + len(values), column.index)
        frame.values[operation.column] = TableColumn(index, build_table(values + helper_values))
    else:
        frame.values[operation.column] = frame.replace_missing(*map(frame.get_number, operation.reads))


@translate_operation.register
def _translate_flag_missing(operation: ops.FlagMissing, frame: Frame) -> None:
    if not _transform_table(operation, frame):
        frame.values[operation.output] = frame.replace_missing(0, 1, frame.values[operation.column])


@translate_operation.register
def _translate_nullify_flagged(operation: ops.NullifyFlagged, frame: Frame) -> None:
    number, flag = map(frame.get_number, operation.reads)
    frame.values[operation.column] = frame.graph.call_function("where", flag > 0, np.nan, number)


def _replace_outside(
    operation: RangeOperation, frame: Frame, below: float | None, above: float | None, inside: Number
) -> Number:
    call, number = frame.graph.call_function, frame.get_number(operation.column)
    result = call("where", number < (-np.inf if operation.low is None else operation.low), below or 0, inside)
    return result if operation.high is None else call("where", number > operation.high, above, result)


@translate_operation.register
def _translate_nullify(operation: ops.Nullify, frame: Frame) -> None:
    number = frame.get_number(operation.column)
    frame.values[operation.column] = _replace_outside(operation, frame, np.nan, np.nan, number)


@translate_operation.register
def _translate_clip(operation: ops.Clip, frame: Frame) -> None:
    number = frame.get_number(operation.column)  # Max and Min have no defined result for NaN
    frame.values[operation.column] = _replace_outside(operation, frame, operation.low, operation.high, number)


@translate_operation.register
def _translate_flag_outside(operation: ops.FlagOutside, frame: Frame) -> None:
    frame.values[operation.output] = _replace_outside(operation, frame, 1, 1, 0)


@translate_operation.register
def _translate_affine(operation: ops.Affine, frame: Frame) -> None:
    if not _transform_table(operation, frame):
        frame.values[operation.column] = (frame.values[operation.column] - operation.center) / operation.scale


@translate_operation.register
def _translate_bucket(operation: ops.Bucket, frame: Frame) -> None:
    number, count = frame.get_number(operation.column), len(operation.edges) + 1
    index = frame.replace_missing(frame.graph.count_smaller(np.array(operation.edges), number), count, number)
    frame.values[operation.column] = TableColumn(index, np.array([*range(count), np.nan]))


@translate_operation.register
def _translate_normalize(operation: ops.Normalize, frame: Frame) -> None:
    call, numbers = frame.graph.call_function, list(map(frame.get_number, operation.columns))
    magnitudes, ones = [call("abs", frame.replace_missing(number, 0)) for number in numbers], [1.0] * len(numbers)
    if operation.norm == "l2":
        norm = call("sqrt", frame.graph.add_weighted([x * x for x in magnitudes], ones))
    elif operation.norm == "l1":
        norm = frame.graph.add_weighted(magnitudes, ones)
    else:
        norm = reduce(partial(call, "maximum"), magnitudes)
    divisor = call("where", norm > 0, norm, 1)
    frame.values.update({name: number / divisor for name, number in zip(operation.columns, numbers, strict=True)})


def _center_columns(frame: Frame, names: Iterable[str], centers: Iterable[float]) -> list[Number]:
    return [frame.replace_missing(frame.get_number(x) - center, 0) for x, center in zip(names, centers, strict=True)]


@translate_operation.register
def _translate_linear(operation: ops.Linear, frame: Frame) -> None:
    terms = _center_columns(frame, operation.using, operation.centers)
    frame.values[operation.output] = frame.graph.add_weighted(terms, operation.weights) + operation.intercept


@translate_operation.register
def _translate_project(operation: ops.Project, frame: Frame) -> None:
    terms = _center_columns(frame, operation.using, operation.centers)
    for name, axis in zip(operation.outputs, operation.axes, strict=True):
        frame.values[name] = frame.graph.add_weighted(terms, axis)


@translate_operation.register
def _translate_date_part(operation: ops.DatePart, frame: Frame) -> None:
    seconds = frame.values[operation.column]
    frame.values[operation.output] = compute_date_part(frame.graph, seconds, operation.part, operation.timezone)


def _propagate_missing(frame: Frame, result: Number, arguments: Iterable[Number]) -> Number:
    return reduce(lambda number, argument: frame.replace_missing(number, np.nan, argument), arguments, result)


@translate_operation.register
def _translate_derive(operation: ops.Derive, frame: Frame) -> None:
    call = frame.graph.call_function

    def call_function(name: str, *arguments: Number) -> Number:
        if name == "log1p":  # the quotient cancels the rounding error of the sum
            total = arguments[0] + 1
            return call(
                "where", call("equal", total, 1), arguments[0], call("log", total) * (arguments[0] / (total - 1))
            )
        if name == "not_equal":
            return call("where", call("equal", *arguments), 0, 1)
        return call("where", call(name, *arguments), 1, 0) if name in _COMPARISONS else call(name, *arguments)

    def translate_node(node: arithmetic.Node) -> Number:
        if isinstance(node, arithmetic.Call):
            arguments = list(map(translate_node, node.arguments))
            return _propagate_missing(frame, frame.mask_infinities(call_function(node.function, *arguments)), arguments)
        if isinstance(node, str):
            return frame.get_number(node)
        return frame.replace_missing(node, node, frame.get_number(operation.reads[0]))  # a constant for each row

    frame.values[operation.output] = translate_node(arithmetic.parse_expression(operation.expression))


@translate_operation.register
def _translate_formula(operation: ops.Formula, frame: Frame) -> None:
    numbers = {name: frame.get_number(name) for name in operation.reads}
    for name, output in zip(operation.writes, evaluate_formula(operation, frame.graph, numbers), strict=True):
        frame.values[name] = _propagate_missing(frame, output, numbers.values())
