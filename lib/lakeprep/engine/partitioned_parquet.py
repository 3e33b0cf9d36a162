"""Reads Parquet files with given partition values, for an engine that does not infer them."""

from collections import defaultdict
from collections.abc import Mapping
from functools import reduce

import pyarrow.parquet as pq

from lakeprep.core.paths import strip_file_scheme
from lakeprep.engine.base import get_engine
from lakeprep.engine.sql import format_literal, quote_name
from lakeprep.engine.types import DataFrame, SparkSession, StructType


def read_partitioned(
    spark: SparkSession, partition_values: Mapping[str, Mapping[str, str | None]], schema: StructType
) -> DataFrame:
    """`partition_values` maps each file to its partition columns' text. Other columns that it lacks are null."""
    groups = defaultdict(list)
    for path, values in partition_values.items():  # the files of one read must have the same schema
        file_schema = pq.read_schema(strip_file_scheme(path))
        groups[tuple(values.items()), tuple(file_schema.names), tuple(file_schema.types)].append(path)
    types = [(field.name, field.dataType.simpleString()) for field in schema]
    dataframes = [] if partition_values else [spark.createDataFrame([], schema)]
    for (pairs, names, _), paths in groups.items():
        sources = {name.lower(): quote_name(name) for name in names}
        sources |= {name.lower(): format_literal(value) for name, value in pairs}
        columns = (f"CAST({sources.get(name.lower(), 'NULL')} AS {sql}) AS {quote_name(name)}" for name, sql in types)
        dataframes.append(spark.read.parquet(*map(get_engine(spark).escape_path, paths)).selectExpr(*columns))
    while len(dataframes) > 1:  # as a balanced tree, since a long chain overflows the stack
        dataframes = [reduce(lambda a, b: a.union(b), dataframes[i : i + 2]) for i in range(0, len(dataframes), 2)]
    return dataframes[0]
