"""The row counts from which the generated suite is evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import Value

RowFilterSpec = tuple[tuple[str, Value], ...]


@dataclass(frozen=True)
class RowCountMetric:
    """Counts the rows that match `where`. Subclasses add a condition on the values of `column`."""

    where: RowFilterSpec = ()
    column: str = ""

    def count_values(self, values: pa.Array) -> int:
        return len(values)


class NullCountMetric(RowCountMetric):
    def count_values(self, values: pa.Array) -> int:
        return int(values.null_count)


class NonNullCountMetric(RowCountMetric):
    def count_values(self, values: pa.Array) -> int:
        return len(values) - int(values.null_count)


@dataclass(frozen=True)
class OutOfRangeMetric(RowCountMetric):
    """NaN lies outside any bounds."""

    low: float | None = None
    high: float | None = None

    def count_values(self, values: pa.Array) -> int:
        values = values.cast(pa.float64()) if pa.types.is_decimal(values.type) else values
        numbers = (values.drop_null() if values.null_count else values).to_numpy(False)
        low, high = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        return len(numbers) - int(np.count_nonzero((numbers >= np.float64(low)) & (numbers <= np.float64(high))))


@dataclass(frozen=True)
class NotInSetMetric(RowCountMetric):
    levels: tuple[Value, ...] = ()

    def count_values(self, values: pa.Array) -> int:
        levels, counts = (array.to_pylist() for array in pc.value_counts(values).flatten())
        allowed = {None, *self.levels}
        return sum(count for level, count in zip(levels, counts, strict=True) if level not in allowed)


def count_matching_rows(metrics: Sequence[RowCountMetric], batch: pa.RecordBatch) -> list[int]:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True)) | {"": pa.nulls(len(batch))}

    @cache
    def build_mask(where: RowFilterSpec) -> pa.Array:
        name, value = where[-1]
        is_equal = pc.equal(columns[name], value)
        return pc.and_(build_mask(where[:-1]), is_equal) if where[:-1] else is_equal

    def select_values(metric: RowCountMetric) -> pa.Array:
        return columns[metric.column].filter(build_mask(metric.where)) if metric.where else columns[metric.column]

    return [metric.count_values(select_values(metric)) for metric in metrics]
