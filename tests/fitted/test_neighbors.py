"""Compares the neighbour search and the steps that use it with scikit-learn. No test needs a JVM."""

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler

from helpers.steps import fit_steps
from lakeprep import DataError, RecipeError
from lakeprep.fitted.neighbors.search import Index
from lakeprep.fitted.operations.neighbors import NeighborScore
from lakeprep.recipe.steps import parse_step


def build_table(row_count, column_count, seed=0, missing_fraction=0.0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(row_count, column_count)) * 10.0 ** (np.arange(column_count) % 4) + 1e6
    values[rng.random(values.shape) < missing_fraction] = np.nan
    return pd.DataFrame(values).add_prefix("x")


def compute_sklearn_scores(method, k, train, new):
    scaler = StandardScaler().fit(train)
    train, new = scaler.transform(train), scaler.transform(new)
    if method == "knn":
        search = NearestNeighbors(n_neighbors=k).fit(train)
        return search.kneighbors()[0].mean(axis=1), search.kneighbors(new)[0].mean(axis=1)
    model = LocalOutlierFactor(k, novelty=True).fit(train)
    return -model.negative_outlier_factor_, -model.score_samples(new)


@pytest.mark.parametrize("seed", range(12))
def test_search_matches_full_sort_with_ties_and_missing_values_in_any_batch(seed):
    rng = np.random.default_rng(seed)
    column_count, k = rng.integers(1, 10), rng.integers(1, 9)
    rows, queries = (rng.integers(0, 4, (count, column_count)) / 3 for count in (900, 400))
    for matrix in (rows, queries) if seed % 2 else ():
        matrix[rng.random(matrix.shape) < 0.2] = np.nan
    expected = np.nan_to_num(nan_euclidean_distances(queries, rows), nan=np.inf)
    index = Index(rows)
    distances, indices = index.find_nearest(queries, k)
    np.testing.assert_allclose(distances, np.sort(expected)[:, :k], atol=1e-7)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, 1), atol=1e-7)
    assert all(len(set(row)) == k for row in indices)
    single_query_indices = np.concatenate([index.find_nearest(row[None], k)[1] for row in queries[:60]])
    assert (single_query_indices == indices[:60])[np.isfinite(distances[:60])].all()


@pytest.mark.parametrize("method", ["knn", "lof"])
@pytest.mark.parametrize("column_count", [1, 4, 12])
def test_scores_match_scikit_learn(method, column_count):
    train, new = build_table(1500, column_count), build_table(300, column_count, seed=1)
    fitted_steps = fit_steps(train, f"[outliers: {{method: {method}, k: 7, share: 0.04}}]", parts=3)
    for rows, expected in zip((train, new), compute_sklearn_scores(method, 7, train, new), strict=True):
        np.testing.assert_allclose(fitted_steps.transform(rows)[f"{method}_score"], expected, rtol=1e-6)
    assert fitted_steps.transform(train)[f"{method}_outlier"].sum() == 60


def test_lof_scores_are_independent_of_step_order():
    train = build_table(300, 3)
    before = fit_steps(train, "[outliers: {method: lof}, scale: {columns: [x0, x1], method: minmax}]")
    after = fit_steps(train, "[scale: {columns: [x0, x1], method: minmax}, outliers: {method: lof}]")
    np.testing.assert_allclose(before.transform(train).lof_score, after.transform(train).lof_score, 1e-6)
    assert len(after.fit.passes) == 1


def test_lof_scores_are_bounded_with_duplicate_points():
    rows = pd.DataFrame({"x": [5.0] * 12 + [5.01, 50]})
    result = fit_steps(rows, "[outliers: {method: lof, k: 5, threshold: 1.5}]").transform(rows)
    assert result.lof_outlier.tolist() == [0] * 13 + [1]
    rows = build_table(3000, 2, missing_fraction=0.3)
    result = fit_steps(rows, "[impute, cap: {lower: 0.05}, outliers: {method: lof}]").transform(rows)
    assert result.lof_score.max() < 15  # scikit-learn gives about 1e8 here
    constant_rows = pd.DataFrame({"x": [7.0] * 30})
    assert not fit_steps(constant_rows, "[outliers: {method: lof}]").transform(constant_rows).lof_outlier.any()


def test_nullify_clears_outlier_row_and_exclude_keeps_new_rows():
    rows = build_table(200, 2)
    rows.loc[0] = 0
    result = fit_steps(rows, "[outliers: {method: knn, threshold: 5, action: nullify}]").transform(rows)
    assert result[["x0", "x1"]].isna().sum(axis=1).tolist() == [2] + [0] * 199
    assert len(fit_steps(rows, "[outliers: {method: knn, action: exclude}]").transform(rows)) == 200


@pytest.mark.parametrize("name", ["annthyroid", "cardio"])
@pytest.mark.parametrize(("method", "k"), [("knn", 5), ("lof", 20)])
def test_outlier_auc_matches_scikit_learn_on_real_data(shared_data, name, method, k):
    rows = pd.read_csv(shared_data / f"{name}.csv")
    labels = rows.pop("is_outlier")
    scores = fit_steps(rows, f"[outliers: {{method: {method}}}]").transform(rows)[f"{method}_score"]
    assert (
        roc_auc_score(labels, scores) > roc_auc_score(labels, compute_sklearn_scores(method, k, rows, rows)[0]) - 0.01
    )


@pytest.mark.parametrize("missing_pattern", ["everywhere", "in one column"])
def test_imputed_numbers_match_scikit_learn(missing_pattern):
    train, new = build_table(1200, 8, missing_fraction=0.15), build_table(600, 8, seed=1, missing_fraction=0.15)
    if missing_pattern == "in one column":
        train, new = (rows.fillna(build_table(len(rows), 8, seed=2).drop(columns="x0")) for rows in (train, new))
    new.loc[0] = np.nan
    fitted_steps, scaler = fit_steps(train, "[impute: {strategy: knn, k: 4}]", parts=3), StandardScaler().fit(train)
    imputer = KNNImputer(n_neighbors=4).fit(scaler.transform(train))
    for rows in (train, new):
        expected = scaler.inverse_transform(imputer.transform(scaler.transform(rows)))
        np.testing.assert_allclose(fitted_steps.transform(rows), expected, rtol=0, atol=1e-6)


def test_knn_imputes_categories_by_majority_vote():
    rows = build_table(800, 3)
    labels = np.where(rows.x0 + np.random.default_rng(5).normal(size=800) > 1e6, "high", "low")
    rows["kind"] = np.where(np.arange(800) < 200, None, labels)
    scaled = StandardScaler().fit_transform(rows[["x0", "x1", "x2"]])
    expected = KNeighborsClassifier(5).fit(scaled[200:], labels[200:]).predict(scaled[:200])
    result = fit_steps(rows, "[impute: {strategy: knn}]").transform(rows).kind
    assert result.tolist() == [*expected, *labels[200:]]


def test_search_samples_reference_rows_and_excludes_key_columns():
    rows = build_table(3000, 2).assign(id=np.arange(3000) + 10**9)
    fitted_steps = fit_steps(rows, "[outliers: {method: knn, reference_rows: 500}]", key=["id"], parts=4)
    (score,) = (operation for operation in fitted_steps.fit.operations if isinstance(operation, NeighborScore))
    assert (score.using, score.reference_rows.shape) == (["x0", "x1"], (500, 2))
    assert fitted_steps.fit.table.notes == ["Neighbours are sought among 500 of the 3,000 training rows."]
    assert fitted_steps.transform(rows).knn_outlier.mean() == pytest.approx(0.01, abs=0.01)


def test_invalid_options_raise_errors_with_cause_and_remedy():
    rows = build_table(10, 2).assign(name="a", y=1.0)
    for steps, error, message in [
        ("[outliers: {method: lof}]", DataError, "k is 20, but there are only 10 training rows"),
        ("[outliers: {method: knn, columns: [y], action: exclude}]", RecipeError, "is the target"),
        ("[impute: {strategy: knn, using: [y]}]", RecipeError, "would leak"),
        ("[impute: {strategy: knn, using: [name]}]", RecipeError, "Encode it first"),
        ("[drop: {columns: numeric}, impute: {strategy: knn}]", RecipeError, "no numeric columns"),
        ("[outliers: {method: knn, reference_rows: 9000000}]", RecipeError, "reference_rows to 2000000"),
    ]:
        with pytest.raises(error, match=message):
            fit_steps(rows, steps, target="y")
    for step in (
        {"outliers": {"k": 3}},
        {"impute": {"k": 3}},
        {"outliers": {"method": "lof", "share": 0.1, "threshold": 2}},
    ):
        with pytest.raises(ValueError, match=r"goes only with|not both"):
            parse_step(step)
