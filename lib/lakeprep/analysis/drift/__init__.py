"""Measures drift of each feature's input column from the training rows of a previous run."""

from collections.abc import Iterable
from typing import Any

from lakeprep.analysis.drift import baseline
from lakeprep.analysis.drift.bin_counts import request_bin_counts
from lakeprep.analysis.drift.comparison import Bin, ColumnDrift, Drift, compare_histograms
from lakeprep.columns import Column
from lakeprep.errors import require_columns
from lakeprep.fitted.state import State
from lakeprep.recipe.drift import DriftLimits
from lakeprep.stats.request import Request
from lakeprep.steps import Answers

__all__ = ["Bin", "ColumnDrift", "Drift", "DriftMonitor"]


class DriftMonitor:
    """Compares the raw `columns` with the baseline of the `previous` state, and builds the next baseline.

    The constructor validates `limits.exclude`, so call it before fitting. In the methods, `results` maps
    each of `requests` to its result on the raw rows, before any step.
    """

    def __init__(self, columns: Iterable[Column], previous: State | None, limits: DriftLimits | None = None) -> None:
        self._columns = {column.name: column for column in columns}
        self._previous, self._limits = previous, limits or DriftLimits()
        require_columns("drift.exclude", self._limits.exclude, self._columns)
        self.comparison_requests = request_bin_counts(previous, self._columns) if previous else []

    @property
    def requests(self) -> list[Request[Any]]:
        """Requests for `add_baseline` and `measure_drift`. The latter needs only `comparison_requests`."""
        return [*baseline.request_baseline_statistics(self._columns.values()), *self.comparison_requests]

    def add_baseline(self, state: State, results: Answers, hidden: frozenset[str] = frozenset()) -> State:
        columns = [self._columns[name] for name in _get_feature_inputs(state) if name in self._columns]
        return state.model_copy(update={"baseline": baseline.build_histograms(columns, results, hidden)})

    def measure_drift(self, state: State, results: Answers) -> Drift | None:
        """Return the drift of the feature inputs of `state`, or None without a previous baseline."""
        if not self._previous or self._previous.baseline is None:
            return None
        inputs = _get_feature_inputs(state)
        counts = {request.column: results[request] for request in self.comparison_requests if request.column in inputs}
        not_compared = [name for name in inputs if name not in counts]
        return compare_histograms(self._previous.run_id, self._previous.baseline, counts, not_compared, self._limits)


def _get_feature_inputs(state: State) -> dict[str, Any]:
    return state.select_outputs([output for output in state.outputs if output.role == "feature"]).inputs
