"""What a run with a preset keeps, selects and reports."""

import numpy as np
import pandas as pd
import pytest

import lakeprep

pytestmark = pytest.mark.engine_independent


def run_preset(spark, output, sources, **options):
    recipe = {"sources": sources, "key": ["id"], "target": "y", "steps": [{"preset": "numeric"}], "report": False}
    return lakeprep.run(recipe | {"split": {"method": "hash"}, "output": output} | options, spark)


def build_rows(row_count=1500):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, 5)), columns=list("abcde"))
    return rows.assign(id=range(row_count), y=rows.a * rows.b + rows.e).drop(columns="e")


def test_selection_ignores_held_out_rows(spark, tmp_path):
    rows = build_rows()
    clean = run_preset(spark, tmp_path / "clean", {"rows": rows})
    is_held_out = ~rows.id.isin(clean.split("train").toPandas().id)
    rows.loc[is_held_out, "y"] = 100 * rows.c * rows.d + 100 * np.cos(3 * rows.c)
    assert "a_x_b" in clean.fitted.features
    assert run_preset(spark, tmp_path / "other", {"rows": rows}).fitted.describe().equals(clean.fitted.describe())


def test_sparse_aggregate_is_filled_and_flagged(spark, tmp_path):
    sources = {"rows": build_rows(300), "refunds": pd.DataFrame({"id": range(40), "amount": np.arange(40.0) % 7})}
    join = {"source": "refunds", "by": ["id"], "aggregate": {"largest": {"function": "max", "column": "amount"}}}
    table = run_preset(spark, tmp_path / "out", sources, joins=[join]).table.toPandas()
    assert (table.largest.notna().all(), table.largest_missing.sum()) == (True, 260)


def test_summary_names_feature_that_is_not_numeric(spark, tmp_path):
    steps = [{"preset": "numeric"}, {"discretize": {"columns": ["c"], "labels": True}}]
    result = run_preset(spark, tmp_path / "out", {"rows": build_rows(300)}, steps=steps)
    assert 'After the preset, these features are not numeric: "c".' in result.summary["notes"]
