"""Detects null tokens, numbers and dates in text columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from lakeprep.columns import CATEGORICAL, NUMERIC, Type
from lakeprep.commands.init.source_profile import SourceRows
from lakeprep.core.masks import count_true
from lakeprep.core.values import NULL_TOKENS, ColumnFormat, normalize_nulls
from lakeprep.sources.text.identifiers import choose_identifier_type, find_notations
from lakeprep.sources.text.inference import Inference
from lakeprep.sources.text.options import TextOptions
from lakeprep.sources.text.type_counts import LabelCounts
from lakeprep.stats.columns import Levels
from lakeprep.steps.identifiers import is_named_like_identifier

AMBIGUOUS_NULL_TOKENS = {"none", "nat", "unknown", "missing"}  # may be a category, a name or a survey response
_UPPERCASE_CODE_PATTERN = re.compile(r"[A-Z]{2,5}")


@dataclass(frozen=True)
class NullTokens:
    """Maps each token to the columns that contain it."""

    missing: dict[str, list[str]]
    ambiguous: dict[str, list[str]]


def find_null_tokens(rows: SourceRows, has_other_numeric_null_token: Callable[[], bool] = bool) -> NullTokens:
    """Find values in text columns that the readers treat as null in numeric columns.

    `has_other_numeric_null_token` returns whether numeric columns have nulls, none of which is written as NA.
    """
    requests = [Levels(name) for name, column_format in rows.inputs.items() if column_format.type == "text"]
    results = rows.collect_statistics(requests)
    columns_by_token: dict[str, list[str]] = {}
    ambiguous = set()
    for request in requests:
        levels = [str(level).strip(" ") for level in results[request].counts or ()]
        tokens = {level for level in levels if level.lower() in NULL_TOKENS or level.lower() in AMBIGUOUS_NULL_TOKENS}
        for token in sorted(tokens):
            columns_by_token.setdefault(token, []).append(request.column)
            if _is_ambiguous(token, [level for level in levels if level not in tokens]):
                ambiguous.add(token)  # one column suffices, since null_values applies to all columns
    if "NA" in columns_by_token and "NA" not in ambiguous:  # a category, if the file has another null token
        has_blanks = any(results[request].missing for request in requests)
        if has_blanks or columns_by_token.keys() - ambiguous - {"NA"} or has_other_numeric_null_token():
            ambiguous.add("NA")
    return NullTokens(
        {token: names for token, names in columns_by_token.items() if token not in ambiguous},
        {token: names for token, names in columns_by_token.items() if token in ambiguous},
    )


def _is_ambiguous(token: str, other_levels: list[str]) -> bool:
    if token == "NA":  # Namibia or North America, among codes like it
        return 2 * sum(bool(_UPPERCASE_CODE_PATTERN.fullmatch(level)) for level in other_levels) > len(other_levels)
    if token in ("-", "--", "."):  # among signs such as +
        return any(not re.search(r"\w", level) for level in other_levels)
    return token.lower() in AMBIGUOUS_NULL_TOKENS or token in ("Na", "Nan")


def is_time_of_day(values: Sequence[str | None]) -> bool:
    hours, invalid = ColumnFormat(type="number", time_of_day=True).read_array(pa.array(values, pa.string()))
    invalid_count = 0 if invalid is None else count_true(invalid)
    return 100 * invalid_count < len(hours) - hours.null_count


def _is_text_identifier(text: pa.Array) -> bool:
    return choose_identifier_type(find_notations(text, "."), "category") == "text"


def infer_text_types(columns: dict[str, Sequence[str | None]]) -> dict[str, Type]:
    """Return the types of the `columns` whose values the text reader would all parse as numbers or dates."""
    texts = {name: normalize_nulls(pa.array(values, pa.string())) for name, values in columns.items()}
    label_counts = {name: LabelCounts() for name in texts}
    for name, text in texts.items():
        label_counts[name].add_values(text)
    inference = Inference(TextOptions("input"), label_counts)
    return {
        name: column_format.type
        for name, text in texts.items()
        if (column_format := inference.infer_column_format(name))
        and column_format.type not in CATEGORICAL
        # The `types` option alone must suffice to parse the column.
        and ColumnFormat(type=column_format.type).read_array(text)[1] is None
        and column_format.decimal == "."
        and not (is_named_like_identifier(name) and column_format.type in NUMERIC and _is_text_identifier(text))
    }
