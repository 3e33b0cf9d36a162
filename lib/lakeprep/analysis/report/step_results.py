"""Report data for a run's steps: fitted parameters, change counts and statistics of the prepared columns."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lakeprep.analysis.report.numeric import ReportData, summarize_numbers
from lakeprep.analysis.report.relations import measure_target_relations
from lakeprep.analysis.report.table_profile import ProfileRequest, TableProfile, convert_sample_to_pandas
from lakeprep.columns import INTERNAL_COLUMN_PREFIX, NUMERIC, Column
from lakeprep.engine.streams import Changes
from lakeprep.fitted.model import Fitted
from lakeprep.fitted.operations.structural import Drop
from lakeprep.fitted.state import State
from lakeprep.recipe.secrets import Secrets
from lakeprep.stats.columns import Numbers
from lakeprep.stats.description import CentralMoments
from lakeprep.stats.request import Request
from lakeprep.stats.samples import Sample
from lakeprep.steps import Table

_MAX_REPORTED_VALUES = 6
_PUBLIC_PARAMETERS = ("reason", "method", "term count", "dimensions", "variance fraction")  # they reveal no value
_MAX_DERIVED_COLUMNS = 50  # that are compared with the target


def request_prepared_statistics(request: ProfileRequest, table: Table) -> Iterator[Request[Any]]:
    """Yield requests for the prepared numeric columns. Results propagated through the steps need no extra pass."""
    numbers = [name for name, x in table.columns.items() if x.type in NUMERIC and name not in table.identifiers]
    yield from map(Numbers, numbers)
    yield from (CentralMoments(name) for name in numbers if name not in request.columns)
    if sample_request := _request_derived_sample(request, table.columns):
        yield sample_request


def _request_derived_sample(request: ProfileRequest, columns: dict[str, Column]) -> Sample | None:
    derived = [name for name, column in columns.items() if column.type in NUMERIC and name not in request.columns]
    if not derived or request.target is None:
        return None
    if columns[request.target].type == "text":
        return replace(
            request.sample_request, as_numbers=tuple(derived[:_MAX_DERIVED_COLUMNS]), as_values=(request.target,)
        )
    return replace(request.sample_request, as_numbers=(*derived[:_MAX_DERIVED_COLUMNS], request.target), as_values=())


@dataclass(frozen=True)
class StepResults:
    profile: TableProfile
    state: State
    columns: dict[str, Column]  # after the last step
    results: dict[Any, Any]  # of `request_prepared_statistics`
    changes: Changes  # empty if the run ended before they were counted

    @cached_property
    def _origins(self) -> dict[str, str]:
        return self.state.find_origins()

    def _is_hidden(self, name: str) -> bool:
        return self._origins.get(name) in self.profile.hidden

    def _is_name_reportable(self, name: str) -> bool:
        """The name of a one-hot column contains a value, which may be hidden."""
        return name in self.state.inputs or not (self._is_hidden(name) or name.startswith(INTERNAL_COLUMN_PREFIX))

    @cached_property
    def _used_columns(self) -> set[str]:
        """The features and the inputs that they depend on."""
        features = [output for output in self.state.outputs if output.role == "feature"]
        return {*self.state.select_outputs(features).inputs, *(output.column for output in features)}

    def add_column_outcomes(self, columns: list[ReportData], secrets: Secrets) -> list[ReportData]:
        """Return `columns` with their outputs and prepared statistics, followed by the derived numeric columns."""
        output_names = defaultdict(list)
        for output in self.state.outputs:
            # Redaction cannot detect a secret in a one-hot column's name after the name is sanitized.
            if self._is_name_reportable(output.column) and secrets.redact_value(output.column) == output.column:
                output_names[self._origins[output.column]].append(output.name)
        drop_reasons = {x.column: x.reason for x in self.state.operations if isinstance(x, Drop)}
        outcomes = []
        for column in columns:
            name = column["name"]
            outcome: ReportData = {"becomes": output_names[name], "dropped": drop_reasons.get(name)}
            outcome |= {"is_used": name in self._used_columns, "after": self._summarize_prepared(name)}
            outcomes.append(column | outcome)
        for name in self.columns:
            if name not in self.profile.columns and (prepared := self._summarize_prepared(name)):
                outcomes.append(self._describe_derived(name, prepared))
        return outcomes

    def _summarize_prepared(self, name: str) -> ReportData | None:
        is_number = name in self.columns and self.columns[name].type in NUMERIC
        if not is_number or name in self.profile.identifiers or self._is_hidden(name):
            return None
        distribution = self.results[Numbers(name)]
        is_changed = distribution is not self.profile.results.get(Numbers(name))
        if not distribution.count or not is_changed:
            return None
        counts = {"count": distribution.count, "missing": distribution.missing}
        return counts | summarize_numbers(distribution, self.results.get(CentralMoments(name)))

    def _describe_derived(self, name: str, prepared: ReportData) -> ReportData:
        return {
            "name": name,
            "type": self.columns[name].type,
            "role": "made",
            "count": prepared["count"],
            "missing": prepared["missing"],
            "distinct": None,
            "distinct_is_exact": False,
            "hidden": None,
            "after": prepared,
        }

    def measure_derived_relations(self) -> list[ReportData]:
        """Return target relations of derived columns, which can leak the target even if their inputs do not."""
        if not (request := _request_derived_sample(self.profile, self.columns)):
            return []
        names = filter(self._is_name_reportable, (*request.as_numbers, *request.as_values))
        sample = convert_sample_to_pandas(self.results[request], names)
        return measure_target_relations(sample, self.columns, self.profile.target)

    def summarize_steps(self) -> list[ReportData]:
        """Return an entry per step and column. Changes are counted in every split."""
        parameters: dict[tuple[str, str], list[ReportData]] = defaultdict(list)
        for step, column, _, name, value in Fitted(self.state).describe().itertuples(index=False):
            if step != "output" and INTERNAL_COLUMN_PREFIX not in str(value):
                parameters[step, column].append({"name": name, "value": _truncate_value(value)})
        changes, entries = defaultdict(list), defaultdict(list)
        for (step, column, kind), row_count in (+self.changes).items():
            changes[step, column].append({"change": kind, "rows": row_count})
        for step, column in parameters | changes:
            if self._is_name_reportable(column):
                values = parameters[step, column]
                visible = [x for x in values if x["name"] in _PUBLIC_PARAMETERS or not self._is_hidden(column)]
                entry = {"column": column, "learned": visible[:_MAX_REPORTED_VALUES], "changes": changes[step, column]}
                entries[step].append(entry | {"more": len(values) - len(entry["learned"])})
        order = dict.fromkeys(operation.step for operation in self.state.operations)
        return [{"step": step, "columns": entries[step]} for step in order]


def _truncate_value(value: Any) -> Any:
    if isinstance(value, list) and len(value) > 2 * _MAX_REPORTED_VALUES:
        return [*value[: 2 * _MAX_REPORTED_VALUES], "…"]
    return value
