"""Tests `flatten` and `multi_hot` on structs, arrays and maps, in every backend."""

from datetime import date

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakeprep
from helpers.commands import read_delta
from helpers.steps import fit_steps
from lakeprep.fitted.model import from_json

SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "home": pa.struct({"o'clock": pa.string(), "geo": pa.struct({"lat": pa.float64()}), "since": pa.date32()}),
        "vector": pa.list_(pa.float64()),
        "visits": pa.list_(pa.int64()),
        "tags": pa.list_(pa.string()),
        "scores": pa.map_(pa.string(), pa.int64()),
    }
)
RECORDS = [
    [0, {"o'clock": "a", "geo": {"lat": 1.5}, "since": date(2020, 1, 2)}, [1.0, 2.0], [7], ["x", "y"], {"k": 1}],
    [1, {"o'clock": " ", "geo": None, "since": None}, [np.nan, 4.0], [8, 9, 10], ["y", None, "y"], {"k": 2, "m": 3}],
    [2, None, None, None, None, None],
    [3, {"o'clock": "b", "geo": {"lat": np.inf}, "since": None}, [None, 0.5], [], [], {}],
]
TRAIN = pa.Table.from_pylist([dict(zip(SCHEMA.names, record, strict=True)) for record in RECORDS], SCHEMA)
UNSEEN = {"id": 4, "vector": [9.0], "visits": [1, 2, 3, 4], "tags": ["z", "x"], "scores": {"z": 5}}
NEW = pa.concat_tables([TRAIN, pa.Table.from_pylist([UNSEEN], SCHEMA)])
STEPS = "[multi_hot: {columns: [tags]}, flatten: {max_length: 2}]"
EXPECTED = {
    "id": [0, 1, 2, 3, 4],
    "tags_x": [1, 0, 0, 0, 1],
    "tags_y": [1, 1, 0, 0, 0],
    "home_o_clock": ["a", None, None, "b", None],
    "home_geo_lat": [1.5, None, None, None, None],
    "home_since": [date(2020, 1, 2), None, None, None, None],
    "vector_0": [1.0, None, None, None, 9.0],
    "vector_1": [2.0, 4.0, None, 0.5, None],
    "visits_0": [7, 8, None, None, 1],
    "visits_1": [None, 9, None, None, 2],
    "visits_length": [1, 3, None, 0, 4],
    "scores_k": [1, 2, None, None, None],
    "scores_m": [None, 3, None, None, None],
}


@pytest.fixture(scope="module")
def fitted():
    return from_json(fit_steps(TRAIN, STEPS, key=["id"]).fitted.to_json())


def test_arrow_pandas_and_dict_give_expected_columns(fitted):
    table = fitted.transform(NEW, keep=True)
    assert table.to_pydict() == EXPECTED
    assert [fitted.transform(row, keep=True) for row in NEW.to_pylist(maps_as_pydicts="strict")] == table.to_pylist()
    assert fitted.transform(NEW.to_pandas(), keep=True).equals(table.to_pandas())
    assert fitted.transform(pl.from_arrow(NEW), keep=True).to_dict(as_series=False) == EXPECTED


def test_fitted_values_do_not_depend_on_partitioning(fitted):
    assert fit_steps(TRAIN, STEPS, key=["id"], parts=4).fitted.to_json() == fitted.to_json()


@pytest.mark.spark_only
def test_spark_gives_expected_columns(spark, fitted, tmp_path):
    pq.write_table(NEW, tmp_path / "new.parquet")
    (dataframe := spark.read.parquet(str(tmp_path / "new.parquet"))).createOrReplaceTempView("nested_rows")
    for transformed in (fitted.transform(dataframe), spark.sql(fitted.to_sql("nested_rows"))):
        rows = transformed.orderBy("id").collect()
        assert {name: [row[name] for row in rows] for name in rows[0].asDict()} == EXPECTED


def test_onnx_refuses_nested_column_by_step_and_column():
    with pytest.raises(lakeprep.RecipeError, match=r'flatten.*"vector".*not nested'):
        fit_steps(TRAIN.select(["vector"]), "[flatten]").fitted.to_onnx()


@pytest.mark.spark_only
def test_generated_recipe_publishes_finite_numbers_for_nested_columns(spark, tmp_path):
    rows = pa.concat_tables([TRAIN] * 30).set_column(0, "id", [range(120)])
    pq.write_table(rows.append_column("y", [np.random.default_rng(0).random(120)]), tmp_path / "rows.parquet")
    (tmp_path / "recipe.yaml").write_text(text := lakeprep.init(tmp_path / "rows.parquet", "y", spark))
    result = lakeprep.run(tmp_path / "recipe.yaml", spark)
    table = read_delta(tmp_path / "out/rows/data")
    assert "Nested, so the preset applies" in text
    assert {"tags_x", "vector_1", "visits_length"} <= set(result.fitted.features)
    assert np.isfinite(table[result.fitted.features].to_numpy(float)).all()
    served = result.fitted.transform(rows.take(table["id"].to_numpy())).to_pandas()
    np.testing.assert_allclose(served, table[result.fitted.features], atol=1e-9)
