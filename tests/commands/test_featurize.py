"""From event tables to a training set, and to the features of a later time."""

import json

import numpy as np
import pandas as pd
import pytest

import lakeprep
from helpers.commands import is_sail, read_delta, run_command
from lakeprep import DataError, RecipeError
from lakeprep.engine.dataframes import CROSSING_LABEL_REASON, INACTIVE_REASON, UNFINISHED_LABEL_REASON

CUSTOMER_COUNT = 200


def write_recipe(directory, **options):
    rng, start = np.random.default_rng(0), pd.Timestamp("2025-01-01", tz="UTC")
    signed_up = start + pd.to_timedelta(rng.integers(0, 150, CUSTOMER_COUNT), "D")
    customers = pd.DataFrame(
        {
            "customer_id": range(CUSTOMER_COUNT),
            "signed_up_at": signed_up,
            "plan": rng.choice(["a", "b"], CUSTOMER_COUNT),
        }
    )
    customers["closed_at"] = pd.Series(signed_up + pd.Timedelta(days=40)).where(customers.customer_id < 20)
    customers.loc[99, "signed_up_at"] = start
    orders = pd.DataFrame(
        {"customer_id": rng.integers(0, CUSTOMER_COUNT, 2000), "amount": rng.normal(20, 15, 2000).round(2)}
    )
    orders["ordered_at"] = start + pd.to_timedelta(rng.integers(0, 226 * 24, 2000), "h")  # until 14 August
    customers.to_csv(directory / "customers.csv", index=False)
    orders.to_parquet(directory / "orders.parquet")
    window = {"source": "orders", "by": ["customer_id"], "as_of": {"left": "snapshot_at", "right": "ordered_at"}}
    recipe = {
        "sources": {"customers": "customers.csv", "orders": "orders.parquet"},
        "snapshots": {
            "column": "snapshot_at",
            "every": "1 month",
            "start": "2025-04-01",
            "end": "2025-08-01",
            "active_from": "signed_up_at",
            "active_until": "closed_at",
        },
        "joins": [
            window | {"aggregate": {"spend": {"function": "sum", "column": "amount", "window": ["7 days", "30 days"]}}},
            window | {"aggregate": {"recency": {"function": "days_since_last"}}},
        ],
        "compute": {"tenure_days": "datediff(snapshot_at, signed_up_at)"},
        "label": window | {"name": "churned", "horizon": "31 days", "function": "none"},
        "key": ["customer_id", "snapshot_at"],
        "steps": [{"drop": {"columns": ["signed_up_at"]}}, {"preset": "numeric"}],
        "output": "out",
    }
    (directory / "recipe.yaml").write_text(json.dumps(recipe | options))
    return directory / "recipe.yaml"


@pytest.fixture(scope="module")
def published(spark, tmp_path_factory):
    split = {"method": "time", "column": "snapshot_at", "cutoffs": {"test": "2025-07-01"}}
    recipe = write_recipe(tmp_path_factory.mktemp("churn"), split=split)
    return recipe, lakeprep.run(recipe, spark)


def test_run_accounts_for_every_snapshot_and_names_each_join(published):
    recipe, result = published
    summary, table = result.summary, read_delta(recipe.parent / "out/data")
    rows, reasons = summary["rows"], summary["rows"]["set_aside"]
    assert set(reasons) == {CROSSING_LABEL_REASON, UNFINISHED_LABEL_REASON, INACTIVE_REASON}
    assert rows["read"] + rows["added"] == len(table) + sum(reasons.values())
    assert (
        summary["snapshots"]["rows"] == len(table) + reasons[CROSSING_LABEL_REASON] + reasons[UNFINISHED_LABEL_REASON]
    )
    months = table.snapshot_at.dt.month.groupby(table.split).agg(set).to_dict()
    assert months == {"train": {4, 5}, "test": {7}}  # June's 31 days end after the cut-off
    assert read_delta(recipe.parent / "out/rejected").reason.value_counts().to_dict() == reasons
    names = ["orders (joins[0])", "orders (joins[1])", "orders (label)"]
    assert [join["name"] for join in summary["joins"]] == names
    assert all(name in result.report.html for name in names)
    assert "closed_at" not in result.fitted.inputs


def test_featurize_at_past_snapshot_equals_published_features(spark, published, tmp_path):
    recipe, result = published
    summary = lakeprep.featurize(recipe, tmp_path / "features", at="2025-05-01", spark=spark)
    table, features = read_delta(recipe.parent / "out/data"), read_delta(tmp_path / "features")
    expected = table[table.snapshot_at.dt.month == 5].drop(columns=["churned", "split"])
    pd.testing.assert_frame_equal(
        *(x.sort_values("customer_id", ignore_index=True) for x in (features, expected)), check_exact=True
    )
    assert summary["rows"] + summary["set_aside"][INACTIVE_REASON] == summary["read"] == CUSTOMER_COUNT
    assert (summary["run_id"], len(lakeprep.history(recipe.parent / "out", spark))) == (result.run_id, 1)


@pytest.mark.engine_independent
def test_featurize_command_needs_no_label_and_enforces_drift_limits(spark, published, tmp_path, capsys):
    command = ["featurize", published[0], tmp_path / "features", "--engine", "sail" if is_sail(spark) else "spark"]
    code, output = run_command(capsys, *command, "--at", "2025-08-14T06:00")
    assert (code, len(read_delta(tmp_path / "features"))) == (0, CUSTOMER_COUNT - 20)
    assert f"20: {INACTIVE_REASON}" in output
    code, output = run_command(capsys, *command, "--at", "2025-08-14", "--max-psi", "0.25")
    assert (code, "tenure_days" in output) == (3, True)
    code, output = run_command(capsys, *command)  # now, when no order is in any window
    assert (code, "joins[0] (orders): every window is empty" in output) == (0, True)


@pytest.mark.engine_independent
def test_featurize_refuses_what_would_give_wrong_features(spark, published, tmp_path):
    recipe = published[0]
    edited = recipe.with_name("edited.yaml")
    edited.write_text(recipe.read_text().replace('"sum"', '"max"'))
    with pytest.raises(RecipeError, match='"joins" changed since run'):
        lakeprep.featurize(edited, tmp_path / "features", "2025-05-01", spark)
    with pytest.raises(RecipeError, match="overlaps a source or the recipe's output"):
        lakeprep.featurize(recipe, recipe.parent / "out/data", "2025-05-01", spark)
    with pytest.raises(RecipeError, match=r'--at: "tonight" is not a timestamp'):
        lakeprep.featurize(recipe, tmp_path / "features", "tonight", spark)
    with pytest.raises(DataError, match=f"200: {INACTIVE_REASON}"):
        lakeprep.featurize(recipe, tmp_path / "features", "2020-01-01", spark)
    with pytest.raises(DataError, match=r"joins\[1\] \(orders\): no row matched"):
        lakeprep.featurize(recipe, tmp_path / "features", "2025-01-01", spark)
    with pytest.raises(RecipeError, match="Run the recipe first"):
        lakeprep.featurize(write_recipe(tmp_path), tmp_path / "features", "2025-05-01", spark)


@pytest.mark.engine_independent
@pytest.mark.parametrize("options", [{}, {"split": {"stratify": "churned", "folds": 3}}])
def test_default_split_keeps_entity_together_as_calendar_grows(spark, tmp_path, options):
    recipe = write_recipe(tmp_path, report=False, **options)
    text, tables = recipe.read_text(), []
    for end in ("2025-06-01", "2025-08-01"):  # the last snapshot is unfinished, which is no change of the data
        recipe.write_text(text.replace("2025-08-01", end))
        tables.append(lakeprep.run(recipe, spark).table.toPandas())
    assert tables[1].groupby("customer_id").size().max() == 4
    assert (
        pd.concat(tables).groupby("customer_id")[["split", *(["fold"] if options else [])]].nunique().max(axis=None)
        == 1
    )
    assert set(tables[1].split) == {"train", "validation", "test"}


@pytest.mark.engine_independent
def test_plan_counts_snapshots_and_evaluate_slices_by_window_feature(spark, published):
    recipe, result = published
    assert lakeprep.plan(recipe, spark).snapshots == result.summary["snapshots"]
    predictions = result.split("test").selectExpr("customer_id", "snapshot_at", "churned AS prediction")
    scores = lakeprep.evaluate(recipe.parent / "out", predictions, spark, by=["tenure_days", "spend_7_days"])
    assert (scores["overall"]["accuracy"], scores["notes"]) == (1, [])


@pytest.mark.engine_independent
def test_featurize_without_snapshots_keeps_rows_without_target(spark, tmp_path):
    pd.DataFrame({"id": range(60), "x": np.arange(60.0), "y": [0, 1, None] * 20}).to_parquet(tmp_path / "rows.parquet")
    recipe = {
        "sources": {"rows": tmp_path / "rows.parquet"},
        "key": "id",
        "target": "y",
        "where": "y < 5",
        "report": False,
        "output": tmp_path / "out",
    }
    lakeprep.run(recipe, spark)
    summary = lakeprep.featurize(recipe, tmp_path / "features", spark=spark)
    assert (summary["rows"], summary["notes"]) == (60, ['where was not applied, because it uses the target "y".'])
    assert list(read_delta(tmp_path / "features")) == ["id", "x", "run_id"]
    with pytest.raises(RecipeError, match="each row has its own time"):
        lakeprep.featurize(recipe, tmp_path / "features", "2025-01-01", spark)


@pytest.mark.engine_independent
def test_run_names_unfinished_labels_if_every_snapshot_is_too_recent(spark, tmp_path):
    snapshots = {"column": "snapshot_at", "every": "1 week", "start": "2026-01-01", "end": "2026-02-01"}
    with pytest.raises(DataError, match=f"Every row was rejected .1,000: {UNFINISHED_LABEL_REASON}"):
        lakeprep.run(write_recipe(tmp_path, snapshots=snapshots), spark)


@pytest.mark.engine_independent
def test_raw_rows_give_the_same_features_when_transformed(spark, published, tmp_path, capsys):
    recipe, result = published
    lakeprep.featurize(recipe, tmp_path / "features", "2025-08-01", spark)
    assert run_command(capsys, "featurize", recipe, tmp_path / "raw", "--at", "2025-08-01", "--raw")[0] == 0
    features, raw = (read_delta(tmp_path / name).sort_values("customer_id") for name in ("features", "raw"))
    assert set(raw) == {"customer_id", "snapshot_at", "run_id", *result.fitted.inputs}
    np.testing.assert_allclose(result.fitted.transform(raw), features[result.fitted.features], atol=1e-12)
