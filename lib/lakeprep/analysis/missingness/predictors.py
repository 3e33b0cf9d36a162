"""Finds columns whose values predict whether another column is missing."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from lakeprep.analysis.drift.bins import format_bin_edge, format_bin_labels
from lakeprep.analysis.missingness.sample import Sample

SIGNIFICANCE_LEVEL = 0.01  # for the predictors, family-wise over all tests
_MAX_COLUMNS, _MAX_CANDIDATES = 100, 1_200
_MAX_CELLS = 3_000_000  # with many columns, fewer rows are used
_QUANTILE_COUNT, _MAX_GROUPS = 5, 12
_MIN_ROWS = 5
_MAX_RESULTS_PER_COLUMN, _MAX_RESULTS = 3, 30


@dataclass(frozen=True)
class Predictor:
    column: str  # whose missingness is predicted
    predictor: str
    strength: float  # Cramér's V, from 0 to 1
    p_value: float  # of a likelihood-ratio test, multiplied by the number of pairs tested
    group: str  # the predictor's values with most missing values, such as "is over 65"
    missing_in_group: float
    missing_elsewhere: float


def find_predictors(sample: Sample) -> tuple[list[Predictor], int]:
    """Return the strongest significant predictors, and the number of column pairs tested."""
    from scipy.special import chdtrc, xlogy

    max_missing_count = len(sample) - _MIN_ROWS
    testable = [i for i in sample.incomplete_indices if _MIN_ROWS <= sample.missing_counts[i] <= max_missing_count]
    if not testable:
        return [], 0
    columns = sample.limit_items(_MAX_COLUMNS, testable, "Predictors are tested for the {} most incomplete columns.")
    candidates = sample.limit_items(
        _MAX_CANDIDATES, sample.visible_indices, "The first {} columns are tested as predictors."
    )
    row_count = min(len(sample), _MAX_CELLS // max(len(candidates), 1))
    if row_count < len(sample):
        sample.notes.append(f"Predictors are tested on {row_count:,} of {len(sample):,} rows.")
    missing = sample.missing[:row_count, columns].astype(np.float32)
    significant, test_count = [], 0
    for candidate in candidates:
        codes, labels = _assign_groups(sample, candidate, row_count)
        members = codes == np.arange(len(labels))[:, None]
        sizes = members.sum(axis=1)
        if np.count_nonzero(sizes) < 2:
            continue
        missing_counts = (members.astype(np.float32) @ missing).astype(float)[sizes > 0]
        labels, sizes = np.array(labels)[sizes > 0], sizes[sizes > 0, None]
        observed = np.array([missing_counts, sizes - missing_counts])  # missing or not, by group, by column
        expected = np.maximum(observed.sum(axis=1, keepdims=True) * sizes / sizes.sum(), 1e-12)
        p_values = chdtrc(len(sizes) - 1, 2 * xlogy(observed, observed / expected).sum(axis=(0, 1)).clip(0))
        strengths = np.sqrt(((observed - expected) ** 2 / expected).sum(axis=(0, 1)) / sizes.sum())
        test_count += len(columns) - (candidate in columns)
        for i in np.flatnonzero(p_values < SIGNIFICANCE_LEVEL):
            significant.append((strengths[i], p_values[i], columns[i], candidate, labels, observed[..., i]))
    predictors: list[Predictor] = []
    for strength, p_value, column, candidate, labels, observed in sorted(significant, key=lambda item: -item[0]):
        name, adjusted_p = sample.names[column], float(p_value * test_count)
        if adjusted_p < SIGNIFICANCE_LEVEL and sum(x.column == name for x in predictors) < _MAX_RESULTS_PER_COLUMN:
            group = _find_most_missing_group(labels, observed)
            predictors.append(Predictor(name, sample.names[candidate], float(strength), adjusted_p, *group))
            if len(predictors) == _MAX_RESULTS:
                break
    return predictors, test_count


def _find_most_missing_group(labels: np.ndarray, observed: np.ndarray) -> tuple[str, float, float]:
    """Return the label and missing fraction of the group with the largest residual, and that of all other rows."""
    missing_counts, sizes = observed[0], observed.sum(axis=0)
    index = np.argmax((missing_counts - sizes * missing_counts.sum() / sizes.sum()) / np.sqrt(sizes))
    other_fraction = (missing_counts.sum() - missing_counts[index]) / (sizes.sum() - sizes[index])
    return str(labels[index]), float(missing_counts[index] / sizes[index]), float(other_fraction)


def _assign_groups(sample: Sample, index: int, row_count: int) -> tuple[np.ndarray, list[str]]:
    """Return each row's group code (-1 where column `index` is missing) and the group labels."""
    series, is_missing = sample.series[index].iloc[:row_count], sample.missing[:row_count, index]
    if is_missing.all():
        return np.full(row_count, -1), []
    if (is_numeric := index in sample.numeric_indices) or is_datetime64_any_dtype(series.dtype):
        values = sample.get_numbers(index)[:row_count] if is_numeric else series.to_numpy("datetime64[s]").astype(float)
        format_value = format_bin_edge if is_numeric else _format_epoch_seconds
        present = np.sort(values[~is_missing])
        edges = np.unique(present[np.arange(1, _QUANTILE_COUNT) * len(present) // _QUANTILE_COUNT])
        distinct = present[np.concatenate([[True], present[1:] != present[:-1]])]
        if len(distinct) <= _MAX_GROUPS:
            edges, labels = distinct, list(map(format_value, distinct))
        else:
            labels = format_bin_labels(tuple(edges), format_value)
        return np.where(is_missing, -1, np.searchsorted(edges, values)), [f"is {label}" for label in labels]
    try:
        codes, levels = pd.factorize(series)
    except TypeError:  # lists and maps
        return np.full(row_count, -1), []
    counts = np.bincount(codes[codes >= 0])
    frequent_codes = [x for x in np.argsort(-counts, kind="stable")[: _MAX_GROUPS - 1] if counts[x] >= _MIN_ROWS]
    group_codes = np.full(len(levels), len(frequent_codes))
    group_codes[frequent_codes] = range(len(frequent_codes))
    labels = [*(f'is "{str(levels[code])[:60]}"' for code in frequent_codes), "has a rarer value"]
    return np.where(codes < 0, -1, group_codes[codes]), labels


def _format_epoch_seconds(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s")).replace("T", " ").removesuffix(" 00:00:00")
