"""Requests a run's statistics for drift and the report, and builds the report from the results."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from typing import Any

from lakeprep.analysis.drift import Drift, DriftMonitor
from lakeprep.analysis.report import report_data
from lakeprep.analysis.report.numeric import ReportData
from lakeprep.analysis.report.page import Report
from lakeprep.analysis.report.step_results import StepResults, request_prepared_statistics
from lakeprep.analysis.report.table_profile import ProfileRequest, add_cardinality_aliases, request_cardinality
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.streams import Changes
from lakeprep.fitted.state import State, infer_schema
from lakeprep.pipeline.fitter import FitResult
from lakeprep.recipe.report import ReportOptions
from lakeprep.recipe.schema import Recipe
from lakeprep.stats.columns import Cardinality
from lakeprep.stats.request import Request
from lakeprep.steps import Table
from lakeprep.steps.feature_selection import DropColumns

_MAX_REPORTED_STRATA = 50


@dataclass(frozen=True)
class RunProfile:
    recipe: Recipe
    fit: FitResult
    profile_request: ProfileRequest
    state: State  # with its drift baseline
    drift: Drift | None

    def build_report(self, summary: dict[str, Any], changes: Changes, path: str, is_published: bool) -> Report:
        recipe, fit = self.recipe, self.fit
        with report_data.ignore_float_errors():
            profile = self.profile_request.attach_results(fit.input_statistics)
            results = StepResults(profile, fit.state, fit.table.columns, fit.output_statistics, changes)
            data = report_data.summarize_table(profile, recipe.base_source, summary["notes"])
            data["columns"] = results.add_column_outcomes(data["columns"], recipe.secrets)
            data["relations"]["target"] += results.measure_derived_relations()
            data["relations"]["target"].sort(key=lambda relation: -relation["strength"])
            data["run"] = _summarize_run(summary) | {"is_published": is_published, "steps": results.summarize_steps()}
            if profile.hidden.keys() & {stratum.column for stratum in recipe.split.stratify}:
                data["run"]["strata"] = []
            data["drift"] = self.drift and asdict(self.drift.redact_columns(profile.hidden))
            return Report.from_data(report_data.serialize_report(data, recipe.secrets), path)


class RunProfiler:
    """The constructor validates the column names in the recipe's `drift` and `report` options."""

    def __init__(self, recipe: Recipe, inputs: dict[str, ColumnFormat], previous: State | None) -> None:
        self._recipe, columns = recipe, infer_schema(inputs, ())
        options = recipe.report if isinstance(recipe.report, ReportOptions) else ReportOptions()
        self._request = ProfileRequest(columns, recipe.target, recipe.identifier_columns, options)
        unused = _find_non_feature_columns(recipe).difference(recipe.drift.exclude if recipe.drift else ())
        monitored = [column for name, column in columns.items() if name not in unused]
        self._monitor = DriftMonitor(monitored, previous, recipe.drift) if recipe.report or recipe.drift else None

    def request_input_statistics(self, table: Table) -> Iterator[Request[Any]]:
        for request in self._monitor.requests if self._monitor else ():
            yield request_cardinality(table.columns[request.column]) if isinstance(request, Cardinality) else request
        if self._recipe.report:
            yield from replace(self._request, expected_row_count=table.row_count).request_statistics()

    def request_output_statistics(self, table: Table) -> Iterator[Request[Any]]:
        if self._recipe.report:
            yield from request_prepared_statistics(replace(self._request, expected_row_count=table.row_count), table)

    def profile_run(self, fit: FitResult) -> RunProfile:
        state, drift = fit.state, None
        dropped = frozenset(state.get_dropped_inputs())
        request = replace(self._request, expected_row_count=fit.table.row_count, dropped=dropped)
        if self._monitor:
            private = dropped | self._recipe.hidden_columns
            drift = self._monitor.measure_drift(state, fit.input_statistics)
            drift = drift and drift.redact_columns(private)
            state = self._monitor.add_baseline(state, add_cardinality_aliases(fit.input_statistics), private)
        return RunProfile(self._recipe, fit, request, state, drift)


def _find_non_feature_columns(recipe: Recipe) -> set[str]:
    """Return columns that need no drift statistics. Ids are the most expensive, and are often dropped first."""
    leading = list(takewhile(lambda step: isinstance(step, DropColumns), recipe.steps))
    dropped = {name for step in leading for name in step.get_named_columns() if name not in step.exclude}
    referenced = {name for step in recipe.steps for name in getattr(step, "get_named_columns", list)()}
    return dropped.union(recipe.identifier_columns - referenced, filter(None, [recipe.target]))


def _summarize_run(summary: ReportData) -> ReportData:
    """Store names from the data as values, never as keys, because secrets are redacted only in values."""
    row_counts, balance = summary["rows"], summary["balance"]
    return {
        **{name: summary[name] for name in ("run_id", "output", "joins", "snapshots")},
        **{name: row_counts.get(name) for name in ("read", "duplicates", "added", "published")},
        "set_aside": [{"reason": reason, "rows": count} for reason, count in row_counts["set_aside"].items()],
        "features": len(summary["features"]),
        "checks": summary["checks"] or None,
        "splits": [{"name": name, "rows": None, **split} for name, split in summary["splits"].items()],
        "strata": summary["strata"][:_MAX_REPORTED_STRATA],
        "balance": _summarize_balance(balance) if balance else None,
    }


def _summarize_balance(balance: ReportData) -> ReportData:
    weights = balance.get("weights") or {}
    classes = [
        {"value": name, "before": count, "after": balance["after"].get(name, 0), "weight": weights.get(name)}
        for name, count in balance["before"].items()
    ]
    return {"method": balance["method"], "classes": classes}
