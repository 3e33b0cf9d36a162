"""Scaling, binning and encoding, against scikit-learn and pandas."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError
from sklearn import preprocessing
from sklearn.decomposition import PCA

from helpers.steps import (
    build_spark_statistics,
    build_training_query,
    convert_to_table,
    create_dataframe,
    fit_steps,
    fit_steps_on_spark,
    infer_formats,
    parse_steps,
)
from lakeprep.columns import KEY_HASH_COLUMN
from lakeprep.errors import DataError, RecipeError
from lakeprep.execution.scan import scan_table
from lakeprep.execution.transform import transform_batches

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame({"a": RNG.normal(-5, 2, 500), "b": RNG.lognormal(size=500), "c": RNG.normal(1e9, 1, 500)})
LEVELS = pd.DataFrame(
    {"pair": RNG.choice(["no", "yes"], 500), "many": RNG.choice(list("abcde"), 500, p=[0.4, 0.02, 0.3, 0.25, 0.03])}
)


@pytest.mark.parametrize(
    ("step", "reference"),
    [
        ("scale", preprocessing.StandardScaler()),
        ("scale: {method: minmax}", preprocessing.MinMaxScaler()),
        ("scale: {method: robust}", preprocessing.RobustScaler()),
        ("normalize", preprocessing.Normalizer()),
        ("normalize: {norm: l1}", preprocessing.Normalizer("l1")),
        ("normalize: {norm: max}", preprocessing.Normalizer("max")),
        ("discretize", preprocessing.KBinsDiscretizer(5, encode="ordinal", quantile_method="linear")),
        ("discretize: {method: uniform}", preprocessing.KBinsDiscretizer(5, encode="ordinal", strategy="uniform")),
    ],
)
def test_numeric_steps_match_scikit_learn(step, reference):
    train, new = NUMBERS[:400], NUMBERS[400:]
    actual, expected = fit_steps(train, f"- {step}", parts=3).transform(new), reference.fit(train).transform(new)
    assert_allclose(actual[["a", "b"]], expected[:, :2], rtol=1e-9)
    assert_allclose(actual["c"], expected[:, 2], atol=1e-6)  # the precision of float64 near 1e9


@pytest.mark.parametrize("method", ["standard", "minmax", "robust"])
def test_scale_maps_constant_to_zero(method):
    rows = {"x": [7, 7, 7], "y": [0.1, 0.1, 0.1]}
    assert_array_equal(fit_steps(rows, f"[scale: {{method: {method}}}]").transform(rows), np.zeros((3, 2)))


def test_selectors_skip_key_target_flags_and_codes():
    rows = {"id": [1, 2], "x": [1.0, None], "c": ["a", "b"], "y": [10.0, 30.0]}
    result = fit_steps(rows, "[flag_missing, ordinal, scale]", target="y", key=["id"])
    actual = result.fitted.transform({"id": 2, "x": None, "c": "b", "y": 30.0}, keep=True)
    assert actual == {"id": 2, "y": 30.0, "x": None, "c": 1, "x_missing": 1}


def test_derive_is_missing_where_it_is_undefined():
    rows = {"total rooms": [6, 6, None, 0], "homes": [4, 0, 2, 0]}
    actual = fit_steps(rows, "[derive: {name: ratio, expression: '`total rooms` / homes'}]").transform(rows)
    assert_array_equal(actual["ratio"], [1.5, np.nan, np.nan, np.nan])


def test_date_parts_match_pandas():
    timestamps = pd.Series(pd.date_range("2020-12-25", periods=900, freq="611min", tz="UTC", unit="us"))
    local = timestamps.dt.tz_convert("America/New_York").dt
    expected = {
        part: getattr(local, part)
        for part in ["year", "quarter", "month", "day", "day_of_year", "day_of_week", "hour", "minute"]
    }
    expected |= {"week": local.isocalendar().week, "is_weekend": local.day_of_week >= 5}
    rows = pd.DataFrame({"at": timestamps})
    result = fit_steps(rows, f"[date_parts: {{parts: [{', '.join(expected)}], timezone: America/New_York}}]")
    assert_array_equal(result.transform(rows), pd.DataFrame(expected).astype(int))


def test_date_parts_uses_timezone_option():
    row = {"at": datetime(2024, 6, 30, 23, 30, tzinfo=UTC)}
    fitted = fit_steps({"at": [row["at"]]}, "[date_parts: {timezone: Europe/London}]").fitted
    assert list(fitted.transform(row).values()) == [2024, 7, 1, 0, 0]
    assert list(fitted.transform({"at": datetime.max}).values()) == [9999, 12, 31, 4, 23]


def test_discretize_gives_dominant_value_separate_bin():
    rows = {"x": [0.0, -0.0] * 45 + list(range(1, 11))}
    assert fit_steps(rows, "[discretize: {bins: 5}]").transform(rows)["x"].tolist() == [0] * 90 + [1] * 10


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("false", [0, 1, 1, 2]),
        ("true", ["up to 18", "18 to 65", "18 to 65", "over 65"]),
        ("[no, on, 010]", ["no", "on", "on", "010"]),
    ],
)
def test_discretize_assigns_edge_value_to_lower_bin(labels, expected):
    rows = {"age": [18, 19, 65, 66]}
    result = fit_steps(rows, f"[discretize: {{edges: [18, 65], labels: {labels}}}]")
    assert result.transform(rows)["age"].tolist() == expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drop": "first"},
        {"drop": "if_binary"},
        {"min_frequency": 30},
        {"min_frequency": 0.1},
        {"max_categories": 3},
    ],
)
def test_one_hot_matches_scikit_learn(options):
    reference = preprocessing.OneHotEncoder(sparse_output=False, **options).fit(LEVELS)
    actual = fit_steps(LEVELS, f"[one_hot: {options}]", parts=3).transform(LEVELS)
    assert_array_equal(actual, reference.transform(LEVELS))
    assert list(actual) == [name.replace("infrequent_sklearn", "other") for name in reference.get_feature_names_out()]


def test_encoders_distinguish_and_count_unseen_and_missing_values(spark):
    new = convert_to_table({"hot": ["c", None, "", "a"], "code": ["c", None, "", "a"]})
    result = fit_steps({"hot": ["a", "b"], "code": ["a", "b"]}, "[one_hot: {columns: [hot]}, ordinal]")
    assert result.fitted.transform(new).to_pydict() == {
        "code": [-1, None, None, 0],
        "hot_a": [0, None, None, 1],
        "hot_b": [0, None, None, 0],
    }
    changes = scan_table(transform_batches(create_dataframe(spark, new), result.fitted.state, {}, {}), None).changes
    assert {(key.column, key.kind): count for key, count in changes.items()} == {
        (column, change): count for column in ("hot", "code") for change, count in [("unseen", 1), ("left missing", 2)]
    }


def test_one_hot_adds_missing_indicator_if_training_rows_have_nulls():
    fitted = fit_steps({"c": ["a", "b", None]}, "[one_hot: {drop: if_binary}]").fitted
    assert fitted.transform({"c": None}) == {"c_b": 0, "c_missing": 1}
    assert fitted.transform({"c": "z"}) == {"c_b": 0, "c_missing": 0}


def test_one_hot_does_not_store_infrequent_levels():
    fitted = fit_steps({"c": ["a"] * 5 + ["rare one", "rare two"]}, "[one_hot: {min_frequency: 2}]").fitted
    assert fitted.transform({"c": "rare one"}) == fitted.transform({"c": "new"}) == {"c_a": 0, "c_other": 1}
    assert "rare" not in fitted.to_json()


def test_ordinal_and_frequency_match_reference_implementations():
    expected = preprocessing.OrdinalEncoder().fit_transform(LEVELS)
    assert_array_equal(fit_steps(LEVELS, "[ordinal]").transform(LEVELS), expected)
    fractions = LEVELS.apply(lambda column: column.map(column.value_counts(normalize=True)))
    assert_allclose(fit_steps(LEVELS, "[frequency]").transform(LEVELS), fractions)


def test_ordinal_uses_order_and_rejects_unlisted_levels():
    rows = {"grade": ["good", "bad"]}
    assert fit_steps(rows, "[ordinal: {order: [bad, average, good]}]").transform(rows)["grade"].tolist() == [2, 0]
    with pytest.raises(DataError, match='"grade" contains "good", which `order` omits'):
        fit_steps(rows, "[ordinal: {order: [bad, average]}]")


def test_hash_is_crc32_of_the_text():
    fitted = fit_steps({"text": ["a"], "n": [1]}, "[hash: {columns: all, buckets: 1000}]").fitted
    check_value = 0xCBF43926  # the CRC-32 check value for "123456789"
    assert set(fitted.transform({"text": "123456789", "n": 123456789}).values()) == {check_value % 1000}


def test_recode_uses_mapping_or_lookup_source():
    rows = {"country": ["NO", "SE", None]}
    mapped = fit_steps(rows, "[recode: {columns: [country], mapping: {NO: 1}, default: 0}]").transform(rows)
    assert_array_equal(mapped["country"], [1, 0, np.nan])
    steps = "[recode: {columns: [country], source: facts, values: [people]}]"
    result = fit_steps(rows, steps, lookups={"facts": {"country": ["NO", "DK"], "people": [5.5, 6]}})
    assert result.fitted.transform({"country": "DK"}) == {"country_people": 6}
    with pytest.raises(DataError, match='contains "NO" more than once'):
        fit_steps(rows, steps, lookups={"facts": {"country": ["NO", "NO"], "people": [5.5, 6]}})


@pytest.mark.parametrize("label", [NUMBERS["a"], RNG.choice(["no", "yes"], 500), RNG.choice(list("xyz"), 500)])
def test_target_encode_matches_scikit_learn(label):
    result = fit_steps(LEVELS.assign(label=label), "[target_encode: {smoothing: 5}]", target="label", parts=3)
    new = pd.concat([LEVELS, pd.DataFrame({"pair": ["new"], "many": ["new"]})])
    assert_allclose(result.transform(new), preprocessing.TargetEncoder(smooth=5).fit(LEVELS, label).transform(new))


def test_target_encoding_of_row_is_independent_of_its_label(spark):
    def compute_encodings(labels):
        rows = convert_to_table(LEVELS[:40].assign(label=labels))
        query, dataframe = build_training_query(
            fit_steps_on_spark(spark, rows, "[target_encode]", target="label"), create_dataframe(spark, rows)
        )
        return [row[0] for row in dataframe.selectExpr(query.get_final_sql("pair")).collect()]

    labels = [0, 1, 1, 0] * 10
    before, after = compute_encodings(labels), compute_encodings([1, *labels[1:]])
    assert before[0] == after[0]
    assert before != after


def test_embed_is_the_principal_components_of_level_means():
    rows = NUMBERS.assign(c=NUMBERS["c"] - 1e9, many=LEVELS["many"])
    standardized = pd.DataFrame(preprocessing.scale(rows[list(NUMBERS)]))
    expected = PCA(2).fit_transform(standardized.groupby(rows["many"]).transform("mean"))
    result = fit_steps(rows, "[embed: {dimensions: 2, smoothing: 0}]", parts=3)
    assert_allclose(result.transform(rows)[["many_0", "many_1"]], expected, atol=1e-9)


def test_million_levels_are_hashed_or_discarded_on_executors(spark):
    sample = convert_to_table({"id": ["a"], "x": [1.0], "label": [1]})
    dataframe = spark.range(0, 1_000_000, 1, 2).selectExpr(
        "string(id) id", "double(id) x", "id % 2 label", f"id {KEY_HASH_COLUMN}"
    )
    results = []

    def compute_statistics(operations, requests):
        results[:] = build_spark_statistics(dataframe, infer_formats(sample))(operations, requests)
        return results

    with pytest.raises(DataError, match=r'\(one_hot\): "id" has more than 200 different.*Set max_categories'):
        fit_steps(sample, "[one_hot, ordinal, target_encode]", target="label", measure=compute_statistics)
    assert [getattr(result, "counts", result) for result in results] == [None, None, None]
    hashed = fit_steps(sample, "[hash: {buckets: 64}]").fitted.transform(dataframe)
    assert hashed.select("id").distinct().count() == 64


@pytest.mark.parametrize("step", ["ordinal", "frequency", "target_encode", "embed", "one_hot: {max_categories: 9}"])
def test_cardinality_error_names_remedy(step):
    index = np.arange(250_001)
    with pytest.raises(DataError, match=r'"id" has more than 250,000 different values.*Use hash'):
        fit_steps({"id": index.astype(str), "x": index, "label": index % 2}, f"- {step}", target="label")


def test_ordinal_encodes_30000_levels_on_spark(spark):
    sample = convert_to_table({"id": ["a"]})
    dataframe = spark.range(0, 60_000, 1, 2).selectExpr("format_string('%05d', id DIV 2) id", f"id {KEY_HASH_COLUMN}")
    fitted = fit_steps(sample, "[ordinal]", measure=build_spark_statistics(dataframe, infer_formats(sample))).fitted
    assert fitted.transform(dataframe).selectExpr("count(*)", "sum(id)").first() == (60_000, 29_999 * 30_000)
    assert fitted.transform({"id": "12345"}) == {"id": 12_345}


def test_presets_produce_expected_features_in_few_passes():
    rows = pd.concat([NUMBERS, LEVELS], axis=1).mask(RNG.random((500, 5)) < 0.05)
    rows = rows.assign(email=[f"{value}@example.com" for value in range(500)], same=rows["a"] * 0)
    numeric, categorical, trees = (fit_steps(rows, f"[preset: {kind}]") for kind in ("numeric", "categorical", "trees"))
    for result in (numeric, categorical, trees):
        assert set(result.dropped) == {"email", "same"}
        assert len(result.fit.passes) == 1 + (result is numeric)  # `scale` measures a column that `power` changed
        assert result.transform(rows).notna().all(axis=None)
    assert numeric.fitted.features == ["a", "b", "c", "pair_yes", *(f"many_{value}" for value in "abcde")]
    assert_allclose(
        numeric.transform(rows)[["a", "b"]].agg(["mean", lambda column: column.std(ddof=0)]),
        [[0, 0], [1, 1]],
        atol=1e-9,
    )
    assert (categorical.transform(rows).dtypes == "str").all()
    assert_allclose(trees.transform(rows)["a"], rows["a"].fillna(rows["a"].median()))


def test_type_error_names_step_column_and_remedy():
    message = r'steps\[0\] \(scale\): "zip" is text, but scale needs numbers. Encode it first, or exclude it.'
    with pytest.raises(RecipeError, match=message):
        fit_steps({"zip": ["010"]}, "[scale: {columns: [zip]}]")


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("scael", 'Did you mean "scale"'),
        ("scale: {metod: minmax}", 'Did you mean "method"'),
        ("preset: tree", 'Did you mean "trees"'),
        ("cap: {method: iqr, lower: 0.1}", 'only with method "quantile"'),
        ("cap: {lower: 0.9, upper: 0.1}", "lower must be below upper"),
        ("impute: {strategy: constant}", "needs a value"),
        ("valid_range: {columns: [x]}", "give min or max"),
        ("discretize: {edges: [2, 1]}", "edges must be strictly increasing"),
        ("discretize: {edges: [1], bins: 4}", "not both"),
        ("discretize: {bins: 2, labels: [a, b, b]}", "2 different labels"),
        ("discretize: {labels: perhaps}", "valid boolean"),
        ("date_parts: {timezone: Mars/Base}", "not a time zone"),
        ("recode: {columns: [x]}", "give mapping"),
        ("derive: {name: z, expression: x.real}", "is not allowed"),
        ("derive: {name: z, expression: open(x)}", 'no function "open"'),
        ("derive: {name: z, expression: 1 + 1}", "uses no column"),
        (f"derive: {{name: z, expression: '{'-' * 1900}x'}}", "nested too deeply"),
        ("nowhere:Step", "cannot be imported"),
        ("os:getcwd", "not a subclass"),
    ],
    ids=lambda text: text[:40],
)
def test_parse_step_rejects_invalid_options(step, message):
    with pytest.raises((ValueError, ValidationError), match=message):
        parse_steps(f"- {step}")


@pytest.mark.parametrize("method", ["standard", "minmax", "robust"])
def test_scale_treats_rounding_noise_as_constant(method):
    rows = {"noise": [0.3, 0.3, 0.1 + 0.2, 0.1 + 0.2], "micros": [1.7e15 + number for number in range(4)]}
    result = fit_steps(rows, f"[scale: {{method: {method}}}]")
    assert abs(result.transform(rows).noise).max() < 1e-15 < result.transform(rows).micros.std() - 0.4
    assert result.fitted.transform({"noise": 0.31, "micros": 0})["noise"] == pytest.approx(0.01)
