"""The planner: pass counts, column names and errors."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from helpers.paths import ROOT
from helpers.steps import (
    BENCHMARK_STEPS,
    build_spark_statistics,
    convert_to_table,
    create_dataframe,
    fit_steps,
    infer_formats,
)
from lakeprep.columns import KEY_HASH_COLUMN
from lakeprep.errors import RecipeError
from lakeprep.fitted.model import from_json

DOCS = ROOT / "docs"


def build_rows(row_count, column_count):
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(row_count, column_count))
    dataframe = pd.DataFrame(np.where(rng.random(values.shape) < 0.05, np.nan, values)).add_prefix("x")
    return dataframe.assign(c0=rng.choice(["a", "b", None], row_count), c1=rng.choice(["c", "d", None], row_count))


@pytest.mark.parametrize(("row_count", "column_count"), [(100, 30), (100, 300), (100, 2000), (200_000, 3)])
def test_benchmark_steps_need_one_pass(row_count, column_count):
    dataframe = build_rows(row_count, column_count)
    result = fit_steps(dataframe, BENCHMARK_STEPS, parts=2)
    assert result.fit.passes == ["steps[0] (impute)"]
    scaled = result.transform(dataframe).filter(like="x")
    assert_allclose([scaled.mean(), scaled.std(ddof=0) - 1], 0, atol=1e-9)


@pytest.mark.spark_only
@pytest.mark.parametrize("column_counts", [(10, 200), pytest.param((30, 2000), marks=pytest.mark.extended)])
def test_spark_job_count_is_independent_of_column_count(spark, column_counts):
    job_counts = []
    for column_count in column_counts:
        numbers = [f"double(hash(id, {index})) AS x{index}" for index in range(column_count)]
        dataframe = spark.range(0, 100, 1, 1).selectExpr(*numbers, "'a' AS c0", "'b' AS c1", f"id AS {KEY_HASH_COLUMN}")
        sample = convert_to_table(build_rows(100, column_count))
        spark.sparkContext.setJobGroup(f"{column_count} columns", "")
        fitted = fit_steps(
            sample, BENCHMARK_STEPS, measure=build_spark_statistics(dataframe, infer_formats(sample))
        ).fitted
        job_counts.append(len(spark.sparkContext.statusTracker().getJobIdsForGroup(f"{column_count} columns")))
        assert_allclose(np.array(fitted.transform(dataframe).collect())[:, :column_count].std(axis=0), 1)
    assert job_counts[0] == job_counts[1] > 0


@pytest.mark.parametrize(
    ("steps", "pass_count"),
    [
        ("[hash, normalize, discretize: {edges: [1]}]", 0),
        ("[impute: {strategy: mean, columns: numeric}, cap, scale]", 1),
        ("[cap, impute: {strategy: mean, columns: numeric}, scale]", 1),
        ("[valid_range: {columns: numeric, max: 5}, flag_missing, impute, outliers, scale, one_hot]", 1),
        ("[impute, derive: {name: z, expression: x0 / x1}, scale]", 2),
        ("[frequency, scale]", 2),
    ],
)
def test_only_a_statistic_of_a_new_column_needs_another_pass(steps, pass_count):
    assert len(fit_steps(build_rows(500, 3), steps).fit.passes) == pass_count


def test_shared_pass_matches_separate_passes():
    steps = ["outliers: {action: nullify}", "impute: {columns: numeric, strategy: mean}", "cap: {lower: 0.1}", "scale"]
    dataframe = sequential = build_rows(500, 3)
    for step in steps:
        sequential = fit_steps(sequential, f"- {step}").transform(sequential)
    pd.testing.assert_frame_equal(
        fit_steps(dataframe, f"[{', '.join(steps)}]").transform(dataframe), sequential, rtol=1e-9
    )


def test_output_names_are_sanitized_and_distinct(spark):
    values = ["New York", "new_york", "x=1", "O'Hara"]
    rows = convert_to_table(
        {"a.b": [1, 2, 3, 4], "Monthly Income": [1, 2, 3, 5], "a`b": [1, 2, 3, 6], "split": values, "c": values}
    )
    fitted = from_json(fit_steps(rows, "[scale, one_hot: {columns: [c]}]").fitted.to_json())
    assert all(re.fullmatch(r"\w+", name) for name in fitted.features)
    assert len({name.lower() for name in [*fitted.features, "split"]}) == 9
    renamed = fitted.describe().query("operation == 'rename'").set_index("column")["value"]
    assert (renamed["Monthly Income"], renamed["split"], renamed["c_x=1"]) == ("Monthly_Income", "split_2", "c_x_1")
    spark_rows = fitted.transform(create_dataframe(spark, rows)).collect()
    assert [row.asDict() for row in spark_rows] == fitted.transform(rows).to_pylist()


def test_new_column_never_overwrites_an_existing_one():
    fitted = fit_steps({"c": ["a", "b"], "c_a": [5, 6]}, "[one_hot]").fitted
    assert fitted.transform({"c": "a", "c_a": 5}) == {"c_a": 5, "c_a_2": 1, "c_b": 0}


def test_named_key_becomes_a_feature_and_stays_intact():
    fitted = fit_steps({"id": [1, 3]}, "[scale: {columns: [id]}]", key=["id"]).fitted
    assert fitted.transform({"id": 3}, keep=True) == {"id": 3, "id_feature": 1}


def test_unknown_columns_are_listed_before_first_pass():
    with pytest.raises(RecipeError, match=r'(?s)steps\[0\] \(impute\).*"x00".*mean "x0".*steps\[1\] \(scale\).*"x11"'):
        fit_steps(build_rows(9, 2), "[impute: {columns: [x00]}, scale: {exclude: [x11]}]", measure=pytest.fail)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("[one_hot, scale: {exclude: [x11]}]", 'there is no column "x11"'),
        ("[one_hot, ordinal: {columns: [c0]}]", r'"c0" was replaced by steps\[0\] \(one_hot\)'),
        ("[drop_sparse: {max_missing: 0.1}, ordinal: {columns: [c0]}]", r'"c0" was dropped by steps\[0\].*% missing'),
    ],
)
def test_absent_column_error_names_cause(steps, message):
    with pytest.raises(RecipeError, match=message):
        fit_steps(build_rows(100, 2), steps)


def test_exclude_accepts_dropped_column():
    assert fit_steps(build_rows(100, 1), "[drop: {columns: [c0]}, ordinal: {exclude: [c0]}]").fitted.features == [
        "x0",
        "c1",
    ]


def test_fit_rejects_column_count_above_limit():
    rows = {f"c{index}": ["a"] for index in range(11)}
    with pytest.raises(RecipeError, match=r"steps\[0\] \(hash\): the step yields 5,500 columns"):
        fit_steps(rows, "[hash: {buckets: 500, one_hot: true}]")


def test_documented_custom_step_fits_and_round_trips(tmp_path, monkeypatch):
    page = (DOCS / "custom-steps.md").read_text()
    code, recipe = (re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1] for language in ("python", "yaml"))
    (tmp_path / "my_steps.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    result = fit_steps({"price": [1.0, 2.0, -4.0, None]}, recipe.removeprefix("steps:"))
    assert len(result.fit.passes) == 1
    assert from_json(result.fitted.to_json()).transform({"price": 2}) == {"price": 50}
