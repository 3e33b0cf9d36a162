"""Adds a column computed with NumPy to a Spark DataFrame."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from lakeprep.engine.types import DataFrame

MatrixFunction = Callable[[np.ndarray], np.ndarray]
ArrayFunction = Callable[[pa.Array], np.ndarray]  # returns a row of numbers for each value


def add_computed_column(dataframe: DataFrame, source: str, output: str, function: ArrayFunction) -> DataFrame:
    """Add `output`, the result of `function` on the column `source`, as an array of doubles."""
    from pyspark.sql.types import ArrayType, DoubleType, StructField, StructType

    renamed = dataframe.toDF(*(f"c{index}" for index in range(len(dataframe.columns))))  # to support any name
    schema = StructType([*renamed.schema, StructField("result", ArrayType(DoubleType()))])
    computed = renamed.mapInArrow(partial(_append_result, dataframe.columns.index(source), function), schema)
    return computed.toDF(*dataframe.columns, output)


def convert_to_matrix(lists: pa.Array) -> np.ndarray:
    return lists.flatten().to_numpy(False).reshape(len(lists), -1)


def apply_to_matrix(function: MatrixFunction, lists: pa.Array) -> np.ndarray:
    return function(convert_to_matrix(lists))


def _append_result(index: int, function: ArrayFunction, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in filter(len, batches):
        matrix = function(batch[index])
        offsets = np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32)
        result = pa.ListArray.from_arrays(offsets, matrix.ravel())
        yield pa.record_batch([*batch.columns, result], [*batch.schema.names, "result"])
