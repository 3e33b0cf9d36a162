"""Delta tables, catalog tables, SQL queries and DataFrames."""

import re
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.engine.delta_snapshot import DeltaSnapshot
from lakeprep.engine.direct_io import find_path_blocker, format_storage_error
from lakeprep.engine.sql import add_error_context, quote_name
from lakeprep.engine.types import DataFrame, SparkSession
from lakeprep.errors import DataError, RecipeError
from lakeprep.sources.reader_types import ReadRequest, ReadResult
from lakeprep.sources.readers.parquet_schemas import get_spark_compatible_type
from lakeprep.sources.readers.typed import read_typed
from lakeprep.sources.time_zone import use_time_zone

_ROW_FILTER_ERROR = re.compile(r"(?i)row.(filter|level.security)|column.mask")


def read_delta(request: ReadRequest, table: str) -> ReadResult:
    """`table` is an SQL identifier."""
    spark, version = request.engine.spark, request.source.version
    with add_error_context(request.config_path):
        if version is None:
            version = spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1").collect()[0]["version"]
        dataframe = spark.sql(f"SELECT * FROM {table} VERSION AS OF {version}")
    return read_typed(request, dataframe, {"format": "delta", "version": version}, is_snapshot=True)


def read_delta_path(request: ReadRequest, path: str) -> ReadResult:
    """Resolve the snapshot with delta-rs where possible, and otherwise with Spark's Delta reader."""
    engine, snapshot = request.engine, None
    if not engine.has_feature("delta_connector"):
        snapshot = _open_snapshot(request, path)
    elif not (blocker := find_path_blocker(engine, path)):
        try:
            blocker = (snapshot := _open_snapshot(request, path)).parquet_blocker
        except Exception as error:  # Spark may have other credentials, and otherwise it names the cause
            blocker = f"delta-rs cannot read the log ({format_storage_error(error)})"
        snapshot = None if blocker else snapshot
    if not snapshot:
        return replace(read_delta(request, f"delta.{quote_name(path)}"), fetch_blocker=blocker)
    blocker = request.find_fetch_blocker(next(iter(snapshot.partition_values), path))
    fetchable = () if blocker else set(snapshot.schema.names) - set(snapshot.partition_columns)
    version = {"format": "delta", "version": snapshot.version}
    with add_error_context(request.config_path):  # a file of an old version may have been vacuumed
        dataframe = engine.read_delta(snapshot)
    return replace(read_typed(request, dataframe, version, True, fetchable), fetch_blocker=blocker)


def _open_snapshot(request: ReadRequest, path: str) -> DeltaSnapshot:
    snapshot, version = DeltaSnapshot(path.rstrip("/")), request.source.version
    if version is not None and version > snapshot.version:
        raise RecipeError(f"{request.config_path}: version {version} is above the latest, {snapshot.version}.")
    return snapshot if version is None else DeltaSnapshot(snapshot.path, version)


def read_table(request: ReadRequest, table: str) -> ReadResult:
    spark = request.engine.spark
    with add_error_context(request.config_path):
        # The last row for a key takes precedence, so a column named Type or Provider is harmless.
        details = {row[0]: row[1] for row in spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()}
    if details.get("Provider", "").lower() == "delta" and details.get("Type") in (None, "MANAGED", "EXTERNAL"):
        try:
            return read_delta(request, table)
        except Exception as error:
            # Unity Catalog rejects history and time travel under a row filter, so the table is staged like a view.
            if not _ROW_FILTER_ERROR.search(str(error)):
                raise
    reject_version(request)
    return read_typed(request, spark.table(table), {"table": table}, is_snapshot=False)


def read_query(request: ReadRequest, query: str) -> ReadResult:
    with use_time_zone(request.engine.spark, request.time_zone):  # until the rows are staged
        with add_error_context(request.config_path):
            # As a subquery, a DDL or DML statement fails to parse.
            dataframe = request.engine.spark.sql(f"SELECT * FROM (\n{query.strip().rstrip(';')}\n)")
            dataframe.schema  # noqa: B018 (Spark Connect analyzes lazily)
        return read_typed(request, dataframe, {"format": "query"}, is_snapshot=False)


def read_dataframe(request: ReadRequest, dataframe: Any) -> ReadResult:
    if not hasattr(type(dataframe), "sparkSession"):
        dataframe = _create_dataframe(request, dataframe)
    return read_typed(request, dataframe, {"format": "dataframe"}, is_snapshot=False)


def reject_version(request: ReadRequest) -> None:
    if request.source.version is not None:
        raise RecipeError(f"{request.config_path}: only a Delta table has versions. Remove version.")


def _create_dataframe(request: ReadRequest, dataframe: Any) -> DataFrame:
    """Convert a pandas, Polars or Arrow table. Arrow keeps nullable integers, and reads NaN in text as null."""
    from pyspark.sql.pandas.types import from_arrow_schema

    try:
        is_pandas = hasattr(dataframe, "iloc")
        # Polars' C stream has string views, which Spark cannot read inside a list or a struct.
        convert = getattr(type(dataframe), "to_arrow", pa.table)
        table = pa.Table.from_pandas(dataframe, preserve_index=False) if is_pandas else convert(dataframe)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise DataError(f"{request.config_path}: {error}. Give each column one type and a unique name.") from None
    table = table.cast(pa.schema([(name, _get_spark_type(table[name])) for name in table.column_names]), safe=False)
    spark: SparkSession = request.engine.spark
    if table.num_rows and not spark.version.startswith("3."):
        return spark.createDataFrame(table)
    rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    return spark.createDataFrame(rows, from_arrow_schema(table.schema))


def _get_spark_type(column: pa.ChunkedArray) -> pa.DataType:
    if pa.types.is_unsigned_integer(column.type) and (pc.max(column).as_py() or 0) < 2**63:
        return pa.int64()
    return get_spark_compatible_type(column.type)
