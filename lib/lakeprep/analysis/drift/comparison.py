"""Computes PSI, unseen categories and missing fractions from baseline and current bin counts."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lakeprep.analysis.drift.bin_counts import BinCounts
from lakeprep.analysis.drift.bins import format_bin_labels
from lakeprep.core.privacy import PERSONAL_VALUE
from lakeprep.errors import DataError
from lakeprep.fitted.state import BaselineHistogram
from lakeprep.recipe.drift import DriftLimits

_MIN_BIN_FRACTION = 1e-4  # lower bound that keeps the logarithm of an empty bin finite
_MAX_LEVEL_BINS = 20  # rarer levels are merged: sampling noise inflates the PSI of many small bins
_MODERATE_PSI, _LARGE_PSI = 0.1, 0.25
_MAX_REPORTED_BREACHES = 10

Severity = Literal["stable", "too few rows to tell", "moderate", "large"]


@dataclass(frozen=True)
class Bin:
    label: str
    before: float  # fraction of all rows
    now: float


@dataclass(frozen=True)
class ColumnDrift:
    column: str
    psi: float
    reading: Severity
    missing_before: float
    missing_now: float
    unseen: float | None  # fraction of rows; None unless the baseline lists every category
    unseen_values: list[str]  # the 5 most frequent
    bins: list[Bin]  # non-empty bins, including the bin of missing values


@dataclass(frozen=True)
class Drift:
    against: str  # id of the run whose training rows are the baseline
    rows_before: int
    rows: int
    columns: list[ColumnDrift]  # by descending PSI
    not_compared: list[str]  # inputs that are new, or whose type changed
    breaches: list[str]  # a message per column and exceeded limit

    def redact_columns(self, hidden: Collection[str]) -> Drift:
        """Return the drift without the bins and categories of the `hidden` columns."""

        def redact_breach(breach: str) -> str:
            return next((f'"{x}" is past a limit.' for x in hidden if breach.startswith(f'"{x}"')), breach)

        columns = [replace(x, bins=[], unseen_values=[]) if x.column in hidden else x for x in self.columns]
        return replace(self, columns=columns, breaches=list(map(redact_breach, self.breaches)))

    def require_within_limits(self) -> None:
        if self.breaches:
            omitted_count = len(self.breaches) - _MAX_REPORTED_BREACHES
            lines = [*self.breaches[:_MAX_REPORTED_BREACHES], *[f"And {omitted_count:,} more."] * (omitted_count > 0)]
            raise DataError(
                f"drift: the rows differ too much from the training rows of run {self.against}.\n"
                + "".join(f"  {line}\n" for line in lines)
                + "Check the source. If the change is real, raise the limit or exclude the column."
            )


def compare_histograms(
    baseline_run_id: str,
    baseline: dict[str, BaselineHistogram],
    current: dict[str, BinCounts],
    not_compared: list[str],
    limits: DriftLimits,
) -> Drift:
    columns = [_compare_column(name, baseline[name], counts) for name, counts in current.items()]
    columns.sort(key=lambda drift: -drift.psi)
    breaches = [text for x in columns if x.column not in limits.exclude for text in _describe_breaches(x, limits)]
    name = next(iter(current), None)
    row_counts = (0, 0) if name is None else (_count_rows(baseline[name]), _count_rows(current[name]))
    return Drift(baseline_run_id, *row_counts, columns, not_compared, breaches)


def _count_rows(column: BaselineHistogram | BinCounts) -> int:
    return int(sum(column.counts)) + column.missing


def _compare_column(name: str, baseline: BaselineHistogram, current: BinCounts) -> ColumnDrift:
    counts = np.array([baseline.counts, current.counts])
    labels, unseen, unseen_values = format_bin_labels(baseline.edges or ()), None, []
    if baseline.levels is not None:
        level_count = min(len(baseline.levels), _MAX_LEVEL_BINS)
        labels = [*map(str, baseline.levels[:level_count]), "(other)", "(unseen)"]
        unseen_counts = counts[:, -1] * (baseline.counts[-1] == 0)
        other_counts = counts[:, level_count:].sum(axis=1) - unseen_counts
        counts = np.column_stack([counts[:, :level_count], other_counts, unseen_counts])
        if baseline.counts[-1] == 0:
            unseen, unseen_values = int(unseen_counts[1]) / _count_rows(current), _find_unseen_examples(current)
    counts = np.column_stack([counts, [baseline.missing, current.missing]])
    fractions = counts / counts.sum(axis=1, keepdims=True)
    before, now = np.maximum(fractions, _MIN_BIN_FRACTION)
    psi = float((now - before) @ np.log(now / before))
    bins = [Bin(label, *pair) for label, pair in zip([*labels, "(missing)"], fractions.T.tolist(), strict=True)]
    non_empty_bins = [bin_ for bin_ in bins if bin_.before or bin_.now]
    severity = _classify_severity(psi, counts)
    return ColumnDrift(name, psi, severity, bins[-1].before, bins[-1].now, unseen, unseen_values, non_empty_bins)


def _find_unseen_examples(current: BinCounts) -> list[str]:
    if not current.unlisted or not (counts := current.unlisted.counts):
        return []
    ranked = sorted(counts, key=lambda value: (-counts[value], value))
    return [str(value)[:100] for value in ranked if not PERSONAL_VALUE.match(str(value))][:5]


def _classify_severity(psi: float, counts: np.ndarray) -> Severity:
    if psi < _MODERATE_PSI:
        return "stable"
    from scipy.stats import chi2_contingency

    # A small sample can have a high PSI by chance, which Pearson's chi-squared test detects.
    if chi2_contingency(counts[:, counts.any(axis=0)], correction=False).pvalue > 0.001:
        return "too few rows to tell"
    return "moderate" if psi < _LARGE_PSI else "large"


def _describe_breaches(drift: ColumnDrift, limits: DriftLimits) -> Iterator[str]:
    name = f'"{drift.column}"'
    if limits.max_psi is not None and drift.psi > limits.max_psi:
        most_changed = max(drift.bins, key=lambda bin_: abs(bin_.now - bin_.before))
        caveat = " So few rows can differ this much by chance." * (drift.reading == "too few rows to tell")
        yield (
            f"{name} has a PSI of {drift.psi:.3g}, and max_psi is {limits.max_psi:g}: "
            f'"{most_changed.label}" went from {most_changed.before:.1%} to {most_changed.now:.1%} of the rows.{caveat}'
        )
    if limits.max_unseen is not None and (drift.unseen or 0) > limits.max_unseen:
        example = f' such as "{drift.unseen_values[0]}"' if drift.unseen_values else ""
        yield (
            f"{name} has unseen categories{example} in {100 * (drift.unseen or 0):.3g}% of the rows, "
            f"and max_unseen is {limits.max_unseen:g}."
        )
    change = abs(drift.missing_now - drift.missing_before)
    if limits.max_missing_change is not None and change > limits.max_missing_change + 1e-12:
        yield (
            f"{name} went from {drift.missing_before:.1%} to {drift.missing_now:.1%} missing, "
            f"and max_missing_change is {limits.max_missing_change:g}."
        )
