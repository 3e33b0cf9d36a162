"""Reads Parquet files with the schemas in their footers, where the engine cannot infer one."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq

from lakeprep.core import files as storage
from lakeprep.engine.dataframes import build_floor_div_sql
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame, StructType
from lakeprep.errors import DataError
from lakeprep.sources.reader_types import ReadRequest
from lakeprep.sources.readers.listing import SourceFile

_FOOTER_THREADS = 16
_UNITS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SIGNED_TYPES = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64()}


def build_files_error(request: ReadRequest, cause: str) -> DataError:
    return DataError(
        f"{request.config_path}: the files cannot be read as one table: {cause}\n"
        "Correct the files, set the column's type in types, or exclude it with columns."
    )


def group_by_schema(request: ReadRequest, files: list[SourceFile]) -> list[tuple[pa.Schema, list[SourceFile]]]:
    """Return each stored schema with the files that have it."""

    def read_schema(file: SourceFile) -> tuple[tuple[str, pa.DataType], ...]:
        try:
            with storage.open_for_reading(file.path) as stream:
                footer = pq.ParquetFile(stream)
        except pa.ArrowInvalid:
            raise build_files_error(request, f"{file.path} is not a Parquet file.") from None
        schema = footer.schema_arrow
        if len(set(map(str.lower, schema.names))) < len(schema):
            cause = f"in {file.path}, a column's name already exists in another case."
            raise build_files_error(request, cause)
        # Arrow reports INT96 as a nanosecond timestamp, but both engines read it as microseconds.
        int96_columns = {column.path for column in footer.schema if column.physical_type == "INT96"}
        return tuple((x.name, pa.timestamp("us") if x.name in int96_columns else x.type) for x in schema)

    groups = defaultdict(list)
    with ThreadPoolExecutor(_FOOTER_THREADS) as pool:
        for file, fields in zip(files, pool.map(read_schema, files), strict=True):
            groups[fields].append(file)
    return [(pa.schema(fields), group_files) for fields, group_files in groups.items()]


def get_spark_compatible_type(type_: pa.DataType) -> pa.DataType:
    """Return the Arrow type that Spark receives for a non-nested column of `type_`."""
    if pa.types.is_dictionary(type_):
        return get_spark_compatible_type(type_.value_type)
    if isinstance(type_, pa.BaseExtensionType):
        return get_spark_compatible_type(type_.storage_type)
    if pa.types.is_timestamp(type_):
        return pa.timestamp("us", "UTC")
    if str(type_) in ("large_string", "string_view"):
        return pa.string()
    if str(type_).startswith(("large_binary", "binary_view", "fixed_size_binary")):
        return pa.binary()
    if pa.types.is_date(type_):
        return pa.date32()
    return pa.decimal128(20, 0) if type_ == pa.uint64() else _SIGNED_TYPES.get(type_, type_)


def build_read_schema(request: ReadRequest, schema: pa.Schema, file: SourceFile) -> StructType:
    """Return the schema to read `file` with. `convert_times` then converts what is read as integers."""
    from pyspark.sql.pandas.types import from_arrow_type
    from pyspark.sql.types import StructField, StructType

    fields, has_jvm = [], request.engine.has_feature("jvm_rows")  # the JVM lacks nanoseconds and durations
    for field in schema:
        type_ = get_spark_compatible_type(field.type)
        if pa.types.is_time(type_) or (pa.types.is_duration(type_) and has_jvm):
            type_ = pa.int32() if type_.bit_width == 32 else pa.int64()
        elif _has_nanoseconds(field.type) and has_jvm:
            type_ = pa.int64()
        is_unsupported = type_ == pa.float16() or (pa.types.is_nested(type_) and "[ns" in str(type_))
        try:
            spark_type = None if is_unsupported else from_arrow_type(type_)
        except TypeError:
            spark_type = None
        if spark_type is not None:
            fields.append(StructField(field.name, spark_type))
        elif request.is_selected(field.name):
            raise build_files_error(request, f'in {file.path}, "{field.name}" has the type {field.type}.')
    return StructType(fields)


def _has_nanoseconds(type_: pa.DataType) -> bool:
    return pa.types.is_timestamp(type_) and type_.unit == "ns"


def convert_times(dataframe: DataFrame, schema: pa.Schema) -> DataFrame:
    """Convert nanoseconds to timestamps, times of day to text such as 14:05:00, and durations to seconds."""
    spark_types, expressions = dict(dataframe.dtypes), {name: quote_name(name) for name in dataframe.columns}
    for field in (x for x in schema if spark_types.get(x.name, "").startswith(("int", "bigint"))):
        column, type_ = f"bigint({quote_name(field.name)})", field.type
        if spark_types[field.name].startswith("interval"):  # Sail keeps a duration's unit
            expressions[field.name] = f"unix_micros(timestamp_micros(0) + {quote_name(field.name)}) / 1e6D"
        elif _has_nanoseconds(type_):
            expressions[field.name] = f"timestamp_micros({build_floor_div_sql(column, 1_000)})"
        elif pa.types.is_duration(type_):
            expressions[field.name] = f"double({column}) / {_UNITS_PER_SECOND[type_.unit]}D"
        elif pa.types.is_time(type_):
            expressions[field.name] = _build_time_text_sql(column, _UNITS_PER_SECOND[type_.unit])
    return dataframe.selectExpr(*(f"{sql} AS {quote_name(name)}" for name, sql in expressions.items()))


def _build_time_text_sql(units_sql: str, units_per_second: int) -> str:
    seconds, fraction = f"({units_sql} DIV {units_per_second}L)", f"({units_sql} % {units_per_second}L)"
    parts = (f"{seconds} DIV 3600", f"{seconds} DIV 60 % 60", f"{seconds} % 60")
    time_sql = " || ':' || ".join(f"lpad(string({part}), 2, '0')" for part in parts)
    digits = f"lpad(string({fraction}), {len(str(units_per_second)) - 1}, '0')"
    return f"{time_sql} || IF({fraction} = 0, '', '.' || regexp_replace({digits}, '0+$', ''))"
