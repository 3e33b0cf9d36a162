"""The columns of the ONNX backend, and their conversion from the model's inputs."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lakeprep.columns import NUMERIC
from lakeprep.core.values import ColumnFormat, parse_numeric_null_tokens
from lakeprep.fitted.backends.onnx_export.graph import Graph
from lakeprep.fitted.formulas import Number
from lakeprep.fitted.vectors import DictionaryVector, Vector, decode_numbers


class TableColumn(NamedTuple):
    """A column that is a function of `index`. The NumPy backend transforms `table` while the model is built."""

    index: Number
    table: Vector


@dataclass
class Frame:
    graph: Graph
    values: dict[str, Any]  # a TableColumn, or a Number with NaN for missing

    def get_number(self, name: str) -> Number:
        value = self.values[name]
        return (
            self.graph.take_values(decode_numbers(value.table), value.index)
            if isinstance(value, TableColumn)
            else value
        )

    def replace_missing(self, number: Number, replacement: Number | float, source: Number | None = None) -> Number:
        """Return `number`, but `replacement` where `source` (by default `number`) is missing."""
        call = self.graph.call_function
        return call("where", call("isnan", source or number), replacement, number)

    def mask_infinities(self, number: Number) -> Number:
        return self.graph.call_function("where", self.graph.call_function("abs", number) < np.inf, number, np.nan)

    def read_number(self, name: str, column_format: ColumnFormat) -> Number:
        call, number = self.graph.call_function, self.mask_infinities(self.graph.read_input(name, is_text=False))
        for token in parse_numeric_null_tokens(column_format.null_values) if column_format.type in NUMERIC else ():
            number = call("where", call("equal", number, token), np.nan, number)
        return number

    def read_text(self, name: str, column_format: ColumnFormat, levels: Iterable[str]) -> TableColumn:
        """`levels` are the values that some operation distinguishes."""
        graph, text, levels = self.graph, self.graph.read_input(name, is_text=True), list(dict.fromkeys(levels))
        codes = {level: code for code, level in enumerate(levels, 2)}
        tokens = "|".join(
            re.sub(r"[^\w\x80-\U0010ffff]", _escape_character, x) for x in ["", *column_format.null_values]
        )
        padding = r"[\s\pZ]*" if column_format.trimmed else " *"
        is_missing = graph.match_pattern(text, f"{padding}({tokens}){padding}")
        if column_format.trimmed:
            codes = {unicodedata.normalize("NFD", level): code for level, code in codes.items()} | codes
            text = graph.trim_spaces(text)
        index = graph.call_function("where", is_missing, 1, graph.encode_text(text, codes))
        return TableColumn(index, build_table([_UNSEEN_TEXT, None, *levels]))


def build_table(values: list[Any]) -> DictionaryVector:
    return DictionaryVector(np.arange(len(values)), values)


def _escape_character(match: re.Match[str]) -> str:
    return f"\\x{ord(match[0]):02x}"


_UNSEEN_TEXT = "\ud800"  # not valid Unicode, so no level equals it
