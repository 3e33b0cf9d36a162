"""Executes operations on NumPy vectors. Jobs and serving both use this backend."""

import zlib
from collections.abc import Iterable, Iterator
from functools import reduce, singledispatch
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import HASH_BUCKET_COLUMN
from lakeprep.core.values import ColumnFormat
from lakeprep.fitted import arithmetic
from lakeprep.fitted import operations as ops
from lakeprep.fitted.conversion import convert_from_arrow
from lakeprep.fitted.formulas import NumpyAlgebra, evaluate_formula
from lakeprep.fitted.nested_values import extract_path, list_items
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.neighbors import NeighborOperation
from lakeprep.fitted.operations.numeric import RangeOperation
from lakeprep.fitted.vectors import DictionaryVector, Vectors, decode_numbers, dictionary_encode, is_missing

_ARROW_DATE_FUNCTIONS = {"week": "iso_week", "is_weekend": "day_of_week"}  # the others have the part's name
_ARROW_DST_CUTOFF = np.datetime64("2037-01-01")  # Arrow has no daylight saving rules after this year
_MAX_SAFE_TIMESTAMP = np.datetime64("9999-12-30", "us")

ChangeMask = tuple[str, str, np.ndarray]  # column, kind of change, and the rows that change


@singledispatch
def apply_operation(operation: Operation, vectors: Vectors) -> None:
    """Update `vectors` with the outputs of `operation`."""
    raise NotImplementedError(f"The NumPy backend has no function for {type(operation).__name__}.")


@apply_operation.register
def _skip_operation(operation: ops.Drop | ops.RowFilter, vectors: Vectors) -> None:
    """Callers read only the output columns, and row filters are evaluated in SQL."""


@apply_operation.register
def _apply_fill(operation: ops.Fill, vectors: Vectors) -> None:
    vector, fill_value = vectors[operation.column], operation.value
    if isinstance(vector, DictionaryVector) and not isinstance(fill_value, float):
        vectors[operation.column] = vector.map_values(lambda value: fill_value if value is None else value)
    else:
        values = decode_numbers(vector)
        vectors[operation.column] = np.where(np.isnan(values), fill_value, values)


@apply_operation.register
def _apply_fill_from(operation: ops.FillFrom, vectors: Vectors) -> None:
    vector, helper = vectors[operation.column], vectors[operation.helper]
    if isinstance(helper, DictionaryVector):
        codes, values = dictionary_encode(vector)
        codes = np.where(is_missing(vector), helper.codes + len(values), codes)
        vectors[operation.column] = DictionaryVector(codes, values + helper.values)
    else:
        vectors[operation.column] = np.where(is_missing(vector), helper, decode_numbers(vector))


@apply_operation.register
def _apply_flag_missing(operation: ops.FlagMissing, vectors: Vectors) -> None:
    vectors[operation.output] = is_missing(vectors[operation.column]).astype(float)


@apply_operation.register
def _apply_nullify(operation: ops.Nullify | ops.NullifyFlagged, vectors: Vectors) -> None:
    vector, mask = vectors[operation.column], _find_nullified_rows(operation, vectors)
    if isinstance(vector, DictionaryVector):  # float64 would round integers above 2**53
        codes = np.where(mask, len(vector.values), vector.codes)
        vectors[operation.column] = DictionaryVector(codes, [*vector.values, None])
    else:
        vectors[operation.column] = np.where(mask, np.nan, vector)


@apply_operation.register
def _apply_clip(operation: ops.Clip, vectors: Vectors) -> None:
    values = decode_numbers(vectors[operation.column])
    if operation.low is not None:
        values = np.maximum(values, operation.low)
    vectors[operation.column] = values if operation.high is None else np.minimum(values, operation.high)


@apply_operation.register
def _apply_flag_outside(operation: ops.FlagOutside, vectors: Vectors) -> None:
    vectors[operation.output] = _find_rows_outside(operation, vectors).astype(float)


@apply_operation.register
def _apply_affine(operation: ops.Affine, vectors: Vectors) -> None:
    vectors[operation.column] = (decode_numbers(vectors[operation.column]) - operation.center) / operation.scale


@apply_operation.register
def _apply_bucket(operation: ops.Bucket, vectors: Vectors) -> None:
    values = decode_numbers(vectors[operation.column])
    vectors[operation.column] = np.where(np.isnan(values), np.nan, np.searchsorted(operation.edges, values))


@apply_operation.register
def _apply_normalize(operation: ops.Normalize, vectors: Vectors) -> None:
    matrix = np.array([decode_numbers(vectors[name]) for name in operation.columns])
    norm = np.linalg.norm(np.nan_to_num(matrix), {"l1": 1, "l2": 2, "max": np.inf}[operation.norm], axis=0)
    vectors.update(zip(operation.columns, matrix / np.where(norm > 0, norm, 1), strict=True))


@apply_operation.register
def _apply_linear(operation: ops.Linear, vectors: Vectors) -> None:
    terms = (np.nan_to_num(decode_numbers(vectors[x]) - center) * weight for x, center, weight in operation.terms)
    vectors[operation.output] = reduce(np.add, terms) + operation.intercept


@apply_operation.register
def _apply_lookup(operation: ops.Lookup, vectors: Vectors) -> None:
    indices = find_level_indices(operation, vectors)
    columns: Iterable[Any]
    if operation.held_out and HASH_BUCKET_COLUMN in vectors:
        buckets = vectors[HASH_BUCKET_COLUMN]  # NaN outside the training rows
        versions = np.where(np.isnan(buckets), 0, buckets % len(operation.held_out) + 1).astype(np.intp)
        columns = operation.numbers_by_fold.take(versions * (len(operation.levels) + 2) + indices, axis=1)
    elif operation.type in ("number", "code"):
        columns = operation.numbers_by_index.take(indices, axis=1)
    else:
        columns = [DictionaryVector(indices, values) for values in operation.values_by_index]
    vectors.update(zip(operation.outputs, columns, strict=True))


@apply_operation.register
def _apply_indicators(operation: ops.Indicators, vectors: Vectors) -> None:
    flags = operation.flags_by_index.take(find_level_indices(operation, vectors), axis=1)
    vectors.update(zip(operation.outputs, flags, strict=True))


@apply_operation.register
def _apply_hash(operation: ops.Hash, vectors: Vectors) -> None:
    def compute_bucket(value: Any) -> int | None:
        text = value if value is None or isinstance(value, str) else str(int(value))
        return None if text is None else zlib.crc32(text.encode()) % operation.buckets

    vectors[operation.column] = decode_numbers(dictionary_encode(vectors[operation.column]).map_values(compute_bucket))


@apply_operation.register
def _apply_allow(operation: ops.Allow, vectors: Vectors) -> None:
    vector, allowed = dictionary_encode(vectors[operation.column]), set(operation.levels)
    vectors[operation.column] = vector.map_values(lambda value: value if value in allowed else None)


@apply_operation.register
def _apply_date_part(operation: ops.DatePart, vectors: Vectors) -> None:
    timestamps, part = vectors[operation.column], operation.part
    array = pa.array(convert_to_local_time(timestamps, operation.timezone) if operation.timezone else timestamps)
    values = pc.call_function(_ARROW_DATE_FUNCTIONS.get(part, part), [array]).to_numpy(False).astype(float)
    vectors[operation.output] = np.floor(values / 5) if part == "is_weekend" else values


@apply_operation.register
def _apply_derive(operation: ops.Derive, vectors: Vectors) -> None:
    def evaluate_node(node: arithmetic.Node) -> Any:
        """A result is missing if an argument is missing or the result is not finite."""
        if not isinstance(node, arithmetic.Call):
            return decode_numbers(vectors[node]) if isinstance(node, str) else node
        arguments = list(map(evaluate_node, node.arguments))
        result = getattr(np, node.function)(*arguments)
        is_defined = np.isfinite(result) & ~np.isnan(arguments[0]) & ~np.isnan(arguments[-1])
        return np.where(is_defined, result, np.nan)

    with np.errstate(all="ignore"):
        vectors[operation.output] = evaluate_node(arithmetic.parse_expression(operation.expression))


@apply_operation.register
def _apply_neighbor_score(operation: ops.NeighborScore, vectors: Vectors) -> None:
    vectors[operation.output] = _search_neighbors(operation, vectors, [])[:, 0]


@apply_operation.register
def _apply_knn_impute(operation: ops.KnnImpute, vectors: Vectors) -> None:
    results = _search_neighbors(operation, vectors, [target.column for target in operation.guesses])
    for target, values in zip(operation.guesses, results.T, strict=True):
        is_numeric = target.levels is None
        vectors[target.output] = values if is_numeric else DictionaryVector(values.astype(np.intp), target.levels or [])


@apply_operation.register
def _apply_formula(operation: ops.Formula, vectors: Vectors) -> None:
    inputs = {name: decode_numbers(vectors[name]) for name in operation.reads}
    with np.errstate(all="ignore"):
        outputs = evaluate_formula(operation, NumpyAlgebra(), inputs)
    if (has_missing_input := reduce(np.logical_or, map(np.isnan, inputs.values()))).any():
        outputs = [np.where(has_missing_input, np.nan, output) for output in outputs]
    vectors.update(zip(operation.writes, outputs, strict=True))


@apply_operation.register
def _apply_project(operation: ops.Project, vectors: Vectors) -> None:
    matrix = np.array([decode_numbers(vectors[name]) for name in operation.using])
    matrix -= np.array(operation.centers)[:, None]
    matrix[np.isnan(matrix)] = 0
    vectors.update(zip(operation.outputs, operation.matrix @ matrix, strict=True))


@apply_operation.register
def _apply_project_text(operation: ops.ProjectText, vectors: Vectors) -> None:
    codes, texts = dictionary_encode(vectors[operation.column])
    matrix = operation.compute_matrix(pa.array(texts, pa.large_string()))
    vectors.update(zip(operation.outputs, np.ascontiguousarray(matrix.T).take(codes, axis=1), strict=True))


@apply_operation.register
def _apply_extract(operation: ops.Extract, vectors: Vectors) -> None:
    array = extract_path(operation.column, vectors[operation.column], operation.path)
    vectors[operation.output] = convert_from_arrow(operation.output, array, ColumnFormat(type=operation.type))


@apply_operation.register
def _apply_contains(operation: ops.Contains, vectors: Vectors) -> None:
    name, codes = operation.column, None
    if operation.separators:
        codes, texts = dictionary_encode(vectors[name])
        array = pa.array(texts, pa.string())
    else:
        array = extract_path(name, vectors[name], operation.path)
    items, rows = list_items(name, array, operation.separators)
    encoded, indices = items.dictionary_encode(), {level: index for index, level in enumerate(operation.levels)}
    level_indices = np.array([*(indices.get(item, -1) for item in encoded.dictionary.to_pylist()), -1])
    flags = np.zeros((len(indices) + 1, len(array)))  # the last row is for unseen items
    flags[level_indices[encoded.indices.fill_null(-1).to_numpy()], rows] = 1
    vectors.update(zip(operation.outputs, flags[:-1] if codes is None else flags[:-1].take(codes, axis=1), strict=True))


def find_changes(operation: Operation, vectors: Vectors) -> Iterator[ChangeMask]:
    """Yield the values that `operation` is about to change, for the summary."""
    match operation:
        case ops.Fill(column=column) | ops.FillFrom(column=column):
            yield column, "filled", is_missing(vectors[column])
        case ops.Clip(column=column) | ops.FlagOutside(column=column):
            kind = "capped" if isinstance(operation, ops.Clip) else "flagged"
            yield column, kind, _find_rows_outside(operation, vectors)
        case ops.Nullify(column=column) | ops.NullifyFlagged(column=column):
            yield column, "made missing", _find_nullified_rows(operation, vectors)
        case ops.Allow(column=column):
            (codes, values), allowed = dictionary_encode(vectors[column]), {None, *operation.levels}
            yield column, "made missing", np.array([value not in allowed for value in values])[codes]
        case ops.Lookup(is_helper=False) | ops.Indicators():
            indices, level_count = find_level_indices(operation, vectors), len(operation.levels)
            is_pooled = isinstance(operation, ops.Indicators) and operation.unseen is not None
            is_flagged = isinstance(operation, ops.Indicators) and operation.missing is not None
            yield operation.column, "pooled" if is_pooled else "unseen", indices == level_count
            yield operation.column, "flagged missing" if is_flagged else "left missing", indices > level_count


def find_level_indices(operation: ops.Lookup | ops.Indicators, vectors: Vectors) -> np.ndarray:
    codes, values = dictionary_encode(vectors[operation.column])
    indices, unseen_index = operation.level_indices, len(operation.levels)
    return np.array([indices.get(value, unseen_index) for value in values], dtype=np.intp)[codes]


def _find_rows_outside(operation: RangeOperation, vectors: Vectors) -> np.ndarray:
    values, low, high = decode_numbers(vectors[operation.column]), operation.low, operation.high
    return (values < (-np.inf if low is None else low)) | (values > (np.inf if high is None else high))


def _find_nullified_rows(operation: ops.Nullify | ops.NullifyFlagged, vectors: Vectors) -> np.ndarray:
    if isinstance(operation, ops.Nullify):
        return _find_rows_outside(operation, vectors)
    return (decode_numbers(vectors[operation.flag]) > 0) & ~is_missing(vectors[operation.column])


def _search_neighbors(operation: NeighborOperation, vectors: Vectors, imputed: list[str]) -> np.ndarray:
    if operation.result_column in vectors:  # a job materializes the results
        return vectors[operation.result_column]
    masks = [is_missing(vectors[name]) for name in imputed]
    return operation.compute_matrix(np.column_stack([*(decode_numbers(vectors[x]) for x in operation.using), *masks]))


def convert_to_local_time(timestamps: np.ndarray, timezone: str) -> np.ndarray:
    local = pc.local_timestamp(pa.array(timestamps).cast(pa.timestamp("us", timezone))).to_numpy(False, True)
    if (is_late := timestamps > _ARROW_DST_CUTOFF).any():
        late, indices = np.unique(np.minimum(timestamps[is_late], _MAX_SAFE_TIMESTAMP), return_inverse=True)
        zone = ZoneInfo(timezone)
        offsets = [zone.fromutc(timestamp.replace(tzinfo=zone)).utcoffset() for timestamp in late.tolist()]
        local[is_late] = timestamps[is_late] + np.array(offsets, "timedelta64[us]")[indices]
    return local
