"""Applies a source's options to its rows."""

from functools import partial

from lakeprep.columns import INTERNAL_COLUMN_PREFIX
from lakeprep.engine.dataframes import SOURCE_FILTERED_REASON, add_columns, get_user_columns
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import require_columns
from lakeprep.fitted.backends.spark_inputs import convert_to_utc
from lakeprep.pipeline.integration.dedupe import DedupeResult, deduplicate_rows
from lakeprep.sources.reader_types import ReadRequest
from lakeprep.sources.row_sql import add_computed_columns, apply_filter
from lakeprep.sources.time_zone import evaluate_in_time_zone


def apply_source_options(request: ReadRequest, dataframe: DataFrame) -> DataFrame:
    """Apply the source's `compute`, `where` and `columns`, in that order."""
    source, config_path = request.source, request.config_path

    def apply_sql(rows: DataFrame) -> DataFrame:
        rows = add_computed_columns(rows, source.compute, f"{config_path}.compute")
        if naive_columns := [name for name, spark_type in rows.dtypes if spark_type == "timestamp_ntz"]:
            rows = add_columns(rows, {x: convert_to_utc(quote_name(x), "timestamp_ntz") for x in naive_columns})
        return apply_filter(rows, source.where, SOURCE_FILTERED_REASON, f"{config_path}.where")

    if source.compute or source.where:
        dataframe = evaluate_in_time_zone(request.context, request.time_zone, partial(apply_sql, dataframe))
    else:
        dataframe = apply_sql(dataframe)
    if not source.columns:
        return dataframe
    require_columns(f"{config_path}.columns", source.columns, get_user_columns(dataframe))
    internal_columns = (name for name in dataframe.columns if name.startswith(INTERNAL_COLUMN_PREFIX))
    return dataframe.selectExpr(*map(quote_name, source.columns), *internal_columns)


def deduplicate_source(request: ReadRequest, dataframe: DataFrame) -> DedupeResult:
    source, scratch, prefix = request.source, request.context.scratch, f"{request.config_path}."
    row_count = dataframe.count() if source.key else 0
    return deduplicate_rows(dataframe, row_count, source.key, source.dedupe, scratch, prefix, request.private_columns)
