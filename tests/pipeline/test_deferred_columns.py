"""A join that is too large to broadcast shuffles no wide column, and gives the same output."""

import deltalake
import numpy as np
import pandas as pd
import pytest

import lakeprep
from helpers.commands import read_delta
from lakeprep.columns import ROW_INDEX_COLUMN
from lakeprep.engine.dataframes import IS_KEPT_SQL
from lakeprep.pipeline.integration import join_columns
from lakeprep.pipeline.integration.input_table import build_input_table
from lakeprep.pipeline.integration.source_set import read_sources

pytestmark = pytest.mark.spark_only


@pytest.fixture
def recipe(tmp_path):
    rng, row_count = np.random.default_rng(0), 200
    rows = pd.DataFrame(rng.normal(size=(row_count, 4)), columns=["a", "b.c", "d e", "f"])
    rows = rows.assign(id=range(row_count), shop=rng.integers(0, 12, row_count), word=rng.choice(["x", "y"], row_count))
    rows.assign(y=rows.a.where(rows.id % 50 > 0)).to_parquet(tmp_path / "rows.parquet", row_group_size=64)
    pd.DataFrame({"shop": range(10), "area": np.arange(10.0)}).to_parquet(tmp_path / "shops.parquet")
    sources = {name: str(tmp_path / f"{name}.parquet") for name in ("rows", "shops")}
    specs = [{"source": "shops", "by": ["shop"]}]
    return {"sources": sources, "joins": specs, "key": "id", "target": "y", "report": False, "output": tmp_path / "out"}


def test_plan_without_deferred_columns_has_no_join(context, recipe, monkeypatch):
    monkeypatch.setattr(join_columns, "is_broadcastable", lambda *arguments: False)
    table = build_input_table(read_sources(context, lakeprep.read_recipe(recipe)))
    assert table.deferred.names == {"a", "b.c", "d e", "f", "word"}
    for column, has_join in (("area", False), ("a", True)):
        selected = table.dataframe.where(IS_KEPT_SQL).selectExpr(f"{column} + 1", ROW_INDEX_COLUMN)
        assert ("Join" in selected._jdf.queryExecution().optimizedPlan().toString()) == has_join


ROW_FILTER = {"outliers": {"columns": ["f"], "method": "iqr", "action": "exclude"}}


@pytest.mark.parametrize("first_step", ["impute", pytest.param(ROW_FILTER, marks=pytest.mark.extended)])
def test_shuffled_join_equals_broadcast_join(spark, tmp_path, recipe, monkeypatch, first_step):
    recipe["steps"] = [first_step, "scale"]
    lakeprep.run(recipe, spark)
    monkeypatch.setattr(join_columns, "is_broadcastable", lambda *arguments: False)
    result = lakeprep.run(recipe, spark)
    assert result.summary["io"]["read"]["by"] == ("pyarrow" if first_step == "impute" else "Spark")
    tables = [deltalake.DeltaTable(tmp_path / "out/data", version).to_pandas(engine="datafusion") for version in (0, 1)]
    expected, actual = (table.drop(columns="run_id").sort_values("id", ignore_index=True) for table in tables)
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-9, atol=1e-9)
    expected_rows, actual_rows = (
        sorted(rows) for _, rows in read_delta(tmp_path / "out/rejected").groupby("run_id").row
    )
    assert len(expected_rows) >= 4 and actual_rows == expected_rows
