"""Classifies text values by syntax. The label counts are additive across files and drive type inference."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from lakeprep.core.masks import count_true
from lakeprep.core.values import BOOLEANS, NULL_TOKENS, ColumnFormat, is_padded

NUMBERS = (
    "integer",
    "number",  # 1e5 or 5%, the same under either decimal mark
    "fraction .",
    "fraction ,",
    "grouped .",  # 1.234.567
    "grouped ,",
    "ambiguous .",  # 1.234
    "ambiguous ,",
    "padded",  # 007
    "long",  # too many digits for 64 bits
)
DATES = tuple(f"{order} {kind}" for order in ("plain", "dmy", "mdy", "ambiguous") for kind in ("date", "timestamp"))
WORDS = ("word", "quantity")  # a quantity is a number with its unit

_VECTORIZED_PATTERNS = {"integer": r"^-?(0|[1-9]\d{0,17})$", "fraction .": r"^-?(0\.\d+|[1-9]\d*\.(\d\d?|\d{4,}))$"}
_NUMBER_FORMATS = {mark: ColumnFormat(type="number", decimal=mark) for mark in (".", ",")}
_INTEGER_FORMAT = ColumnFormat(type="integer")
_TIMESTAMP_FORMATS = {x or "plain": ColumnFormat(type="timestamp", date_order=x) for x in (None, "dmy", "mdy")}
_IP_ADDRESS = re.compile(r"([12]?\d?\d\.){3}[12]?\d?\d")
_PHONE = re.compile(r"\+[\d ]{10,}")
_QUANTITY = re.compile(r"-?\d[\d.,]* ?[^\W\d_]{1,5}")
_MAX_EXAMPLE_LENGTH = 80


class LabelCounts(BaseModel):
    by_label: dict[str, int] = {}
    examples: dict[str, str] = {}

    def add_label(self, label: str, count: int, example: str) -> None:
        self.by_label[label] = self.by_label.get(label, 0) + count
        self.examples.setdefault(label, example[:_MAX_EXAMPLE_LENGTH])

    def merge_counts(self, other: LabelCounts) -> None:
        for label, count in other.by_label.items():
            self.add_label(label, count, other.examples[label])

    def get_count(self, *labels: str) -> int:
        return sum(self.by_label.get(label, 0) for label in labels)

    def get_example(self, *labels: str) -> str:
        return next(self.examples[label] for label in labels if label in self.examples)

    @property
    def total(self) -> int:
        return sum(self.by_label.values())

    def add_values(self, text: pa.Array) -> None:
        """Count the labels of the trimmed values in `text`."""
        text = text.drop_null()
        for label, pattern in _VECTORIZED_PATTERNS.items():
            matches = pc.match_substring_regex(text, pattern)
            if match_count := count_true(matches):
                self.add_label(label, match_count, text.filter(matches)[0].as_py())
                text = text.filter(pc.invert(matches))
        values, counts = text.value_counts().flatten()
        for value, count in zip(values.to_pylist(), counts.to_pylist(), strict=True):
            self.add_label(classify_value(value), count, value)


def classify_value(text: str) -> str:
    """Return the label of a trimmed, non-blank value."""
    lower = text.lower()
    if lower in NULL_TOKENS:
        return "null token"
    if lower in BOOLEANS:
        return str(BOOLEANS[lower]).lower()
    if is_padded(text) or _PHONE.fullmatch(text):
        return "padded"
    if _IP_ADDRESS.fullmatch(text):
        return "word"
    return _classify_number(text) or _classify_date(text) or ("quantity" if _QUANTITY.fullmatch(text) else "word")


def _classify_number(text: str) -> str | None:
    marks = [mark for mark, column_format in _NUMBER_FORMATS.items() if column_format.is_valid(text)]
    if len(marks) == 1:
        return f"fraction {marks[0]}" if marks[0] in text else f"grouped {'.' if '.' in text else ','}"
    if not marks:
        return None
    if "." in text or "," in text:
        return f"ambiguous {'.' if '.' in text else ','}"
    if _INTEGER_FORMAT.is_valid(text):
        return "integer"
    return "long" if text.lstrip("+-").isdigit() else "number"


def _classify_date(text: str) -> str | None:
    orders = [order for order, column_format in _TIMESTAMP_FORMATS.items() if column_format.is_valid(text)]
    if not orders:
        return None
    order = "ambiguous" if orders == ["dmy", "mdy"] else orders[0]
    return f"{order} {'timestamp' if ':' in text else 'date'}"
