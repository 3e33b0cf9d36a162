"""Applies operations to a DataFrame with NumPy on the executors, which is faster than SQL."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lakeprep.columns import KEY_HASH_COLUMN, Type
from lakeprep.core.values import ARROW_TYPES
from lakeprep.engine.sql import quote_name
from lakeprep.engine.streams import Batches, Change, Changes, Stream
from lakeprep.engine.types import DataFrame, StructType
from lakeprep.execution.arrow_transfer import (
    IS_TRAIN_COLUMN,
    convert_to_vectors,
    get_copy_name,
    get_neighbor_columns,
    is_cross_fitted,
    transfer_columns,
)
from lakeprep.execution.input_counts import InputCounter
from lakeprep.execution.parquet_reader import EMPTY_PROJECTION, ParquetProjection
from lakeprep.fitted.backends.numpy import apply_operation, find_changes
from lakeprep.fitted.conversion import convert_to_arrow
from lakeprep.fitted.state import State


class LabelColumn(NamedTuple):
    """A low-cardinality text column, which is cheaper to build on the executors than to transfer."""

    texts: list[str]
    index_column: str | None = None  # holds the index in `texts`; without it, the index is 0


def transform_batches(
    dataframe: DataFrame,
    state: State,
    extras: dict[str, str],
    labels: dict[str, LabelColumn],
    projection: ParquetProjection = EMPTY_PROJECTION,
    is_train: str | None = None,
    transferred: Stream | None = None,
    counter: InputCounter | None = None,
) -> Stream:
    """Return the outputs, then the SQL in `extras`, then `labels`.

    `is_train` is a SQL condition, given only in a run. `transferred` holds the rows if they are already cached.
    """
    identifiers = {output.name: output.column for output in state.outputs if output.is_identifier}
    copy_sqls = {name: quote_name(column) for name, column in identifiers.items()} | extras
    sources = {name: get_copy_name(source) for name, source in (identifiers | extras).items()}
    inputs = state.get_used_inputs()
    if not transferred:
        internal_names = [*get_neighbor_columns(state.operations), *(label.index_column for label in labels.values())]
        extra_sqls = {name: name for name in internal_names if name and name in dataframe.columns}
        extra_sqls |= {sources[name]: sql for name, sql in copy_sqls.items()}
        if is_train and is_cross_fitted(state.operations):
            extra_sqls |= {KEY_HASH_COLUMN: KEY_HASH_COLUMN, IS_TRAIN_COLUMN: is_train}
        formats = inputs | (counter.inputs if counter else {})
        transferred = transfer_columns(dataframe, formats, extra_sqls, bool(is_train), projection)
    if counter:
        transferred = transferred.map_batches(counter.count_batches, transferred.schema)
    schema = _build_schema(dataframe, state, copy_sqls, labels)
    types = {name: column_format.type for name, column_format in inputs.items()}
    return transferred.map_batches(partial(_apply_operations, state, types, sources, labels, schema.names), schema)


def _build_schema(dataframe: DataFrame, state: State, copy_sqls: dict[str, str], labels: Iterable[str]) -> StructType:
    from pyspark.sql.pandas.types import from_arrow_type
    from pyspark.sql.types import StructField, StructType

    unconverted = {x.name: quote_name(x.column) for x in state.outputs if x.type == "other"} | copy_sqls
    schema = dataframe.selectExpr("0", *(f"{sql} AS c{i}" for i, sql in enumerate(unconverted.values()))).schema
    types = {x.name: from_arrow_type(ARROW_TYPES.get(x.type, pa.null())) for x in state.outputs}
    types |= {name: field.dataType for name, field in zip(unconverted, schema.fields[1:], strict=True)}
    types |= dict.fromkeys(labels, from_arrow_type(pa.string()))
    return StructType([StructField(name, type_) for name, type_ in types.items()])


def _apply_operations(
    state: State,
    types: dict[str, Type],
    sources: dict[str, str],
    labels: dict[str, LabelColumn],
    names: list[str],
    batches: Batches,
    changes: Changes,
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        vectors = convert_to_vectors(arrays, types, state.operations)
        for operation in state.operations:
            for column, kind, is_changed in find_changes(operation, vectors):
                changes[Change(operation.step, column, kind)] += int(np.count_nonzero(is_changed))
            apply_operation(operation, vectors)
        columns = {x.name: convert_to_arrow(vectors[x.column], x.type) for x in state.outputs if not x.is_identifier}
        columns |= {name: arrays[source] for name, source in sources.items()}
        for name, (texts, selector) in labels.items():
            columns[name] = pa.array(texts).take(arrays[selector]) if selector else pa.repeat(texts[0], len(batch))
        yield pa.record_batch([columns[name] for name in names], names)
