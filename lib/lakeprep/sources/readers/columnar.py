"""Reads Parquet and ORC as a snapshot of the file list. Opening them reads only footers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import pyarrow as pa

from lakeprep.core.paths import escape_glob
from lakeprep.core.values import is_padded
from lakeprep.engine.base import get_engine
from lakeprep.engine.types import DataFrame, SparkSession, StructType
from lakeprep.sources.reader_types import ReadRequest, ReadResult
from lakeprep.sources.readers.listing import SourceFile
from lakeprep.sources.readers.parquet_schemas import (
    build_files_error,
    build_read_schema,
    convert_times,
    group_by_schema,
)
from lakeprep.sources.readers.partition_columns import read_with_partition_columns
from lakeprep.sources.readers.stack import stack_parts
from lakeprep.sources.readers.typed import read_typed
from lakeprep.sources.text.identifiers import choose_identifier_type, find_notations
from lakeprep.sources.text.type_counts import NUMBERS, classify_value

_INVALID_FILES_ERROR = re.compile(
    r"\[(?:CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE|PARQUET_TYPE_ILLEGAL|COLUMN_ALREADY_EXISTS|UNABLE_TO_INFER_SCHEMA"
    r"|CONFLICTING_\w+|UNSUPPORTED_TIME_TYPE|PARQUET_TYPE_NOT_\w+)\] (.*)"
    r"|(\S+ is not a Parquet file)|(Malformed ORC file \S+)"
)


def read_columnar(request: ReadRequest, format_: str, files: list[SourceFile]) -> ReadResult:
    if format_ == "orc":
        request.engine.require_feature("orc", request.config_path, "on ORC files")
    version = {"format": format_, "files": len(files)}
    parts, labels = [], []
    # One probe covers the files of one bucket or disk.
    origins = {re.sub(r"^(\w+://[^/]*)?.*", r"\1", file.path): file.path for file in files}
    blockers = map(request.find_fetch_blocker, origins.values()) if format_ == "parquet" else ["the format is ORC"]
    blocker = next(filter(None, blockers), None)
    # Spark discovers partition columns under one base path at a time.
    for root, group in groupby(files, lambda file: file.root if file.partition_values else None):
        for dataframe, schema_files, converted in _open_files(request, format_, list(group), root):
            not_stored = {name.lower() for file in schema_files for name in file.partition_values}
            fetchable = {name for name in dataframe.columns if name.lower() not in not_stored} - converted
            result = read_typed(request, dataframe, version, True, () if blocker else fetchable)
            parts.append(replace(result, fetch_blocker=blocker))
            labels.append(schema_files[0].path.removeprefix("file:"))
    return parts[0] if len(parts) == 1 else stack_parts(request, parts, version, labels)


def _open_files(
    request: ReadRequest, format_: str, files: list[SourceFile], root: str | None
) -> Iterator[tuple[DataFrame, list[SourceFile], set[str]]]:
    """Yield a DataFrame for each group of files with one schema, its files, and the columns it converted."""
    spark, has_inference = request.engine.spark, request.engine.has_feature("parquet_inference")
    # Spark would read zip=01234 as 1234. Months and days, such as 01, are numbers.
    text_columns = {name for file in files for name, x in file.partition_values.items() if is_padded(x) and len(x) > 2}
    text_columns |= _find_text_partition_columns(request, files)
    if has_inference:
        try:
            dataframe = _open_on_spark(spark, format_, files, root, text_columns)
        except Exception as error:
            if not (match := _INVALID_FILES_ERROR.search(str(error))):
                raise
            if format_ != "parquet" or "CONFLICTING_" in match[0]:
                raise build_files_error(request, match[match.lastindex or 0]) from None
        else:
            yield dataframe, files, set()
            return
    for schema, schema_files in group_by_schema(request, files):
        read_schema = build_read_schema(request, schema, schema_files[0])
        if not has_inference:
            dataframe = read_with_partition_columns(spark, schema_files, read_schema, text_columns)
        else:
            dataframe = _open_on_spark(spark, format_, schema_files, root, text_columns, read_schema)
        converted = {field.name for field in schema if pa.types.is_temporal(field.type)}
        yield convert_times(dataframe, schema), schema_files, converted


def _find_text_partition_columns(request: ReadRequest, files: list[SourceFile]) -> set[str]:
    """Return the identifiers among the name=value directories whose values only text keeps distinct."""
    values = defaultdict(set)
    for file in files:
        for name, value in file.partition_values.items():
            if name in request.identifiers and classify_value(value) in NUMBERS and not is_padded(value):
                values[name].add(value)
    notations = {name: find_notations(pa.array(list(texts)), ".") for name, texts in values.items()}
    return {name for name, x in notations.items() if choose_identifier_type(x, request.identifiers[name]) == "text"}


def _open_on_spark(
    spark: SparkSession,
    format_: str,
    files: list[SourceFile],
    root: str | None,
    text_columns: set[str],
    read_schema: StructType | None = None,
) -> DataFrame:
    from pyspark.sql.types import StringType, StructField, StructType

    paths, options = [escape_glob(file.path) for file in files], {"basePath": root} if root else {}
    dataframe = spark.read.load(paths, format_, read_schema, mergeSchema=True, **options)
    schema = dataframe.schema
    # Unless it is given the schema, Spark Connect reads the footers again at each use.
    if not text_columns and not get_engine(spark).is_connect:
        return dataframe
    fields = [StructField(field.name, StringType()) if field.name in text_columns else field for field in schema]
    return spark.read.load(paths, format_, StructType(fields), **options)
