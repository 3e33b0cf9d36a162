"""Transforms new rows with a stored fitted state, into a Delta table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lakeprep.commands.feature_table import FeatureTable, parse_drift_limits
from lakeprep.commands.load import load
from lakeprep.core.paths import has_overlap, resolve_path
from lakeprep.core.values import IdentifierRole
from lakeprep.engine.dataframes import IS_KEPT_SQL, get_user_columns
from lakeprep.engine.sql import collect_aggregates
from lakeprep.engine.types import SparkSession
from lakeprep.errors import DataError, RecipeError
from lakeprep.execution.batch_source import BatchSource
from lakeprep.fitted.model import Fitted
from lakeprep.pipeline.integration.single_source import open_source, parse_source
from lakeprep.session import get_session


def apply(
    fitted: Fitted | str | os.PathLike[str],
    rows: Any,
    output: str | os.PathLike[str],
    spark: SparkSession | None = None,
    append: bool = False,
    options: Mapping[str, Any] | None = None,
    drift: Mapping[str, Any] | bool = True,
) -> dict[str, Any]:
    """Transform `rows`, any recipe source with additional `options`, into the table `output`. Every row is kept.

    `drift` takes the same limits as in a recipe, or False to skip the pass that measures drift.
    """
    limits = parse_drift_limits(drift)
    source = parse_source(rows, {**(options or {}), "max_misfits": 0})
    if source.where or source.key or source.columns:
        raise RecipeError("apply keeps every row, so its input takes no where, key or columns.")
    path = resolve_path(os.fspath(output), Path.cwd()).rstrip("/")
    if any(has_overlap(input_path, path) for input_path in source.path or []):
        raise RecipeError(f'output "{path}" overlaps the input path. Set output to a separate directory.')
    spark = spark or get_session()
    fitted = fitted if isinstance(fitted, Fitted) else load(fitted, spark)
    table = FeatureTable(spark, path, fitted, append, limits)
    input_formats = fitted.state.select_outputs(fitted.state.outputs).inputs
    keys = (column.column for column in fitted.state.outputs if column.is_identifier and column.type == "integer")
    roles: dict[str, IdentifierRole] = dict.fromkeys(keys, "key")
    with open_source(
        source,
        spark,
        f"{path}/_scratch",
        input_formats,
        only_previous_columns=True,
        identifiers=roles,
        is_direct=not table.blocker,
        with_row_location=True,
    ) as handle:
        dataframe = handle.dataframe
        state = fitted.select_state(get_user_columns(dataframe), keep=True)
        row_count, invalid_count = collect_aggregates(dataframe, ["count(*)", f"count_if(NOT {IS_KEPT_SQL})"])
        if invalid_count:
            raise DataError(f"input: {invalid_count:,} rows cannot be parsed with the training types. Correct them.")
        batches = BatchSource(handle.context, dataframe, state.inputs, handle.projection, None, row_count)
        return table.write_rows(batches, state, handle.secrets)
