"""Detects columns that identify a row or a person, for steps, reports, drift and `init`."""

import re
from typing import NamedTuple

from lakeprep.columns import Column, Type
from lakeprep.stats.columns import Cardinality, CardinalitySketch, Numbers
from lakeprep.steps.base import Answers

IDENTIFIER_TYPES = frozenset[Type]({"text", "integer"})
MIN_IDENTIFIER_VALUES = 10  # with fewer distinct values, a column is a category
DEFAULT_DISTINCT_FRACTION = 0.95
_PATTERN_FRACTION = 0.8  # of the values that must match a pattern of personal data
_MIN_PHRASE_WORDS, _MIN_SENTENCE_WORDS, _MIN_PHRASE_COUNT = 3, 6, 100
_AGGREGATE_NAME = re.compile(r"\b(mean|avg|stddev|recency|(days|time) since|\d+ ?(d|days?|weeks?|months?))\b")
_PERSONAL_NAME = re.compile(
    r"\b((first|last|full|middle|given|family|user|customer) ?name|surname|e ?mail|(tele)?phone|mobile"
    r"|address|street|ssn|passport|iban|cpf)( (no|number|line|\d))*$"
)
_ID_NAME = re.compile(r"\b(id|uuid|guid)$")
# Measures have such names too (price_index, room_number), so an integer column needs more evidence.
_AMBIGUOUS_ID_NAME = re.compile(r"\b(key|name|number|no|nr|document|doc|account|serial|code)$")


def _split_words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", name)).lower().strip()


def is_named_like_identifier(name: str) -> bool:
    return any(pattern.search(_split_words(name)) for pattern in (_ID_NAME, _AMBIGUOUS_ID_NAME))


def is_personal(name: str, sketch: CardinalitySketch) -> bool:
    return bool(_PERSONAL_NAME.search(_split_words(name))) or any(sketch.matches.values())


def is_free_text(name: str, sketch: CardinalitySketch) -> bool:
    """Whether a text column has many different phrases, which are neither lists nor personal data."""
    words = _split_words(name)
    is_personal_data = _PERSONAL_NAME.search(words) or any(
        x >= _PATTERN_FRACTION * sketch.count for x in sketch.matches.values()
    )
    # A full name with a title has about four words.
    min_word_count = _MIN_SENTENCE_WORDS if is_named_like_identifier(name) else _MIN_PHRASE_WORDS
    is_varied = sketch.distinct >= max(MIN_IDENTIFIER_VALUES, min(_MIN_PHRASE_COUNT, sketch.count / 2))
    return (
        is_varied
        and sketch.word_count >= min_word_count * sketch.count
        and not (is_personal_data or is_item_list(sketch))
    )


def is_item_list(sketch: CardinalitySketch) -> bool:
    """Whether a text column has lists, such as Action|Comedy. Some of those have only one item."""
    return sketch.list_count > sketch.count / 3


def is_named_like_aggregate(name: str) -> bool:
    return bool(_AGGREGATE_NAME.search(_split_words(name)))


class IdentifierMatch(NamedTuple):
    description: str
    is_surrogate_key: bool = False  # not personal data, so it may be published


def is_named_like_id(name: str) -> bool:
    return bool(_ID_NAME.search(_split_words(name)))


def detect_identifier(
    column: Column, results: Answers, threshold: float = DEFAULT_DISTINCT_FRACTION
) -> IdentifierMatch | None:
    """`results` must contain the Cardinality of `column` and, for an integer column, its Numbers."""
    if column.type not in IDENTIFIER_TYPES:
        return None
    if (sketch := results[Cardinality(column.name)]).distinct < MIN_IDENTIFIER_VALUES:
        return None
    for kind, match_count in sketch.matches.items():
        if match_count >= _PATTERN_FRACTION * sketch.count:
            return IdentifierMatch(kind)
    words, fraction = _split_words(column.name), sketch.distinct / sketch.count
    # A count such as visits_by_phone has a personal word in its name, but small values.
    is_long = column.type == "text" or results[Numbers(column.name)].min >= 100_000
    if _PERSONAL_NAME.search(words) and is_long:
        return IdentifierMatch("named like personal data")
    if (_ID_NAME.search(words) or (_AMBIGUOUS_ID_NAME.search(words) and is_long)) and fraction >= 0.5:
        return IdentifierMatch(f"named like one, and {fraction:.0%} of its values differ", not words.endswith("name"))
    if fraction < threshold:
        return None
    if column.type == "text":
        return IdentifierMatch(f"{fraction:.0%} of its values differ")
    numbers = results[Numbers(column.name)]  # amounts can be all distinct too, but not this dense
    is_serial = sketch.count >= 100 and numbers.max - numbers.min < 4 * sketch.count
    return IdentifierMatch("a running number", True) if is_serial else None
