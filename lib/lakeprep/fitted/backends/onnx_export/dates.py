"""Computes date parts from seconds since the epoch. ONNX has no date type."""

from functools import cache

import numpy as np

from lakeprep.fitted.backends.numpy import convert_to_local_time
from lakeprep.fitted.backends.onnx_export.graph import Graph
from lakeprep.fitted.formulas import Number
from lakeprep.fitted.operations.derived import Part

_DAY_SECONDS = 86_400
_CYCLE_DAYS = 146_097  # the calendar repeats after 400 years
_FIRST_SECOND, _PERIODIC_SECOND = np.array(["1800", "2100"], "datetime64[s]").astype(int).tolist()


@cache
def _find_offset_changes(timezone: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the seconds at which the UTC offset changes, up to the year 2500, and the offsets around them."""

    def compute_offsets(seconds: np.ndarray) -> np.ndarray:
        timestamps = (seconds * 10**6).astype("datetime64[us]")
        return (convert_to_local_time(timestamps, timezone) - timestamps).astype(np.int64) / 10**6

    days = np.arange(_FIRST_SECOND, _PERIODIC_SECOND + (_CYCLE_DAYS + 1) * _DAY_SECONDS, _DAY_SECONDS)
    offsets = compute_offsets(days)
    (indices,) = np.nonzero(np.diff(offsets))
    lows, highs = days[indices], days[indices + 1]
    while (highs - lows > 1).any():
        is_unchanged = compute_offsets(middles := (lows + highs) // 2) == offsets[indices]
        lows, highs = np.where(is_unchanged, middles, lows), np.where(is_unchanged, highs, middles)
    return highs, offsets[[0, *(indices + 1)]]


def compute_date_part(graph: Graph, seconds: Number, part: Part, timezone: str | None) -> Number:
    call = graph.call_function

    def divide_floor(number: Number, divisor: int) -> Number:
        return call("floor", number / divisor)

    def take_remainder(number: Number, divisor: int) -> Number:
        return number - divide_floor(number, divisor) * divisor

    def split_date(days: Number) -> dict[str, Number]:
        """Years are counted from 1 March, so that a leap day is their last day."""
        cycle, day = divide_floor(days + 719_468, _CYCLE_DAYS), take_remainder(days + 719_468, _CYCLE_DAYS)
        leap_days = divide_floor(day, 1460) - divide_floor(day, 36_524) + divide_floor(day, _CYCLE_DAYS - 1)
        year = divide_floor(day - leap_days, 365)
        day = day - (year * 365 + divide_floor(year, 4) - divide_floor(year, 100))
        month = divide_floor(day * 5 + 2, 153)
        year = year + cycle * 400 + divide_floor(month, 10)
        past = year - 1
        first_day = past * 365 + divide_floor(past, 4) - divide_floor(past, 100) + divide_floor(past, 400) - 719_162
        return {
            "year": year,
            "quarter": divide_floor(take_remainder(month + 2, 12), 3) + 1,
            "month": take_remainder(month + 2, 12) + 1,
            "day": day - divide_floor(month * 153 + 2, 5) + 1,
            "day_of_year": days - first_day + 1,
        }

    seconds = call("floor", seconds)
    if timezone and timezone != "UTC":
        changes, offsets = _find_offset_changes(timezone)
        periodic = take_remainder(seconds - _PERIODIC_SECOND, _CYCLE_DAYS * _DAY_SECONDS) + _PERIODIC_SECOND
        index = graph.count_smaller(changes - 0.5, call("where", seconds < _PERIODIC_SECOND, seconds, periodic))
        seconds = seconds + graph.take_values(offsets, index)
    days = divide_floor(seconds, _DAY_SECONDS)
    weekday = take_remainder(days + 3, 7)
    match part:
        case "hour":
            return divide_floor(take_remainder(seconds, _DAY_SECONDS), 3600)
        case "minute":
            return divide_floor(take_remainder(seconds, 3600), 60)
        case "day_of_week":
            return weekday
        case "is_weekend":
            return divide_floor(weekday, 5)
        case "week":  # an ISO week belongs to the year of its Thursday
            return divide_floor(split_date(days - weekday + 3)["day_of_year"] - 1, 7) + 1
    return split_date(days)[part]
