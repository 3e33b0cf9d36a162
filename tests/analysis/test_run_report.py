"""Tests profiles and run reports, on Spark."""

import json
from datetime import UTC, date, datetime
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakeprep
from helpers.browser import draw_all_charts, is_wider_than_screen
from helpers.reports import build_edge_case_rows, build_rows_with_nulls, convert_to_pandas, index_alerts, index_columns
from lakeprep.cli.console import show_profile
from lakeprep.execution import statistics

pytest_plugins = ["helpers.browser"]

SECRET = "hunter2-very-secret"
RECIPE = """
sources: {sales: {path: sales.parquet, where: "channel != '${env:TOKEN}'"}}
key: [id]
target: label
split: {method: time, column: day, cutoffs: {test: 2024-03-01}}
steps:
  - derive: {name: ratio, expression: paid / amount}
  - impute: {columns: [amount], strategy: median}
  - cap: {columns: [amount], lower: 0.05, upper: 0.95}
  - scale: {columns: [amount]}
  - one_hot: {columns: [email, channel, memo], min_frequency: 0.05}
  - drop: {columns: [day]}
balance: {method: weights}
drift: {max_psi: 0.5}
report: {imputation: true}
expectations: [suite.json]
output: out
"""


@pytest.mark.extended
def test_profile_matches_housing_reference(spark, shared_data, tmp_path, capsys):
    path = shared_data / "housing.csv"
    report = lakeprep.profile(path, tmp_path / "page.html", spark, target="median_house_value")
    assert (tmp_path / "page.html").read_text("utf-8") == report.html
    assert json.loads((tmp_path / "page.json").read_text("utf-8")) == report.figures
    # The reference prints describe() and the correlations with the target, to six decimals.
    text, columns = (shared_data / "HOUSING_REFERENCE.md").read_text(), index_columns(report.figures)
    describe_output, correlations = text.split("```")[1].replace("\\", ""), text.split("```")[7]
    names = {"mean": "mean", "std": "deviation", "min": "min", "25%": "q1", "50%": "median", "75%": "q3", "max": "max"}
    for block in describe_output.strip().split("\n\n"):
        header, counts, *lines = (entry.split() for entry in block.splitlines())
        assert [columns[name]["count"] for name in header] == list(map(float, counts[1:]))
        for label, *values in lines:
            actual = [columns[name]["numbers"][names[label]] for name in header]
            assert actual == pytest.approx(list(map(float, values)), abs=1e-6)
    expected = {name: float(value) for name, value in map(str.split, correlations.strip().splitlines())}
    relations = report.figures["relations"]
    assert dict(convert_to_pandas(relations["pearson"]).median_house_value) == pytest.approx(expected, abs=1e-6)
    ranks = pd.read_csv(path).select_dtypes("number").corr("spearman")
    np.testing.assert_allclose(convert_to_pandas(relations["spearman"]), ranks, atol=1e-9)
    show_profile(report)
    assert "total_bedrooms (correlation 0.980 with households)" in capsys.readouterr().out


def test_profile_counts_missing_values_of_mammographic_masses(spark, shared_data):
    options = {"format": "csv", "header": False, "names": list("abcdef"), "null_values": ["?"]}
    data = lakeprep.profile(shared_data / "mammographic_masses.data", spark=spark, options=options).figures
    assert [x["missing"] for x in data["columns"]] == [2, 5, 31, 48, 76, 0]
    assert data["missing"]["by_row"][0] == 830


def test_profile_takes_one_pass_for_every_column_type(spark, tmp_path, monkeypatch, open_page):
    rng = np.random.default_rng(0)
    timestamps = pd.Series(pd.Timestamp("2023-11-05", tz="UTC") + pd.to_timedelta(rng.random(60) * 400, "D"))
    rows = build_edge_case_rows(60) | {
        "at": pa.array(timestamps.dt.floor("us"), pa.timestamp("us", "UTC")),
        "day": [date(1, 1, 1), date(9999, 12, 31), None, *[date(2024, 2, 29)] * 57],
        "instant": [datetime(2024, 1, 1, tzinfo=UTC)] * 60,
        "a.list`": [[1], None] * 30,
        "map": pa.array([[("k", 1)]] * 60, pa.map_(pa.string(), pa.int64())),
    }
    pq.write_table(pa.table(rows), tmp_path / "rows.parquet")
    calls, compute_by_rows = [], statistics.compute_by_rows
    monkeypatch.setattr(statistics, "compute_by_rows", lambda *args: calls.append(1) or compute_by_rows(*args))
    report = lakeprep.profile(tmp_path / "rows.parquet", spark=spark, target="flag")
    columns = index_columns(report.figures)
    assert len(calls) == 1
    months = timestamps.dt.strftime("%Y-%m-01T00:00:00").value_counts()
    timeline = columns["at"]["dates"]
    assert {x: n for x, n in zip(timeline["starts"], timeline["counts"], strict=True) if n} == dict(months)
    days = columns["day"]["dates"]
    assert (days["first"], days["median"], days["last"]) == ("0001-01-01", "2024-02-29", "9999-12-31")
    assert (sum(days["counts"]), columns["a.list`"]["missing"], columns["blank"]["count"]) == (59, 30, 0)
    assert "timeline" in draw_all_charts(open_page(report.html))


@pytest.mark.extended
def test_profile_sample_is_independent_of_partition_count(spark):
    rows = spark.range(60_000).selectExpr("sin(id) AS a", "sin(id) + cos(7 * id) AS b")
    single, multiple = (lakeprep.profile(rows.repartition(n), spark=spark).figures for n in (1, 5))
    assert single["sampled_rows"] == 50_000 < single["relations"]["pearson"]["rows"]
    assert single["relations"]["spearman"] == multiple["relations"]["spearman"]
    assert single["relations"]["pairs"][0]["points"] == multiple["relations"]["pairs"][0]["points"]


def test_profile_rejects_invalid_output_unknown_target_and_empty_input(spark, tmp_path):
    with pytest.raises(lakeprep.RecipeError, match="would overwrite or join the input"):
        lakeprep.profile(tmp_path / "rows.json", tmp_path / "rows.html", spark)
    with pytest.raises(lakeprep.RecipeError, match=r"must end in \.html"):
        lakeprep.profile(tmp_path / "rows.csv", tmp_path / "rows.csv", spark)
    with pytest.raises(lakeprep.RecipeError, match='Did you mean "id"'):
        lakeprep.profile(spark.range(3), spark=spark, target="idd")
    with pytest.raises(lakeprep.DataError, match="no rows"):
        lakeprep.profile(spark.range(0), spark=spark)


@pytest.fixture(scope="module")
def sales(spark, tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("sales"), np.random.default_rng(0)
    rows = pd.DataFrame({"id": 8_880_000 + np.arange(600), "amount": rng.lognormal(size=600)})
    rows["day"] = [date(2024, 1, 1 + x % 30) if x < 500 else date(2024, 3, 2) for x in range(600)]
    rows["label"] = rng.choice(["no", "yes"], 600, p=[0.8, 0.2])
    rows["paid"] = rows.amount * np.where(rows.label == "yes", 1.1, 1)
    rows["amount"] = build_rows_with_nulls(rng, rows.amount)
    rows["email"] = rng.choice([f"zq{x}@example.org" for x in range(4)], 600)
    rows["channel"], rows["memo"] = rng.choice(["web", "shop"], 600), rng.choice(["none", f"/{SECRET}"], 600)
    rows.loc[500:, ["amount", "channel"]] = 1e6, "only in test"

    def run_recipe(rows, max_rows=1_000, **changes):
        rows.to_parquet(directory / "sales.parquet")
        expectation = {"type": "expect_table_row_count_to_be_between", "kwargs": {"max_value": max_rows}}
        (directory / "suite.json").write_text(json.dumps({"name": "custom", "expectations": [expectation]}))
        (directory / "recipe.yaml").write_text(RECIPE)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TOKEN", SECRET)
            recipe = lakeprep.read_recipe(directory / "recipe.yaml")
        return lakeprep.run(recipe.model_copy(update=changes), spark)

    result = run_recipe(rows)
    saved_files = {
        name: (directory / "out/latest" / name).read_text("utf-8") for name in ("report.html", "report.json")
    }
    return SimpleNamespace(
        output_directory=directory / "out", rows=rows, run_recipe=run_recipe, result=result, saved_files=saved_files
    )


@pytest.mark.engine_independent
def test_run_report_describes_raw_and_prepared_training_rows(sales):
    data, train = json.loads(sales.saved_files["report.json"]), sales.rows[:500]
    assert data == sales.result.report.figures and sales.saved_files["report.html"] == sales.result.report.html
    columns, prepared = index_columns(data), sales.result.split("train").toPandas()
    assert (data["rows"], columns["channel"]["distinct"]) == (500, 2)
    cases = [
        (train.amount, "amount", "numbers"),
        (prepared.amount, "amount", "after"),
        (prepared.ratio, "ratio", "after"),
    ]
    for values, name, key in cases:
        actual = [columns[name][key][x] for x in ("mean", "deviation", "median", "max", "skew", "kurtosis")]
        assert actual == pytest.approx(values.agg(["mean", "std", "median", "max", "skew", "kurt"]).tolist(), abs=1e-9)
    assert index_alerts(data)["May leak the target, label"] == "ratio (rank-biserial 1.00)"
    assert data["imputation"]["columns"][0]["best"] == "linear"


def test_run_report_lists_parameters_and_changes_per_step(sales):
    run, amounts = sales.result.report.figures["run"], sales.rows.amount
    steps = {x["step"]: x["columns"] for x in run["steps"]}
    (entry,) = steps["steps[1] (impute)"]
    assert entry["learned"] == [{"name": "value", "value": pytest.approx(amounts[:500].median())}]
    assert entry["changes"] == [{"change": "filled", "rows": amounts.isna().sum()}]
    assert steps["steps[2] (cap)"][0]["changes"] == [{"change": "capped", "rows": 150}]
    assert [(x["name"], x["rows"]) for x in run["splits"]] == [("train", 500), ("test", 100)]
    assert {x["value"]: x["before"] for x in run["balance"]["classes"]} == dict(sales.rows.label[:500].value_counts())


def test_run_report_omits_secrets_and_identifiers(sales):
    assert "${env:TOKEN}" in sales.saved_files["report.json"]
    for text in sales.saved_files.values():
        assert not any(x in text for x in ("hunter2", "zq0", "example.org", "example_org", "8880000", "8,880,"))


@pytest.mark.engine_independent
def test_run_fails_and_saves_report_when_drift_exceeds_limit(sales, open_page):
    with pytest.raises(lakeprep.DataError, match='"amount" has a PSI of'):
        sales.run_recipe(sales.rows.assign(amount=sales.rows.amount * 9))
    assert json.loads((sales.output_directory / "latest/summary.json").read_text())["run_id"] == sales.result.run_id
    page = open_page((sales.output_directory / "failed/report.html").read_text("utf-8"), 375)
    assert "Not published" in page.locator("h1").inner_text()
    assert "Drift is past its limit" in page.locator(".alert").first.inner_text()
    assert "drift" in draw_all_charts(page) and not is_wider_than_screen(page)


def test_run_saves_report_when_validation_fails(sales):
    with pytest.raises(lakeprep.ValidationFailed):
        sales.run_recipe(sales.rows, max_rows=10)
    data = json.loads((sales.output_directory / "failed/report.json").read_text("utf-8"))
    assert not data["run"]["is_published"] and "custom:" in index_alerts(data)["Checks failed"]


def test_run_measures_drift_when_report_is_disabled(sales):
    result = sales.run_recipe(sales.rows, report=False)
    assert result.report is None and not list(sales.output_directory.glob("*/report.*"))
    assert result.summary["drift"]["against"] == sales.result.run_id
    assert {x["psi"] for x in result.summary["drift"]["columns"]} == {0}
    assert sales.result.summary["passes"] <= result.summary["passes"] + 1


@pytest.mark.parametrize("report", [{"imputations": True}, "maybe"])
def test_invalid_report_option_is_reported_once(report):
    with pytest.raises(lakeprep.RecipeError) as raised:
        lakeprep.read_recipe({"sources": {"a": "a.csv"}, "report": report, "output": "out"})
    assert str(raised.value).count("report") == 1
