"""SMOTE on blocks of rows of one class and fold, in the executors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.engine.base import get_engine
from lakeprep.engine.streams import Batches, Changes, Stream
from lakeprep.engine.types import DataFrame
from lakeprep.fitted.neighbors.search import Index

MAX_EXACT_ROWS = 10_000
BLOCK_ROWS = 2_500  # for classes above MAX_EXACT_ROWS; the search time is proportional to it
_BLOCKS_PER_TASK = 16
_MAX_DISTANCE_LEVELS = 32  # per column; rarer levels are equidistant from all of these
_ROWS_PER_BATCH = 32_768


@dataclass(frozen=True)
class ColumnRoles:
    """Column indices by role. A column that is neither interpolated nor inherited comes from the nearer endpoint."""

    scales: dict[int, float]  # standard deviations of the numeric columns in the distance
    interpolated: frozenset[int]  # a subset of `scales`
    categorical: frozenset[int]  # also in the distance
    inherited: frozenset[int]  # copied from the parent


def synthesize_rows(parents: DataFrame, roles: ColumnRoles, k: int, block_count: int) -> Stream:
    """The last three columns of `parents` are the block id, the sample hash and the number of rows to generate."""
    from pyspark.sql.types import StructType

    *_, block_column, _, _ = parents.columns
    task_count = 2 * math.ceil(block_count / _BLOCKS_PER_TASK / 2)
    # Hash partitioning often gives one task two blocks and another none.
    has_ranges = get_engine(parents.sparkSession).has_feature("range_partitioning")
    repartition = parents.repartitionByRange if has_ranges else parents.repartition
    schema = StructType(parents.schema.fields[:-3])
    return Stream(schema, [(repartition(task_count, block_column), partial(_generate_batches, roles, k, schema.names))])


def _iterate_blocks(batches: Batches) -> Iterator[pa.RecordBatch]:
    if all_batches := list(batches):
        rows = pa.Table.from_batches(all_batches)
        block_column, hash_column, _ = rows.column_names[-3:]
        rows = rows.sort_by([(block_column, "ascending"), (hash_column, "ascending")])
        _, starts, sizes = np.unique(rows[block_column].to_numpy(), return_index=True, return_counts=True)
        for start, size in zip(starts, sizes, strict=True):
            yield rows.slice(start, size).combine_chunks().to_batches()[0]


def _compute_coordinates(rows: pa.RecordBatch, roles: ColumnRoles) -> np.ndarray:
    """Scale so that one standard deviation equals one category change. Missing values get the block's mean."""
    columns = [np.zeros(len(rows))] if not roles.scales else []
    for index, scale in roles.scales.items():
        values = rows[index].cast(pa.float64(), safe=False).to_numpy(False)
        mean = np.nansum(values) / max(np.count_nonzero(values == values), 1)
        columns.append(np.nan_to_num(values - mean) / scale)
    for index in sorted(roles.categorical):
        codes = pc.dictionary_encode(rows[index], null_encoding="encode").indices.to_numpy()
        frequent = np.argsort(-np.bincount(codes), kind="stable")[:_MAX_DISTANCE_LEVELS]
        # A category change flips two indicators, both in a one-hot group and in this encoding.
        encoded = frequent[:1] if pa.types.is_int8(rows[index].type) else frequent
        columns += [(codes == code) * 0.5**0.5 for code in encoded]
    return np.column_stack(columns)


def _generate_batches(
    roles: ColumnRoles, k: int, names: list[str], batches: Batches, changes: Changes
) -> Iterator[pa.RecordBatch]:
    for rows in _iterate_blocks(batches):
        *columns, _, hashes, counts = rows.columns
        points, is_parent, ends = _compute_coordinates(rows, roles), counts.to_numpy() > 0, np.cumsum(counts.to_numpy())
        candidates = np.zeros((len(rows), k), np.intp)
        candidates[is_parent] = Index(points).find_nearest_excluding_self(points[is_parent], k)[1]
        rng = np.random.default_rng(hashes[0].as_py() % 2**64)  # the block's lowest hash
        for start in range(0, ends[-1], _ROWS_PER_BATCH):
            parents = ends.searchsorted(np.arange(start, min(start + _ROWS_PER_BATCH, ends[-1])), "right")
            neighbors = candidates[parents, rng.integers(k, size=len(parents))]
            weights = rng.random(len(parents))
            # All categories come from one endpoint, so one-hot groups stay valid and no new combination appears.
            nearer = np.where(weights < 0.5, parents, neighbors)
            arrays = [
                _interpolate_column(column, parents, neighbors, weights, nearer)
                if index in roles.interpolated
                else column.take(parents if index in roles.inherited else nearer)
                for index, column in enumerate(columns)
            ]
            yield pa.record_batch(arrays, names)


def _interpolate_column(
    column: pa.Array, parents: np.ndarray, neighbors: np.ndarray, weights: np.ndarray, nearer: np.ndarray
) -> pa.Array:
    values = column.fill_null(0).to_numpy()
    start, end = values[parents], values[neighbors]
    step = weights * (end - start.astype(float, copy=False))
    result = start + (step if values.dtype.kind == "f" else np.rint(step).astype(values.dtype))
    low, high = np.minimum(start, end), np.maximum(start, end)
    result = result.clip(low, high)  # despite rounding
    if not column.null_count:
        return pa.array(result)
    is_missing = column.is_null().to_numpy(False)
    result = np.where(is_missing[parents] | is_missing[neighbors], values[nearer], result)
    return pa.array(result, mask=is_missing[nearer])
