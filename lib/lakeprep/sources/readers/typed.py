"""Reads sources that have a schema: matches names, applies `null_values` and converts to `types`."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from lakeprep.columns import NUMERIC, RAW_VALUE_COLUMN, REJECT_REASON_COLUMN, SQL_TYPES, Type, convert_spark_type
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.dataframes import build_date_sql
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import format_list
from lakeprep.execution.parquet_reader import FETCHABLE_TYPES, ROW_LOCATION_SQL, ParquetColumn, ParquetProjection
from lakeprep.fitted.backends.spark_inputs import build_null_token_sql, build_number_as_text_sql, convert_to_utc
from lakeprep.sources.reader_types import ReadRequest, ReadResult
from lakeprep.sources.readers.schema import get_expected_names, require_unchanged_types
from lakeprep.sources.text.names import match_names, reject_reserved_names
from lakeprep.sources.text.parse_errors import RowErrors, check_parse_errors, format_parse_reason
from lakeprep.sources.text.type_counts import LabelCounts

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_UTC_CSV_OPTIONS_SQL = "map('timeZone', 'UTC', 'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"


def read_typed(
    request: ReadRequest,
    dataframe: DataFrame,
    version: dict[str, Any],
    is_snapshot: bool,
    fetchable: Collection[str] = (),
) -> ReadResult:
    """Unless `is_snapshot`, `dataframe` is staged, because its rows could differ between actions.

    `fetchable` lists the columns that Python on the executors can read directly from its files.
    """
    source, expected_names = request.source, get_expected_names(request)
    reject_reserved_names(request.config_path, dataframe.columns)
    index_columns = [name for name in dataframe.columns if _PANDAS_INDEX.fullmatch(name) and name not in expected_names]
    dataframe = dataframe.drop(*index_columns) if index_columns else dataframe
    notes = [f"skipped {format_list(index_columns)}, the stored pandas index."] if index_columns else []
    names = match_names(dataframe.columns, expected_names)
    changed = {name.lower() for name in (*source.types, *source.compute)}
    projected = {
        new: ParquetColumn(new, ColumnFormat(type=convert_spark_type(spark_type)))
        for (old, spark_type), new in zip(dataframe.dtypes, names, strict=True)
        if old in fetchable
        and old.lower() == new.lower()
        and new.lower() not in changed
        and spark_type in FETCHABLE_TYPES
    }
    dataframe = dataframe if names == dataframe.columns else dataframe.toDF(*names)
    spark_types = dict(dataframe.dtypes)
    formats = {name: _choose_format(request, name, spark_type) for name, spark_type in spark_types.items()}
    require_unchanged_types(request, formats)
    expressions, to_parse = [], {}
    for name, spark_type in spark_types.items():
        column_sql = convert_to_utc(build_null_token_sql(name, spark_type, source.null_values), spark_type)
        if (cast_sql := build_lossless_cast_sql(column_sql, spark_type, formats[name].type)) is None:
            to_parse[name] = formats[name]
            cast_sql = _build_text_sql(column_sql, convert_spark_type(spark_type))
        expressions.append(f"{cast_sql} AS {quote_name(name)}")
    if projected and not to_parse and not source.null_values and "_metadata" not in map(str.lower, names):
        expressions += [f"{sql} AS {name}" for name, sql in ROW_LOCATION_SQL.items()]
    expressions += [f"string(NULL) AS {name}" for name in (REJECT_REASON_COLUMN, RAW_VALUE_COLUMN)]
    dataframe = dataframe.selectExpr(*expressions)
    if to_parse:
        dataframe = _parse_columns(request, dataframe, to_parse)
    elif not is_snapshot:
        dataframe = request.context.scratch.stage_dataframe(dataframe)
    return ReadResult(dataframe, formats, version, notes, ParquetProjection(projected))


def _choose_format(request: ReadRequest, name: str, spark_type: str) -> ColumnFormat:
    source, previous = request.source, request.previous_formats.get(name)
    null_tokens, is_text = tuple(source.null_values), convert_spark_type(spark_type) == "text"
    if name in source.types:
        return ColumnFormat(
            type=source.column_types[name],
            time_of_day=(name in source.time_columns and is_text) or None,
            null_values=null_tokens,
            decimal=(source.decimal if is_text else None) or ".",
            date_order=source.date_order,
            padded=True,
        )
    if previous and previous.time_of_day and is_text:
        return previous
    if spark_type == "void":
        return previous if previous and previous.type != "other" else ColumnFormat(type="text", empty=True)
    if spark_type == "date" and previous and previous.type == "timestamp":  # previously stacked with timestamps
        return ColumnFormat(type="timestamp")
    return ColumnFormat(type=convert_spark_type(spark_type), null_values=null_tokens)


def build_lossless_cast_sql(column_sql: str, spark_type: str, target_type: Type) -> str | None:
    """Return SQL that converts to `target_type`, or None if some values could fail to convert."""
    source_type = convert_spark_type(spark_type)
    is_widening = source_type in ("integer", "boolean") and target_type in NUMERIC and source_type != target_type
    if spark_type == "void" or is_widening:
        return f"CAST({column_sql} AS {SQL_TYPES[target_type]})"
    if source_type == target_type:
        return column_sql
    if (source_type, target_type) == ("date", "timestamp"):
        return f"timestamp_seconds(unix_date({column_sql}) * 86400L)"
    if (source_type, target_type) == ("timestamp", "date"):
        return build_date_sql(f"unix_micros({column_sql})")
    if target_type == "text" and spark_type.startswith(("array", "map", "struct")):
        return f"to_json({column_sql})"
    return _build_text_sql(column_sql, source_type) if target_type == "text" else None


def _build_text_sql(column_sql: str, source_type: Type) -> str:
    if source_type == "timestamp":
        return f"IF({column_sql} IS NULL, NULL, to_csv(struct({column_sql}), {_UTC_CSV_OPTIONS_SQL}))"
    if source_type == "number":
        return build_number_as_text_sql(column_sql, "double")
    return f"string({column_sql})"


def _parse_columns(request: ReadRequest, dataframe: DataFrame, formats: dict[str, ColumnFormat]) -> DataFrame:
    """Parse the text columns in `formats` with the parser of text files and serving, and stage the result."""
    from pyspark.sql import functions as F
    from pyspark.sql import types as T

    spark_types = {
        "integer": T.LongType(),
        "number": T.DoubleType(),
        "boolean": T.BooleanType(),
        "date": T.DateType(),
        "timestamp": T.TimestampType(),
    }
    names, schema = dataframe.columns, T.StructType()
    for index, field in enumerate(dataframe.schema):
        column_format = formats.get(field.name)
        schema.add(f"c{index}", spark_types[column_format.type] if column_format else field.dataType)
    parsed = dataframe.toDF(*schema.names).mapInArrow(partial(_parse_batches, names, formats, request.unused), schema)
    staged = request.context.scratch.stage_dataframe(parsed.toDF(*names))
    if not request.context.is_dry_run:
        reasons, row_count = LabelCounts(), 0
        by_reason = staged.groupBy(REJECT_REASON_COLUMN).agg(F.count("*"), F.min(RAW_VALUE_COLUMN))
        for reason, count, example in by_reason.collect():
            row_count += count
            if reason:
                reasons.add_label(reason, count, example)
        max_misfits = request.source.max_misfits
        check_parse_errors(request.config_path, reasons, row_count, max_misfits, {}, formats, request.private_columns)
    return staged


def _parse_batches(
    names: list[str], formats: dict[str, ColumnFormat], unused: frozenset[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        errors, columns = RowErrors(batch.num_rows), batch.columns[:-2]
        for name, column_format in formats.items():
            text = columns[names.index(name)].cast(pa.string())
            columns[names.index(name)], is_invalid = column_format.read_array(text)
            if is_invalid is not None and name not in unused:
                errors.add_errors(is_invalid, format_parse_reason(name, column_format), text)
        yield pa.RecordBatch.from_arrays([*columns, errors.reasons, errors.details], batch.schema.names)
