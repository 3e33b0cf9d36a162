"""Correlations and associations between columns, and between each column and the target."""

from collections import defaultdict
from itertools import combinations

import numpy as np
import pandas as pd

from lakeprep.analysis.report.numeric import ReportData
from lakeprep.analysis.report.table_profile import TableProfile
from lakeprep.columns import CATEGORICAL, DATETIME, NUMERIC, Column, Type
from lakeprep.stats.relations import CrossSums, Products
from lakeprep.stats.request import Chunk
from lakeprep.steps import Table
from lakeprep.steps.feature_selection import DropCorrelated

_LEAK_THRESHOLD = 0.95
_MAX_MATRIX_COLUMNS = 30
_MAX_PAIRS, _MAX_POINTS = 6, 600
_MIN_ROWS = 20  # with fewer, a strong association is often due to chance
_MIN_ROWS_PER_LEVEL = 5  # with fewer, a categorical column overfits any target
_MAX_LEVELS = 1_000


def summarize_relations(profile: TableProfile) -> ReportData:
    non_constant = [name for name in profile.columns if profile.sample[name].nunique() > 1]
    excluded = profile.hidden.keys() | profile.extreme_columns

    def select_columns(types: frozenset[Type]) -> list[str]:
        return [x for x in non_constant if profile.columns[x].type in types and x not in excluded]

    return {
        **_summarize_correlations(select_columns(NUMERIC), profile),
        "cramers_v": _summarize_associations(select_columns(CATEGORICAL), profile.sample),
        "target": measure_target_relations(profile.sample, profile.columns, profile.target),
        "redundant": _find_redundant_groups(select_columns(NUMERIC | CATEGORICAL), profile),
    }


def _summarize_correlations(names: list[str], profile: TableProfile) -> ReportData:
    """Return correlation matrices and the strongest pairs. Truncation keeps the target and the most correlated."""
    if len(names) < 2:
        return {"pearson": None, "spearman": None, "pairs": []}
    sample, products = profile.sample, profile.products
    if products:
        indices = [products.columns.index(name) for name in names]
        pearson = compute_correlations(profile.results[products])[np.ix_(indices, indices)]
    else:
        pearson = compute_correlations(_compute_cross_sums(sample[names]))
    # Ranking each column once approximates Spearman's pairwise ranking well enough to select the pairs.
    rank_sums = _compute_cross_sums(sample[names].rank())
    strengths = np.nan_to_num(np.fmax(abs(pearson), abs(compute_correlations(rank_sums))))
    strengths[rank_sums.counts < min(_MIN_ROWS, len(sample))] = 0
    np.fill_diagonal(strengths, 0)
    priority = strengths.max(axis=1) + [name == profile.target for name in names]
    selected = np.sort(np.argsort(-priority, kind="stable")[:_MAX_MATRIX_COLUMNS])
    columns, submatrix = [names[i] for i in selected], np.ix_(selected, selected)
    pearson, strengths = pearson[submatrix], strengths[submatrix]
    spearman = sample[columns].corr("spearman").to_numpy()
    strongest = sorted(combinations(range(len(selected)), 2), key=lambda pair: -strengths[pair])[:_MAX_PAIRS]
    common = {"columns": columns, "of_columns": len(names)}
    return {
        "pearson": {**common, "values": pearson, "rows": profile.row_count if products else len(sample)},
        "spearman": {**common, "values": spearman, "rows": len(sample)},
        "pairs": [
            {
                "x": columns[i],
                "y": columns[j],
                "pearson": pearson[i, j],
                "spearman": spearman[i, j],
                "points": sample[[columns[i], columns[j]]].dropna().head(_MAX_POINTS).to_numpy().T,
            }
            for i, j in strongest
            if strengths[i, j]
        ],
    }


def _compute_cross_sums(dataframe: pd.DataFrame) -> CrossSums:
    numbers = {name: dataframe[name].to_numpy(float) for name in dataframe}
    return Products(tuple(dataframe.columns)).compute_partial(Chunk(numbers, {}))


def compute_correlations(sums: CrossSums) -> np.ndarray:
    return np.where(sums.counts > 1, sums.correlations(), np.nan)


def _summarize_associations(names: list[str], sample: pd.DataFrame) -> ReportData | None:
    codes = {name: _encode_levels(sample[name]) for name in names}
    usable = [name for name in names if _is_categorical(codes[name])]
    columns = usable[:_MAX_MATRIX_COLUMNS]
    if len(columns) < 2:
        return None
    values = np.eye(len(columns))
    for i, j in combinations(range(len(columns)), 2):
        values[i, j] = values[j, i] = _compute_cramers_v(codes[columns[i]], codes[columns[j]])
    return {"columns": columns, "of_columns": len(usable), "values": values, "rows": len(sample)}


def _encode_levels(column: pd.Series) -> np.ndarray:
    """Return an integer code per row, or -1 for a missing value."""
    return pd.factorize(column)[0]


def _is_categorical(codes: np.ndarray) -> bool:
    return bool(codes.max() < min(_MAX_LEVELS, np.count_nonzero(codes >= 0) / _MIN_ROWS_PER_LEVEL))


def _compute_cramers_v(left: np.ndarray, right: np.ndarray, degrees_of_freedom: int = 0) -> float:
    """Use rows where both codes are present. `degrees_of_freedom` defaults to the smaller level count minus 1."""
    is_complete = (left >= 0) & (right >= 0)
    width = right.max() + 1
    cells, counts = np.unique(left[is_complete] * width + right[is_complete], return_counts=True)
    rows, columns = np.bincount(left[is_complete]), np.bincount(right[is_complete])
    degrees_of_freedom = degrees_of_freedom or int(min(np.count_nonzero(rows), np.count_nonzero(columns))) - 1
    phi_squared = np.sum(counts**2 / (rows[cells // width] * columns[cells % width])) - 1
    return float(np.sqrt(max(phi_squared, 0) / degrees_of_freedom)) if degrees_of_freedom > 0 else np.nan


def measure_target_relations(sample: pd.DataFrame, columns: dict[str, Column], target: str | None) -> list[ReportData]:
    """Return associations with `target` by descending strength: 0 is none, 1 means the column determines it."""
    if target is None:
        return []
    is_number = {name: columns[name].type in NUMERIC | DATETIME for name in sample}
    target_values = sample[target]
    if has_classes := not is_number[target] or target_values.nunique() == 2:
        if not _is_categorical(_encode_levels(target_values)):
            return []
        target_values = pd.Series(_encode_levels(target_values)).where(target_values.notna())
    relations = []
    for name in sample:
        is_complete = sample[name].notna() & target_values.notna()
        column, labels = sample[name][is_complete], target_values[is_complete]
        if name != target and len(labels) >= _MIN_ROWS and min(labels.nunique(), column.nunique()) > 1:
            measure, strength = _measure_association(column, is_number[name], labels, has_classes)
            if np.isfinite(strength):
                relation = {"column": name, "measure": measure, "strength": min(strength, 1), "rows": len(labels)}
                # A minority class with few rows can be separated by chance.
                is_reliable = not has_classes or len(labels) - labels.value_counts().max() >= _MIN_ROWS / 2
                relations.append(relation | {"looks_like_leak": bool(strength >= _LEAK_THRESHOLD and is_reliable)})
    return sorted(relations, key=lambda relation: -relation["strength"])


def _measure_association(
    column: pd.Series, is_number: bool, target_values: pd.Series, has_classes: bool
) -> tuple[str, float]:
    if is_number and not has_classes:
        pearson, spearman = column.corr(target_values), column.rank().corr(target_values.rank())
        return ("Pearson", abs(pearson)) if abs(pearson) >= abs(spearman) else ("Spearman", abs(spearman))
    if is_number and target_values.nunique() == 2:
        # Unlike Pearson's r, this is 1 for a column whose threshold determines the target.
        low, high = column.rank().groupby(target_values).mean()
        return "rank-biserial", 2 * abs(high - low) / len(target_values)
    if is_number:
        return "correlation ratio", _compute_correlation_ratio(column, _encode_levels(target_values))
    codes = _encode_levels(column)
    if not _is_categorical(codes):
        return "", np.nan
    if has_classes:
        # Normalized by the target's levels: a column that identifies only one of many classes is not a leak.
        strength = _compute_cramers_v(codes, _encode_levels(target_values), target_values.nunique() - 1)
        return "Cramér's V", _adjust_for_chance(strength, codes)
    return "correlation ratio", _compute_correlation_ratio(target_values, codes)


def _adjust_for_chance(strength: float, groups: np.ndarray) -> float:
    """Remove the variance that this number of `groups` explains by chance, as adjusted R² does."""
    chance = groups.max() / (len(groups) - 1)
    return float(np.sqrt(np.maximum(strength**2 - chance, 0) / (1 - chance)))


def _compute_correlation_ratio(numbers: pd.Series, groups: np.ndarray) -> float:
    explained = np.float64(numbers.groupby(groups).transform("mean").var()) / numbers.var()
    return _adjust_for_chance(np.sqrt(explained), groups)


def _find_redundant_groups(names: list[str], profile: TableProfile) -> list[ReportData]:
    """Return the columns that `drop_correlated` would drop from the sample, grouped by the retained column."""
    step = DropCorrelated()
    table = Table({name: profile.columns[name] for name in names}, profile.target)
    if len(profile.sample) < _MIN_ROWS:
        return []
    results = {request: profile.compute_on_sample(request) for request in step.needs(table)}
    groups = defaultdict(list)
    for name, reason in step.find_redundant_columns(table, results).items():
        groups[reason.kept_column].append({"column": name, "reason": str(reason)})
    return [{"column": retained, "repeats": redundant} for retained, redundant in groups.items()]
