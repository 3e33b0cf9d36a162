"""Tests missing-value patterns, Little's test, predictors and the imputation trial."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.stats.contingency import association
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, mean_squared_error

from lakeprep.analysis.missingness import analyze_missingness, run_imputation_trial


def build_correlated_rows(seed, row_count=400, column_count=4):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 1))
    return rng, pd.DataFrame(values).add_prefix("x")


def round_trip_json(result):
    return json.loads(json.dumps(asdict(result), allow_nan=False))


def test_little_statistic_matches_direct_likelihood_maximization():
    rng, rows = build_correlated_rows(0, 200, 3)
    rows = rows.mask(rng.random(rows.shape) < [0, 0.2, 0.3]).mask(np.outer(rows.x0 > 1.5, [0, 1, 0]) > 0)
    scores = (rows.rank() / (rows.count() + 1)).apply(stats.norm.ppf)
    groups = [group.to_numpy() for _, group in scores.groupby([rows[x].isna() for x in rows])]
    groups = [(~np.isnan(group[0]), group[:, ~np.isnan(group[0])]) for group in groups]

    def unpack_parameters(parameters):
        cholesky = np.zeros((3, 3))
        cholesky[np.tril_indices(3)] = parameters[3:]
        return parameters[:3], cholesky @ cholesky.T

    def compute_loss(parameters):
        mean, covariance = unpack_parameters(parameters)
        return -sum(
            stats.multivariate_normal(mean[observed], covariance[observed][:, observed]).logpdf(x).sum()
            for observed, x in groups
        )

    mean, covariance = unpack_parameters(optimize.minimize(compute_loss, [0, 0, 0, 1, 0, 1, 0, 0, 1]).x)
    residuals = [(len(x), x.mean(axis=0) - mean[observed], covariance[observed][:, observed]) for observed, x in groups]
    expected = sum(count * residual @ np.linalg.solve(block, residual) for count, residual, block in residuals)
    result = analyze_missingness(rows * [1, 1e3, 1e-3] + [1e9, 0, 0]).little
    assert (result.statistic, result.degrees_of_freedom) == (pytest.approx(expected, rel=1e-4), 5)
    assert result.p_value == pytest.approx(stats.chi2.sf(expected, 5), rel=1e-2)


def test_little_test_accepts_mcar_with_heavy_tails():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.lognormal(0, 2, (4000, 12))).add_prefix("x")
        assert analyze_missingness(rows.mask(rng.random(rows.shape) < 0.05)).little.p_value > 1e-3


def test_mcar_data_gives_uniform_p_values_and_few_false_positives():
    results = []
    for seed in range(150):
        rng, rows = build_correlated_rows(seed)
        results.append(analyze_missingness(rows.mask(rng.random(rows.shape) < 0.15)))
    assert stats.kstest([result.little.p_value for result in results], "uniform").pvalue > 0.01
    assert sum(result.verdict == "not random" for result in results) <= 7


@pytest.mark.parametrize("seed", range(5))
def test_analysis_finds_predictor_when_missingness_depends_on_another_column(seed):
    rng, rows = build_correlated_rows(seed)
    rows["x1"] = rows.x1.mask(rng.random(400) < np.where(rows.x0 > 1, 0.6, 0.05))
    result = analyze_missingness(rows)
    assert (result.verdict, result.little.p_value < 1e-4) == ("not random", True)
    assert (result.predictors[0].column, result.predictors[0].predictor) == ("x1", "x0")
    assert "cannot be told from the data" in result.reading[-1]


def test_categorical_predictor_matches_scipy_unless_hidden():
    rng = np.random.default_rng(0)
    shop = rng.choice(["a", "b", "c"], 900)
    rows = pd.DataFrame({"shop": shop, "note": np.where(rng.random(900) < 0.1 + 0.4 * (shop == "b"), None, "n")})
    (result,) = analyze_missingness(rows).predictors
    table, is_missing = pd.crosstab(rows.shop, rows.note.isna()), rows.note.isna()
    assert result.strength == pytest.approx(association(table))
    assert result.p_value == pytest.approx(stats.chi2_contingency(table, lambda_=0).pvalue, abs=0)
    assert (result.group, result.missing_in_group) == ('is "b"', pytest.approx(is_missing[shop == "b"].mean()))
    assert analyze_missingness(rows, hidden=["shop"]).verdict == "untested"


def test_jointly_missing_columns_are_clustered_and_remain_mcar():
    rng, rows = build_correlated_rows(1, 250, 5)
    first, second = rng.random((2, 250)) < [[0.3], [0.2]]
    rows = rows.mask(np.column_stack([first, second, first, second, first & False]))
    result = analyze_missingness(rows)
    assert result.plain.rows == ["".join(row) for row in np.where(rows.iloc[:, :4].isna(), "1", "0")]
    assert abs(result.clustered.columns.index("x0") - result.clustered.columns.index("x2")) == 1
    assert sum(a != b for a, b in zip(result.clustered.rows, result.clustered.rows[1:], strict=False)) == 3
    assert [pattern.rows for pattern in result.patterns] == rows.isna().value_counts().tolist()
    assert sorted(pair.columns for pair in result.together) == [["x0", "x2"], ["x1", "x3"]]
    assert result.verdict == "looks random"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [0, 1, 12, 300])
def test_results_are_strict_json_for_every_column_type(count):
    rng = np.random.default_rng(count)
    x = rng.normal(size=count)
    rows = pd.DataFrame(
        {
            "x": x,
            "twice": 2 * x,
            "infinite": np.where(x > 1, np.inf, x),
            "constant": 7.0,
            "all_null": np.nan,
            "integer": pd.array(rng.integers(0, 3, count), "Int64"),
            "boolean": pd.array(x > 0, "boolean"),
            "timestamp": pd.date_range("2024-01-01", periods=count, tz="UTC"),
            "day": pd.date_range("2024-01-01", periods=count).date,
            "list": [[1]] * count,
            "kind": pd.Categorical(rng.choice(["a", "b"], count)),
        }
    )
    rows = rows.mask(rng.random(rows.shape) < 0.1)
    analysis, trial = round_trip_json(analyze_missingness(rows)), round_trip_json(run_imputation_trial(rows))
    assert analysis["rows"] == trial["rows"] == count


def test_analysis_truncates_wide_sample_and_adds_note():
    rng, rows = build_correlated_rows(0, 4000, 1000)
    result = analyze_missingness(rows.mask(rng.random(rows.shape) < 0.1))
    assert (len(result.plain.columns), len(result.little.columns), result.little.patterns) == (60, 20, 500)
    assert "60 of 1,000" in result.bounds[0]
    assert result.verdict == "looks random"


def test_analysis_rejects_mcar_for_mammographic_masses(shared_data):
    rows = pd.read_csv(shared_data / "mammographic_masses.data", header=None, na_values="?")
    result = analyze_missingness(rows)
    assert (result.complete_rows, result.verdict) == (len(rows.dropna()), "not random")


def test_imputation_trial_metrics_match_scikit_learn():
    _, rows = build_correlated_rows(0, 500)
    rows.loc[:49, "x0"] = np.nan
    (result,) = run_imputation_trial(rows.assign(label=rows.x0.fillna(0)), exclude=["label"]).columns
    holdout = np.random.default_rng(0).choice(np.arange(50, 500), 90, replace=False)
    training_rows, actual = rows.drop(index=holdout).dropna(), rows.x0[holdout]
    predictors = ["x1", "x2", "x3"]
    expected = {
        "mean": np.full(90, training_rows.x0.mean()),
        "median": np.full(90, training_rows.x0.median()),
        "linear": LinearRegression()
        .fit(training_rows[predictors], training_rows.x0)
        .predict(rows.loc[holdout, predictors]),
    }
    strategies = {x.strategy: x for x in result.strategies}
    for name, filled in expected.items():
        imputed = np.concatenate([training_rows.x0, filled])
        assert strategies[name].rmse == pytest.approx(mean_squared_error(actual, filled) ** 0.5)
        assert strategies[name].mae == pytest.approx(mean_absolute_error(actual, filled))
        assert strategies[name].deviation == pytest.approx(imputed.std())
        assert strategies[name].distance == pytest.approx(stats.ks_2samp(imputed, rows.x0.dropna()).statistic)
    assert (result.best, sorted(result.using), sum(result.histogram)) == ("linear", predictors, 450)
