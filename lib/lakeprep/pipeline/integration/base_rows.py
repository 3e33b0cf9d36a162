"""Reads the base source, deduplicates it and expands it into snapshots."""

from typing import NamedTuple

from lakeprep.columns import MAX_COLUMNS
from lakeprep.engine.dataframes import get_user_columns
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError, RecipeError
from lakeprep.pipeline.integration.dedupe import deduplicate_rows
from lakeprep.pipeline.integration.snapshots import SnapshotCounts, expand_snapshots
from lakeprep.pipeline.integration.source_set import Sources

_MIN_SAMPLED_ENTITIES = 50


class BaseRows(NamedTuple):
    dataframe: DataFrame
    read_count: int
    duplicate_count: int
    snapshots: SnapshotCounts | None


def build_base_rows(sources: Sources, max_row_count: int | None = None) -> BaseRows:
    recipe, base, snapshots = sources.recipe, sources.recipe.base_source, sources.recipe.snapshots
    dataframe = sources.get_dataframe(base)
    if max_row_count is not None:
        time_count = snapshots.time_count if snapshots else 1
        dataframe = dataframe.limit(max(max_row_count // time_count, _MIN_SAMPLED_ENTITIES))
    if (count := len(get_user_columns(dataframe))) > MAX_COLUMNS:
        raise RecipeError(f"sources.{base}: it has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Set `columns`.")
    if not (read_count := dataframe.count()):
        raise DataError(f"sources.{base}: it has no rows. Check its path, and the job that writes it.")
    key = [name for name in recipe.key if not snapshots or name != snapshots.column]
    unique = deduplicate_rows(
        dataframe, read_count, key, recipe.dedupe, sources.context.scratch, "", recipe.private_columns
    )
    until_format = sources.get_column_formats(base).get(snapshots.active_until or "") if snapshots else None
    if snapshots and until_format and until_format.empty:  # no entity has ended yet, so the column has no type
        snapshots = snapshots.model_copy(update={"active_until": None})
    dataframe, counts = expand_snapshots(unique.dataframe, snapshots) if snapshots else (unique.dataframe, None)
    return BaseRows(dataframe, read_count, unique.duplicate_count, counts)
