"""Rebuilds a run's rows as they were before the steps."""

import atexit
from contextlib import ExitStack
from typing import Any

from lakeprep.columns import SPLIT_COLUMN
from lakeprep.engine.dataframes import IS_KEPT_SQL
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError
from lakeprep.execution.batch_source import BatchSource
from lakeprep.execution.context import open_temporary_context
from lakeprep.fitted.state import State
from lakeprep.pipeline.integration.input_table import build_input_table
from lakeprep.pipeline.integration.source_set import read_sources
from lakeprep.pipeline.split.splitter import IS_TRAIN_SQL, Splitter
from lakeprep.recipe.schema import Recipe
from lakeprep.recipe.sources import Source
from lakeprep.storage.output import Store


def pin_source_versions(recipe: Recipe, summary: dict[str, Any]) -> Recipe:
    """Return `recipe` with its Delta sources at the versions that the run of `summary` read."""

    def pin_source(source: Source, recorded: dict[str, Any]) -> Source:
        if not source.stack:
            return source.model_copy(update={"version": recorded["version"]}) if "version" in recorded else source
        versions = recorded.get("stack") or [recorded] * len(source.stack)
        return source.model_copy(update={"stack": list(map(pin_source, source.stack, versions))})

    recorded = summary["sources"]
    sources = {name: pin_source(x, recorded.get(name, {}).get("version", {})) for name, x in recipe.sources.items()}
    return recipe.model_copy(update={"sources": sources})


def build_raw_rows(recipe: Recipe, store: Store, run_id: str, state: State) -> dict[str, DataFrame]:
    """Return the rows of each split. Their scratch files last until the process exits."""
    record = store.get_run(run_id)
    assert record
    summary, stack = record.parsed_summary, ExitStack()
    atexit.register(stack.close)
    with recipe.secrets.redact_errors():
        context = stack.enter_context(open_temporary_context(store.engine.spark))
        table = build_input_table(read_sources(context, pin_source_versions(recipe, summary), record))
        splits = Splitter(recipe, store, context.scratch, record).assign_splits(table.dataframe, table.base_columns)
        recorded_counts = summary["rows"]["read"], summary["rows"]["duplicates"]
        if splits.new_row_count or (table.read_count, table.duplicate_count) != recorded_counts:
            raise DataError(f"raw: the sources have changed since run {run_id}. Run the recipe again.")
        batches = BatchSource(context, splits.dataframe.where(IS_KEPT_SQL), state.inputs, is_train_sql=IS_TRAIN_SQL)
        rows, _ = batches.filter_rows(state.operations)
    names = list(map(quote_name, table.inputs))
    return {name: rows.where(f"{SPLIT_COLUMN} = {index}").select(*names) for index, name in enumerate(splits.names)}
