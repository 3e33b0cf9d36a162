"""Compares the metrics of `evaluate` with scikit-learn's."""

import json

import numpy as np
import pandas as pd
import pytest
from deltalake import write_deltalake
from sklearn import metrics
from sklearn.calibration import calibration_curve

import lakeprep
from helpers.commands import read_delta, run_command


def build_homes(row_count=400):
    rng = np.random.default_rng(0)
    area = rng.uniform(30, 200, row_count)
    return pd.DataFrame(
        {
            "Home Id": [f"1.{index}" for index in range(row_count)],  # 1.1 and 1.10 are two homes
            "area": np.where(rng.random(row_count) < 0.1, np.nan, area),
            "debt": np.where(rng.random(row_count) < 0.6, 0, area * 7),
            "town": rng.choice(["O'Hara", "Oslo", "[b]"], row_count),
            "built": pd.date_range("2020-01-01", periods=row_count).date,
            "price": 2000 * area + rng.normal(0, 9000, row_count),
            "grade": rng.choice(["high", "low", "mid"], row_count),
        }
    )


def publish_run(spark, directory, source, target, steps=(), **overrides):
    split = {"method": "hash", "fractions": {"train": 0.5, "test": 0.5}}
    recipe = {"sources": {"homes": source}, "target": target, "split": split, "steps": list(steps)}
    lakeprep.run(recipe | {"report": False, "output": directory / "out", **overrides}, spark)
    return read_delta(directory / "out/data")


def score_regression(rows):
    return {
        "rows": len(rows),
        "rmse": metrics.mean_squared_error(rows.price, rows.prediction) ** 0.5,
        "mae": metrics.mean_absolute_error(rows.price, rows.prediction),
        "max_error": metrics.max_error(rows.price, rows.prediction),
        "bias": (rows.prediction - rows.price).mean(),
        "r2": metrics.r2_score(rows.price, rows.prediction),
    }


def score_classification(y_true, y_pred, **options):
    scores = metrics.precision_recall_fscore_support(y_true, y_pred, zero_division=0, **options)
    named_scores = dict(zip(["precision", "recall", "f1"], scores, strict=False))
    return {"rows": len(y_true), "accuracy": metrics.accuracy_score(y_true, y_pred), **named_scores}


def index_slices(scores, column):
    return {entry.pop("slice"): entry for entry in scores["slices"][column]}


def test_evaluate_scores_regression_in_original_units_and_slices_by_recorded_version(spark, tmp_path, capsys):
    write_deltalake(tmp_path / "homes", build_homes())
    steps = ["impute", {"scale": {"columns": ["area", "price"]}}, "one_hot"]
    table = publish_run(spark, tmp_path, tmp_path / "homes", "price", steps, key="Home Id")
    write_deltalake(tmp_path / "homes", build_homes().assign(town="changed since"), mode="overwrite")
    predictions = table[["Home_Id"]].assign(model=table.price * 0.8 + 0.1)
    test_rows = predictions[table.split == "test"]
    unmatched = pd.DataFrame({"Home_Id": ["9.9", None], "model": 0.0})
    predictions = pd.concat([predictions.drop(test_rows.index[:3]), test_rows[-2:], unmatched])
    predictions.to_csv(tmp_path / "p.csv", index=False)
    arguments = ["evaluate", tmp_path / "out", tmp_path / "p.csv"]
    exit_code, output = run_command(capsys, *arguments)
    assert (exit_code, f'3 of the {len(test_rows)} rows of "test" have no prediction' in output) == (3, True)
    exit_code, output = run_command(capsys, *arguments, "--allow-missing", "--by", "all", "--json")
    scores = json.loads(output)
    counts = {"missing": 3, "other_splits": 400 - len(test_rows), "unknown": 1, "without_key": 1, "repeats": 2}
    assert scores["rows"] == {"scored": len(test_rows) - 3, **counts}
    rows = build_homes().merge(test_rows[3:], left_on="Home Id", right_on="Home_Id")
    rows["prediction"] = lakeprep.load(tmp_path / "out").decode_target(rows.model)
    assert scores["overall"] == pytest.approx(score_regression(rows))
    assert index_slices(scores, "town") == {
        town: pytest.approx(score_regression(group)) for town, group in rows.groupby("town")
    }
    edges = [0, *np.nanquantile(rows.area, [0.2, 0.4, 0.6, 0.8], method="inverted_cdf"), np.inf]
    groups = rows.groupby(pd.cut(rows.area, edges, labels=False).fillna(5))
    expected = [pytest.approx(score_regression(group)) for _, group in groups]
    assert list(index_slices(scores, "area").values()) == expected
    assert index_slices(scores, "debt")["0"] == pytest.approx(score_regression(rows[rows.debt == 0]))
    assert scores["slices"]["built"][0]["slice"] == f"up to {np.sort(rows.built)[(len(rows) - 1) // 5]}"


@pytest.mark.extended
def test_evaluate_scores_classes_from_codes_or_labels(spark, tmp_path):
    rows = build_homes().rename(columns={"Home Id": "id"}).assign(id=range(400))
    table = publish_run(spark, tmp_path, rows, "grade", key="id")
    rows["prediction"] = np.where(rows.id % 3, rows.grade, np.random.default_rng(1).permutation(rows.grade))
    test_rows = rows[rows.id.isin(table.id[table.split == "test"])]
    labels = pd.DataFrame({"id": rows.id.astype(str), "prediction": rows.prediction})
    scores = lakeprep.evaluate(tmp_path / "out", labels, spark, by="town", rows=rows)
    assert index_slices(scores, "town") == {
        town: pytest.approx(score_classification(group.grade, group.prediction, average="macro"))
        for town, group in test_rows.groupby("town")
    }
    recalls = metrics.recall_score(test_rows.grade, test_rows.prediction, average=None)
    assert [entry["recall"] for entry in scores["classes"]] == pytest.approx(recalls)
    codes = labels.assign(prediction=rows.prediction.map({"high": 0.0, "low": 1.0, "mid": 2.0}))
    scores = lakeprep.evaluate(tmp_path / "out", codes, spark, positive="mid")
    expected = score_classification(test_rows.grade, test_rows.prediction, labels=["mid"], average="micro")
    assert scores["overall"] == pytest.approx(expected)
    with pytest.raises(lakeprep.DataError, match="predictions that differ"):
        lakeprep.evaluate(tmp_path / "out", pd.concat([codes, codes.assign(prediction=0.0)]), spark)


@pytest.mark.extended
def test_evaluate_counts_every_prediction_with_composite_key(spark, tmp_path):
    rows = build_homes()[["area", "price"]].assign(a=["x,y", "x"] * 200, b=[f"y,{x // 2}" for x in range(400)])
    table = publish_run(spark, tmp_path, rows, "price", key=["a", "b"]).assign(prediction=1.0)
    test_rows, other_rows = (table[(table.split == "test") == is_test][["a", "b", "prediction"]] for is_test in (1, 0))
    unmatched = pd.DataFrame({"a": ["z", "z", None], "b": "y,1", "prediction": [1.0, 2.0, 3.0]})
    predictions = pd.concat(
        [test_rows[2:], test_rows[-4:], other_rows[:7], other_rows[:1].assign(prediction=5.0), unmatched]
    )
    scores = lakeprep.evaluate(tmp_path / "out", predictions, spark, allow_missing=True)
    unmatched_counts = {"other_splits": 8, "unknown": 2, "without_key": 1}
    assert scores["rows"] == {"scored": len(test_rows) - 2, "missing": 2, "repeats": 4, **unmatched_counts}
    a, b, _ = test_rows.iloc[-1]
    with pytest.raises(lakeprep.DataError, match=f'1 keys .* such as "{a}".* "{b}"'):
        lakeprep.evaluate(tmp_path / "out", pd.concat([test_rows, test_rows[-1:].assign(prediction=2.0)]), spark)


@pytest.mark.engine_independent
def test_evaluate_reads_labels_from_predictions_table_without_key(spark, tmp_path, capsys):
    rows = build_homes()[["area", "town"]].assign(sold=np.arange(400) % 4 // 3)
    table = publish_run(spark, tmp_path, rows, "sold")
    table["prediction"] = np.random.default_rng(0).random(400) * 0.7 + 0.3 * table.sold
    table.to_parquet(tmp_path / "p.parquet")
    scores = lakeprep.evaluate(tmp_path / "out", tmp_path / "p.parquet", spark, threshold=0.6)
    test_rows = table[table.split == "test"]
    expected = score_classification(test_rows.sold, (test_rows.prediction >= 0.6).astype(int), average="binary")
    assert ({name: scores["overall"][name] for name in expected}, scores["positive"]) == (pytest.approx(expected), "1")
    exit_code, output = run_command(capsys, "evaluate", tmp_path / "out", tmp_path / "p.parquet", "--by", "town")
    assert (exit_code, "[b]" in output, "precision" in output) == (0, True, True)


@pytest.mark.parametrize("positive", [None, pytest.param("no", marks=pytest.mark.engine_independent)])
@pytest.mark.extended
def test_evaluate_scores_probabilities_overall_and_by_slice(spark, tmp_path, capsys, positive):
    rng, homes = np.random.default_rng(1), build_homes(900)
    homes["prediction"] = np.r_[0, 1, 1, 0, rng.random(400).round(1), rng.random(496) ** 3]  # with ties and extremes
    homes["sold"] = np.where((rng.random(900) < homes.prediction * 0.8 + 0.1) & (homes.town != "[b]"), "yes", "no")
    homes[["Home Id", "town", "sold"]].to_parquet(tmp_path / "homes.parquet")
    homes[["Home Id", "prediction"]].to_parquet(tmp_path / "p.parquet")
    table = publish_run(spark, tmp_path, tmp_path / "homes.parquet", "sold", key="Home Id")
    scores = lakeprep.evaluate(tmp_path / "out", tmp_path / "p.parquet", spark, by="town", positive=positive)
    test_rows = homes[homes["Home Id"].isin(table.Home_Id[table.split == "test"])]
    slices = index_slices(scores, "town")
    assert slices["[b]"]["roc_auc"] is None
    for actual, rows in [(scores["overall"], test_rows), (slices["Oslo"], test_rows[test_rows.town == "Oslo"])]:
        labels, probabilities = rows.sold == (positive or "yes"), 1 - rows.prediction if positive else rows.prediction
        expected = {
            "roc_auc": metrics.roc_auc_score(labels, probabilities),
            "pr_auc": metrics.average_precision_score(labels, probabilities),
            "log_loss": metrics.log_loss(labels, probabilities),
            "brier": metrics.brier_score_loss(labels, probabilities),
            "f1": metrics.f1_score(labels, (rows.prediction >= 0.5) != bool(positive)),
        }
        assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=1e-9)
        curve = [[entry[name] for entry in actual["calibration"]] for name in ("observed", "predicted")]
        np.testing.assert_allclose(
            curve, calibration_curve(labels, probabilities, n_bins=10, strategy="uniform"), rtol=1e-9
        )
    if not positive:
        code, output = run_command(capsys, "evaluate", tmp_path / "out", tmp_path / "p.parquet", "--by", "town")
        print(output)
        assert (code, 'probabilities of "yes"' in output, "0.9 to 1.0" in output) == (0, True, True)
