"""Compares the steps that reshape numbers with scikit-learn, and tests their selection by the target."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition, preprocessing

from helpers.steps import fit_steps
from lakeprep import DataError, RecipeError

parametrize_seeds = pytest.mark.parametrize("seed", range(3))


def build_numbers(seed, row_count=1500):
    rng = np.random.default_rng(seed)
    a, b = rng.lognormal(1, 0.8, row_count), rng.gamma(2, 3, row_count) - 4
    return pd.DataFrame({"a": a, "b": b, "tied": rng.poisson(3, row_count) + 1.0, "sum": a + b + rng.random(row_count)})


def assert_matches_reference(seed, steps, reference, tolerance, columns=("a", "b", "tied", "sum")):
    train, new = (build_numbers(value)[list(columns)] for value in (seed, seed + 100))
    result, rows = fit_steps(train, steps, parts=3), pd.concat([train, new])
    assert_allclose(result.transform(rows), reference.fit(train).transform(rows), atol=tolerance, rtol=0)


@parametrize_seeds
def test_power_matches_scikit_learn(seed):
    assert_matches_reference(seed, "[power]", preprocessing.PowerTransformer(), 1e-4)
    box_cox = preprocessing.PowerTransformer("box-cox")
    assert_matches_reference(seed, "[power: {method: box_cox}]", box_cox, 1e-4, ["a", "tied"])


@parametrize_seeds
@pytest.mark.parametrize("output", ["uniform", "normal"])
def test_quantile_transform_matches_scikit_learn(seed, output):
    reference = preprocessing.QuantileTransformer(n_quantiles=200, output_distribution=output)
    assert_matches_reference(seed, f"[quantile_transform: {{output: {output}, quantiles: 200}}]", reference, 1e-8)


@parametrize_seeds
@pytest.mark.parametrize("method", ["uniform", "quantile"])
def test_spline_matches_scikit_learn(seed, method):
    reference = preprocessing.SplineTransformer(6, knots=method)
    assert_matches_reference(seed, f"[spline: {{knots: 6, method: {method}}}]", reference, 1e-9, ["a", "b"])


@parametrize_seeds
@pytest.mark.parametrize("components", [2, 0.9])
def test_pca_matches_scikit_learn(seed, components):
    assert_matches_reference(seed, f"[pca: {{components: {components}}}]", decomposition.PCA(components), 1e-9)


def test_interact_matches_scikit_learn():
    reference = preprocessing.PolynomialFeatures(interaction_only=True, include_bias=False)
    assert_matches_reference(0, "[interact]", reference, 0)


def test_power_of_many_distinct_values_matches_scikit_learn():
    rows = build_numbers(0, 60_000)[["a", "b"]]
    expected = preprocessing.PowerTransformer().fit_transform(rows)
    assert_allclose(fit_steps(rows, "[power]", parts=4).transform(rows), expected, atol=1e-2)


def test_box_cox_refuses_training_values_that_are_not_positive_and_floors_new_ones():
    with pytest.raises(DataError, match=r'(?s)power.*"b" has values that are not positive'):
        fit_steps(build_numbers(0), "[power: {method: box_cox}]")
    result = fit_steps({"a": [2.0, 3, 5, 30]}, "[power: {method: box_cox}]")
    assert result.transform({"a": [-1.0, 0, 2]})["a"].nunique() == 1


def test_cyclical_date_parts_put_december_next_to_january():
    rows = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=12, freq="MS").date})
    prepared = fit_steps(rows, "[date_parts: {parts: [month], cyclical: true}]").transform(rows)
    angles = 2 * np.pi * np.arange(1, 13) / 12
    assert list(prepared) == ["day_month_sin", "day_month_cos"]
    assert_allclose(prepared, np.c_[np.sin(angles), np.cos(angles)], atol=1e-12)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("[pca: {components: 9}]", "components is 9, but there are only 3 columns"),
        ("[interact: {pairs: [[a, sum]]}]", '"sum" is the target'),
        ("[spline: {columns: [sum]}]", '"sum" is the target'),
    ],
)
def test_invalid_option_names_its_cause(steps, message):
    with pytest.raises(RecipeError, match=message):
        fit_steps(build_numbers(0), steps, target="sum")


@parametrize_seeds
@pytest.mark.parametrize("has_classes", [False, True])
def test_select_adds_only_the_curve_and_the_product_that_the_target_has(seed, has_classes):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(4000, 6)), columns=list("abcdef"))
    target = 2 * np.cos(2 * rows.a) + rows.b * rows.c + rows.d + rng.logistic(size=len(rows))
    steps = "[spline: {select: true, keep: true, method: quantile}, interact: {select: true}]"
    features = fit_steps(rows.assign(y=target > 0 if has_classes else target), steps, target="y").fitted.features
    features = [name for name in features if not re.fullmatch(r"[ad]\w*_x_a_spline_\d", name)]  # they refine the curve
    assert features == [*"abcdef", *(f"a_spline_{index}" for index in range(7)), "b_x_c"]


def test_select_adds_nothing_without_a_target():
    result = fit_steps(build_numbers(0), "[spline: {select: true}, interact: {select: true}]")
    assert result.fitted.features == list(build_numbers(0))


def test_preset_keeps_sparse_column_only_if_it_predicts_the_target():
    rng = np.random.default_rng(0)
    useful, useless = (np.where(rng.random(900) < 0.7, np.nan, rng.normal(size=900)) for _ in range(2))
    rows = {"useful": useful, "useless": useless, "y": np.isnan(useful) + rng.normal(size=900)}
    assert fit_steps(rows, "[preset: trees]", target="y").fitted.features == ["useful", "useful_missing"]
