"""Decides whether a table is small enough to broadcast, so that a join shuffles no wide rows."""

from lakeprep.columns import convert_spark_type
from lakeprep.engine.base import get_engine
from lakeprep.engine.sql import collect_aggregates, join_balanced, quote_name
from lakeprep.engine.types import DataFrame

_MAX_HEAP_FRACTION = 1 / 16  # a pass holds several broadcasts, each in two or three representations
_MAX_BROADCAST_BYTES = 256 << 20
_ROW_OVERHEAD_BYTES = 32  # the hash table entry
_MEASURED_ROW_THRESHOLD = 10_000  # up to this count, no job measures the text lengths


def is_broadcastable(dataframe: DataFrame, row_count: int) -> bool:
    free_bytes = min(_MAX_BROADCAST_BYTES, get_engine(dataframe.sparkSession).heap_bytes * _MAX_HEAP_FRACTION)
    free_bytes -= row_count * (_ROW_OVERHEAD_BYTES + 8 * len(dataframe.columns))
    if free_bytes > 0 and row_count > _MEASURED_ROW_THRESHOLD:
        free_bytes -= measure_text_bytes(dataframe)
    return free_bytes > 0


def measure_text_bytes(dataframe: DataFrame) -> int:
    """Return the total size of the text and nested values. Without such columns, this runs no job."""
    length_sqls = [
        f"coalesce(bigint(octet_length(string({quote_name(name)}))), 0)"
        for name, spark_type in dataframe.dtypes
        if convert_spark_type(spark_type) in ("text", "other")
    ]
    return (collect_aggregates(dataframe, [f"sum({join_balanced(length_sqls, '+')})"])[0] or 0) if length_sqls else 0


def broadcast_if(is_small: bool, dataframe: DataFrame) -> DataFrame:
    return dataframe.hint("broadcast") if is_small else dataframe
