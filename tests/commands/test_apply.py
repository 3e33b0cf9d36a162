"""Overwrite protection of `apply`."""

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake

import lakeprep
from helpers.steps import fit_steps

ROWS = pd.DataFrame({"x": [1.0, 2.0, None, 4.0]})


def build_fitted(run_id):
    return lakeprep.Fitted(fit_steps(ROWS, "[impute]").fitted.state.model_copy(update={"run_id": run_id}))


@pytest.mark.engine_independent
def test_apply_rejects_foreign_table_with_run_id_column(spark, tmp_path):
    write_deltalake(tmp_path, pd.DataFrame({"loss": [0.3], "run_id": ["20270104T113353Z-7e90ba5e"]}))
    with pytest.raises(lakeprep.RecipeError, match="did not write there"):
        lakeprep.apply(build_fitted("20270104T113353Z-7e90ba5e"), ROWS, tmp_path, spark)
    assert DeltaTable(tmp_path).version() == 0


@pytest.mark.spark_only
def test_apply_replaces_its_table_after_maintenance_but_not_after_foreign_write(spark, tmp_path):
    first, second = build_fitted("20270104T113353Z-7e90ba5e"), build_fitted("20270105T000000Z-00000abc")
    lakeprep.apply(first, spark.createDataFrame(ROWS).repartition(2), tmp_path, spark)
    table = DeltaTable(tmp_path)
    table.optimize.compact()
    table.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)
    assert {"OPTIMIZE", "VACUUM END"} <= {commit["operation"] for commit in table.history()}
    assert lakeprep.apply(second, ROWS, tmp_path, spark)["rows"] == 4
    write_deltalake(tmp_path, pd.DataFrame({"x": [9.0], "run_id": ["foreign"]}), mode="append")
    with pytest.raises(lakeprep.RecipeError, match="did not write there"):
        lakeprep.apply(second, ROWS, tmp_path, spark)
