"""End-to-end runs through the public API and the command line."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import lakeprep
from helpers.commands import is_sail, read_delta, run_command
from helpers.paths import CONF
from lakeprep.columns import INTERNAL_COLUMN_PREFIX

RECIPE = """
sources:
  orders: {path: orders.parquet}
  customers: {path: customers.csv, null_values: ["?"]}
joins: [{source: customers, by: [customer]}]
key: [id]
dedupe: {keep: last, order_by: [updated]}
target: label
split: {fractions: {train: 0.8, test: 0.2}, stratify: [label], folds: 4}
steps:
  - drop: {columns: [customer, updated]}
  - impute: {columns: numeric, strategy: median}
  - impute: {columns: categorical, strategy: mode}
  - cap: {columns: numeric, method: quantile, lower: 0.05, upper: 0.95}
  - scale: {columns: numeric, method: standard}
  - one_hot: {columns: [city]}
  - ordinal: {columns: [split]}
expectations: [suite.json]
output: {path: out}
"""


def write_suite(directory, max_row_count):
    expectation = {"type": "expect_table_row_count_to_be_between", "kwargs": {"max_value": max_row_count}}
    (directory / "suite.json").write_text(json.dumps({"name": "custom", "expectations": [expectation]}))


@pytest.fixture(scope="module")
def shop_run(spark, tmp_path_factory):
    name = "my shop" if is_sail(spark) else "my shop [1]"  # with brackets, Spark writes the tables
    directory, rng = tmp_path_factory.mktemp(name), np.random.default_rng(0)
    orders = pd.DataFrame(
        {
            "id": pd.array([*range(500), *range(30), None, None], "Int64"),
            "updated": range(532),
            "customer": rng.integers(0, 44, 532),
            "label": np.where(np.arange(532) // 3 == 40, None, rng.choice(["no", "yes"], 532, p=[0.8, 0.2])),
            "Net.Amount": np.where(rng.random(532) < 0.1, np.nan, rng.lognormal(size=532)),
            "split": rng.choice(["a", "b", "c", None], 532, p=[0.5, 0.2, 0.2, 0.1]),
        }
    )
    orders.to_parquet(directory / "orders.parquet")
    customers = pd.DataFrame({"customer": range(40), "age": pd.array([None, *rng.integers(18, 90, 39)], "Int64")})
    customers["city"] = rng.choice(["New York", "O'Hara", "Oslo"], 40, p=[0.6, 0.2, 0.2])
    customers.to_csv(directory / "customers.csv", index=False, na_rep="?")
    (directory / "recipe.yaml").write_text(RECIPE)
    write_suite(directory, 1000)
    # Delta sets these in any session that uses it.
    delta_settings = {"spark.databricks.delta.lastCommitVersionInSession": None}
    delta_settings |= {f"spark.sql.parquet.fieldId.{operation}.enabled": None for operation in ("read", "write")}
    settings = spark.conf.getAll | delta_settings
    result = lakeprep.run(directory / "recipe.yaml", spark=spark)
    assert spark.conf.getAll | delta_settings == settings
    joined = orders.dropna(subset="id").drop_duplicates("id", keep="last").merge(customers, how="left")
    joined = joined.dropna(subset="label").sort_values("id", ignore_index=True)
    table = read_delta(directory / "out/data").sort_values("id", ignore_index=True)
    return SimpleNamespace(directory=directory, result=result, joined=joined, table=table)


def test_run_matches_scikit_learn_fitted_on_same_rows(shop_run):
    joined, table = shop_run.joined.replace({None: np.nan}), shop_run.table
    train = (table.split == "train").to_numpy()
    numbers = joined[["Net.Amount", "age"]].astype(float)
    numbers = SimpleImputer(strategy="median").fit(numbers[train]).transform(numbers)
    numbers = numbers.clip(*np.quantile(numbers[train], [0.05, 0.95], axis=0))
    text = joined[["city", "split"]]
    city, kind = SimpleImputer(strategy="most_frequent").fit(text[train]).transform(text).T[:, :, None]
    expected = [
        StandardScaler().fit(numbers[train]).transform(numbers),
        OrdinalEncoder().fit(kind[train]).transform(kind),
        OneHotEncoder(sparse_output=False).fit(city[train]).transform(city),
    ]
    names = ["Net_Amount", "age", "split_2", "city_New_York", "city_O_Hara", "city_Oslo"]
    np.testing.assert_allclose(table[names], np.hstack(expected), atol=1e-9)
    assert sorted(table.columns) == sorted(["id", "label", *names, "fold", "split", "run_id"])
    assert (
        shop_run.result.fitted.decode_target(table.label).tolist()
        == (joined.label.isin(["yes"]).map({True: "yes", False: "no"})).tolist()
    )


def test_summary_counts_every_input_row(shop_run):
    summary = shop_run.result.summary
    reasons = {'the target "label" is missing': 3, 'the key "id" is missing': 2}
    assert summary["rows"] == {
        "added": 0,
        "read": 532,
        "duplicates": 30,
        "set_aside": reasons,
        "published": 497,
        "new_to_ledger": 497,
    }
    rejected = read_delta(shop_run.directory / "out/rejected").query(f"run_id == '{shop_run.result.run_id}'")
    assert rejected.reason.value_counts().to_dict() == reasons
    assert sorted(json.loads(row).get("id") or 0 for row in rejected.row) == [0, 0, 120, 121, 122]
    assert not any("updated" in json.loads(row) for row in rejected.row)
    assert summary["changes"]["filled"]["age"] == shop_run.joined.age.isna().sum()
    actual_counts = pd.crosstab(shop_run.joined.label, shop_run.table.split).to_dict("index")
    assert {stratum["stratum"]: stratum["rows"] for stratum in summary["strata"]} == actual_counts
    assert 0 < summary["joins"][0]["rows"] - summary["joins"][0]["matched"] < 100
    assert shop_run.result.split("test").count() == summary["splits"]["test"]["rows"]
    assert not list((shop_run.directory / "out/_scratch").iterdir())


@pytest.mark.spark_only
@pytest.mark.extended
def test_folds_work_with_scikit_learn_and_spark_cross_validation(shop_run):
    from pyspark.ml import classification, evaluation, tuning
    from sklearn.model_selection import PredefinedSplit

    train = shop_run.table[shop_run.table.split == "train"]
    assert PredefinedSplit(train.fold).get_n_splits() == 4
    assert np.ptp(pd.crosstab(train.label, train.fold), axis=1).max() <= 1
    validator = tuning.CrossValidator(
        estimator=classification.NaiveBayes(modelType="gaussian"),
        estimatorParamMaps=[{}],
        evaluator=evaluation.MulticlassClassificationEvaluator(metricName="accuracy"),
        numFolds=4,
        foldCol="fold",
    )
    assert 0.5 < validator.fit(shop_run.result.fitted.with_vector(shop_run.result.split("train"))).avgMetrics[0] < 1


def test_apply_and_transform_match_published_table(shop_run, capsys, tmp_path):
    shop_run.joined.to_csv(tmp_path / "new.csv", index=False, sep=";")
    exit_code, output = run_command(
        capsys, "apply", shop_run.directory / "out", tmp_path / "new.csv", tmp_path / "scored"
    )
    assert (exit_code, "497" in output) == (0, True)
    fitted = lakeprep.load(shop_run.directory / "out")
    applied = read_delta(tmp_path / "scored").sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(applied, shop_run.table.drop(columns=["split", "fold"]))
    pd.testing.assert_frame_equal(fitted.transform(shop_run.joined), shop_run.table[fitted.features])
    assert lakeprep.load(shop_run.directory / "out/latest/fitted.json").to_json() == fitted.to_json()
    exit_code, output = run_command(
        capsys, "apply", shop_run.directory / "out", tmp_path / "new.csv", shop_run.directory / "out/data"
    )
    assert (exit_code, "did not write there" in output) == (2, True)
    shop_run.joined.assign(age=["old", *range(496)]).to_csv(tmp_path / "new.csv", index=False)
    exit_code, output = run_command(
        capsys, "apply", shop_run.directory / "out", tmp_path / "new.csv", tmp_path / "scored"
    )
    assert (exit_code, '"age"' in output) == (3, True)


def test_plan_shows_each_column_and_writes_nothing(shop_run, capsys):
    before = sorted(shop_run.directory.rglob("*"))
    exit_code, output = run_command(capsys, "plan", shop_run.directory / "recipe.yaml", "--json")
    columns = {column["name"]: column for column in json.loads(output)["columns"]}
    assert (exit_code, columns["age"]["steps"]) == (0, ["impute", "cap", "scale"])
    assert columns["city"]["outputs"] == ["city_New_York", "city_O_Hara", "city_Oslo"]
    assert sorted(shop_run.directory.rglob("*")) == before


@pytest.mark.extended
def test_failed_run_publishes_nothing_and_next_run_keeps_splits(shop_run, capsys):
    output_directory, orders = shop_run.directory / "out", pd.read_parquet(shop_run.directory / "orders.parquet")
    pd.concat([orders, orders[:100].assign(id=orders.id[:100] + 1000)]).to_parquet(
        shop_run.directory / "orders.parquet"
    )
    write_suite(shop_run.directory, 500)
    exit_code, output = run_command(capsys, "run", shop_run.directory / "recipe.yaml")
    assert exit_code == 3
    assert "custom: expect_table_row_count_to_be_between (max_value=500): observed 597" in output
    assert (output_directory / "failed/data_docs/index.html").exists()
    assert (DeltaTable(str(output_directory / "data")).version(), len(read_delta(output_directory / "splits"))) == (
        0,
        497,
    )
    assert lakeprep.load(output_directory).run_id == shop_run.result.run_id
    assert sorted(read_delta(output_directory / "runs").status) == ["failed", "validated"]

    write_suite(shop_run.directory, 1000)
    exit_code, output = run_command(capsys, "run", shop_run.directory / "recipe.yaml")
    assert (exit_code, "632 read = 597 published + 30 duplicates + 5 rejected" in output) == (0, True)
    current = read_delta(output_directory / "data").set_index("id").loc[shop_run.table.id]
    assert (current[["split", "fold"]].to_numpy() == shop_run.table[["split", "fold"]].to_numpy()).all()
    assert DeltaTable(str(output_directory / "data")).version() == 1
    assert lakeprep.load(output_directory).run_id == current.run_id.iloc[0] != shop_run.result.run_id
    assert lakeprep.load(output_directory, run_id=shop_run.result.run_id).to_json() == shop_run.result.fitted.to_json()
    assert shop_run.result.table.count() == 497
    assert not (output_directory / "failed/data_docs").exists()


@pytest.mark.spark_only
def test_catalog_run_fits_on_training_split_only(spark, tmp_path):
    def run_recipe(is_corrupted):
        rows = spark.range(60).selectExpr("id", "date_add(DATE'2024-01-01', int(id)) AS day", "id % 2 AS y")
        rows = rows.selectExpr("*", f"IF(id >= 40 AND {is_corrupted}, 1e9, IF(id IN (5, 45), 999D, id % 7)) AS x")
        recipe = lakeprep.Recipe(
            sources={"rows": rows},
            key=["id"],
            target="y",
            split={"method": "time", "column": "day", "cutoffs": {"test": "2024-02-10"}},
            steps=[{"outliers": {"action": "exclude"}}, {"scale": {"method": "minmax"}}],
            output={"table": "default.prepared", "files": tmp_path},
        )
        return lakeprep.run(recipe, spark)

    clean, corrupted = run_recipe(False), run_recipe(True)
    assert clean.fitted.state.operations == corrupted.fitted.state.operations
    assert clean.summary["rows"]["set_aside"] == {"outlier in x": 1}
    assert (clean.split("train").count(), clean.split("test").count()) == (39, 20)
    assert lakeprep.load("default.prepared", spark).run_id == corrupted.run_id
    assert [json.loads(record.row)["id"] for record in spark.table("prepared_rejected").collect()] == [5, 5]
    assert not any(INTERNAL_COLUMN_PREFIX in record.row for record in spark.table("prepared_rejected").collect())


def test_run_error_names_cause_for_invalid_input(spark, tmp_path):
    def assert_run_fails(error_type, message, sources, **recipe):
        with pytest.raises(error_type, match=message):
            lakeprep.run({"sources": sources, "output": tmp_path / "out", **recipe}, spark)

    rows, padded = spark.range(9), spark.range(9).selectExpr("lpad(id, 3, '0') AS code")
    assert_run_fails(lakeprep.DataError, "it has no rows", {"a": rows.limit(0)})
    joins = [{"source": "b", "by": {"id": "code"}}]
    assert_run_fails(
        lakeprep.DataError, r'"id" \(bigint\) with "code" \(string\)', {"a": rows, "b": padded}, joins=joins
    )
    assert_run_fails(
        lakeprep.RecipeError,
        r'steps\[0\] \(drop\).*Did you mean "id"',
        {"a": rows},
        steps=[{"drop": {"columns": ["idd"]}}],
    )
    rows.write.format("delta").save(str(tmp_path / "foreign/data"))
    assert_run_fails(lakeprep.RecipeError, "did not write there", {"a": rows}, output=tmp_path / "foreign")
    assert [path.name for path in (tmp_path / "foreign").iterdir()] == ["data"]


@pytest.mark.engine_independent
def test_housing_recipe_matches_reference_values(spark, shared_data, tmp_path):
    result = lakeprep.run(CONF / "housing.yaml", spark, {"data": shared_data, "out": tmp_path})
    strata = {stratum["stratum"]: stratum["rows"] for stratum in result.summary["strata"]}
    bands = {"up to 1.5": 822, "1.5 to 3": 6581, "3 to 4.5": 7236, "4.5 to 6": 3639, "over 6": 2362}
    assert {name: sum(rows.values()) for name, rows in strata.items()} == bands
    assert all(abs(strata[name]["test"] - 0.2 * size) < 1 for name, size in bands.items())
    assert [split["rows"] for split in result.summary["splits"].values()] == [16_512, 4_128]
    assert result.summary["changes"]["filled"] == {"total_bedrooms": 207}
    fill_values = result.fitted.describe().query("operation == 'fill'").value.astype(float)
    np.testing.assert_allclose(fill_values, [-118.51, 34.26, 29, 2119.5, 433, 1164, 408, 3.5409], rtol=0.01)
    table = read_delta(tmp_path / "data")
    correlations = table[table.split == "train"].corr(numeric_only=True).median_house_value
    expected = {"median_income": 0.687, "rooms_per_household": 0.146, "total_rooms": 0.135, "latitude": -0.143}
    np.testing.assert_allclose(correlations[list(expected)], list(expected.values()), atol=0.02)
