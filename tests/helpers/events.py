"""Event tables with many ties, and a brute-force reference for aggregates over them."""

import math
import statistics

import numpy as np
import pandas as pd

FUNCTIONS = ["count", "count_distinct", "sum", "mean", "stddev", "min", "max", "latest"]
RECENCY_FUNCTIONS = ["days_since_last", "days_since_first"]


def sample_times(rng, count):
    """Month ends, and days that are whole weeks apart, so that many times equal a window's edge."""
    days = [f"2024-{month:02}-{day}" for month in range(1, 7) for day in (1, 8, 15, 22, 29)]
    days = pd.to_datetime([*days, "2024-01-31", "2024-03-30", "2024-03-31", "2024-04-30", "2024-05-31"], utc=True)
    return pd.Series(rng.choice(days, count)) + pd.to_timedelta(rng.choice([0, 0, 9], count), "h")


def build_events(seed, row_count=120, event_count=500):
    """Return base rows and events. Key 0 is hot, and the highest keys have no events."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"n": range(row_count), "who": rng.integers(-5, 9, row_count).clip(0), "at": sample_times(rng, row_count)}
    )
    events = pd.DataFrame({"who": rng.integers(-5, 7, event_count).clip(0), "placed": sample_times(rng, event_count)})
    events["amount"] = np.where(rng.random(event_count) < 0.1, np.nan, rng.normal(size=event_count).round(1))
    lateness = pd.to_timedelta(rng.choice([-1, 0, 7, 40], event_count), "D")
    events["loaded"] = (events.placed + lateness).mask(rng.random(event_count) < 0.05)
    return rows, events


def parse_offset(text):
    count, unit = (text or "0 days").split()
    return pd.DateOffset(**{unit.rstrip("s") + "s": int(count)})


def is_before(times, bound, inclusive):
    return times <= bound if inclusive else times < bound


def select_window(events, time, window=None, offset=None, delay=None, available_at=None, inclusive=False):
    end = time - parse_offset(offset)
    is_selected = is_before(events.placed, min(end, time - parse_offset(delay)), inclusive)
    if window:
        is_selected &= ~is_before(events.placed, end - parse_offset(window), inclusive)
    if available_at:
        is_selected &= is_before(events[available_at].fillna(events.placed), time, inclusive)
    return events[is_selected]


def compute_aggregate(function, events, time):
    """Aggregate the present values of `amount`."""
    pairs = [
        (placed, value) for placed, value in zip(events.placed, events.amount, strict=True) if not math.isnan(value)
    ]
    values = [value for _, value in pairs]
    totals = {"count": len(values), "count_distinct": len(set(values)), "sum": math.fsum(values)}
    totals |= {"any": int(bool(values)), "none": int(not values)}
    if function in totals or len(values) < 1 + (function == "stddev"):
        return totals.get(function, np.nan)
    if function in RECENCY_FUNCTIONS:
        return (time - (max if function == "days_since_last" else min)(pairs)[0]) / pd.Timedelta(days=1)
    functions = {"mean": statistics.fmean, "stddev": statistics.stdev, "min": min, "max": max}
    return max(pairs)[1] if function == "latest" else functions[function](values)
