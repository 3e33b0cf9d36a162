"""The stage that fits the steps on the training rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from lakeprep.columns import ARITHMETIC, Column, Value
from lakeprep.core.values import ColumnFormat
from lakeprep.errors import format_list, require_columns
from lakeprep.execution.batch_source import BatchSource, CachingBatchSource
from lakeprep.fitted.state import OutputColumn, State, infer_schema, remove_dead_operations
from lakeprep.pipeline.balance.balancer import request_balance_statistics
from lakeprep.pipeline.integration.input_table import InputTable
from lakeprep.pipeline.integration.source_set import Sources
from lakeprep.pipeline.state_reuse import build_replay_steps
from lakeprep.recipe.schema import Recipe
from lakeprep.recipe.steps import Preset, expand_steps
from lakeprep.stats.request import Request
from lakeprep.steps import Table, planner

RequestSource = Callable[[Table], Iterable[Request[Any]]]


@dataclass(frozen=True)
class StepPlan:
    recipe: Recipe
    inputs: dict[str, ColumnFormat]
    steps: planner.LabeledSteps
    table: Table  # before any step


@dataclass(frozen=True)
class FitResult:
    state: State
    table: Table  # after the steps
    passes: list[str]  # for each pass, the step that required it
    batches: BatchSource
    input_statistics: dict[Any, Any]
    output_statistics: dict[Any, Any]


def plan_steps(
    sources: Sources,
    input_table: InputTable,
    reused_state: State | None = None,
    order_labels: Callable[[Column, list[Value]], list[Value]] | None = None,
) -> StepPlan:
    """Expand the recipe's steps, or replay those of `reused_state`, and check their column names."""
    recipe, inputs = sources.recipe, input_table.inputs
    if reused_state:
        require_columns("reuse", reused_state.inputs, inputs)
        inputs = reused_state.inputs
    table = Table(infer_schema(inputs, ()), recipe.target, recipe.identifier_columns, sources.read_lookup_rows)
    table.private_columns = recipe.private_columns
    table.aggregates = frozenset(x for join in input_table.joins if not join.copied_columns for x in join.added_columns)
    table.order_labels = order_labels or table.order_labels
    steps = build_replay_steps(reused_state) if reused_state else list(expand_steps(recipe.steps))
    if recipe.encode_target and not reused_state:
        steps = planner.add_target_step(steps, table)
    planner.check_names(steps, table)
    return StepPlan(recipe, inputs, steps, table)


def fit_steps(
    plan: StepPlan,
    batches: BatchSource,
    training_row_count: int,
    run_id: str,
    request_inputs: RequestSource = lambda table: (),
    request_outputs: RequestSource = lambda table: (),
) -> FitResult:
    """Fit `plan`. The same passes compute the statistics requested before and after the steps."""
    recipe, input_columns = plan.recipe, plan.table.columns
    table = replace(plan.table, columns=dict(input_columns))

    def request_final_statistics(final_table: Table) -> Iterator[Request[Any]]:
        yield from request_outputs(final_table)
        yield from request_balance_statistics(recipe.balance, final_table) if recipe.balance else ()

    if not recipe.balance:  # balancing transforms other rows, so a cache would save nothing
        batches = CachingBatchSource(**vars(batches), table=table)
    input_collector = planner.StatisticsCollector(request_statistics=request_inputs)
    output_collector = planner.StatisticsCollector(request_statistics=request_final_statistics)
    steps = [("inputs", input_collector), *plan.steps, ("balance" if recipe.balance else "report", output_collector)]
    fit = planner.fit_operations(steps, table, batches.compute_statistics, training_row_count)
    outputs = planner.build_outputs(fit, input_columns, recipe.key, recipe.split.group)
    if any(isinstance(step, Preset) and step.kind != "categorical" for step in recipe.steps):
        table.notes += _describe_unusable_features(table, outputs)
    state = State(run_id=run_id, inputs=plan.inputs, operations=remove_dead_operations(fit.operations), outputs=outputs)
    return FitResult(state, table, fit.passes, batches, input_collector.results, output_collector.results)


def _describe_unusable_features(table: Table, outputs: list[OutputColumn]) -> list[str]:
    features = [(output.name, table.columns[output.column]) for output in outputs if output.role == "feature"]
    problems = {
        "are not numeric": [name for name, column in features if column.type not in ARITHMETIC],
        "can be missing": [name for name, column in features if column.type in ARITHMETIC and not column.complete],
    }
    return [
        f"After the preset, these features {x}: {format_list(names, 20)}." for x, names in problems.items() if names
    ]
