"""Transfers DataFrame columns to the executors' Python as Arrow, and converts them to NumPy vectors."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from lakeprep.columns import (
    ANY,
    HASH_BUCKET_COLUMN,
    HASH_BUCKET_COUNT,
    INTERNAL_COLUMN_PREFIX,
    KEY_HASH_COLUMN,
    ROW_LOCATION_COLUMNS,
    Type,
)
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.base import get_engine
from lakeprep.engine.streams import Batches, Changes, Stream
from lakeprep.engine.types import DataFrame
from lakeprep.execution.parquet_reader import ParquetProjection, fetch_columns
from lakeprep.fitted.backends.arrow_udf import convert_to_matrix
from lakeprep.fitted.backends.spark_inputs import build_input_sql
from lakeprep.fitted.conversion import convert_from_arrow
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.neighbors import NeighborOperation
from lakeprep.fitted.vectors import Vectors

IS_TRAIN_COLUMN = INTERNAL_COLUMN_PREFIX + "is_train"
_MIN_PACKED_COLUMNS = 5
_SLICE_ROWS = 512  # transposing is several times as fast in slices that fit the CPU cache
_FORMATS = {type_: ColumnFormat(type=type_) for type_ in ANY}  # the engine applies the other options


def get_copy_name(name: str) -> str:
    """Return the name for an unnormalized copy of column `name`."""
    return f"{INTERNAL_COLUMN_PREFIX}copy_{name}"


def get_neighbor_columns(operations: Iterable[Operation]) -> list[str]:
    return [operation.result_column for operation in operations if isinstance(operation, NeighborOperation)]


def is_cross_fitted(operations: Iterable[Operation]) -> bool:
    return any(operation.is_cross_fitted for operation in operations)


def transfer_columns(
    dataframe: DataFrame,
    inputs: dict[str, ColumnFormat],
    extras: dict[str, str],
    is_run: bool,
    projection: ParquetProjection,
) -> Stream:
    """Return batches of the normalized `inputs` and the SQL in `extras`. A missing "number" is NaN."""
    types, fetched = dict(dataframe.dtypes), projection.select_inputs(inputs, dataframe.columns)
    expressions = {x: build_input_sql(x, types[x], inputs[x], is_run) for x in inputs if x not in fetched}
    numeric_names = [name for name in expressions if inputs[name].type == "number"]
    numeric_sqls = [f"coalesce({expressions.pop(name)}, double('nan'))" for name in numeric_names]
    expressions |= extras | {name: name for name in ROW_LOCATION_COLUMNS if fetched}
    # The JVM converts one array to Arrow twice as fast as many numeric columns.
    is_packed = len(numeric_sqls) >= _MIN_PACKED_COLUMNS and get_engine(dataframe.sparkSession).has_feature("jvm_rows")
    if is_packed:
        numeric_sqls = [f"array({', '.join(numeric_sqls)})"]
    selected = dataframe.selectExpr(*(f"{x} AS c{i}" for i, x in enumerate([*numeric_sqls, *expressions.values()])))
    stream = Stream(selected.schema, [(selected, partial(_name_columns, [*numeric_names, *expressions], is_packed))])
    return stream.map_batches(partial(fetch_columns, fetched), stream.schema) if fetched else stream


def _name_columns(names: list[str], is_packed: bool, batches: Batches, changes: Changes) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        columns = batch.columns
        if is_packed:
            columns[:1] = map(pa.array, _transpose_matrix(convert_to_matrix(columns[0])))
        yield pa.record_batch(columns, names)


def _transpose_matrix(matrix: np.ndarray) -> np.ndarray:
    columns = np.empty(matrix.shape[::-1])
    for start in range(0, len(matrix), _SLICE_ROWS):
        columns[:, start : start + _SLICE_ROWS] = matrix[start : start + _SLICE_ROWS].T
    return columns


def convert_to_vectors(arrays: dict[str, pa.Array], types: dict[str, Type], operations: Sequence[Operation]) -> Vectors:
    """Return vectors for the inputs in `types`, and for the internal columns that `operations` read."""
    vectors: Vectors = {
        name: arrays[name].to_numpy() if type_ == "number" else convert_from_arrow(name, arrays[name], _FORMATS[type_])
        for name, type_ in types.items()
    }
    vectors |= {name: convert_to_matrix(arrays[name]) for name in get_neighbor_columns(operations) if name in arrays}
    if IS_TRAIN_COLUMN in arrays and is_cross_fitted(operations):
        buckets = arrays[KEY_HASH_COLUMN].to_numpy() % HASH_BUCKET_COUNT
        vectors[HASH_BUCKET_COLUMN] = np.where(arrays[IS_TRAIN_COLUMN].to_numpy(False), buckets, np.nan)
    return vectors
