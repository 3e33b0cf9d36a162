"""Default settings neither leak the target into a feature nor inflate a score."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from deltalake import write_deltalake
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

import lakeprep
from helpers.commands import backdate_table, run_command
from helpers.paths import ROOT
from helpers.recipes import get_step_columns
from helpers.series import Series, build_orders
from helpers.steps import fit_steps
from lakeprep.fitted.model import from_json

engine_independent = pytest.mark.engine_independent


def build_calls(row_count=2_400, flipped_fraction=0.0):
    """Each account has twelve calls and one label. A shop makes the label likelier, without deciding it."""
    rng, accounts = np.random.default_rng(0), np.arange(row_count) // 12
    shops = rng.integers(0, 40, row_count // 12)[accounts]
    churned = (rng.random(row_count // 12)[accounts] < 0.2 + shops / 80) ^ (rng.random(row_count) < flipped_fraction)
    return pd.DataFrame(
        {
            "call_id": np.arange(row_count),
            "account_id": accounts,
            "shop_id": shops,
            "minutes": rng.lognormal(size=row_count),
            "churned": churned,
        }
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_init_groups_by_the_labelled_id_and_encodes_the_shop(spark, task):
    calls = build_calls(flipped_fraction=0.03)
    if task == "regression":
        calls["churned"] = calls.churned + np.random.default_rng(1).normal(0, 0.1, len(calls))
    text = lakeprep.init(calls, "churned", spark)
    assert yaml.safe_load(text)["split"]["group"] == ["account_id"]
    assert get_step_columns(text) == {"target_encode": ["shop_id"]}


@engine_independent
def test_init_recipe_does_not_inflate_test_score_for_labelled_text_id(spark, tmp_path):
    calls = build_calls().rename(columns={"account_id": "subscriber"})
    calls.assign(subscriber="S" + calls.subscriber.astype(str)).to_csv(tmp_path / "calls.csv", index=False)
    (tmp_path / "recipe.yaml").write_text(lakeprep.init(tmp_path / "calls.csv", "churned", spark))
    result = lakeprep.run(tmp_path / "recipe.yaml", spark)
    table, features = result.table.toPandas(), result.fitted.features
    train, test = table[table.split == "train"], table[table.split != "train"]
    assert not set(train.subscriber) & set(test.subscriber)
    model = LogisticRegression().fit(train[features], train.churned)
    assert roc_auc_score(test.churned, model.decision_function(test[features])) < 0.8


@engine_independent
def test_init_drops_a_labelled_id_that_is_personal(spark):
    calls = build_calls()
    calls["contact"] = [f"p{number}@example.org" for number in calls.pop("account_id")]
    text = lakeprep.init(calls, "churned", spark)
    assert "group" not in yaml.safe_load(text)["split"]
    assert get_step_columns(text)["drop"] == ["contact"]


@engine_independent
def test_init_drops_and_run_prints_a_target_leak(spark, tmp_path, capsys):
    orders = build_orders(300).assign(refund=lambda rows: (rows.y == "yes") * 50 + rows.x)
    text = lakeprep.init(orders, "y", spark)
    assert re.search(r"- refund +# may leak the target: rank-biserial 1.00", text)
    series = Series(spark, tmp_path, report=True)
    series.write_source(orders)
    (tmp_path / "recipe.yaml").write_text(json.dumps(series.recipe))
    exit_code, output = run_command(capsys, "run", tmp_path / "recipe.yaml")
    assert (exit_code, "refund may leak the target (rank-biserial 1.00)" in output) == (0, True)


@engine_independent
def test_time_split_rejects_an_aggregate_over_all_time(spark, tmp_path):
    days = pd.date_range("2024-01-01", periods=100, unit="us")
    events = pd.DataFrame({"shop": np.arange(100) % 20, "seen_at": days})
    join = {"source": "events", "by": "shop", "aggregate": {"visits": {"function": "count"}}}
    split = {"method": "time", "column": "at", "cutoffs": {"test": "2024-03-01"}}
    sources = {"orders": build_orders(100).assign(at=days), "events": events}
    series = Series(spark, tmp_path, sources=sources, split=split, steps=[])
    with pytest.raises(lakeprep.RecipeError, match=r"as_of: \{left: at, right: seen_at\}.*include_future"):
        series.run(joins=[join])
    series.run(joins=[join | {"include_future": True}])
    assert set(series.read_table().visits) == {5}
    series.run(joins=[join], sources=sources | {"events": events[["shop"]]})


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("is_published_form", [False, True])
def test_fit_transform_encodes_out_of_fold_as_scikit_learn_does(class_count, is_published_form):
    rng = np.random.default_rng(0)
    labels = rng.choice(list("abc")[:class_count], 500) if class_count else rng.normal(100, 10, 500)
    rows = pd.DataFrame({"shop": rng.integers(0, 150, 500).astype(str), "y": labels})
    scale = "" if class_count else ", scale: {columns: [y]}"
    original = fit_steps(rows, f"[target_encode: {{columns: [shop], smoothing: 3}}{scale}]", "y").fitted
    fitted = from_json(original.to_json())
    labels_argument = fitted.transform(rows, keep=True).y if is_published_form else rows.y
    folds = np.random.default_rng(0).permutation(500) % 5
    expected = np.empty((500, len(fitted.features)))
    for fold in range(5):
        encoder = TargetEncoder(smooth=3).fit(rows[["shop"]][folds != fold], rows.y[folds != fold])
        expected[folds == fold] = encoder.transform(rows[["shop"]][folds == fold])
    np.testing.assert_allclose(fitted.fit_transform(rows[["shop"]], labels_argument), expected, atol=1e-9)


def test_pipeline_does_not_learn_from_own_labels_in_a_file_without_smoothing():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"shop": (np.arange(1_000) // 2).astype(str), "y": rng.integers(0, 2, 1_000)})
    text = fit_steps(rows, "[target_encode: {columns: [shop]}]", "y").fitted.to_json()
    fitted = from_json(text.replace(',"smoothing":20.0', ""))
    assert fitted.to_json() == text != text.replace(',"smoothing":20.0', "")
    assert roc_auc_score(rows.y, fitted.transform(rows).shop) > 0.8
    assert roc_auc_score(rows.y, make_pipeline(fitted).fit_transform(rows, rows.y).shop) < 0.56
    with pytest.raises(lakeprep.RecipeError, match="its labels y"):
        fitted.fit_transform(rows)


def read_fold_example(substring):
    text = (ROOT / "docs/splits.md").read_text()
    return next(code for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL) if substring in code)


@pytest.fixture(scope="module")
def oversampled(spark, tmp_path_factory):
    split = {"folds": 5, "stratify": ["y"]}
    series = Series(spark, tmp_path_factory.mktemp("oversampled"), split=split, balance="oversample")
    return series.run(build_orders(200, labels=["no"] * 4 + ["yes"]))


@engine_independent
def test_scikit_learn_fold_example_scores_only_real_rows(oversampled):
    train = oversampled.split("train").toPandas()
    namespace = {"train": train, "fitted": oversampled.fitted, "model": LogisticRegression(), "np": np}
    exec(read_fold_example("cross_val_score"), namespace := namespace | {"cross_val_score": cross_val_score})
    assert sorted(np.concatenate([test_indices for _, test_indices in namespace["folds"]])) == list(
        np.flatnonzero(~train.is_synthetic)
    )
    assert all(
        not set(train.fold[train_indices]) & set(train.fold[test_indices])
        for train_indices, test_indices in namespace["folds"]
    )


@pytest.mark.spark_only
@pytest.mark.extended
def test_spark_fold_example_scores_only_real_rows(oversampled):
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.evaluation import MulticlassClassificationEvaluator
    from pyspark.ml.tuning import CrossValidator

    always_majority = LogisticRegression(labelCol="y", maxIter=0, threshold=1)
    namespace = {
        "CrossValidator": CrossValidator,
        "MulticlassClassificationEvaluator": MulticlassClassificationEvaluator,
    }
    namespace |= {"train": oversampled.fitted.with_vector(oversampled.split("train")), "fitted": oversampled.fitted}
    exec(read_fold_example("CrossValidator"), namespace := namespace | {"model": always_majority, "grid": [{}]})
    # The F1 of predicting the 80% class. With the synthetic rows scored too, it would be 1/3.
    assert namespace["best"].avgMetrics[0] == pytest.approx(0.8 * 2 * 0.8 / 1.8, abs=0.02)


@engine_independent
def test_evaluate_rejects_predictions_in_the_wrong_unit(spark, tmp_path):
    orders = build_orders(200).assign(y=lambda rows: 500 + 100 * rows.x)
    series = Series(spark, tmp_path, steps=[{"scale": {"columns": ["y"]}}])
    series.run(orders)
    original = orders[["id"]].assign(prediction=orders.y)
    scaled = series.read_table().rename(columns={"y": "prediction"})[["id", "prediction"]]
    with pytest.raises(lakeprep.DataError, match=r"in the original units.*Pass --decoded"):
        lakeprep.evaluate(series.output, original, spark)
    with pytest.raises(lakeprep.DataError, match=r"scaled.*Leave out --decoded"):
        lakeprep.evaluate(series.output, scaled, spark, decoded=True)


@pytest.mark.extended
def test_evaluate_names_rows_option_when_the_source_version_has_expired(spark, tmp_path):
    from deltalake import DeltaTable

    orders = build_orders(100)
    write_deltalake(tmp_path / "orders", orders)
    series = Series(spark, tmp_path, sources={"orders": str(tmp_path / "orders")}, split={"method": "hash"})
    series.run()
    backdate_table(tmp_path / "orders", 8)
    write_deltalake(tmp_path / "orders", orders, mode="overwrite")
    DeltaTable(tmp_path / "orders").vacuum(0, dry_run=False, enforce_retention_duration=False)
    predictions = orders[["id"]].assign(prediction=orders.y)
    with pytest.raises(lakeprep.LakeprepError, match="--rows") as raised:
        lakeprep.evaluate(series.output, predictions, spark, by=["shop"])
    assert raised.value.exit_code in (2, 3)
