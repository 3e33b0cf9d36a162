"""Measures the incomplete columns, and tests whether they or their missingness predict the target."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from lakeprep.columns import ANY, Column
from lakeprep.stats.columns import request_summary
from lakeprep.stats.request import Request
from lakeprep.stats.samples import Sample, SampleResult
from lakeprep.steps.base import Answers, Table
from lakeprep.steps.identifiers import is_named_like_aggregate
from lakeprep.steps.term_selection import LinearModel, request_model_sample

_MAX_TESTED_LEVELS = 8


def find_missing_fractions(table: Table, columns: Iterable[Column]) -> dict[Column, float]:
    """Return the fractions above 0. A column whose summary is not computed yet is left out."""
    summaries = {column: table.find_answer(request_summary(column)) for column in columns if not column.complete}
    return {column: x.missing / (x.missing + x.count) for column, x in summaries.items() if x and x.missing}


def is_aggregate(column: Column, table: Table) -> bool:
    """An aggregate is missing where there were no events, which is information."""
    return column.name in table.aggregates or is_named_like_aggregate(column.name)


def _request_sample(table: Table) -> Sample | None:
    columns = {} if table.is_lookahead else find_missing_fractions(table, table.select_features(ANY))
    numbers, texts = [x for x in columns if x.type != "text"], [x.name for x in columns if x.type == "text"]
    return request_model_sample(table, numbers, texts) if columns else None


def request_missingness_test(table: Table, columns: Iterable[Column]) -> list[Request[Any]]:
    """Return the requests of `find_informative_columns`. Consecutive steps share the sample."""
    summaries = [request_summary(column) for column in table.select_features(ANY) if not column.complete]
    is_needed = all(map(table.find_answer, summaries)) and not all(is_aggregate(column, table) for column in columns)
    return [*summaries, *filter(None, [_request_sample(table) if is_needed else None])]


def find_informative_columns(
    table: Table, answers: Answers, columns: Collection[Column], with_values: bool
) -> set[Column]:
    """Return the aggregates, and the columns whose missingness, and optionally values, predict the target."""
    aggregates = {column for column in columns if is_aggregate(column, table)}
    if len(aggregates) == len(columns) or not (request := _request_sample(table)):
        return aggregates
    sample = answers[request]
    model = LinearModel(sample, table, [])
    sampled = (column for column in columns if column.name in (*request.as_numbers, *request.as_values))
    encodings = ((column, _encode_column(sample, column)[: None if with_values else 1]) for column in sampled)
    return aggregates | {column for column, rows in encodings if model.is_significant(rows, len(columns))}


def _encode_column(sample: SampleResult, column: Column) -> np.ndarray:
    """Return rows for whether `column` is missing, and its numbers or the indicators of its most frequent levels."""
    if column.name in sample.numbers:
        return np.array([np.isnan(numbers := sample.numbers[column.name]), numbers])
    codes = (texts := sample.values[column.name]).dictionary_encode().indices.fill_null(-1).to_numpy()
    frequent = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:_MAX_TESTED_LEVELS]
    return np.vstack([texts.is_null().to_numpy(False), codes == frequent[:, None]]).astype(float)
