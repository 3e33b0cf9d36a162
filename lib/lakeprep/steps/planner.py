"""Fits steps in order, batching their requests to minimize passes over the training rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from lakeprep.columns import MAX_COLUMNS, Column, sanitize_names
from lakeprep.errors import DataError, RecipeError, suggest_name
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.structural import Drop, RowFilter
from lakeprep.fitted.state import OutputColumn
from lakeprep.stats.request import Request
from lakeprep.steps import Step, Table
from lakeprep.steps.base import SelectingStep
from lakeprep.steps.encoding import EncodeTarget, Ordinal

# Computes requests on the training rows after the given operations. One call is one pass.
StatisticsFunction = Callable[[list[Operation], list[Request[Any]]], list[Any]]
LabeledSteps = list[tuple[str, Step]]

TARGET_STEP = "target"  # the label of the step that encodes the target
_COLUMNS_PER_PASS = 256  # their statistics must fit in a worker's memory
_CELLS_PER_PASS = 8_000_000  # fewer rows give smaller statistics, so more columns fit


@dataclass
class PlannerResult:
    table: Table
    operations: list[Operation] = field(default_factory=list)
    passes: list[str] = field(default_factory=list)  # per pass, the label of the step that triggered it


class StatisticsCollector(Step):
    """A step with no operations. Its requests are batched with other steps', and it stores all cached results."""

    name = "observe"

    request_statistics: Callable[[Table], Iterable[Request[Any]]]
    results: dict[Any, Any] = {}

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        return self.request_statistics(table)

    def fit(self, table: Table, answers: Any) -> Iterable[Operation]:
        self.results.update(answers)
        return ()


def add_target_step(steps: LabeledSteps, table: Table) -> LabeledSteps:
    """Prepend the target encoding step, unless an `ordinal` step names the target."""
    is_ordered = any(isinstance(step, Ordinal) and table.target in step.get_named_columns() for _, step in steps)
    return steps if is_ordered else [(TARGET_STEP, EncodeTarget()), *steps]


def check_names(steps: LabeledSteps, table: Table) -> None:
    """Reject unknown column names before the first pass, up to the first step that adds columns."""
    problems = []
    for label, step in steps:
        excluded = step.exclude if isinstance(step, SelectingStep) else []
        problems += [
            f'{label}: there is no column "{name}". {suggest_name(name, table.columns)}'
            for name in (*step.get_named_columns(), *excluded)
            if name not in table.columns
        ]
        if step.adds_columns:
            break
    if problems:
        raise RecipeError("\n".join(problems))


def fit_operations(
    steps: LabeledSteps, table: Table, compute_statistics: StatisticsFunction, row_count: int
) -> PlannerResult:
    result, cache, table.row_count = PlannerResult(table), _ResultCache(), row_count
    table.find_answer = lambda request: cache.results[request] if cache.resolve_request(request) else None
    for index, (label, step) in enumerate(steps):
        with _prefix_errors(label):
            while uncached := [request for request in step.needs(table) if not cache.resolve_request(request)]:
                later = _prefetch_requests(steps[index + 1 :], table)
                prefetched = [request for request in later if request not in cache.results]
                _run_passes(list(dict.fromkeys(uncached + prefetched)), cache, result, compute_statistics, label)
                for request in uncached:
                    cache.resolve_request(request)
            operations = list(step.fit(table, cache.results))
        for operation in operations:
            operation.update_schema(table.columns)
            cache.propagate_results(operation)
            cause = f"dropped by {label}: {operation.reason}" if isinstance(operation, Drop) else f"replaced by {label}"
            table.removal_reasons.update({name: cause for name in operation.writes if name not in table.columns})
            result.operations.append(operation.model_copy(update={"step": label}))
        if len(table.columns) > MAX_COLUMNS:
            raise RecipeError(f"{label}: the step yields {len(table.columns):,} columns; the limit is {MAX_COLUMNS:,}.")
    return result


def build_outputs(
    result: PlannerResult, inputs: dict[str, Column], key: list[str], group: list[str]
) -> list[OutputColumn]:
    """Return the identifier, target and feature columns, in that order, with sanitized names."""
    table = result.table
    identifiers = [(name, inputs[name], "key" if name in key else "group") for name in dict.fromkeys(key + group)]
    target = [(table.target, table.columns[table.target], "target")] if table.target else []
    features = [
        (table.new_name(f"{name}_feature") if name in table.identifiers else name, column, "feature")
        for name, column in table.columns.items()
        if name != table.target and not (name in table.identifiers and column is inputs[name])
    ]
    entries = [*identifiers, *target, *features]
    sanitized = sanitize_names(name for name, _, _ in entries)
    return [OutputColumn(name=sanitized[name], column=x.name, type=x.type, role=role) for name, x, role in entries]


def _prefetch_requests(steps: LabeledSteps, table: Table) -> Iterator[Request[Any]]:
    """Yield the requests of later `steps` for the current columns. Most results are still valid when needed."""
    for _, step in steps:
        with suppress(RecipeError):  # raised again when that step is fitted
            yield from step.needs(replace(table, is_lookahead=True))


def _run_passes(
    requests: list[Request[Any]],
    cache: _ResultCache,
    result: PlannerResult,
    compute_statistics: StatisticsFunction,
    label: str,
) -> None:
    requested = set(requests)
    max_columns = max(_COLUMNS_PER_PASS, _CELLS_PER_PASS // max(result.table.row_count, 1))
    pending = {request: request for request in requests if request.get_superset_request() not in requested}
    while pending:
        follow_ups = {}
        for batch in _batch_requests(list(pending), max_columns):
            statistics = compute_statistics(result.operations, [pending[request] for request in batch])
            result.passes.append(label)
            if not statistics:
                raise DataError("no training rows are left to fit on. Relax the steps that reject rows.")
            for request, statistic in zip(batch, statistics, strict=True):
                is_first = pending[request] is request
                refined = statistic if is_first else request.refine_result(cache.results[request], statistic)
                cache.add_result(request, refined)
                if follow_up := request.get_follow_up(refined):
                    follow_ups[request] = follow_up
        pending = follow_ups


def _batch_requests(requests: list[Request[Any]], max_columns: int) -> Iterator[list[Request[Any]]]:
    """Yield evenly sized batches of at most `max_columns` columns, keeping a column's requests together."""
    by_column = defaultdict(list)
    for request in requests:
        by_column[(*request.values, *request.numbers)[0]].append(request)
    groups = list(by_column.values())
    batch_count = -(-len(groups) // max_columns)
    for index in range(batch_count):
        part = groups[index * len(groups) // batch_count : (index + 1) * len(groups) // batch_count]
        yield [request for group in part for request in group]


class _ResultCache:
    """Results that are valid for the table after the operations fitted so far."""

    def __init__(self) -> None:
        self.results: dict[Any, Any] = {}
        self._requests_by_column: dict[str, set[Request[Any]]] = defaultdict(set)

    def add_result(self, request: Request[Any], result: Any) -> None:
        self.results[request] = result
        for column in (*request.numbers, *request.values):
            self._requests_by_column[column].add(request)

    def resolve_request(self, request: Request[Any]) -> bool:
        """Return whether `request` is cached, copying the result of its superset request if needed."""
        if request not in self.results and request.get_superset_request() in self.results:
            self.add_result(request, self.results[request.get_superset_request()])
        return request in self.results

    def propagate_results(self, operation: Operation) -> None:
        if isinstance(operation, RowFilter):
            self.results.clear()
        for column in operation.writes:
            for request in self._requests_by_column[column]:
                if request in self.results:
                    propagated = request.propagate_result(operation, self.results.pop(request))
                    if propagated is not None:
                        self.results[request] = propagated


@contextmanager
def _prefix_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (RecipeError, DataError) as error:
        raise type(error)("\n".join(f"{label}: {line}" for line in str(error).splitlines())) from None
