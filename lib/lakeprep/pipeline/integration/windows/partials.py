"""Converts events to mergeable partial aggregates, and their totals to each measure's values.

Partials are an Arrow table. A column's name starts with its merge rule: `sum`, `min` or `max`. Rows can be merged
only if they agree in every `set` column. Columns without a rule are the events' keys and times.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.engine.dataframes import MICROSECONDS_PER_DAY
from lakeprep.pipeline.integration.windows import exact_sums
from lakeprep.pipeline.integration.windows.ranges import Ranges
from lakeprep.pipeline.integration.windows.spec import HASH, MIN_TIME, SECOND_HASH, Measure, list_edges

MERGE_RULES = ("sum ", "min ", "max ")
_EXTREMES = {"min": "min", "max": "max", "days_since_first": "min", "days_since_last": "max"}


def build_partials(events: pa.Table, measures: Collection[Measure]) -> pa.Table:
    names = [HASH, SECOND_HASH, *(edge.column for edge in list_edges(measures))]
    columns = {name: events[name] for name in names if name in events.column_names}
    for name in dict.fromkeys(x.column for x in measures if not x.order):
        functions = {x.function for x in measures if x.column == name and not x.order}
        columns.update(_build_column_partials(name, events[name].combine_chunks(), functions))
    for order in dict.fromkeys(x.order for x in measures if x.order):
        fields = {f"order{index}": name for index, name in enumerate(order)}
        fields |= {x.column: x.column for x in measures if x.order == order}
        arrays = [events[name].combine_chunks() for name in fields.values()]
        columns[f"max {order}"] = pa.StructArray.from_arrays(arrays, list(fields), mask=arrays[0].is_null())
    return pa.table(columns)


def _build_column_partials(name: str, values: pa.Array, functions: Collection[str]) -> Iterator[tuple[str, pa.Array]]:
    if pa.types.is_float64(values.type):
        values = pc.add(values, 0.0)  # -0.0 becomes 0.0
    if any(x in functions for x in ("any", "count", "mean", "stddev")):
        yield f"sum count {name}", values.is_valid().cast(pa.int64())
    if any(x in functions for x in ("sum", "mean", "stddev")):
        numbers = values.fill_null(0).to_numpy()
        yield from ((f"sum value {name} {x}", pa.array(y)) for x, y in exact_sums.split_digits(numbers).items())
    if "stddev" in functions:
        is_too_large = np.abs(numbers) > exact_sums.MAX_SQUARED_VALUE
        squares = exact_sums.split_square_digits(np.where(is_too_large, 0.0, numbers))
        yield from ((f"sum square {name} {exponent}", pa.array(digit)) for exponent, digit in squares.items())
        yield f"sum overflow {name}", pa.array(is_too_large.astype(np.int64))
    if "count_distinct" in functions:
        yield f"set {name}", values
    yield from ((f"{rule} {name}", values) for function, rule in _EXTREMES.items() if function in functions)


def encode_values(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return equal codes for equal values, and -1 for null."""
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return np.asarray(values.dictionary_encode().indices.fill_null(-1), np.int64)


@dataclass
class Merger:
    """Merges the columns of `partials` over ranges. It prepares each column once for all windows."""

    partials: pa.Table
    _arrays: dict[str, np.ndarray] = field(default_factory=dict)
    _ranks: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    def merge_column(self, name: str, ranges: Ranges) -> pa.Array:
        rule, column = name[:3], self.partials[name]
        if rule in ("min", "max"):
            return self._merge_extremes(name, ranges, rule == "min")
        if name not in self._arrays:  # a digit is null in the blocks that did not need it
            self._arrays[name] = encode_values(column) if rule == "set" else column.fill_null(0).to_numpy()
        return pa.array((ranges.count_distinct if rule == "set" else ranges.compute_sums)(self._arrays[name]))

    def _merge_extremes(self, name: str, ranges: Ranges, is_minimum: bool) -> pa.Array:
        column = self.partials[name]
        is_float = column.type == pa.float64()
        identity: Any = -np.inf if is_float else MIN_TIME
        reverse_order = np.positive if not is_minimum else np.negative if is_float else np.invert
        if name not in self._arrays and name not in self._ranks:
            if is_float or column.type == pa.int64():
                values = reverse_order(column.fill_null(reverse_order(identity)).to_numpy())
                if np.count_nonzero(values == identity) == column.null_count:
                    self._arrays[name] = values
            if name not in self._arrays:
                self._ranks[name] = _rank_values(column.combine_chunks(), is_minimum)
        if name in self._arrays:
            maxima = ranges.compute_maxima(self._arrays[name], identity)
            return pa.array(reverse_order(maxima), mask=maxima == identity)
        ranks, order = self._ranks[name]
        maxima = ranges.compute_maxima(ranks, -1)
        return column.combine_chunks().take(pa.array(order[maxima], mask=maxima < 0))


def _rank_values(values: pa.Array, is_descending: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's rank, which is -1 for null, and the index of each rank, followed by one for -1."""
    if pa.types.is_struct(values.type):
        keys = {x.name: values.field(x.name) for x in values.type if x.name.startswith("order")}
    else:
        keys = {"value": values}
    direction = "descending" if is_descending else "ascending"
    order = pc.sort_indices(pa.table(keys), [(name, direction) for name in keys]).to_numpy().astype(np.int64)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order))
    return np.where(values.is_null().to_numpy(False), -1, ranks), np.append(order, 0)


@dataclass
class WindowTotals:
    """The merged partials of one window, for each query."""

    merger: Merger
    ranges: Ranges
    query_times: np.ndarray
    _totals: dict[str, pa.Array] = field(default_factory=dict)

    def compute_measure(self, measure: Measure, is_integer: bool) -> pa.Array:
        function, name = measure.function, measure.column
        if function == "latest":
            return pc.struct_field(self._get_total(f"max {measure.order}"), name)
        if function == "count_distinct":
            return self._get_total(f"set {name}")
        if function in _EXTREMES:
            extremes = self._get_total(f"{_EXTREMES[function]} {name}")
            if function in ("min", "max"):
                return extremes
            ages = pc.subtract(pa.array(self.query_times), extremes).cast(pa.float64(), safe=False)
            return pc.divide(ages, float(MICROSECONDS_PER_DAY))
        if function == "sum":
            digits, size = self._get_digits(f"sum value {name} "), len(self.query_times)
            if is_integer:
                return pa.array(exact_sums.join_integer_digits(digits))
            return pa.array(exact_sums.join_float_digits(digits, size))
        counts = self._get_total(f"sum count {name}").to_numpy()
        if function in ("any", "count"):
            return pa.array(counts > 0 if function == "any" else counts)
        digits = self._get_digits(f"sum value {name} ")
        if function == "mean":
            return pa.array(exact_sums.join_float_digits(digits, len(counts)) / np.maximum(counts, 1), mask=counts == 0)
        is_null = (counts < 2) | (self._get_total(f"sum overflow {name}").to_numpy() > 0)
        with np.errstate(over="ignore", invalid="ignore"):
            deviations = exact_sums.compute_deviations(counts, digits, self._get_digits(f"sum square {name} "))
        return pa.array(deviations, mask=is_null)

    def _get_total(self, name: str) -> pa.Array:
        if name not in self._totals:
            self._totals[name] = self.merger.merge_column(name, self.ranges)
        return self._totals[name]

    def _get_digits(self, prefix: str) -> exact_sums.Digits:
        names = (name for name in self.merger.partials.column_names if name.startswith(prefix))
        return {int(name.removeprefix(prefix)): self._get_total(name).to_numpy() for name in names}
