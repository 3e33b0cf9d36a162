"""Windows and the aggregates over them. Times are int64: epoch microseconds, or a user's integers."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple

import numpy as np

from lakeprep.engine.dataframes import MICROSECONDS_PER_DAY

# Columns of both the queries and the events. A query without a key or a time has a null TIME.
HASH, SECOND_HASH, TIME = "hash", "second_hash", "time"
MIN_TIME = -(2**63)

type Function = Literal[
    "any", "count", "count_distinct", "sum", "mean", "stddev", "min", "max", "latest",
    "days_since_first", "days_since_last",
]  # fmt: skip


class Shift(NamedTuple):
    """Signed calendar months in UTC, or else microseconds."""

    months: int = 0
    micros: int = 0

    def add_to(self, times: np.ndarray) -> np.ndarray:
        if not self.months:
            return times + self.micros
        days, time_of_day = np.divmod(times, MICROSECONDS_PER_DAY)
        months = days.astype("M8[D]").astype("M8[M]")
        old_start, new_start, next_start = (
            (months + np.timedelta64(x, "M")).astype("M8[D]").astype(np.int64)
            for x in (0, self.months, self.months + 1)
        )
        return np.minimum(new_start + days - old_start, next_start - 1) * MICROSECONDS_PER_DAY + time_of_day


class Edge(NamedTuple):
    """A bound on an event's `column`: the query's time after `shifts`."""

    column: str
    shifts: tuple[Shift, ...]

    def compute_bounds(self, times: np.ndarray) -> np.ndarray:
        for shift in self.shifts:
            times = shift.add_to(times)
        return times

    def compute_extent(self, first_time: int, last_time: int) -> tuple[int, int]:
        """Return a minimum and a maximum of the bounds of all times from `first_time` to `last_time`."""
        low, high = self.compute_bounds(np.array([first_time, last_time])).tolist()
        # A month's last days map to one day, so months do not preserve the order of times.
        slack = MICROSECONDS_PER_DAY * sum(bool(x.months) for x in self.shifts) * (first_time < last_time)
        return low - slack, high + slack


class Window(NamedTuple):
    """Contains the events at or after `start`, and before each of `ends`. `start` and `ends[0]` bound TIME."""

    start: Edge | None
    ends: tuple[Edge, ...]

    def contains_window(self, other: "Window") -> bool:
        """May be false although it does. Months are compared only with months."""
        if self.ends != other.ends or not self.start or not other.start:
            return self.ends == other.ends and not self.start
        pairs = zip_longest(self.start.shifts, other.start.shifts, fillvalue=Shift())
        return all(own.months <= theirs.months and own.micros <= theirs.micros for own, theirs in pairs)


@dataclass(frozen=True)
class Measure:
    function: Function
    window: Window
    column: str = TIME  # events in which it is null are ignored, except by `latest`
    order: tuple[str, ...] = ()  # for `latest`, which ignores the events whose first of these is null


def list_edges(measures: Iterable[Measure]) -> list[Edge]:
    return list(dict.fromkeys(edge for x in measures for edge in (x.window.start, *x.window.ends) if edge))


def select_outer_windows(measures: Iterable[Measure]) -> list[Window]:
    windows = dict.fromkeys(measure.window for measure in measures)
    return [x for x in windows if not any(other != x and other.contains_window(x) for other in windows)]


def compute_event_extent(measures: Iterable[Measure], first_time: int, last_time: int) -> tuple[int, int]:
    """Return inclusive bounds on the TIME of the events that queries from `first_time` to `last_time` can use."""
    windows = {measure.window for measure in measures}
    low = min(x.start.compute_extent(first_time, last_time)[0] if x.start else MIN_TIME for x in windows)
    return low, max(x.ends[0].compute_extent(first_time, last_time)[1] for x in windows)
