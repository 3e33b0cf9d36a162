"""The recipe's `snapshots`: the times at which each base row is observed."""

from calendar import monthrange
from datetime import UTC, timedelta
from typing import Self

from pydantic import model_validator

from lakeprep.core.options import Name, Options
from lakeprep.recipe.times import Duration, Timestamp

MAX_SNAPSHOT_TIMES = 200_000


class Snapshots(Options):
    column: Name
    every: Duration
    start: Timestamp
    end: Timestamp  # inclusive
    active_from: Name | None = None
    active_until: Name | None = None

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"end ({self.end:%Y-%m-%d %H:%M}) is before start ({self.start:%Y-%m-%d %H:%M})")
        if self.time_count > MAX_SNAPSHOT_TIMES:
            raise ValueError(
                f"these are {self.time_count:,} times, and the limit is {MAX_SNAPSHOT_TIMES:,}. "
                "Lengthen every, or move start and end closer"
            )
        return self

    @property
    def time_count(self) -> int:
        start, end = self.start.astimezone(UTC), self.end.astimezone(UTC)
        if not self.every.months:
            return (end - start) // timedelta(seconds=self.every.seconds) + 1
        last_day = min(start.day, monthrange(end.year, end.month)[1])
        is_before_last = (end.day, end.time()) < (last_day, start.time())
        return ((end.year - start.year) * 12 + end.month - start.month - is_before_last) // self.every.months + 1
