"""pyspark's types for annotations. The aliases are lazy, so importing them does not require pyspark."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark import sql

type DataFrame = sql.DataFrame
type SparkSession = sql.SparkSession
type StructType = sql.types.StructType
