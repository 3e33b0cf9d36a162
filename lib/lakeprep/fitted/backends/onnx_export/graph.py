"""Builds an ONNX graph from expressions on single columns.

A runtime spends microseconds on each node, so expressions of the same structure share their nodes: each is one
row of a tensor of shape [row count, N].
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from lakeprep.fitted.formulas import Algebra, Number, Symbol

_OPERATOR_TYPES = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "maximum": "Max",
    "minimum": "Min",
    "isnan": "IsNaN",
    "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
    **{
        name: name.title()
        for name in ("add", "abs", "sqrt", "log", "exp", "floor", "less", "greater", "equal", "where")
    },
}


@dataclass(eq=False)
class _Group:
    """The values that `function` computes from operands of the same groups."""

    function: str
    setting: Any
    rows: dict[tuple[Hashable, ...], Symbol] = field(default_factory=dict)  # by their operands
    tensor: str = ""


class Graph(Algebra):
    def __init__(self) -> None:
        self._groups: dict[Hashable, _Group] = {}  # each follows the groups of its operands
        self._locations: dict[Symbol, tuple[_Group, int]] = {}
        self._nodes: list[NodeProto] = []
        self._prefix = ""

    def _add_value(self, function: str, setting: Hashable, *operands: Hashable) -> Symbol:
        key = (function, setting, *(self._locations[x][0] if isinstance(x, Symbol) else None for x in operands))
        group = self._groups.setdefault(key, _Group(function, setting))
        if operands not in group.rows:
            symbol = Symbol(self, str(len(self._locations)))
            self._locations[symbol] = group, len(group.rows)
            group.rows[operands] = symbol
        return group.rows[operands]

    def read_input(self, name: str, is_text: bool) -> Symbol:
        return self._add_value("input", is_text, name)

    def trim_spaces(self, text: Symbol) -> Symbol:
        return self._add_value("trim", None, text)

    def match_pattern(self, text: Symbol, pattern: str) -> Symbol:
        return self._add_value("match", pattern, text)

    def encode_text(self, text: Symbol, codes: dict[str, int]) -> Symbol:
        """Return the code of `text`, or 0 if `codes` lacks it."""
        return self._add_value("encode", None, text, tuple(codes.items()))

    def add_weighted(self, numbers: Sequence[Number], weights: Iterable[float]) -> Number:
        return self._add_value("dot", tuple(numbers), tuple(weights))

    def call_function(self, name: str, *arguments: Number | float) -> Number:
        return self._add_value(name, None, *(x if isinstance(x, Symbol) else float(x) for x in arguments))

    def take_values(self, table: np.ndarray, index: Any) -> Number:
        return self._add_value("take", None, index, table.astype(float).tobytes())

    def count_smaller(self, edges: np.ndarray, number: Number) -> Any:
        depth = max(len(edges).bit_length(), 1)
        padded = np.concatenate([[-np.inf], edges, np.full(2**depth - len(edges) - 1, np.inf)])
        count = self.call_function("where", number > padded[2 ** (depth - 1)], 2 ** (depth - 1), 0)
        for exponent in reversed(range(depth - 1)):  # binary search
            candidate = count + 2**exponent
            count = self.call_function("where", number > self.take_values(padded, candidate), candidate, count)
        return count

    def build_proto(self, inputs: dict[str, bool], output_name: str, columns: Sequence[Number]) -> GraphProto:
        """`inputs` says whether each is text. The output has the shape [N, len(columns)]."""
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in inputs)) + "lakeprep/"
        for group in self._groups.values():
            group.tensor = self._emit_group(group)
        nodes = [helper.make_node("Transpose", [self._stack_rows(columns)], [output_name])]
        required = set(nodes[0].input)
        for node in reversed(self._nodes):
            if node.output[0] in required:
                nodes.append(node)
                required.update(node.input)
        types = {name: TensorProto.STRING if is_text else TensorProto.DOUBLE for name, is_text in inputs.items()}
        return helper.make_graph(
            nodes[::-1],
            "lakeprep",
            [helper.make_tensor_value_info(name, type_, ["N"]) for name, type_ in types.items()],
            [helper.make_tensor_value_info(output_name, TensorProto.DOUBLE, ["N", len(columns)])],
        )

    def _emit_node(self, operator: str, *inputs: str | np.ndarray, output_count: int = 1, **attributes: Any) -> str:
        names = [
            x if isinstance(x, str) else self._emit_node("Constant", value=numpy_helper.from_array(x)) for x in inputs
        ]
        outputs = [f"{self._prefix}{len(self._nodes)}.{index}" for index in range(output_count)]
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0]

    def _emit_group(self, group: _Group) -> str:
        emit, operands = self._emit_node, list(zip(*group.rows, strict=True))
        match group.function:
            case "input":  # unlike Concat and Reshape, this refuses inputs of different lengths
                return emit("ConcatFromSequence", emit("SequenceConstruct", *operands[0]), axis=0, new_axis=1)
            case "dot":
                return emit("MatMul", np.array(operands[0], float), self._stack_rows(group.setting))
            case "match":
                return emit("RegexFullMatch", self._stack_rows(operands[0]), pattern=group.setting)
            case "trim":  # StringSplit has no part to return if every text is blank, so an empty one is appended
                texts = self._stack_rows(operands[0])
                shape = emit("Concat", emit("Shape", texts), np.array([1]), axis=0)
                parts = emit("StringSplit", texts, output_count=2, maxsplit=0)
                parts = emit("Concat", parts, emit("Expand", np.array([""], object), shape), axis=2)
                return emit("Gather", parts, np.array(0), axis=2)
            case "encode":  # each row's prefix keeps its keys apart
                prefixes = np.array([[f"{row} "] for row in range(len(group.rows))], object)
                codes = {f"{row} {key}": code for row, items in enumerate(operands[1]) for key, code in items} | {"": 0}
                return emit(
                    "LabelEncoder",
                    emit("StringConcat", prefixes, self._stack_rows(operands[0])),
                    domain="ai.onnx.ml",
                    keys_strings=list(codes),
                    values_tensor=numpy_helper.from_array(np.array(list(codes.values()), float)),
                    default_tensor=numpy_helper.from_array(np.zeros(1)),
                )
            case "take":
                tables = {content: np.frombuffer(content) for content in operands[1]}
                starts = dict(zip(tables, np.cumsum([0, *map(len, tables.values())]), strict=False))
                indices = emit("Cast", self._emit_operand(operands[0]), to=TensorProto.INT64)
                indices = emit("Add", indices, np.array([[starts[content]] for content in operands[1]]))
                return emit("Gather", np.concatenate(list(tables.values())), indices)
        return emit(_OPERATOR_TYPES[group.function], *map(self._emit_operand, operands))

    def _emit_operand(self, values: Sequence[Any]) -> str | np.ndarray:
        if not isinstance(values[0], Symbol):
            return np.array(values, float)[:, None]
        group, _ = self._locations[values[0]]
        return group.tensor if len(group.rows) == 1 else self._stack_rows(values)  # one row is broadcast

    def _stack_rows(self, symbols: Sequence[Symbol]) -> str:
        parts = []
        for group, locations in groupby((self._locations[symbol] for symbol in symbols), lambda x: x[0]):
            rows = [row for _, row in locations]
            is_whole = rows == list(range(len(group.rows)))
            parts.append(group.tensor if is_whole else self._emit_node("Gather", group.tensor, np.array(rows)))
        return parts[0] if len(parts) == 1 else self._emit_node("Concat", *parts, axis=0)
