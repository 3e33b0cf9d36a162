"""Builds rows from a recipe's raw sources, and transforms them with the published fitted state."""

import os
from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from lakeprep.columns import REJECT_REASON_COLUMN
from lakeprep.commands.feature_table import FeatureTable, parse_drift_limits
from lakeprep.core.paths import has_overlap, resolve_path
from lakeprep.engine.dataframes import IS_KEPT_SQL, aggregate_rows
from lakeprep.engine.types import SparkSession
from lakeprep.errors import DataError, RecipeError, format_list
from lakeprep.execution.batch_source import BatchSource
from lakeprep.execution.context import open_temporary_context
from lakeprep.fitted.model import Fitted
from lakeprep.pipeline.integration.input_table import InputTable, build_input_table
from lakeprep.pipeline.integration.join_columns import format_join_path
from lakeprep.pipeline.integration.source_set import read_sources
from lakeprep.pipeline.series.recipe_diff import RecipeDiff
from lakeprep.recipe.reader import RecipeLike, list_output_paths, read_recipe
from lakeprep.recipe.schema import Recipe
from lakeprep.recipe.times import parse_timestamp
from lakeprep.recipe.tokens import find_words
from lakeprep.session import get_session
from lakeprep.storage.output import Store
from lakeprep.storage.run_records import RunRecord


def featurize(
    recipe: RecipeLike,
    destination: str | os.PathLike[str],
    at: str | date | None = None,
    spark: SparkSession | None = None,
    params: Mapping[str, Any] | None = None,
    append: bool = False,
    drift: Mapping[str, Any] | bool = True,
    raw: bool = False,
) -> dict[str, Any]:
    """Write the features of every entity that is active `at` a time (default: now) to the table `destination`.

    A recipe without `snapshots` or `as_of.at` takes no `at`, since its rows have their own times. `append` and
    `drift` are as for `apply`. With `raw`, the table has the key and `fitted.inputs`, as they are before the steps.
    """
    recipe, limits = read_recipe(recipe, params), parse_drift_limits(drift)
    path = resolve_path(os.fspath(destination), Path.cwd()).rstrip("/")
    with recipe.secrets.redact_errors():
        _reject_destination_overlap(recipe, path)
        time = _resolve_time(recipe, at)
        scoring_recipe, notes = _build_scoring_recipe(recipe, time)
        spark = spark or get_session()
        published = _require_published_run(Store(spark, recipe.output), recipe)
        table = FeatureTable(spark, path, fitted := Fitted(published.state), append, limits)
        with open_temporary_context(spark, f"{path}/_scratch", not table.blocker) as context:
            rows = build_input_table(read_sources(context, scoring_recipe, published))
            state = fitted.select_state(rows.inputs.keys() - {recipe.target}, keep=True)
            row_count, rejected_counts, unmatched_indices = _count_rows(rows)
            notes += [_explain_unmatched_join(recipe, rows, index) for index in unmatched_indices]
            batches = BatchSource(
                context, rows.dataframe.where(IS_KEPT_SQL), state.inputs, rows.projection, None, row_count
            )
            summary = table.write_rows(batches, state, recipe.secrets, raw)
    counts = {"read": rows.read_count, "duplicates": rows.duplicate_count, "set_aside": rejected_counts}
    return summary | dict(recipe.secrets.redact_value(counts)) | {"at": time and time.isoformat(), "notes": notes}


def _reject_destination_overlap(recipe: Recipe, path: str) -> None:
    parts = (part for source in recipe.sources.values() for part in source.stack or [source])
    if any(has_overlap(x, path) for x in (*list_output_paths(recipe), *(x for part in parts for x in part.path or []))):
        raise RecipeError(f'destination "{path}" overlaps a source or the recipe\'s output. Use a separate directory.')


def _resolve_time(recipe: Recipe, at: str | date | None) -> datetime | None:
    if recipe.snapshots or any(join.as_of and join.as_of.at for join in recipe.joins):
        try:
            return datetime.now(UTC).replace(microsecond=0) if at is None else parse_timestamp(at)
        except ValueError as error:
            raise RecipeError(f"--at: {error}.") from None
    if at is not None:
        raise RecipeError(
            "--at: the recipe has no snapshots, so each row has its own time. Remove --at, or add snapshots."
        )
    return None


def _build_scoring_recipe(recipe: Recipe, time: datetime | None) -> tuple[Recipe, list[str]]:
    """Return `recipe` for the single `time` and without its target, and notes."""
    changes: dict[str, Any] = {"label": None, "target": None}
    if recipe.snapshots:
        changes["snapshots"] = recipe.snapshots.model_copy(update={"start": time, "end": time})
    else:
        changes["joins"] = [
            x.model_copy(update={"as_of": x.as_of.model_copy(update={"at": time})}) if x.as_of and x.as_of.at else x
            for x in recipe.joins
        ]
    if recipe.target and recipe.target.lower() in find_words(recipe.where):
        note = f'where was not applied, because it uses the target "{recipe.target}".'
        return recipe.model_copy(update=changes | {"where": None}), [note]
    return recipe.model_copy(update=changes), []


def _require_published_run(store: Store, recipe: Recipe) -> RunRecord:
    if not (published := store.get_published_run()):
        raise RecipeError(f"There is nothing published at {store.data.name}. Run the recipe first.")
    if changed := RecipeDiff(published.recipe, recipe).find_changed_features():
        raise RecipeError(
            f"{format_list(changed)} changed since run {published.run_id}, so the features would not match its fitted "
            "values. Run the recipe first, or use the recipe as it was for that run."
        )
    return published


def _count_rows(rows: InputTable) -> tuple[int, dict[str, int], list[int]]:
    """Return the number of kept rows, that of the others by reason, and the indices of the joins without a match."""
    totals = ["count(*)", *(f"count_if({join.matched_column})" for join in rows.joins)]
    groups = aggregate_rows(rows.dataframe, [REJECT_REASON_COLUMN], totals).collect()
    counts = {group[0]: group[1] for group in groups}
    if not (row_count := counts.pop(None, 0)):
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in counts.items())
        raise DataError(f"Every row was rejected ({reasons}). Check --at, the base source and the recipe's where.")
    return row_count, counts, [index for index in range(len(rows.joins)) if not any(x[2 + index] for x in groups)]


def _explain_unmatched_join(recipe: Recipe, rows: InputTable, index: int) -> str:
    """Return a note for windows, which may all be empty at one time. Any other join must match, as in a run."""
    spec = recipe.joins[index]
    if not spec.aggregate or not all(aggregate.window for aggregate in spec.aggregate.values()):
        raise DataError(rows.joins[index].no_match_message)
    return f"{format_join_path(index, spec)}: every window is empty. Check --at, and that the source is up to date."
