"""Missing values, outliers and dropped columns, against scikit-learn, feature-engine and pandas."""

import numpy as np
import pandas as pd
import pytest
from feature_engine.outliers import Winsorizer
from feature_engine.selection import DropCorrelatedFeatures
from numpy.testing import assert_allclose
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression

from helpers.steps import build_training_query, convert_to_table, create_dataframe, fit_steps, fit_steps_on_spark
from lakeprep.errors import DataError, RecipeError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def numbers(rng):
    dataframe = pd.DataFrame({"a": rng.normal(-5, 2, 500), "b": rng.lognormal(size=500), "c": rng.poisson(3, 500)})
    return dataframe.mask(rng.random(dataframe.shape) < 0.1)


@pytest.mark.parametrize(
    ("strategy", "sklearn_strategy"), [("mean", "mean"), ("median", "median"), ("mode", "most_frequent")]
)
def test_impute_matches_scikit_learn(numbers, strategy, sklearn_strategy):
    train, new = numbers[:400], numbers[400:]
    actual = fit_steps(train, f"[impute: {{strategy: {strategy}}}]", parts=3).transform(new)
    assert_allclose(actual, SimpleImputer(strategy=sklearn_strategy).fit(train).transform(new), rtol=1e-12)


def test_impute_treats_nan_and_infinity_as_missing():
    rows = {"x": [1, 3, None, np.nan, np.inf]}
    assert fit_steps(rows, "[impute: {strategy: mean}]").transform(rows)["x"].tolist() == [1, 3, 2, 2, 2]


def test_impute_mean_does_not_round_integer_column():
    fitted = fit_steps({"x": [0, 1, 1, None]}, "[impute: {strategy: mean}]").fitted
    assert fitted.transform({"x": None}) == {"x": pytest.approx(2 / 3)}


def test_impute_fills_all_missing_column_and_adds_note():
    rows = pd.DataFrame({"x": [np.nan] * 3, "text": ["", " ", ""]})
    result = fit_steps(rows, "[impute, cap, scale, one_hot]")
    assert result.fitted.transform({"x": 4.0, "text": None}) == {"x": 4.0, "text_missing": 1}
    assert result.fit.table.notes[0] == '"x" is missing in every training row, and is filled with 0.0.'


def test_impute_parses_constant_as_column_type():
    result = fit_steps({"n": [1, None], "code": ["a", None]}, "[impute: {value: 010}]")
    assert result.fitted.transform({"n": None, "code": None}) == {"n": 10, "code": "010"}
    with pytest.raises(RecipeError, match=r'steps\[0\] \(impute\): "none at all" is not a value that "n"'):
        fit_steps({"n": [1, None]}, "[impute: {value: none at all}]")


@pytest.mark.parametrize("strategy", ["mean", "median"])
def test_impute_by_group_matches_pandas(numbers, rng, strategy):
    rows = numbers.assign(group=rng.choice(["p", "q", "r"], len(numbers)))
    result = fit_steps(rows, f"[impute: {{columns: numeric, strategy: {strategy}, by: group}}]", parts=3)
    assert_allclose(result.transform(rows)[list(numbers)], numbers.fillna(rows.groupby("group").transform(strategy)))
    for group in ("unseen", None):
        filled = result.fitted.transform({"a": None, "b": 1, "c": 1, "group": group})
        assert filled["a"] == pytest.approx(numbers["a"].agg(strategy))


def test_linear_impute_matches_regression_on_mean_filled_predictors(numbers, rng):
    rows = numbers.assign(y=(2 * numbers["a"] - numbers["b"] + rng.normal(size=500)), seven=7.0)
    labeled_rows = rows.dropna(subset="y")
    predictors = numbers.fillna(labeled_rows.mean())
    predicted = LinearRegression().fit(predictors.loc[labeled_rows.index], labeled_rows["y"]).predict(predictors)
    actual = fit_steps(rows, "[impute: {columns: [y], strategy: linear}]", parts=3).transform(rows)
    assert_allclose(actual["y"], np.where(rows["y"].isna(), predicted, rows["y"]), rtol=1e-9)


@pytest.mark.parametrize(
    "step",
    [
        "impute: {columns: [x], by: label}",
        "impute: {columns: [x], strategy: linear, using: [label]}",
        "impute: {columns: [label]}",
        "derive: {name: z, expression: x + label}",
        "embed: {columns: [x], using: [label]}",
        "target_encode: {columns: [label]}",
    ],
)
def test_target_cannot_leak_into_a_feature(step):
    with pytest.raises(RecipeError, match='"label"'):
        fit_steps({"x": [1, None, 3], "label": [0, 1, 1]}, f"- {step}", target="label")


def test_valid_range_is_inclusive_and_nullifies_before_impute():
    rows = {"age": [17, 18, 20, 90, 91, 999], "size": ["S", "M", "??", "M", "S", "M"]}
    steps = """
        - valid_range: {columns: [age], min: 18, max: 90}
        - valid_range: {columns: [size], allowed: [S, M]}
        - impute"""
    actual = fit_steps(rows, steps).transform(rows)
    assert actual["age"].tolist() == [20, 18, 20, 90, 20, 20]
    assert actual["size"].tolist() == list("SMMMSM")


def test_flag_missing_skips_complete_columns_unless_they_are_named():
    rows = {"partial": [1.0, None], "full": [1.0, 2.0], "text": ["a", ""]}
    assert fit_steps(rows, "[flag_missing]").fitted.features[3:] == ["partial_missing", "text_missing"]
    named = fit_steps(rows, "[flag_missing: {columns: [full]}]").fitted
    assert named.transform({"partial": 1, "full": np.nan, "text": "a"})["full_missing"] == 1


@pytest.mark.parametrize(
    ("options", "method", "fold"),
    [("lower: 0.05, upper: 0.95", "quantiles", 0.05), ("method: iqr", "iqr", 1.5), ("method: sigma", "gaussian", 3)],
)
def test_cap_matches_feature_engine(numbers, options, method, fold):
    expected = Winsorizer(method, "both", fold, missing_values="ignore").fit_transform(numbers)
    assert_allclose(fit_steps(numbers, f"[cap: {{{options}}}]", parts=3).transform(numbers), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "options", ["method: iqr", "lower: 0.1, upper: 0.9", "lower: 0.05, upper: 0.95", "method: sigma"]
)
def test_cap_does_not_flatten_a_mostly_zero_column(options):
    rows = {"x": [0] * 95 + [10, 20, 30, 40, 50]}
    assert (fit_steps(rows, f"[cap: {{{options}}}]").transform(rows)["x"] > 0).sum() == 5


def test_outliers_flags_or_nullifies_values():
    rows = {"x": [*range(10), 100, None]}
    assert fit_steps(rows, "[outliers]").transform(rows)["x_outlier"].tolist() == [0] * 10 + [1, 0]
    filled = fit_steps(rows, "[outliers: {action: nullify}, impute]").transform(rows)
    assert filled["x"].tolist()[-2:] == [4.5, 4.5]


def test_rows_are_rejected_only_in_run_and_outliers_only_from_training(spark):
    rows = convert_to_table({"x": [*range(10), 100, 200, 50], "y": [1] * 12 + [None]})
    steps = "[drop_rows: {columns: [y]}, outliers: {columns: [x], action: exclude}, scale: {method: minmax}]"
    result = fit_steps_on_spark(spark, rows, steps)
    query, dataframe = build_training_query(result, create_dataframe(spark, rows), is_train="x NOT IN (200, 50)")
    reasons = [row[0] for row in dataframe.selectExpr(query.build_reason_sql()).collect()]
    assert reasons == [None] * 10 + ["outlier in x", None, 'missing "y"']
    assert result.fitted.transform({"x": 9, "y": None}) == {"x": 1, "y": None}
    assert result.fitted.transform(create_dataframe(spark, rows)).count() == len(rows)


def test_drop_rows_allows_missing_fraction_with_selector(spark):
    rows = convert_to_table(
        {f"x{index}": [1, None if index < 3 else 1, None if index < 4 else 1] for index in range(10)}
    )
    query, dataframe = build_training_query(fit_steps(rows, "[drop_rows]"), create_dataframe(spark, rows))
    reasons = [row[0] for row in dataframe.selectExpr(query.build_reason_sql()).collect()]
    assert reasons == [None, None, "more than 30% of its values missing"]


@pytest.mark.parametrize("step", ["scale", "ordinal", "impute: {strategy: mean}"])
def test_fit_raises_when_all_training_rows_are_rejected(spark, step):
    with pytest.raises(DataError, match="no training rows are left"):
        fit_steps_on_spark(spark, {"x": [1, None], "y": [None, "a"]}, f"[drop_rows: {{columns: [x, y]}}, {step}]")


def test_sparse_and_constant_columns_are_dropped_with_their_reason():
    rows = {
        "at_limit": [1] * 7 + [None] * 3,
        "sparse": [*"abcdef", None, None, "", " "],
        "same": ["a"] * 10,
        "empty": [np.nan] * 10,
    }
    assert fit_steps(rows, "[drop_constant, drop_sparse]").dropped == {
        "same": "constant",
        "empty": "always missing",
        "sparse": "40.0% missing",
    }


def test_drop_identifiers_keeps_measures_and_categories(rng):
    row_count = 300
    index = np.arange(row_count)
    identifiers = {
        "row": rng.choice(1000, row_count, replace=False),
        "customerId": rng.integers(0, 400, row_count),
        "account_number": rng.integers(10**8, 10**9, row_count),
        "first_name": [f"name{number % 40}" for number in index],
        "contact": [f"user{number % 50}@example.com" for number in index],
        "reach": [f"+1 555 010 {number % 60:04}" for number in index],
        "papers": [f"123-45-{number % 60:04}" for number in index],
        "remarks": [f"note {number}" for number in index],
    }
    non_identifiers = {
        "income": rng.integers(20_000, 900_000, row_count),
        "weight": rng.normal(size=row_count),
        "price_index": rng.integers(0, 5000, row_count),
        "room_number": rng.integers(0, 400, row_count),
        "visits_by_phone": rng.integers(0, 30, row_count),
        "has_phone": rng.choice(["yes", "no"], row_count),
        "store_id": [f"00000000-0000-0000-0000-{number % 20:012}" for number in index],
        "assignee": [f"team{number % 3}@example.com" for number in index],
        "city_name": [f"city{number % 40}" for number in index],
    }
    assert list(fit_steps(identifiers | non_identifiers, "[drop_identifiers]", parts=3).dropped) == list(identifiers)


def test_drop_correlated_drops_redundant_columns_with_reason(rng):
    age, sales, code = rng.integers(5, 90, 500), rng.lognormal(size=500), rng.integers(0, 9, 500)
    rows = {
        "age": age,
        "birth_year": 2024 - age,
        "is_adult": age >= 18,
        "sales_1": sales,
        "sales_3": 3 * sales + rng.normal(0, 0.2, 500),
        "member": rng.random(500) < 0.5,
        "country": [f"c{value}" for value in code],
        "country_name": [f"n{8 - value}" for value in code],
        "shuffled": [f"c{value}" for value in rng.permutation(code)],
        "seven": np.full(500, 7),
    }
    assert fit_steps(rows, "[drop_correlated]", parts=3).dropped == {
        "birth_year": "correlation -1.000 with age",
        "sales_3": f"correlation {np.corrcoef(sales, rows['sales_3'])[0, 1]:.3f} with sales_1",
        "is_adult": "a threshold on age",
        "country_name": "duplicate of country",
    }


def test_drop_correlated_matches_feature_engine(rng):
    mixed = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 12)) + rng.normal(0, 0.3, (400, 12))
    rows = pd.DataFrame(mixed, columns=list("abcdefghijkl")).mask(rng.random((400, 12)) < 0.05)
    expected = DropCorrelatedFeatures(threshold=0.8).fit(rows).features_to_drop_
    assert expected
    assert set(fit_steps(rows, "[drop_correlated: {threshold: 0.8}]", parts=3).dropped) == set(expected)
