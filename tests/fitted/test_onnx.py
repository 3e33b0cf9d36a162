"""The ONNX model's inputs, dates, and merging with a model. test_step_contract.py compares every step."""

import random
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from helpers.onnx_models import run_onnx
from helpers.step_examples import build_new_rows, build_training_rows
from helpers.steps import fit_steps
from lakeprep import RecipeError
from lakeprep.core.values import ColumnFormat
from lakeprep.fitted.operations.derived import Part

ROWS = pa.table(
    {"pay": [1.0, None, 3, 8, 2, 5], "city": ["São", "a b", "São", None, "0 x", "a b"], "y": [0, 1, 0, 1, 0, 1]}
)


def assert_matches_transform(fitted, rows):
    assert_allclose(run_onnx(fitted.to_onnx(), rows)[0], fitted.transform(rows).to_pandas().to_numpy(float), rtol=1e-12)


@pytest.mark.parametrize("is_trimmed", [False, True])
@pytest.mark.parametrize(
    "texts", [[], [""], ["São", " São ", "Sa\u0303o", "a b", "a  b", "  ", "?", " n.a. ", "nxa.", "0 x", "x"]]
)
def test_text_is_normalized_as_in_transform(is_trimmed, texts):
    inputs = {
        x: ColumnFormat(type=y, null_values=("?", "n.a.", "-9"), trimmed=is_trimmed)
        for x, y in [("city", "text"), ("pay", "number")]
    }
    fitted = fit_steps(ROWS, "[flag_missing, one_hot]", target="y", inputs=inputs).fitted
    assert_matches_transform(
        fitted, pa.table({"city": pa.array(texts, pa.string()), "pay": np.arange(len(texts)) - 9.0})
    )


@pytest.mark.parametrize("timezone", ["UTC", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"])
def test_date_parts_match_transform_over_all_years(timezone):
    rng, changes = (
        np.random.default_rng(0),
        np.array(["2024-03-10T07", "2024-11-03T06", "3024-03-14T07"], "datetime64[s]"),
    )
    seconds = np.r_[rng.integers(-(6 * 10**10), 25 * 10**10, 3000), rng.integers(0, 2 * 10**9, 3000)]
    rows = pa.table({"at": np.r_[seconds.astype("datetime64[s]"), changes, changes - np.timedelta64(1, "s")]})
    inputs, steps = (
        {"at": ColumnFormat(type="timestamp")},
        f"[date_parts: {{parts: {list(get_args(Part))}, timezone: {timezone}}}]",
    )
    assert_matches_transform(fit_steps(rows, steps, inputs=inputs).fitted, rows)


@pytest.mark.parametrize(
    "expression", ["log1p(pay / 1e15) * 1e15", "(pay != 3) + (pay == 8) / 2 + 2 ** 3", "1 / (pay - 3) ** 0.5"]
)
def test_derive_matches_transform(expression):
    assert_matches_transform(
        fit_steps(ROWS.select(["pay"]), f"[derive: {{name: z, expression: {expression}}}]").fitted, ROWS
    )


def test_node_count_does_not_grow_with_columns():
    def count_nodes(column_count):
        rows = pd.DataFrame(np.random.default_rng(0).normal(size=(50, column_count))).add_prefix("x")
        return len(fit_steps(rows, "[impute, cap, scale]").fitted.to_onnx().graph.node)

    assert count_nodes(3) == count_nodes(300)


def test_inputs_of_different_lengths_are_refused():
    fitted = fit_steps({"a": [1.0, 2], "b": [3.0, 5]}, "[scale]").fitted
    with pytest.raises(Exception, match="ConcatFromSequence"):
        run_onnx(fitted.to_onnx(), {"a": pa.array([1.0]), "b": pa.array([1.0, 2, 3])})


def test_text_feature_is_refused():
    with pytest.raises(RecipeError, match=r'numeric features\. Encode or drop "city"'):
        fit_steps(ROWS, "[impute]").fitted.to_onnx()


@pytest.mark.parametrize("model", [LogisticRegression(), RandomForestClassifier(5, random_state=0)])
@pytest.mark.parametrize("opset", [13, None])
def test_merged_model_predicts_from_raw_rows(model, opset):
    fitted = fit_steps(ROWS, "[impute, scale, one_hot]", target="y").fitted
    model.fit(features := fitted.transform(ROWS.to_pandas()).to_numpy("float32"), ROWS["y"].to_numpy())
    converted = skl2onnx.to_onnx(model, features, options={"zipmap": False}, target_opset=opset)
    labels, probabilities = run_onnx(merged := fitted.to_onnx(converted), ROWS)
    assert [output.name for output in merged.graph.output] == ["label", "probabilities"]
    assert_array_equal(labels, model.predict(features))
    assert_allclose(probabilities, model.predict_proba(features), atol=1e-6)
    with pytest.raises(RecipeError, match=r"one input, of shape \[N, 1\]"):
        fit_steps({"a": [1.0]}, "[scale]").fitted.to_onnx(converted)


NUMERIC_STEPS = [
    "flag_missing",
    "impute",
    "cap",
    "scale",
    "power",
    "normalize",
    "spline",
    "pca",
    "interact",
    "quantile_transform: {output: normal, quantiles: 30}",
    "outliers: {action: nullify}",
    "valid_range: {columns: numeric, max: 2}",
    "impute: {columns: numeric, by: size}",
]
CATEGORY_STEPS = [
    "pool_rare: {max_categories: 3}",
    "impute: {columns: categorical}",
    "impute: {columns: [city, member], by: size}",
    "flag_missing: {columns: [city]}",
    "valid_range: {columns: [city], allowed: [Oslo, other]}",
    "discretize: {columns: [level], bins: 2, labels: true}",
]


@pytest.mark.parametrize("seed", range(40))
def test_random_step_sequence_matches_transform(seed):
    rng, columns = random.Random(seed), ["x", "count", "level", "half", "city", "size", "member", "label"]
    category_steps = rng.sample(CATEGORY_STEPS, 3)
    encoder = rng.choice(["one_hot", "ordinal", "frequency", "target_encode"])
    steps = [*category_steps, *rng.sample(NUMERIC_STEPS, 4), encoder, *rng.sample(["impute", "scale", "cap"], 2)]
    fitted = fit_steps(build_training_rows().select(columns), f"[{', '.join(steps)}]", target="label").fitted
    rows = build_new_rows()
    assert_allclose(run_onnx(fitted.to_onnx(), rows)[0], fitted.transform(rows).to_pandas().to_numpy(float), 1e-9, 1e-9)
