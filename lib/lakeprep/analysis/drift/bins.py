"""Equal-frequency bins for a numeric column, and their labels."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from lakeprep.fitted.state import BaselineHistogram
from lakeprep.stats.distribution import Distribution


def build_quantile_histogram(distribution: Distribution, bin_count: int) -> BaselineHistogram:
    """Return about `bin_count` quantile bins. Edges align with the bins of `distribution`, so counts are exact."""
    lows, highs, cumulative_counts = distribution.lows, distribution.highs, np.cumsum(distribution.counts)
    indices = np.unique(np.searchsorted(cumulative_counts, np.arange(1, bin_count) * distribution.count / bin_count))
    # A value frequent enough to fill a bin is isolated, or drift to smaller values would go undetected.
    is_frequent = (lows == highs)[indices] & (distribution.counts[indices] * bin_count >= distribution.count)
    edges = np.union1d(highs[indices], np.nextafter(lows[indices[is_frequent]], -np.inf))
    ranks = np.concatenate([[0], cumulative_counts])[np.searchsorted(highs, edges, "right")]
    counts = np.diff(ranks, prepend=0, append=distribution.count)
    return BaselineHistogram(edges=edges.tolist(), counts=counts.tolist(), missing=distribution.missing)


def format_bin_edge(number: float) -> str:
    """Return 6 significant digits, or all integer digits so that distinct years and ids stay distinct."""
    return f"{number:.0f}" if 1e5 <= abs(number) < 1e16 else f"{number:.6g}"


def format_bin_labels(edges: tuple[float, ...], format_edge: Callable[[float], str] = format_bin_edge) -> list[str]:
    if not edges:
        return ["(present)"]
    # Two edges that are adjacent floats isolate the upper value in a single-value bin.
    isolated = {low: high for low, high in pairwise(edges) if math.nextafter(low, math.inf) == high}

    def format_label(low: float | None, high: float) -> str:
        if low in isolated:
            return format_edge(high)
        upper_bound = f"under {format_edge(isolated[high])}" if high in isolated else f"up to {format_edge(high)}"
        return upper_bound if low is None else f"over {format_edge(low)}, {upper_bound}"

    return [*map(format_label, (None, *edges), edges), f"over {format_edge(edges[-1])}"]
