"""Tests `Result.split(name, raw=True)`."""

import numpy as np
import pandas as pd
import pytest
from deltalake import write_deltalake

import lakeprep

ROWS = pd.DataFrame({"id": range(200), "x": np.arange(200.0) % 37, "city": list("abcd") * 50, "y": list("nnnny") * 40})
ROWS.loc[::9, "x"] = np.nan
ROWS.loc[::31, "y"] = None


def run_recipe(spark, source, output, **options):
    steps = [{"drop_rows": {"columns": ["x"]}}, {"preset": "numeric"}]
    recipe = {"sources": {"rows": source}, "target": "y", "steps": steps, "report": False, "output": output}
    return lakeprep.run(recipe | options, spark)


@pytest.mark.parametrize("key", [["id"], pytest.param([], marks=pytest.mark.engine_independent)])
@pytest.mark.extended
def test_raw_split_has_original_values_of_published_rows_at_recorded_version(spark, tmp_path, key):
    write_deltalake(tmp_path / "rows", ROWS)
    result = run_recipe(spark, tmp_path / "rows", tmp_path / "out", key=key)
    write_deltalake(tmp_path / "rows", ROWS.assign(x=0.0), mode="overwrite")
    splits = {name: result.split(name, raw=True).toPandas() for name in result.summary["splits"]}
    combined = pd.concat(splits.values()).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(combined, ROWS.dropna().reset_index(drop=True), check_dtype=False)
    features = result.fitted.features
    tables = result.fitted.transform(splits["test"]), result.split("test").toPandas()[features]
    np.testing.assert_allclose(*(table.sort_values(features) for table in tables))


@pytest.mark.engine_independent
def test_raw_split_refuses_changed_source(spark, tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet")
    result = run_recipe(spark, tmp_path / "rows.parquet", tmp_path / "out", key=["id"])
    ROWS.assign(id=ROWS.id + 5).to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(lakeprep.DataError, match="the sources have changed"):
        result.split("train", raw=True)
