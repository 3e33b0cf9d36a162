"""Columns, scaling and reference rows of the nearest-neighbor steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lakeprep.columns import Column
from lakeprep.errors import DataError, RecipeError
from lakeprep.stats.columns import Moments
from lakeprep.stats.request import Request
from lakeprep.stats.samples import Sample
from lakeprep.steps.base import Answers, Table

REFERENCE_ROWS = 20_000
TREE_REFERENCE_ROWS = 100_000  # tree search time grows slowly with the row count
MAX_K = 100
_MAX_SAMPLE_VALUES = 4_000_000  # they are stored as JSON, and every executor holds them


@dataclass(frozen=True)
class NeighborConfig:
    using: list[Column]
    k: int
    sample_size: int
    extra_numbers: tuple[str, ...] = ()  # additional columns to read from the reference rows
    extra_values: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.using]

    def request_sample(self, table: Table) -> Sample:
        numbers = tuple(dict.fromkeys([*self.names, *self.extra_numbers]))
        return Sample(self.sample_size, numbers, self.extra_values, table.row_count)

    def request_statistics(self, table: Table) -> Iterator[Request[Any]]:
        if not self.using:
            raise RecipeError("there are no numeric columns to measure distance by. Encode some first.")
        column_count = len(self.request_sample(table).as_numbers) + len(self.extra_values)
        if column_count * self.sample_size > _MAX_SAMPLE_VALUES:
            raise RecipeError(
                f"{self.sample_size:,} reference rows of {column_count:,} columns are more than {_MAX_SAMPLE_VALUES:,} "
                f"values. Name fewer columns, or set reference_rows to {_MAX_SAMPLE_VALUES // column_count}."
            )
        yield self.request_sample(table)
        yield from map(Moments, self.names)

    def get_parameters(self, table: Table, results: Answers) -> dict[str, Any]:
        """Return the fields of a NeighborOperation."""
        sample, moments = results[self.request_sample(table)], [results[Moments(name)] for name in self.names]
        if len(sample) <= self.k:
            raise DataError(f"k is {self.k}, but there are only {len(sample)} training rows. Lower k.")
        if (row_count := moments[0].count + moments[0].missing) > len(sample):
            table.notes.append(f"Neighbours are sought among {len(sample):,} of the {row_count:,} training rows.")
        return {
            "using": self.names,
            "centers": [column.mean if column.count else 0.0 for column in moments],
            "scales": [1.0 if column.is_constant else column.deviation for column in moments],
            "k": self.k,
            "reference": [convert_nan_to_none(sample.numbers[name]) for name in self.names],
        }


def convert_nan_to_none(values: np.ndarray) -> list[float | None]:
    return [value if value == value else None for value in values.tolist()]
