"""`Fitted` at serving time, mostly without Spark."""

import json
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from helpers.steps import convert_to_table, create_dataframe, fit_steps
from lakeprep.core.values import ColumnFormat
from lakeprep.errors import DataError, RecipeError
from lakeprep.fitted.model import from_json

ROWS = pd.DataFrame(
    {
        "id": range(8),
        "age": [20, 30, 40, 50] * 2,
        "pay": [1.0, np.nan, 3.0, 8.0] * 2,
        "city": ["Oslo", "Lima", "Oslo", None] * 2,
        "note": "unused",
        "label": ["no", "no", "yes", "yes"] * 2,
    }
)
RECORD = {"age": 30, "pay": 3.0, "city": "Lima"}
STEPS = "[drop: {columns: [note]}, impute, scale: {columns: [age], method: minmax}, one_hot]"


@pytest.fixture(scope="module")
def fitted():
    return fit_steps(ROWS, STEPS, target="label", key=["id"]).fitted


def test_transform_requires_only_feature_inputs(fitted):
    assert fitted.inputs == ["age", "pay", "city"]
    assert fitted.transform(RECORD) == {"age": 1 / 3, "pay": 3.0, "city_Lima": 1, "city_Oslo": 0}
    assert fitted.features == list(fitted.transform(RECORD))


def test_transform_returns_same_table_type_as_input(fitted):
    dataframe = ROWS.set_index(pd.Index(list("abcdefgh")))
    assert list(fitted.transform(dataframe).index) == list("abcdefgh")
    assert list(fitted.transform(dataframe, keep=True)) == ["id", "label", *fitted.features]
    batch = fitted.transform(convert_to_table(ROWS).to_batches()[0])
    assert isinstance(batch, pa.RecordBatch)
    assert batch.to_pylist() == fitted.transform(convert_to_table(ROWS)).to_pylist()
    with pytest.raises(TypeError, match="not ndarray"):
        fitted.transform(ROWS.to_numpy())


def test_transform_gives_same_result_across_slices(fitted):
    repeated = pd.concat([ROWS] * 10_000, ignore_index=True)
    assert_array_equal(fitted.transform(repeated), np.tile(fitted.transform(ROWS), (10_000, 1)))


@pytest.mark.parametrize(
    "convert",
    [
        lambda dataframe: dataframe.convert_dtypes(),
        lambda dataframe: dataframe.convert_dtypes(dtype_backend="pyarrow"),
        lambda dataframe: dataframe.astype({"city": "category", "age": "uint8", "pay": "float32"}),
        lambda dataframe: dataframe.astype({"age": float, "pay": object}),
        lambda dataframe: dataframe.astype({"age": str, "pay": str}),
    ],
)
def test_pandas_types_do_not_change_the_result(fitted, convert):
    dataframe = convert(ROWS)
    pd.testing.assert_frame_equal(fitted.transform(dataframe), fitted.transform(ROWS))
    assert [fitted.transform(row) for row in dataframe.to_dict("records")] == fitted.transform(ROWS).to_dict("records")


@pytest.mark.parametrize("age", [30.0, "30", " 30 ", np.int32(30), np.float64(30), Decimal(30)])
def test_transform_record_accepts_any_number_representation(fitted, age):
    assert fitted.transform(RECORD | {"age": age}) == fitted.transform(RECORD)


@pytest.mark.parametrize("missing", [np.nan, pd.NA, pd.NaT, "", " "])
def test_transform_record_accepts_any_null_representation(fitted, missing):
    assert fitted.transform(dict.fromkeys(RECORD, missing)) == fitted.transform(dict.fromkeys(RECORD))


@pytest.mark.parametrize(
    ("name", "value"), [("age", "old"), ("age", 30.5), ("age", True), ("pay", [1]), ("city", 7), ("pay", date.min)]
)
def test_transform_error_names_column_with_wrong_type(fitted, name, value):
    record = RECORD | {name: value}
    for rows in (record, pd.DataFrame([record]), pa.Table.from_pylist([record])):
        with pytest.raises(DataError, match=f'"{name}" contains .*, but it was .* in training'):
            fitted.transform(rows)


def test_transform_error_names_missing_input_column(fitted):
    for rows in ({"age": 1, "city": "Oslo"}, ROWS.drop(columns="pay"), convert_to_table(ROWS).drop_columns("pay")):
        with pytest.raises(DataError, match='Missing input columns: "pay"'):
            fitted.transform(rows)


def test_spark_transform_error_names_missing_or_mistyped_column(fitted, spark):
    with pytest.raises(DataError, match='Missing input columns: "pay"'):
        fitted.transform(spark.sql("SELECT 1 age, 'a' city"))
    with pytest.raises(DataError, match='"city" is int, but it was text'):
        fitted.transform(spark.sql("SELECT 1 age, 1 pay, 1 city"))
    with pytest.raises(Exception, match='"age" must contain integers'):
        fitted.transform(spark.sql("SELECT 1.5 age, 1 pay, 'a' city")).collect()


def test_null_tokens_and_trimming_apply_in_every_backend(spark):
    inputs = {
        "pay": ColumnFormat(type="number", null_values=("-999", "?")),
        "city": ColumnFormat(type="text", null_values=("?",), trimmed=True),
    }
    fitted = fit_steps(ROWS[["pay", "city"]], "[impute, ordinal]", inputs=inputs).fitted
    rows = convert_to_table({"pay": [-999.0, 1.0], "city": [" ?", "\tLima\N{NO-BREAK SPACE}"]})
    expected = [{"pay": 3.0, "city": 1}, {"pay": 1.0, "city": 0}]
    assert [fitted.transform(row) for row in rows.to_pylist()] == expected
    assert fitted.transform(rows).to_pylist() == expected
    assert fitted.transform(rows.to_pandas().assign(pay=["?", 1.0])).to_dict("records") == expected
    assert [row.asDict() for row in fitted.transform(create_dataframe(spark, rows)).collect()] == expected


@pytest.mark.spark_only
def test_transform_interprets_naive_timestamp_as_utc(spark):
    rows = {"at": [datetime(2024, 7, 1, 0, 30, tzinfo=UTC)]}
    fitted = fit_steps(rows, "[date_parts: {parts: [hour], timezone: Europe/London}]").fitted
    for timestamp in (
        datetime(2024, 7, 1, 0, 30),
        "2024-07-01 00:30",
        "2024-07-01T09:30:00+09:00",
        pd.Timestamp("2024-07-01 09:30", tz="Asia/Tokyo"),
    ):
        assert fitted.transform({"at": timestamp}) == {"at_hour": 1}
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    assert fitted.transform(session.sql("SELECT TIMESTAMP_NTZ '2024-07-01 00:30' AS at")).first()[0] == 1


def test_columns_of_other_types_pass_through():
    rows = convert_to_table({"tags": [["a"], None], "x": [1, 3]})
    fitted = fit_steps(rows, "[scale]").fitted
    assert fitted.transform(rows).to_pylist() == [fitted.transform(row) for row in rows.to_pylist()]
    assert fitted.transform(rows)["tags"] == rows["tags"]


def test_decode_target_restores_text_labels(fitted):
    assert fitted.labels == ["no", "yes"]
    assert fitted.decode_target([1, 0]).tolist() == ["yes", "no"]
    with pytest.raises(DataError, match="codes from 0 to 1"):
        fitted.decode_target([0.7])
    ordered = fit_steps(ROWS, "[ordinal: {columns: [label], order: [yes, no]}]", target="label").fitted
    assert ordered.labels == ["yes", "no"]


def test_decode_target_inverts_scaling():
    fitted = fit_steps(ROWS, "[scale: {columns: [age]}]", target="age").fitted
    assert_allclose(fitted.decode_target(fitted.transform(ROWS, keep=True)["age"]), ROWS["age"])


def test_fitted_implements_scikit_learn_transformer_protocol(fitted, tmp_path):
    pipeline = make_pipeline(fitted, LogisticRegression()).set_output(transform="pandas")
    search = GridSearchCV(pipeline, {"logisticregression__alpha": [1, 0.1]}, cv=2, error_score="raise")
    model = search.fit(ROWS, ROWS["label"]).best_estimator_
    assert list(model[:-1].get_feature_names_out()) == list(model[-1].feature_names_in_) == fitted.features
    joblib.dump(model, tmp_path / "model.joblib")
    assert_array_equal(joblib.load(tmp_path / "model.joblib").predict_proba(ROWS), model.predict_proba(ROWS))
    assert clone(fitted).transform(RECORD) == fitted.transform(RECORD)
    transformer = ColumnTransformer([("prepared", fitted, fitted.inputs), ("raw", "passthrough", ["id"])])
    assert transformer.fit_transform(ROWS).shape == (8, 5)


@pytest.mark.spark_only
def test_with_vector_adds_spark_ml_vector_of_numeric_features(fitted, spark):
    prepared = fitted.with_vector(fitted.transform(create_dataframe(spark, convert_to_table(ROWS))))
    assert_allclose([row["features"].toArray() for row in prepared.collect()], fitted.transform(ROWS))
    with pytest.raises(RecipeError, match='Encode or drop "city"'):
        fit_steps(ROWS[["city"]], "[impute]").fitted.with_vector(prepared)


def test_describe_lists_fitted_parameters(fitted):
    rows = set(fitted.describe().itertuples(index=False, name=None))
    assert rows >= {
        ("target", "label", "lookup", "'yes'", 1),
        ("steps[0] (drop)", "note", "drop", "reason", "named in the recipe"),
        ("steps[1] (impute)", "pay", "fill", "value", 3.0),
        ("steps[2] (scale)", "age", "affine", "scale", 30.0),
        ("steps[3] (one_hot)", "city", "indicators", "'Oslo'", "city_Oslo"),
    }


def test_from_json_rejects_unknown_format_or_invalid_content(fitted):
    content = json.loads(fitted.to_json())
    with pytest.raises(RecipeError, match="have format 2"):
        from_json(json.dumps(content | {"format": 2}))
    for text in ("{", b"\x80\x04", "[]", json.dumps(content | {"operations": [{"op": "eval"}]})):
        with pytest.raises(RecipeError, match="fitted values"):
            from_json(text)


def test_serving_loads_neither_spark_nor_great_expectations(fitted, tmp_path):
    (tmp_path / "fitted.json").write_text(fitted.to_json())
    script = f"""
import sys, lakeprep, pandas
fitted = lakeprep.load(sys.argv[1])
fitted.transform({RECORD}), fitted.transform(pandas.DataFrame([{RECORD}])), fitted.describe()
print(sorted({{"pyspark", "py4j", "great_expectations", "sklearn"}} & set(sys.modules)))
"""
    stdout = subprocess.check_output([sys.executable, "-c", script, tmp_path / "fitted.json"], text=True)
    assert stdout.strip() == "[]"
