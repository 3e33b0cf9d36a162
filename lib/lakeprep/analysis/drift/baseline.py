"""Builds the drift baseline: a histogram of each raw training column."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from lakeprep.analysis.drift.bins import build_quantile_histogram
from lakeprep.columns import CATEGORICAL, NUMERIC, Column
from lakeprep.fitted.state import BaselineHistogram
from lakeprep.stats.columns import Cardinality, LevelCounts, Levels, Numbers, request_summary
from lakeprep.stats.request import Request
from lakeprep.steps import Answers
from lakeprep.steps.identifiers import IDENTIFIER_TYPES, detect_identifier

_BIN_COUNT = 10
_MAX_LEVELS_PER_COLUMN = 500
_MAX_TOTAL_LEVELS = 20_000
_MAX_LEVEL_LENGTH = 100  # characters; longer values are free text, not categories


def request_baseline_statistics(columns: Iterable[Column]) -> Iterator[Request[Any]]:
    for column in columns:
        yield Numbers(column.name) if column.type in NUMERIC else request_summary(column)
        if column.type in IDENTIFIER_TYPES:
            yield Cardinality(column.name)


def build_histograms(columns: list[Column], results: Answers, hidden: frozenset[str]) -> dict[str, BaselineHistogram]:
    """Return a histogram per column. For `hidden` columns it has only the non-null and missing counts."""
    categorical_count = sum(column.type in CATEGORICAL for column in columns)
    max_levels = min(_MAX_LEVELS_PER_COLUMN, _MAX_TOTAL_LEVELS // max(categorical_count, 1))
    return {column.name: _build_histogram(column, results, max_levels, column.name in hidden) for column in columns}


def _build_histogram(column: Column, results: Answers, max_levels: int, is_hidden: bool) -> BaselineHistogram:
    summary: Any = results[next(request_baseline_statistics([column]))]
    if summary.count and not is_hidden and not _is_identifier(column, results):
        if column.type in NUMERIC:
            return build_quantile_histogram(summary, _BIN_COUNT)
        if column.type in CATEGORICAL and summary.counts is not None:
            return _build_level_histogram(results[Levels(column.name)], max_levels)
    # This includes dates: they always drift, so only their missing fraction is informative.
    return BaselineHistogram(counts=(summary.count,), missing=summary.missing)


def _is_identifier(column: Column, results: Answers) -> bool:
    has_personal_values = column.type in IDENTIFIER_TYPES and any(results[Cardinality(column.name)].matches.values())
    return has_personal_values or bool(detect_identifier(column, results))


def _build_level_histogram(summary: LevelCounts, max_levels: int) -> BaselineHistogram:
    ranked = sorted((summary.counts or {}).items(), key=lambda item: (-item[1], item[0]))
    counts = dict(islice((item for item in ranked if len(str(item[0])) <= _MAX_LEVEL_LENGTH), max_levels))
    other_count = summary.count - sum(counts.values())
    return BaselineHistogram(levels=tuple(counts), counts=(*counts.values(), other_count), missing=summary.missing)
