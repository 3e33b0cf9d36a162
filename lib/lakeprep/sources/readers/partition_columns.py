"""Infers partition columns as Spark does, for an engine without the `parquet_inference` feature."""

import re

import pyarrow as pa

from lakeprep.engine.partitioned_parquet import read_partitioned
from lakeprep.engine.types import DataFrame, SparkSession, StructType
from lakeprep.sources.readers.listing import SourceFile

_TYPE_PATTERNS = {
    pa.int32(): r"[-+]?\d{1,9}",
    pa.int64(): r"[-+]?\d{1,18}",
    pa.float64(): r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?",
    pa.date32(): r"\d{4}-\d\d-\d\d",
    pa.timestamp("us", "UTC"): r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d)?)?",
}


def read_with_partition_columns(
    spark: SparkSession, files: list[SourceFile], schema: StructType, text_columns: set[str]
) -> DataFrame:
    """Read `files`, whose stored columns have `schema`, with the columns of their name=value directories."""
    from pyspark.sql.pandas.types import from_arrow_type
    from pyspark.sql.types import StructField, StructType

    fields = {field.name.lower(): field for field in schema}
    names = dict.fromkeys(name for file in files for name in file.partition_values)
    values = {file.path: {x: file.partition_values.get(x) or None for x in names} for file in files}
    for name in names:
        type_ = pa.string() if name in text_columns else _infer_partition_type({x[name] or "" for x in values.values()})
        fields[name.lower()] = StructField(name, from_arrow_type(type_))
    return read_partitioned(spark, values, StructType(list(fields.values())))


def _infer_partition_type(values: set[str]) -> pa.DataType:
    matching = (type_ for type_, regex in _TYPE_PATTERNS.items() if all(re.fullmatch(regex, x) for x in values if x))
    return next(matching, pa.string())
