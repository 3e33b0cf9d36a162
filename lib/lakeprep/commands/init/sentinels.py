"""Detects numeric missing-value codes, such as -200 or 9999, from a column's distribution."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from lakeprep.columns import NUMERIC, format_level
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.numeric import Nullify
from lakeprep.stats.columns import Numbers
from lakeprep.stats.distribution import Distribution
from lakeprep.stats.request import Request
from lakeprep.steps import Answers, Step, Table

_MAX_SENTINELS = 3  # at each end of a column
_MIN_OTHER_VALUES = 8  # with fewer, a distant value may be another category
_MAX_SPIKE_FRACTION = 0.3


@dataclass(frozen=True)
class Sentinels:
    values: tuple[float, ...]
    min_valid: float | None
    max_valid: float | None

    def format_values(self) -> str:
        return ", ".join(map(format_level, self.values))


def find_sentinels(distribution: Distribution) -> Sentinels | None:
    """A sentinel is a round, repeated extreme that lies far from all other values."""
    low_count, high_count = (_count_sentinels(distribution, is_low) for is_low in (True, False))
    if not low_count and not high_count:
        return None
    lows, highs, end = distribution.lows, distribution.highs, len(distribution.lows) - high_count
    min_valid = max_valid = None
    if low_count:
        is_sign_change = highs[low_count - 1] < 0 <= lows[low_count]
        min_valid = 0 if is_sign_change else round((highs[low_count - 1] + lows[low_count]) / 2)
    if high_count:
        max_valid = round((highs[end - 1] + lows[end]) / 2)
    return Sentinels((*lows[:low_count].tolist(), *lows[end:].tolist()), min_valid, max_valid)


def _count_sentinels(distribution: Distribution, is_low: bool) -> int:
    bin_count = len(distribution.lows)
    ranks = np.arange(bin_count) if is_low else np.arange(bin_count)[::-1]  # from the end that `is_low` selects
    for count in range(min(_MAX_SENTINELS, bin_count - 2), 0, -1):
        extremes, others = distribution.select_bins(ranks < count), distribution.select_bins(ranks >= count)
        if _is_sentinel_set(extremes, _remove_opposite_extreme(others, is_low), is_low):
            return count
    return 0


def _remove_opposite_extreme(values: Distribution, is_low: bool) -> Distribution:
    """The opposite end may hold a sentinel too, which must not count as the column's range."""
    extreme = values.max if is_low else values.min
    return values.select_bins(values.lows != extreme) if _is_nines(extreme) and len(values.lows) > 2 else values


def _is_nines(value: float) -> bool:
    """Whether `value` has the form of -99, 9998 or 999.9."""
    digits = f"{abs(value):.15g}".replace(".", "")
    return len(digits) > 1 and set(digits[:-1]) == {"9"} and digits[-1] in "789"


def _is_sentinel_set(extremes: Distribution, others: Distribution, is_low: bool) -> bool:
    is_all_nines = all(map(_is_nines, extremes.lows))
    is_round = is_all_nines or not (extremes.lows % 1).any()
    if not is_round or (extremes.lows != extremes.highs).any() or not extremes.lows.all():
        return False  # zero is nearly always a real value
    if extremes.counts.min() < (1 if is_all_nines else 3):
        return False
    distance = others.min - extremes.max if is_low else extremes.min - others.max
    span = others.max - others.min
    if len(others.lows) < _MIN_OTHER_VALUES:
        return distance >= 10 * span and (is_all_nines or extremes.max < 0)
    if not is_low:  # a long upper tail is common, so more evidence is needed
        return distance >= (span / 2 if is_all_nines else 2 * span)
    if not extremes.max < 0 <= others.min:
        return distance >= span and extremes.max < 0
    is_spike = 5 * others.counts[0] <= extremes.counts.min() and extremes.count <= _MAX_SPIKE_FRACTION * others.count
    return is_spike or distance >= (others.quantile(0.75) - others.quantile(0.25)) / 2 > 0 or distance >= span


class NullifySentinels(Step):
    """Replaces sentinels with null in every numeric column, so that later steps see only valid values."""

    name = "nullify_sentinels"

    sentinels: dict[str, Sentinels] = {}

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        return [Numbers(name) for name, column in table.columns.items() if column.type in NUMERIC]

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        for name, column in table.columns.items():
            is_eligible = column.type in NUMERIC and name not in table.identifiers
            if is_eligible and (sentinels := find_sentinels(answers[Numbers(name)])):
                self.sentinels[name] = sentinels
                yield Nullify(column=name, low=sentinels.min_valid, high=sentinels.max_valid)
