"""Out-of-fold target encoding of training rows."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from lakeprep.errors import DataError
from lakeprep.fitted.backends.numpy import apply_operation, find_level_indices
from lakeprep.fitted.conversion import convert_from_arrow
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.categorical import Lookup
from lakeprep.fitted.operations.numeric import find_inverse_scaling
from lakeprep.fitted.state import State
from lakeprep.fitted.vectors import Vectors, decode_numbers

FOLD_COUNT = 5


def smooth_means(sums: np.ndarray, counts: np.ndarray, prior: np.ndarray, smoothing: float) -> np.ndarray:
    """Return each level's mean, shrunk toward `prior` with a pseudo-count of `smoothing`."""
    weight = counts + smoothing
    return prior + np.divide(sums - counts * prior, weight, out=np.zeros_like(sums), where=weight > 0)


def compute_target_means(sums: np.ndarray, counts: np.ndarray, smoothing: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each level's smoothed mean, and the prior. The arrays are indexed by level, fold and output."""
    sums, counts = sums.sum(axis=1), counts.sum(axis=1)
    prior = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    return smooth_means(sums, counts, prior, smoothing), prior


def compute_out_of_fold(state: State, labels: Any, operation: Operation, vectors: Vectors) -> None:
    """Apply `operation`, but encode each row from the `labels` of the other folds if it uses the target."""
    if not isinstance(operation, Lookup) or not operation.uses_target:
        return apply_operation(operation, vectors)
    target, indices = _convert_labels(state, operation, labels), find_level_indices(operation, vectors)
    if len(target) != len(indices):
        raise DataError(f"y has {len(target):,} values, but X has {len(indices):,} rows.")
    folds = np.random.default_rng(0).permutation(len(target)) % FOLD_COUNT
    output_count = len(operation.outputs)
    sums, counts = np.zeros((2, len(operation.levels) + 2, FOLD_COUNT, output_count))
    targets = target[:, None] == np.arange(output_count) if output_count > 1 else target[:, None]
    np.add.at(sums, (indices, folds), targets)
    np.add.at(counts, (indices, folds), 1)
    encoded = np.empty((len(target), output_count))
    for fold in range(FOLD_COUNT):
        other_folds = np.s_[:-2, np.arange(FOLD_COUNT) != fold]  # without the unseen and missing values
        means, prior = compute_target_means(sums[other_folds], counts[other_folds], operation.smoothing or 0)
        missing = prior if operation.is_helper else prior * np.nan
        encoded[folds == fold] = np.vstack([means, prior, missing])[indices[folds == fold]]
    return vectors.update(zip(operation.outputs, encoded.T, strict=True))


def _convert_labels(state: State, encoder: Lookup, labels: Any) -> np.ndarray:
    """Return `labels`, given as original or as published values, in the units that `encoder` was fitted on."""
    (output,) = (output for output in state.outputs if output.role == "target")
    end = next(index for index, operation in enumerate(state.operations) if operation is encoder)
    upstream = state.model_copy(update={"operations": state.operations[:end]}).select_outputs([output]).operations
    array, candidates = pa.array(np.asarray(labels).ravel(), from_pandas=True), []
    with suppress(DataError):  # `labels` are not original values
        vectors = {output.column: convert_from_arrow(output.column, array, state.inputs[output.column])}
        for operation in upstream:
            apply_operation(operation, vectors)
        candidates.append(decode_numbers(vectors[output.column]))
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        scale, center = find_inverse_scaling(state.select_outputs([output]).operations[len(upstream) :])
        candidates.append(array.to_numpy(False).astype(float) * scale + center)
    candidates = [values for values in candidates if np.isfinite(values).all()]
    priors = np.array(encoder.unseen, dtype=float)
    expected_mean = priors[0] if len(priors) == 1 else priors @ np.arange(len(priors))
    if output.type == "code":
        candidates = [values for values in candidates if (values >= 0).all()]
    if not candidates:
        raise DataError(f'y must contain a value of the target "{output.column}" for every row of X.')
    return min(candidates, key=lambda values: abs(values.mean() - expected_mean))
