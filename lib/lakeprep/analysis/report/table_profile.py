"""The statistics requests of a table profile, and accessors for their results."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lakeprep.analysis.report.numeric import is_extreme
from lakeprep.columns import CATEGORICAL, DATETIME, HASH_BUCKET_COLUMN, HASH_BUCKET_COUNT, NUMERIC, Column
from lakeprep.errors import require_columns
from lakeprep.recipe.report import ReportOptions
from lakeprep.stats.columns import Cardinality, Levels, Moments, Numbers
from lakeprep.stats.description import CentralMoments, MissingPerRow, NumericCardinality
from lakeprep.stats.relations import Products
from lakeprep.stats.request import Chunk, Request
from lakeprep.stats.samples import Sample, SampleResult
from lakeprep.steps import Table
from lakeprep.steps.identifiers import IDENTIFIER_TYPES, MIN_IDENTIFIER_VALUES, detect_identifier, is_named_like_id

_SAMPLE_CELL_COUNT, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 750_000, 2_000, 50_000
DROPPED_REASON = "dropped by the recipe"
_MAX_LEVELS = 10_000
_MAX_TEXT_LENGTH = 1_000  # in the sample
_MAX_PEARSON_COLUMNS = 100  # the cost of Pearson's r on all rows is quadratic in the column count


def request_counts(column: Column) -> Request[Any]:
    """Return a request for `column` whose result has `count` and `missing`."""
    if column.type in CATEGORICAL:
        return Levels(column.name, _MAX_LEVELS)
    return Moments(column.name) if column.type == "other" else Numbers(column.name)


def request_cardinality(column: Column) -> Cardinality:
    """Integers are read as numbers: a second transfer to Arrow, as values, would make a pass 50% slower."""
    return Cardinality(column.name) if column.type == "text" else NumericCardinality(column.name)


def add_cardinality_aliases(results: dict[Any, Any]) -> dict[Any, Any]:
    """Return `results` with each `NumericCardinality` result also stored under a `Cardinality` key."""
    return {Cardinality(x.column): results[x] for x in results if isinstance(x, NumericCardinality)} | results


def convert_sample_to_pandas(sample: SampleResult, names: Iterable[str]) -> pd.DataFrame:
    columns = sample.numbers | {name: array.to_numpy(False) for name, array in sample.values.items()}
    return pd.DataFrame({name: columns[name] for name in names})


@dataclass(frozen=True)
class ProfileRequest:
    """The statistics to compute for a table's raw columns, all in one pass."""

    columns: dict[str, Column]
    target: str | None = None
    identifiers: frozenset[str] = frozenset()  # key and group columns
    options: ReportOptions = field(default_factory=ReportOptions)
    expected_row_count: int = 0
    dropped: frozenset[str] = frozenset()  # by a run's steps

    def __post_init__(self) -> None:
        require_columns("report.hide", self.options.hide, self.columns)

    def request_statistics(self) -> Iterator[Request[Any]]:
        for column in self.columns.values():
            yield request_counts(column)
            if column.type not in ("other", "boolean"):
                yield request_cardinality(column)
            if column.type in NUMERIC:
                yield CentralMoments(column.name)
        yield from filter(None, [self.sample_request, self.missing_per_row, self.products])

    def request_privacy_statistics(self) -> Iterator[Request[Any]]:
        """Yield the requests that `TableProfile.hidden` needs."""
        for column in self.columns.values():
            if column.type in ("text", "integer"):
                yield request_cardinality(column)
            if column.type == "integer":
                yield Numbers(column.name)

    @cached_property
    def sample_request(self) -> Sample:
        size = min(max(_SAMPLE_CELL_COUNT // len(self.columns), _MIN_SAMPLE_SIZE), _MAX_SAMPLE_SIZE)
        columns = self.missing_per_row
        return Sample(size, columns.numbers, columns.values, self.expected_row_count, _MAX_TEXT_LENGTH)

    @cached_property
    def missing_per_row(self) -> MissingPerRow:
        return MissingPerRow(
            tuple(name for name, column in self.columns.items() if column.type not in CATEGORICAL),
            tuple(name for name, column in self.columns.items() if column.type in CATEGORICAL),
        )

    @cached_property
    def products(self) -> Products | None:
        names = tuple(name for name, column in self.columns.items() if column.type in NUMERIC)
        return Products(names) if 1 < len(names) <= _MAX_PEARSON_COLUMNS else None

    def attach_results(self, results: dict[Any, Any]) -> TableProfile:
        arguments = self.columns, self.target, self.identifiers, self.options, self.expected_row_count, self.dropped
        return TableProfile(*arguments, add_cardinality_aliases(results))


@dataclass(frozen=True)
class TableProfile(ProfileRequest):
    results: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def row_count(self) -> int:
        return int(self.results[self.missing_per_row].sum())

    @cached_property
    def sample(self) -> pd.DataFrame:
        """The sampled rows. Dates are numbers, and non-null nested values are 0."""
        return convert_sample_to_pandas(self.results[self.sample_request], self.columns)

    def compute_on_sample[Result](self, request: Request[Result]) -> Result:
        sample = self.results[self.sample_request]
        booleans = {x: self.sample[x].to_numpy(float) for x in request.numbers if x in sample.values}
        buckets = np.random.default_rng(0).integers(HASH_BUCKET_COUNT, size=len(sample)).astype(float)
        chunk = Chunk(sample.numbers | booleans | {HASH_BUCKET_COLUMN: buckets}, sample.values)
        return request.finalize_result(request.compute_partial(chunk))

    @cached_property
    def extreme_columns(self) -> set[str]:
        """Columns with numbers too large or small to multiply, such as the largest float as a null token."""
        numbers = {name: self.results[Numbers(name)] for name, x in self.columns.items() if x.type in NUMERIC}
        return {name for name, x in numbers.items() if x.count and is_extreme(x.min, x.max)}

    def has_long_integers(self, name: str) -> bool:
        """Return whether column `name` has integers that lose precision as float64."""
        distribution = self.results[Numbers(name)] if self.columns[name].type == "integer" else None
        return bool(distribution and distribution.count and max(-distribution.min, distribution.max) >= 2**53)

    def get_role(self, name: str) -> str | None:
        return "target" if name == self.target else "key" if name in self.identifiers else None

    @cached_property
    def hidden(self) -> dict[str, str]:
        """Maps each column whose values must not be shown to the reason."""
        keys = (name for name in self.identifiers if self.columns[name].type not in DATETIME)
        reasons = dict.fromkeys(keys, "identifies rows")
        reasons |= dict.fromkeys(self.options.hide, "named in hide")
        table = Table(dict(self.columns), self.target, self.identifiers)
        for column in table.select_features(IDENTIFIER_TYPES):
            if match := detect_identifier(column, self.results):
                reasons[column.name] = match.description
        # A false positive costs less here than in drop_identifiers, so the criteria are broader.
        for name in filter(self.has_long_integers, self.columns):
            reasons.setdefault(name, "integers too long to be measures")
        for name in filter(is_named_like_id, self.columns):
            cardinality = self.results.get(Cardinality(name))
            if cardinality and cardinality.distinct >= MIN_IDENTIFIER_VALUES and name != self.target:
                reasons.setdefault(name, "named like an id")
        for name in (name for name, column in self.columns.items() if column.type == "text"):
            cardinality = self.results[Cardinality(name)]
            if matches := +cardinality.matches:
                reasons.setdefault(name, f"some {matches.most_common(1)[0][0]}")
            elif cardinality.distinct == cardinality.count > 1:
                reasons.setdefault(name, "all of its values differ")
        return dict.fromkeys(self.dropped, DROPPED_REASON) | reasons
