"""A dry run on the first rows, which writes nothing."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lakeprep.columns import INTERNAL_COLUMN_PREFIX
from lakeprep.engine.dataframes import IS_KEPT_SQL
from lakeprep.engine.types import SparkSession
from lakeprep.execution.batch_source import BatchSource
from lakeprep.execution.context import create_context
from lakeprep.fitted.operations.structural import Drop
from lakeprep.fitted.state import State
from lakeprep.pipeline.fitter import fit_steps, plan_steps
from lakeprep.pipeline.integration.base_rows import build_base_rows
from lakeprep.pipeline.integration.input_table import build_input_table
from lakeprep.pipeline.integration.source_set import read_sources
from lakeprep.pipeline.split.splitter import Splitter
from lakeprep.pipeline.validation.validator import Validator
from lakeprep.recipe.reader import RecipeLike, read_recipe
from lakeprep.session import get_session
from lakeprep.steps import planner
from lakeprep.storage.output import Store

_SAMPLE_ROW_COUNT = 10_000


@dataclass(frozen=True)
class ColumnPlan:
    name: str
    type: str
    steps: list[str]
    outputs: list[str]
    dropped: str | None


@dataclass(frozen=True)
class Plan:
    rows: int  # in the sample
    steps: list[str]
    columns: list[ColumnPlan]
    passes: list[str]  # for each pass over the training rows, the step that requires it
    notes: list[str]
    snapshots: dict[str, int] | None  # of the whole base table


def plan(recipe: RecipeLike, spark: SparkSession | None = None, params: Mapping[str, Any] | None = None) -> Plan:
    """Return each column's steps, fitted on a sample. Data-dependent steps may differ on the full input."""
    recipe = read_recipe(recipe, params)
    with recipe.secrets.redact_errors():
        Validator(recipe.expectations)
        store = Store(spark or get_session(), recipe.output)
        context = create_context(store.engine.spark, is_dry_run=True)
        published, snapshots = store.get_published_run(), None
        if recipe.snapshots:  # counted on the whole base table, not on a sample
            snapshots = build_base_rows(read_sources(create_context(store.engine.spark), recipe, published)).snapshots
        sources = read_sources(context, recipe, published)
        input_table = build_input_table(sources, _SAMPLE_ROW_COUNT)
        step_plan = plan_steps(sources, input_table)
        hashed = Splitter(recipe, store, context.scratch).add_key_hash(input_table.dataframe, input_table.base_columns)
        rows = hashed.dataframe.where(IS_KEPT_SQL)
        row_count = input_table.snapshots.row_count if input_table.snapshots else input_table.read_count
        fit = fit_steps(
            step_plan, BatchSource(context, rows, input_table.inputs, row_count=row_count), row_count, "plan"
        )
    notes = [*(note for loaded in sources.read_results.values() for note in loaded.notes), *fit.table.notes]
    step_names = {label: step.name for label, step in step_plan.steps if label != planner.TARGET_STEP}
    columns, counts = _plan_columns(fit.state, step_names), snapshots.to_summary() if snapshots else None
    return Plan(row_count, list(step_names), columns, fit.passes, notes + input_table.notes, counts)


def _plan_columns(state: State, step_names: dict[str, str]) -> list[ColumnPlan]:
    """Return a plan per input column. A derived column is listed under its origin, unless it has several."""
    origins = state.find_origins()
    steps: dict[str, list[str]] = {name: [] for name in state.inputs}
    dropped = {}
    for operation in state.operations:
        if isinstance(operation, Drop):
            dropped[operation.column] = operation.reason
        for name in operation.writes:
            if not name.startswith(INTERNAL_COLUMN_PREFIX):
                steps.setdefault(origins[name], []).append(step_names.get(operation.step, operation.step))
    outputs = defaultdict(list)
    for output in state.outputs:
        label = output.name if output.role == "feature" else f"{output.name} ({output.role})"
        outputs[origins[output.column]].append(label)
    types = {name: column_format.type for name, column_format in state.inputs.items()}
    return [
        ColumnPlan(name, types.get(name, "derived"), list(dict.fromkeys(applied)), outputs[name], dropped.get(name))
        for name, applied in steps.items()
    ]
