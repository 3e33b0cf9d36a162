"""Reads, deduplicates, joins and filters the sources. Rejected rows get a reject reason and are not dropped."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from lakeprep.columns import DATETIME
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.dataframes import FILTERED_REASON, get_user_columns, reject_rows
from lakeprep.engine.keys import build_any_missing_sql
from lakeprep.engine.types import DataFrame
from lakeprep.errors import RecipeError, require_columns
from lakeprep.execution.parquet_reader import ParquetProjection
from lakeprep.pipeline.integration.base_rows import build_base_rows
from lakeprep.pipeline.integration.deferred_columns import DeferredColumns
from lakeprep.pipeline.integration.joins import Joiner, JoinResult
from lakeprep.pipeline.integration.labels import finish_label
from lakeprep.pipeline.integration.snapshots import SnapshotCounts
from lakeprep.pipeline.integration.source_set import Sources, infer_column_formats
from lakeprep.recipe.schema import Recipe
from lakeprep.recipe.tokens import find_words
from lakeprep.sources.row_sql import add_computed_columns, apply_filter
from lakeprep.sources.time_zone import evaluate_in_time_zone


@dataclass(frozen=True)
class InputTable:
    dataframe: DataFrame
    inputs: dict[str, ColumnFormat]
    base_columns: list[str]
    read_count: int
    duplicate_count: int
    joins: list[JoinResult]  # the label is the last
    projection: ParquetProjection
    deferred: DeferredColumns | None  # if a large join left out columns
    snapshots: SnapshotCounts | None
    labels_complete_until: datetime | None
    notes: list[str]


def _reject_future_aggregates(sources: Sources, index: int) -> None:
    """If rows have a time, an aggregate over all time would give them values from their future."""
    recipe, spec = sources.recipe, sources.recipe.joins[index]
    time_options = {
        "snapshots": recipe.snapshots and recipe.snapshots.column,
        "label": recipe.label and (recipe.label.as_of.left or "COLUMN"),
        "split.method time": recipe.split.column,
    }
    option, row_time = next(((name, column) for name, column in time_options.items() if column), ("", ""))
    if not option or not spec.aggregate or spec.as_of or spec.include_future:
        return
    columns = infer_column_formats(sources.get_dataframe(spec.source), {}) | sources.get_column_formats(spec.source)
    # If the row's time is joined to a time column, only rows with that same time are aggregated.
    time_columns = [name for name, column_format in columns.items() if column_format.type in DATETIME]
    if time_columns and spec.by.get(row_time) not in time_columns:
        raise RecipeError(
            f"joins[{index}] ({spec.source}): with {option}, aggregate without as_of includes rows "
            f"from each row's future. Add as_of: {{left: {row_time}, right: {time_columns[0]}}}, or set "
            "include_future: true if that is intended."
        )


def build_input_table(sources: Sources, max_row_count: int | None = None) -> InputTable:
    recipe, base = sources.recipe, build_base_rows(sources, max_row_count)
    dataframe, formats = base.dataframe, sources.get_column_formats(recipe.base_source)
    base_columns, computed = get_user_columns(dataframe), {name.lower() for name in recipe.compute}
    joiner = Joiner(sources, base_columns)
    for index, spec in enumerate(recipe.joins):
        _reject_future_aggregates(sources, index)
        dataframe, source_formats = joiner.join_next_source(dataframe), sources.get_column_formats(spec.source)
        copied = joiner.results[-1].copied_columns
        formats |= {new: source_formats[old] for new, old in copied.items() if old in source_formats}
    evaluate_sql, complete_until = partial(evaluate_in_time_zone, sources.context, recipe.timezone), None
    if recipe.compute:
        dataframe = evaluate_sql(partial(add_computed_columns, dataframe, recipe.compute, "compute"))
    if label := recipe.label:
        if label.name.lower() in map(str.lower, dataframe.columns):
            raise RecipeError(f'label.name: there already is a column "{label.name}". Choose another name.')
        dataframe, complete_until = finish_label(sources, joiner.join_next_source(dataframe), label)
    if recipe.where:
        dataframe = evaluate_sql(partial(apply_filter, dataframe, recipe.where, FILTERED_REASON, "where"))
    if recipe.target:
        require_columns("target", [recipe.target], get_user_columns(dataframe))
        is_missing = build_any_missing_sql([recipe.target], dict(dataframe.dtypes))
        dataframe = reject_rows(dataframe, {f'the target "{recipe.target}" is missing': is_missing})
    dataframe, notes = _remove_future_column(recipe, dataframe)
    modified = computed | ({recipe.label.name.lower()} if recipe.label else set())
    projection = joiner.projection.select_columns([x for x in get_user_columns(dataframe) if x.lower() not in modified])
    projection = replace(projection, deferred=deferred.names) if (deferred := joiner.deferred) else projection
    inputs = infer_column_formats(dataframe, {x: value for x, value in formats.items() if x.lower() not in computed})
    counts = base.read_count, base.duplicate_count
    return InputTable(
        dataframe,
        inputs,
        base_columns,
        *counts,
        joiner.results,
        projection,
        deferred,
        base.snapshots,
        complete_until,
        notes,
    )


def _remove_future_column(recipe: Recipe, dataframe: DataFrame) -> tuple[DataFrame, list[str]]:
    """`active_until` is after every snapshot of its row, so it is no feature unless the recipe asks for it."""
    if not (name := recipe.snapshots and recipe.snapshots.active_until):
        return dataframe, []
    roles = recipe.model_dump(mode="json", include={"steps", "key", "split", "target"}, exclude_unset=True)
    if name.lower() in find_words(roles):
        return dataframe, []
    return dataframe.drop(name), [f'snapshots: "{name}" is not a feature, because it is in each row\'s future.']
