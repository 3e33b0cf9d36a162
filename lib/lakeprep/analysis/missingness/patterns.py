"""Missing-value patterns: which columns are missing in the same rows."""

from dataclasses import dataclass

import numpy as np

from lakeprep.analysis.missingness.sample import Sample

_MAX_COLUMNS, _MAX_MATRIX_ROWS = 60, 300
_MAX_PATTERNS = _MAX_PAIRS = 12
_MIN_JOINT_MISSING_ROWS = 5


@dataclass(frozen=True)
class Matrix:
    columns: list[str]
    rows: list[str]  # a character for each column: "1" where the value is missing, else "0"


@dataclass(frozen=True)
class Pattern:
    missing: list[str]  # of the matrix's columns; empty for complete rows
    rows: int


@dataclass(frozen=True)
class MissingCorrelation:
    columns: list[str]  # a pair
    correlation: float  # of their missing-value indicators
    rows: int  # in which both are missing


def build_matrices(sample: Sample) -> tuple[Matrix, Matrix]:
    """Return the missing-value matrix of the incomplete columns, in sample order and in clustered order."""
    indices = sample.limit_items(
        _MAX_COLUMNS, sample.incomplete_indices, "Patterns cover the {} most incomplete columns."
    )
    if not indices:
        return Matrix([], []), Matrix([], [])
    if len(sample) > _MAX_MATRIX_ROWS:
        sample.notes.append(f"Each matrix shows {_MAX_MATRIX_ROWS} rows, evenly spaced among {len(sample):,}.")
    row_indices = np.linspace(0, len(sample) - 1, min(len(sample), _MAX_MATRIX_ROWS)).round().astype(int)
    clustered = [indices[index] for index in _cluster_columns(sample.missing[:, indices])]
    pattern_order = np.lexsort(sample.missing[:, indices[::-1]].T)

    def build_matrix(columns: list[int], rows: np.ndarray) -> Matrix:
        cells = np.where(sample.missing[rows][:, columns], "1", "0")
        return Matrix([sample.names[index] for index in columns], ["".join(row) for row in cells])

    return build_matrix(sorted(indices), row_indices), build_matrix(clustered, pattern_order[row_indices])


def _cluster_columns(missing: np.ndarray) -> list[int]:
    from scipy.cluster.hierarchy import leaves_list, linkage

    if missing.shape[1] < 3:
        return list(range(missing.shape[1]))
    return leaves_list(linkage(missing.T, "average", "jaccard", optimal_ordering=True)).tolist()


def encode_patterns(missing: np.ndarray) -> np.ndarray:
    """Return a bit mask per row of `missing`, which may have up to 63 columns."""
    return missing @ (1 << np.arange(missing.shape[1], dtype=np.int64))


def find_common_patterns(sample: Sample) -> list[Pattern]:
    indices = sorted(sample.incomplete_indices[:_MAX_COLUMNS])
    codes = encode_patterns(sample.missing[:, indices])
    _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    return [
        Pattern([sample.names[x] for x in indices if sample.missing[first_rows[index], x]], int(counts[index]))
        for index in np.argsort(-counts, kind="stable")[:_MAX_PATTERNS]
    ]


def find_missing_correlations(sample: Sample) -> list[MissingCorrelation]:
    """Return column pairs that are missing together, as after an unmatched join. They may still be MCAR."""
    indices = sorted(i for i in sample.incomplete_indices[:_MAX_COLUMNS] if sample.missing_counts[i] < len(sample))
    if len(indices) < 2:
        return []
    missing = sample.missing[:, indices].astype(float)
    correlations, joint_counts = np.corrcoef(missing.T), missing.T @ missing
    names = [sample.names[index] for index in indices]
    pairs = [
        MissingCorrelation([names[i], names[j]], correlations[i, j].item(), int(joint_counts[i, j]))
        for i, j in np.argwhere(np.triu((correlations >= 0.3) & (joint_counts >= _MIN_JOINT_MISSING_ROWS), 1))
    ]
    return sorted(pairs, key=lambda pair: -pair.correlation)[:_MAX_PAIRS]
