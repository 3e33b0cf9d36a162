"""Parses text as numbers, booleans and dates, for both sources and serving."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from lakeprep.columns import Type
from lakeprep.core.dates import DateOrder, read_date, read_hours, read_timestamp
from lakeprep.core.masks import count_true

DecimalSeparator = Literal[".", ","]

# A key is compared, hashed and published. A category is only encoded, so it may stay a fractional number.
IdentifierRole = Literal["key", "category", "encoded key"]

ARROW_TYPES: dict[Type, pa.DataType] = {
    "integer": pa.int64(),
    "number": pa.float64(),
    "text": pa.string(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "flag": pa.int8(),
    "code": pa.int32(),
}

# Null in every type except text, where they may be valid values: NA is Namibia.
NULL_TOKENS = frozenset(
    [
        *("?", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "\\n", "-", "--", "."),
        *("\N{EN DASH}", "\N{EM DASH}", "#n/a", "#div/0!", "#value!", "#null!", "#num!", "#ref!"),
    ]
)
BOOLEANS = {"true": True, "yes": True, "y": True, "false": False, "no": False, "n": False}
# The additional tokens are valid in a boolean column, but do not cause a column to be inferred as boolean.
_ALL_BOOLEANS = BOOLEANS | {"1": True, "t": True, "0": False, "f": False}
CURRENCY = re.compile(r"R\$|[$€£¥₹]|\b(?:USD|EUR|GBP|CHF|JPY)\b")
_SPACES = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_FULL_WIDTH = {code + 0xFEE0: code for code in b"0123456789.,+-%"}
_NUMBERS = {
    decimal: re.compile(
        rf"([+-]?)\s*([1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{2,3}})*[{group}{_SPACES}]\d{{3}}|\d*)"
        rf"(?:[{decimal}](\d*))?(?:[eE]([+-]?\d{{1,3}}))?\s*(%?)",
        re.ASCII,
    )
    for decimal, group in (".,", ",.")
}
_UNNORMALIZED = r"[\p{M}\x{A0}\x{1100}-\x{11FF}]"  # combining marks, no-break spaces, Hangul jamo
_PADDED = re.compile(r"[+-]?0\d")


class ColumnFormat(BaseModel):
    """A column's type and the text format of its values."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    type: Type
    null_values: tuple[str, ...] = ()
    decimal: DecimalSeparator = "."
    date_order: DateOrder | None = None
    padded: bool = False  # whether 007 may be read as 7
    trimmed: bool = False  # whether surrounding whitespace is stripped, as it is for a text file
    empty: bool = False  # whether the column had no values, so that a later run may give it a type
    time_of_day: bool | None = None  # a number of hours that is written as 14:30
    from_numbers: bool | None = None  # text converted from long numbers, which also accepts integers

    def parse_value(self, text: str) -> Any:
        """Return the parsed value, or None if it is missing. Raise ValueError if it is invalid for the type."""
        stripped = strip_text(text)
        if not stripped or stripped in self.null_values:
            return None
        if self.type == "text":
            return stripped
        if stripped.lower() in NULL_TOKENS:
            return None
        return read_hours(stripped) if self.time_of_day else _READERS[self.type](stripped, self)

    def is_valid(self, text: str) -> bool:
        try:
            self.parse_value(text)
        except ValueError:
            return False
        return True

    def read_array(self, text: pa.Array) -> tuple[pa.Array, pa.Array | None]:
        """Return the parsed values, and a mask of the parse errors (None without any)."""
        text = normalize_nulls(text, self.null_values)
        with suppress(pa.ArrowInvalid):
            return self._cast_array(text), None
        with suppress(pa.ArrowInvalid):
            is_null_token = pc.is_in(pc.ascii_lower(text), pa.array(NULL_TOKENS, text.type))
            if count_true(is_null_token) and self.type != "text":
                return self._cast_array(pc.if_else(is_null_token, None, text)), None
        encoded = text.dictionary_encode()
        values, is_invalid = [], []
        for raw_value in encoded.dictionary.to_pylist():
            try:
                values.append(self.parse_value(raw_value))
                is_invalid.append(False)
            except ValueError:
                values.append(None)
                is_invalid.append(True)
        mask = pa.array(is_invalid).take(encoded.indices).fill_null(False) if any(is_invalid) else None
        return pa.array(values, ARROW_TYPES[self.type]).take(encoded.indices), mask

    def _cast_array(self, text: pa.Array) -> pa.Array:
        """Parse with Arrow's cast. Raise ArrowInvalid if any value needs `read`."""
        if self.type == "text":
            non_ascii = text.filter(pc.invert(pc.string_is_ascii(text)))
            if count_true(pc.match_substring_regex(non_ascii, _UNNORMALIZED)):
                raise pa.ArrowInvalid
        if self.time_of_day or self.type == "boolean":  # booleans have few distinct values, so `read` is as fast
            raise pa.ArrowInvalid
        if self.type in ("integer", "number"):
            zero_prefixed = text.filter(pc.or_(pc.starts_with(text, "0"), pc.starts_with(text, "-0")))
            if count_true(pc.match_substring_regex(zero_prefixed, r"^-?0[\dxX]")):
                raise pa.ArrowInvalid
        if self.type == "number":
            return _cast_numbers(text, self.decimal)
        if self.type == "integer" and self.decimal == "." and count_true(pc.ends_with(text, ".0")):
            text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
        if self.type == "timestamp":
            with suppress(pa.ArrowInvalid):
                return text.cast(pa.timestamp("us")).cast(ARROW_TYPES["timestamp"])
        return text.cast(ARROW_TYPES[self.type])


def strip_text(text: str) -> str:
    """Trim `text`, and normalize its accents (NFC) and no-break spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return text.strip()


def normalize_nulls(text: pa.Array, null_values: Iterable[str] = ()) -> pa.Array:
    """Trim `text`, and replace empty strings and `null_values` with null."""
    text = pc.utf8_trim_whitespace(text)
    null_tokens = list(null_values)
    is_missing = pc.is_in(text, pa.array(["", *null_tokens], text.type)) if null_tokens else pc.equal(text, "")
    return pc.if_else(is_missing, None, text) if count_true(is_missing) else text


def _cast_numbers(text: pa.Array, decimal: DecimalSeparator) -> pa.Array:
    if decimal == ",":
        if count_true(pc.match_substring(text, ".")):
            raise pa.ArrowInvalid
        text = pc.replace_substring(text, ",", ".")
    numbers = text.cast(pa.float64())
    is_nan = pc.is_nan(numbers)
    return pc.if_else(is_nan, None, numbers) if count_true(is_nan) else numbers


def parse_numeric_null_tokens(null_values: Iterable[str]) -> list[float]:
    """Return the numeric `null_values`, such as -999, which also match values of numeric types."""
    return [float(token) for token in null_values if re.fullmatch(r"-?\d+(\.\d+)?", token)]


def is_padded(text: str) -> bool:
    return bool(_PADDED.match(text)) and text.lstrip("+-").isdigit()


def _split_number(text: str, column_format: ColumnFormat) -> tuple[str, str, int]:
    """Return the signed integer digits, the fraction digits and the exponent."""
    text = CURRENCY.sub("", text.translate(_FULL_WIDTH)).replace("\N{MINUS SIGN}", "-").strip()
    if text.startswith("(") and text.endswith(")"):  # accounting notation
        text = "-" + text[1:-1].strip()
    elif text.endswith("-"):
        text = "-" + text[:-1]
    match = _NUMBERS[column_format.decimal].fullmatch(text)
    if not match or not (match[2] or match[3]) or (_PADDED.match(text) and not column_format.padded):
        raise ValueError(text)
    sign, integer, fraction, exponent, percent = match.groups("")
    return sign + (re.sub(r"\D", "", integer) or "0"), fraction, int(exponent or 0) - 2 * len(percent)


def _read_number(text: str, column_format: ColumnFormat) -> float:
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return -math.inf if text.startswith("-") else math.inf
    integer, fraction, exponent = _split_number(text, column_format)
    return float(f"{integer}.{fraction}e{exponent}")


def _read_integer(text: str, column_format: ColumnFormat) -> int:
    integer, fraction, exponent = _split_number(text, column_format)
    if fraction.strip("0") or exponent or not -(2**63) <= int(integer) < 2**63:
        raise ValueError(text)
    return int(integer)


def _read_boolean(text: str, column_format: ColumnFormat) -> bool:
    if text.lower() not in _ALL_BOOLEANS:
        raise ValueError(text)
    return _ALL_BOOLEANS[text.lower()]


_READERS: dict[Type, Callable[[str, ColumnFormat], Any]] = {
    "integer": _read_integer,
    "flag": _read_integer,
    "code": _read_integer,
    "number": _read_number,
    "boolean": _read_boolean,
    "date": lambda text, column_format: read_date(text, column_format.date_order),
    "timestamp": lambda text, column_format: read_timestamp(text, column_format.date_order),
}
