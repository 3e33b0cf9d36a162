"""Infers the `types`, `null_values` and `max_misfits` options of a source."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from lakeprep.columns import RAW_VALUE_COLUMN, REJECT_REASON_COLUMN
from lakeprep.commands.init.text_values import AMBIGUOUS_NULL_TOKENS, NullTokens, infer_text_types, is_time_of_day
from lakeprep.core.values import IdentifierRole
from lakeprep.engine.dataframes import SOURCE_FILTERED_REASON, aggregate_rows
from lakeprep.engine.sql import format_literals, quote_name
from lakeprep.engine.types import SparkSession
from lakeprep.errors import format_list
from lakeprep.pipeline.integration.single_source import SourceHandle, open_source
from lakeprep.recipe.sources import Source
from lakeprep.sources.text.parse_errors import format_parse_reason
from lakeprep.steps.identifiers import is_named_like_identifier

_TEXT_FORMATS = ("csv", "jsonl", "json", "excel")
_TYPE_SAMPLE_SIZE = 1_000
_MAX_ATTEMPTS = 4
_MAX_INVALID_FRACTION = 0.1
_GIVEN = "as given"  # comment on an option that the user passed


@dataclass
class InferredOptions:
    """A source, with the reason for each option that was added to it."""

    source: Source
    types: dict[str, str] = field(default_factory=dict)  # column name to YAML comment
    null_values: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    invalid_columns: set[str] = field(default_factory=set)  # the columns whose invalid values reject rows

    def add_type(self, name: str, type_: str, comment: str) -> None:
        self._update_source(types=self.source.types | {name: type_})
        self.types[name] = comment

    def add_null_token(self, token: str, comment: str) -> None:
        self._update_source(null_values=list(dict.fromkeys([*self.source.null_values, token])))
        self.null_values[token] = comment

    def add_null_tokens(self, tokens: NullTokens) -> None:
        for token, names in tokens.missing.items():
            self.add_null_token(token, f"means missing in {format_list(names, 3)}")
        self.notes += [
            f'"{token}" in {format_list(names)} stays a value. If it means missing, add it to null_values.'
            for token, names in tokens.ambiguous.items()
        ]

    def allow_parse_errors(self, reasons: dict[str, int], row_count: int) -> None:
        fraction = sum(reasons.values()) / row_count
        causes = "; ".join(f"{reason} ({count:,})" for reason, count in list(reasons.items())[:5])
        self.notes.append(f"{fraction:.2%} of the rows cannot be read, and will be rejected: {causes}.")
        if fraction > self.source.max_misfits:
            self._update_source(max_misfits=min(math.floor(100 * fraction + 1) / 100, 1))

    def _update_source(self, **options: Any) -> None:
        self.source = self.source.model_copy(update=options)


@contextmanager
def infer_read_options(
    source: Source, spark: SparkSession, unused: frozenset[str] = frozenset()
) -> Iterator[tuple[InferredOptions, SourceHandle]]:
    """Reopen `source` until no inferred option changes its rows or types, and yield the options and the handle."""
    inferred = InferredOptions(source, dict.fromkeys(source.types, _GIVEN), dict.fromkeys(source.null_values, _GIVEN))
    identifiers: dict[str, IdentifierRole] = {}
    for attempt in count(1):
        attempted = inferred.source
        lenient = attempted.model_copy(update={"max_misfits": 1})
        with open_source(
            lenient, spark, identifiers=dict(identifiers), unused=unused, with_row_location=True
        ) as handle:
            reasons, tokens, row_count = _count_parse_errors(handle)
            if attempt < _MAX_ATTEMPTS:
                _refine_options(inferred, handle, reasons, tokens, row_count)
                if names := _find_fractional_identifiers(attempted, handle) - identifiers.keys():
                    identifiers |= dict.fromkeys(names, "category")
                    continue
            if inferred.source is attempted:
                _finalize_options(inferred, handle, reasons, row_count)
                yield inferred, handle
                return


def _find_fractional_identifiers(source: Source, handle: SourceHandle) -> set[str]:
    """Return the columns that are named like an id but were read as doubles, which may have merged values."""
    numbers = (name for name, x in handle.inputs.items() if x.type == "number" and x.trimmed)
    return {name for name in numbers if is_named_like_identifier(name) and name not in source.types}


def _count_parse_errors(handle: SourceHandle) -> tuple[dict[str, int], set[str], int]:
    """Return the rejected row count per reason, the null tokens among the invalid values, and the total row count."""
    value_sql = f"trim({RAW_VALUE_COLUMN})"
    token_sql = f"IF(lower({value_sql}) IN ({format_literals(sorted(AMBIGUOUS_NULL_TOKENS))}), {value_sql}, NULL)"
    rows = aggregate_rows(handle.dataframe, [REJECT_REASON_COLUMN], ["count(*)", f"collect_set({token_sql})"]).collect()
    errors = sorted((x for x in rows if x[0] not in (None, SOURCE_FILTERED_REASON)), key=lambda x: (-x[1], x[0]))
    return {x[0]: x[1] for x in errors}, {token for x in errors for token in x[2]}, sum(x[1] for x in rows)


def _refine_options(
    inferred: InferredOptions, handle: SourceHandle, reasons: dict[str, int], tokens: set[str], row_count: int
) -> None:
    for token in sorted(tokens):
        inferred.add_null_token(token, "occurs in a numeric or date column")
    for name, column_format in handle.inputs.items():
        is_inferred = column_format.type not in ("text", "other") and inferred.types.get(name) != _GIVEN
        error_count = reasons.get(format_parse_reason(name, column_format), 0)
        if is_inferred and not tokens and error_count > _MAX_INVALID_FRACTION * row_count:
            inferred.add_type(name, "text", f"too many of its values are not of type {column_format.type}")
    for name, type_ in _infer_text_column_types(inferred.source, handle).items():
        inferred.add_type(name, type_, "a time of day, read as hours" if type_ == "time" else "stored as text")


def _infer_text_column_types(source: Source, handle: SourceHandle) -> dict[str, Any]:
    """Raw tables often store numbers and dates as text."""
    explicit = {*source.types, *source.compute, *source.key}
    names = [name for name in handle.inputs if handle.inputs[name].type == "text" and name not in explicit]
    if not names:
        return {}
    sample = handle.dataframe.selectExpr(*map(quote_name, names)).take(_TYPE_SAMPLE_SIZE)
    columns = dict(zip(names, zip(*sample, strict=True), strict=False))
    times = {name: "time" for name, values in columns.items() if is_time_of_day(values)}
    return infer_text_types({name: columns[name] for name in columns if not handle.inputs[name].trimmed}) | times


def _finalize_options(inferred: InferredOptions, handle: SourceHandle, reasons: dict[str, int], row_count: int) -> None:
    # Omit the reader's note on null tokens: the recipe comments on each token.
    notes = (note.partition(": ")[2] for note in handle.notes if "is kept as text" not in note)
    inferred.notes += [f"The reader notes: {note}" for note in notes]
    inferred.invalid_columns = {x for x in handle.inputs if format_parse_reason(x, handle.inputs[x]) in reasons}
    if reasons:
        inferred.allow_parse_errors(reasons, row_count)
    if handle.version.get("format") in _TEXT_FORMATS:
        for name, column_format in handle.inputs.items():
            if not column_format.empty and name not in {*inferred.types, *inferred.source.compute}:
                inferred.add_type(name, column_format.type, "")
