"""Report data for a numeric or date column, computed from its distribution."""

from typing import Any

import numpy as np

from lakeprep.columns import Type
from lakeprep.stats.description import PowerSums
from lakeprep.stats.distribution import Distribution

ReportData = dict[str, Any]

_MAX_MAGNITUDE = 1e75  # the fourth power of a larger number overflows
_QUANTILES = {"p1": 0.01, "p5": 0.05, "q1": 0.25, "median": 0.5, "q3": 0.75, "p95": 0.95, "p99": 0.99}
_MAX_BINS = 40
_MAX_PERIODS = 120
_PERIODS = {"s": "second", "m": "minute", "h": "hour", "D": "day", "M": "month", "Y": "year"}


def summarize_numbers(distribution: Distribution, power_sums: PowerSums | None = None) -> ReportData:
    """Standard deviation, skew and kurtosis are sample estimates, as in pandas."""
    power_sums = power_sums or PowerSums.from_bins(distribution)
    quantiles = {name: distribution.quantile(fraction) for name, fraction in _QUANTILES.items()}
    std = np.sqrt(power_sums.sums[2] / (distribution.count - 1)) if distribution.count > 1 else np.nan
    margin = 1.5 * (quantiles["q3"] - quantiles["q1"])
    fences = (quantiles["q1"] - margin, quantiles["q3"] + margin)
    skew, kurtosis = (np.nan, np.nan) if distribution.is_constant else (power_sums.skew, power_sums.kurtosis)
    inliers = distribution.select_bins((distribution.highs >= fences[0]) & (distribution.lows <= fences[1]))
    extremes = np.array([distribution.min, distribution.max])
    whiskers = np.clip([inliers.min, inliers.max], *fences) if inliers.count else extremes
    is_centered = abs(distribution.mean) < 1e-12 * std < np.inf  # the mean is only rounding error
    return {
        "is_exact": distribution.squares is None,
        "mean": 0.0 if is_centered else distribution.mean,
        "deviation": std,
        "min": distribution.min,
        **quantiles,
        "max": distribution.max,
        "mode": _find_mode(distribution),
        "zeros": int(distribution.counts[(distribution.lows == 0) & (distribution.highs == 0)].sum()),
        "skew": skew,
        "skew_reading": _interpret_central_moment(skew, "skewed to the left", "symmetric", "skewed to the right"),
        "kurtosis": kurtosis,
        "kurtosis_reading": _interpret_central_moment(kurtosis, "platykurtic", "mesokurtic", "leptokurtic"),
        "outliers": {
            "sigma": _count_outliers(distribution, distribution.mean - 3 * std, distribution.mean + 3 * std),
            "iqr": _count_outliers(distribution, *fences),
        },
        "whiskers": whiskers,
        "histogram": _build_histogram(distribution, whiskers),
    }


def _interpret_central_moment(value: float, low: str, middle: str, high: str) -> str | None:
    return None if not np.isfinite(value) else low if value < -0.5 else high if value > 0.5 else middle


def _find_mode(distribution: Distribution) -> ReportData | None:
    """Return None if no value repeats, or if a multi-value bin could contain a more frequent value."""
    is_single = distribution.lows == distribution.highs
    values, indices = np.unique(distribution.lows[is_single], return_inverse=True)  # imputation can list a value twice
    counts = np.bincount(indices, distribution.counts[is_single], minlength=1)
    if counts.max() < max(2, distribution.counts[~is_single].max(initial=0)):
        return None
    return {"value": values[counts.argmax()], "rows": int(counts.max())}


def _count_outliers(distribution: Distribution, low: float, high: float) -> int:
    if distribution.is_constant or not np.isfinite([low, high]).all():
        return 0
    low_rank, high_rank = distribution.count_below(np.array([low, np.nextafter(high, np.inf)]))
    return int(low_rank + distribution.count - high_rank)


def _build_histogram(distribution: Distribution, whiskers: np.ndarray) -> ReportData | None:
    """Return bins of a round width. Distant tails are only counted, or all other values would share one bin."""
    low, high = min(distribution.quantile(0.005), whiskers[0]), max(distribution.quantile(0.995), whiskers[1])
    margin = (high - low) / 2 or np.inf
    low = distribution.min if low - distribution.min <= margin else low
    high = distribution.max if distribution.max - high <= margin else high
    magnitude = max(abs(low), abs(high)) or 1
    if not low <= high or is_extreme(low, high):
        return None
    bin_count = np.clip(2 * np.sqrt(distribution.count), 8, _MAX_BINS)
    width = _round_up_width(max((high - low or magnitude) / bin_count, 1e-13 * magnitude))
    is_integer = distribution.squares is None and bool((distribution.lows % 1 == 0).all())
    if is_integer and magnitude < 1e13:
        width = 1 if high - low <= _MAX_BINS else np.ceil(width)
    steps = np.floor(low / width) + np.arange(-1, np.floor(high / width) - np.floor(low / width) + 3)
    # Rounded, so that 0.3 is not below the edge 3 * 0.1.
    edges = np.array([float(f"{edge:.15g}") for edge in steps * width])
    ranks = distribution.count_below(edges)
    first, last = np.searchsorted(edges, [low, high], "right")
    edges, ranks = edges[max(first - 1, 0) : last + 1], ranks[max(first - 1, 0) : last + 1]
    return {
        "edges": edges,
        "counts": np.diff(ranks),
        "below": ranks[0],
        "above": distribution.count - ranks[-1],
        "is_whole": is_integer,
    }


def is_extreme(low: float, high: float) -> bool:
    return not 1 / _MAX_MAGNITUDE < (max(abs(low), abs(high)) or 1) < _MAX_MAGNITUDE


def _round_up_width(width: float) -> float:
    unit = 10 ** np.floor(np.log10(width))
    return float(next((unit * factor for factor in (1, 2, 2.5, 5) if unit * factor >= width), unit * 10))


def summarize_dates(distribution: Distribution, type_: Type) -> ReportData:
    """Return row counts per UTC calendar period. `distribution` is in days for dates, otherwise in microseconds."""
    dtype = "datetime64[D]" if type_ == "date" else "datetime64[us]"
    timestamps = np.array([distribution.min, distribution.quantile(0.5), distribution.max]).astype(dtype)
    periods = list(_PERIODS)[3:] if type_ == "date" else list(_PERIODS)
    for period in periods:
        start, end = timestamps[[0, -1]].astype(f"datetime64[{period}]")
        if (count := int((end - start).astype(int)) + 1) <= _MAX_PERIODS:
            break
    step = -(-count // _MAX_PERIODS)  # above 1 only for years
    edges = start + np.arange(0, count + step, step).astype(f"timedelta64[{period}]")
    display_dtype = "datetime64[D]" if type_ == "date" else "datetime64[s]"
    first, median, last = (str(x).replace("T", " ") for x in timestamps.astype(display_dtype))
    return {
        "is_exact": distribution.squares is None,
        "first": first,
        "median": median,
        "last": last,
        "period": _PERIODS[period] if step == 1 else f"{step} years",
        "starts": edges[:-1].astype(display_dtype).astype(str),
        "counts": np.diff(distribution.count_below(edges.astype(dtype).astype(float))),
    }
