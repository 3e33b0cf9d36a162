"""Chooses the type of an identifier column in a text file, so that different values never become equal."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import Type
from lakeprep.core.masks import count_true
from lakeprep.core.values import NULL_TOKENS, DecimalSeparator, IdentifierRole

# A notation is "code", which only text preserves, or a number's decimal count and the kind of its fraction.
Notations = set[str]

_CODE, _INTEGER = "code", "0"
_MAX_EXACT_DIGITS = 15  # decimal numbers with at most this many digits map to different doubles
_INT64 = r"(0|-?([1-9]\d{0,17}|[1-8]\d{18}))"
_VECTORIZED_PATTERNS = {_INTEGER: rf"^{_INT64}$", "1 zeros": rf"^{_INT64}\.0$"}
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")
_DECIMAL = re.compile(r"(?P<integer>0|-?[1-9]\d*|-0(?=.+[1-9]))(?:(?P<mark>[.,])(?P<fraction>\d+))?", re.ASCII)


def find_notations(text: pa.Array, decimal: DecimalSeparator) -> Notations:
    """Return the notations of the trimmed values in `text`, stopping at the first code."""
    text, notations = text.drop_null(), set()
    for notation, pattern in _VECTORIZED_PATTERNS.items():
        if count_true(matches := pc.match_substring_regex(text, pattern)):
            notations.add(notation)
            text = text.filter(pc.invert(matches))
    for value in text.unique():
        if (string := value.as_py()).lower() not in NULL_TOKENS:
            notations.add(_classify_notation(string, decimal))
        if _CODE in notations:
            break
    return notations


def _classify_notation(text: str, decimal: DecimalSeparator) -> str:
    match = _DECIMAL.fullmatch(text.replace(",", "") if decimal == "." and _GROUPED.fullmatch(text) else text)
    if not match or match["mark"] not in (None, decimal):
        return _CODE
    fraction = match["fraction"] or ""
    if not fraction.strip("0"):
        if not -(2**63) <= int(match["integer"]) < 2**63:
            return _CODE
        return f"{len(fraction)} zeros" if fraction else _INTEGER
    if len((match["integer"] + fraction).lstrip("-0")) > _MAX_EXACT_DIGITS:
        return _CODE
    return f"{len(fraction)} {'padded' if fraction.endswith('0') else 'fraction'}"


def choose_identifier_type(notations: Notations, role: IdentifierRole) -> Type:
    """Return integer for integral values, including those exported as 7.0, and otherwise text.

    A category is a number if no two of its values can be equal as numbers, as 4.1 and 4.10 are.
    """
    if _CODE in notations:
        return "text"
    decimals = [(int(count), kind) for count, _, kind in (notation.partition(" ") for notation in notations)]
    if all(kind in ("", "zeros") for _, kind in decimals):
        return "integer"
    min_count = min(count for count, _ in decimals)
    may_collide = any(kind in ("zeros", "padded") and count > min_count for count, kind in decimals)
    return "text" if role != "category" or may_collide else "number"
