"""Partitions each source column into slices: its most frequent values, or quantile bins."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from lakeprep.analysis.drift.bins import build_quantile_histogram, format_bin_edge, format_bin_labels
from lakeprep.columns import CATEGORICAL, Type, format_level
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.sql import build_bucket_sql, format_literals
from lakeprep.engine.types import DataFrame
from lakeprep.execution.batch_source import BatchSource
from lakeprep.execution.context import RunContext
from lakeprep.fitted.backends.spark_sql import build_query
from lakeprep.stats.columns import LevelCounts, Levels, Numbers
from lakeprep.stats.distribution import Distribution

_MAX_LEVELS, _BINNING_THRESHOLD, _BIN_COUNT = 20, 12, 5
_EPOCH = datetime(1970, 1, 1)
# The SQL function that converts each type to the epoch offset used in statistics, and that offset's formatter.
_DATETIME_CONVERSIONS: dict[Type, tuple[str, Callable[[float], str]]] = {
    "date": ("unix_date", lambda days: f"{_EPOCH + timedelta(days):%Y-%m-%d}"),
    "timestamp": ("unix_micros", lambda micros: f"{_EPOCH + timedelta(microseconds=micros):%Y-%m-%d %H:%M}"),
}


@dataclass(frozen=True)
class Slicing:
    column: str
    index_sql: str  # evaluates to a row's index into `labels`
    labels: list[str]


def plan_slices(context: RunContext, pairs: DataFrame, inputs: dict[str, ColumnFormat]) -> list[Slicing]:
    query = build_query(pairs, inputs, is_train_sql="true")
    requests = [Levels(name) if inputs[name].type in CATEGORICAL else Numbers(name) for name in inputs]
    results = BatchSource(context, pairs, inputs).compute_statistics([], requests)
    slicings = []
    for (name, column_format), result in zip(inputs.items(), results, strict=True):
        value = query.get_final_sql(name)
        if column_format.type in CATEGORICAL:
            index_sql, labels = _slice_by_level(value, result)
        else:
            index_sql, labels = _slice_by_number(value, result, column_format.type)
        slicings.append(Slicing(name, f"IF({value} IS NULL, {len(labels)}, {index_sql})", [*labels, "(missing)"]))
    return slicings


def _slice_by_level(value: str, level_counts: LevelCounts) -> tuple[str, list[str]]:
    counts = level_counts.counts
    common = sorted(counts, key=lambda level: (-counts[level], level))[:_MAX_LEVELS] if counts else []
    index_sql = f"int(array_position(array({format_literals(common)}), {value})) - 1" if common else "-1"
    return f"pmod({index_sql}, {len(common) + 1})", [*map(format_level, common), "(other)"]


def _slice_by_number(value: str, distribution: Distribution, type_: Type) -> tuple[str, list[str]]:
    function, format_edge = _DATETIME_CONVERSIONS.get(type_, ("", format_bin_edge))
    number = f"double({function}({value}))"
    if len(distribution.lows) <= _BINNING_THRESHOLD:
        values = distribution.highs.tolist()
        return build_bucket_sql(number, values[:-1]), list(map(format_edge, values))
    edges = build_quantile_histogram(distribution, _BIN_COUNT).edges or ()
    return build_bucket_sql(number, edges), format_bin_labels(edges, format_edge)
