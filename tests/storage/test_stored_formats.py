"""Outputs of earlier releases load completely, and later runs preserve the split of every key."""

import json
import shutil

import pandas as pd
import pytest

import lakeprep
from helpers.commands import read_delta
from helpers.paths import ROOT

STORED_DIRECTORY = ROOT / "tests/stored"
parametrize_outputs = pytest.mark.parametrize("name", sorted(path.stem for path in STORED_DIRECTORY.glob("*.yaml")))


@parametrize_outputs
def test_stored_state_reproduces_stored_table(name):
    table = read_delta(STORED_DIRECTORY / name / "data").sort_values("id", ignore_index=True)
    for fitted in map(lakeprep.load, (STORED_DIRECTORY / name, STORED_DIRECTORY / name / "latest/fitted.json")):
        transformed = fitted.transform(pd.read_csv(STORED_DIRECTORY / "rows.csv"))
        pd.testing.assert_frame_equal(transformed, table[fitted.features], rtol=1e-9, atol=1e-9)


@parametrize_outputs
def test_run_on_stored_output_preserves_splits_folds_and_history(spark, tmp_path, name):
    output = shutil.copytree(STORED_DIRECTORY / name, tmp_path / "out", copy_function=shutil.copy)
    rows, before = pd.read_csv(STORED_DIRECTORY / "rows.csv", dtype=str), read_delta(output / "data").set_index("id")
    pd.concat([rows, rows.assign(id="10" + rows.id)]).to_csv(tmp_path / "rows.csv", index=False)
    result = lakeprep.run(STORED_DIRECTORY / f"{name}.yaml", spark, {"rows": tmp_path / "rows.csv", "out": output})
    after = read_delta(output / "data").set_index("id")
    assert (len(after), result.summary["rows"]["new_to_ledger"]) == (120, 60)
    assert after.loc[before.index, ["split", "fold"]].equals(before[["split", "fold"]])
    assert [entry["run_id"] for entry in lakeprep.history(output, spark)] == [result.run_id, before.run_id.iloc[0]]
    expected_features = lakeprep.load(STORED_DIRECTORY / name).features
    assert lakeprep.load(output, spark, before.run_id.iloc[0]).features == expected_features


@parametrize_outputs
@pytest.mark.engine_independent
def test_stored_output_passes_its_stored_suites(spark, name):
    summary = json.loads((STORED_DIRECTORY / name / "latest/summary.json").read_text())
    assert lakeprep.validate(STORED_DIRECTORY / name, spark=spark)["passed"] == summary["checks"]["passed"]


@pytest.mark.engine_independent
def test_reuse_of_stored_run_keeps_the_features_of_its_preset(spark, tmp_path):
    output = shutil.copytree(STORED_DIRECTORY / "spark-written", tmp_path / "out", copy_function=shutil.copy)
    params, fitted = {"rows": STORED_DIRECTORY / "rows.csv", "out": output}, lakeprep.load(output)
    recipe = lakeprep.read_recipe(STORED_DIRECTORY / "spark-written.yaml", params)
    result = lakeprep.run(recipe.model_copy(update={"reuse": "published"}), spark)
    assert result.fitted.describe().equals(fitted.describe())


@pytest.fixture
def run_without_key(spark, tmp_path, monkeypatch):
    """A function that continues an output without a series state, and returns the result and the table."""

    def run_recipe(rows):
        rows.to_parquet(tmp_path / "rows.parquet")
        params = {"rows": tmp_path / "rows.parquet", "out": output}
        result = lakeprep.run(STORED_DIRECTORY / "series/without-key.yaml", spark, params)
        return result, read_delta(output / "data").set_index("n")

    monkeypatch.setenv("DAY", "2024-07-03")
    output = shutil.copytree(STORED_DIRECTORY / "series/without-key", tmp_path / "out", copy_function=shutil.copy)
    return run_recipe


@pytest.mark.extended
def test_stored_output_without_a_key_keeps_splits_and_codes_when_types_widen(run_without_key):
    rows = pd.read_parquet(STORED_DIRECTORY / "series/rows.parquet").assign(price=lambda rows: (rows.n / 10).round(1))
    assert (rows["count"].dtype, rows.price.dtype) == ("float64", "float64")
    before = read_delta(STORED_DIRECTORY / "series/without-key/data").set_index("n")
    result, after = run_without_key(pd.concat([rows, rows.assign(n=rows.n + 500, y="a")]))
    assert (result.summary["rows"]["new_to_ledger"], result.fitted.labels) == (120, ["m", "n", "a"])
    assert after.loc[before.index, ["split", "y"]].equals(before[["split", "y"]])


@pytest.mark.engine_independent
def test_run_rejects_large_changes_from_stored_output(run_without_key):
    rows = pd.read_parquet(STORED_DIRECTORY / "series/rows.parquet").assign(count=float("nan"))
    expected = r'(?s)fell from 120 to 50.*"count" rose from 25.0% to 100.0%.*class "n" of "y" had 60'
    with pytest.raises(lakeprep.DataError, match=expected):
        run_without_key(rows[rows.y == "m"][:50])
