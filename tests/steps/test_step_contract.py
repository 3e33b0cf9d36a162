"""Contract tests for every step. A new step needs only an example in step_examples.py."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import get_args

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import yaml

from helpers.commands import is_sail
from helpers.onnx_models import run_onnx
from helpers.step_examples import EXAMPLES, OPTIONS, build_new_rows, build_training_rows
from helpers.steps import (
    TYPES,
    build_spark_statistics,
    build_training_query,
    create_dataframe,
    fit_steps,
    infer_formats,
)
from lakeprep import RecipeError
from lakeprep.columns import ARITHMETIC, KEY_HASH_COLUMN, SQL_TYPES
from lakeprep.execution.transform import transform_batches
from lakeprep.fitted import operations as ops
from lakeprep.fitted.backends.records import apply_to_record
from lakeprep.fitted.backends.spark_sql import select_outputs
from lakeprep.fitted.model import from_json
from lakeprep.steps import STEPS

TRAIN, NEW = build_training_rows(), build_new_rows()
SPARK_CONFIGS = [
    {"spark.sql.ansi.enabled": "true", "spark.sql.session.timeZone": "Asia/Tokyo"},
    {"spark.sql.ansi.enabled": "false", "spark.sql.session.timeZone": "America/Los_Angeles"},
]
parametrize_examples = pytest.mark.parametrize("example", EXAMPLES)


@cache
def fit_example(example):
    return fit_steps(TRAIN, EXAMPLES[example], **OPTIONS)


def assert_close(actual, expected):
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
    else:
        assert type(actual) is type(expected)
        assert actual == expected or actual == pytest.approx(expected, rel=1e-9, abs=1e-9)


def assert_column_metadata_holds(example, rows, are_training_rows=False):
    result = fit_example(example)
    for output in result.fitted.state.outputs:
        column, values = result.fit.table.columns[output.column], rows[output.name]
        present = values.drop_null().to_pylist()
        assert TYPES[values.type] == column.type
        assert all(value == value and value not in (float("inf"), float("-inf")) for value in present)
        assert not (column.complete and values.null_count), column
        assert column.levels is None or set(present) <= set(column.levels), column
        for low, high in filter(None, [column.bounds, are_training_rows and column.train_bounds]):
            assert low is None or all(value >= low for value in present), column
            assert high is None or all(value <= high for value in present), column


def test_every_step_has_an_example():
    """Sail has no nested columns, so test_nested_steps.py holds `flatten` to the contract."""
    assert {name.split()[0] for name in EXAMPLES} | {"flatten"} == {*STEPS, "preset"}


@parametrize_examples
def test_example_produces_operation_of_its_step(example):
    assert any(example.split()[0] in operation.step for operation in fit_example(example).fit.operations)


@parametrize_examples
def test_json_round_trip_keeps_values_and_results(example):
    fitted = fit_example(example).fitted
    loaded = from_json(fitted.to_json())
    assert loaded.to_json() == fitted.to_json()
    assert loaded.transform(NEW, keep=True).equals(fitted.transform(NEW, keep=True))
    assert loaded.describe().equals(fitted.describe())


@parametrize_examples
@pytest.mark.parametrize("chunk_count", [3, 7])
def test_fitted_values_do_not_depend_on_partitioning(example, chunk_count):
    refitted = fit_steps(TRAIN, EXAMPLES[example], parts=chunk_count, **OPTIONS)
    assert_close(json.loads(refitted.fitted.to_json()), json.loads(fit_example(example).fitted.to_json()))


@parametrize_examples
def test_dict_pandas_and_arrow_agree_and_keep_every_row(example):
    fitted = fit_example(example).fitted
    expected = fitted.transform(NEW, keep=True)
    assert len(expected) == len(NEW)
    assert_close([fitted.transform(row, keep=True) for row in NEW.to_pylist()], expected.to_pylist())
    dataframe = NEW.to_pandas(integer_object_nulls=True)
    pd.testing.assert_frame_equal(fitted.transform(dataframe, keep=True), expected.to_pandas())


@parametrize_examples
def test_transform_keeps_schema_for_empty_input(example):
    fitted = fit_example(example).fitted
    assert fitted.transform(NEW.slice(0, 0)).schema == fitted.transform(NEW).schema


@parametrize_examples
def test_output_matches_column_metadata(example):
    fitted = fit_example(example).fitted
    assert_column_metadata_holds(example, fitted.transform(NEW, keep=True))
    assert_column_metadata_holds(example, fitted.transform(TRAIN, keep=True), are_training_rows=True)


def submit_examples(function):
    """Run concurrently, since small Spark jobs are latency-bound. A failure is raised in its example's test."""
    with ThreadPoolExecutor(3) as pool:
        return {example: pool.submit(function, example) for example in EXAMPLES}


def sort_rows(table):
    """Return the rows in a canonical order, since a join may reorder them."""

    def build_sort_key(row):
        return repr([f"{value + 0.0:.6g}" if isinstance(value, float) else value for value in row.values()])

    return sorted(table.to_pylist(), key=build_sort_key)


def checkpoint_dataframe(dataframe):
    return dataframe if is_sail(dataframe.sparkSession) else dataframe.localCheckpoint()


def collect_table(dataframe, outputs):
    assert dataframe.dtypes == [(output.name, SQL_TYPES[output.type]) for output in outputs]
    is_spark_4 = hasattr(dataframe, "toArrow")
    table = dataframe.toArrow() if is_spark_4 else pa.Table.from_batches(dataframe._collect_as_arrow())
    utc_fields = [
        field.with_type(pa.timestamp("us", "UTC")) if pa.types.is_timestamp(field.type) else field
        for field in table.schema
    ]
    return table.cast(pa.schema(utc_fields))


@pytest.fixture(scope="module")
def fitted_on_spark(spark):
    compute_statistics = build_spark_statistics(
        checkpoint_dataframe(create_dataframe(spark, TRAIN).repartition(2)), infer_formats(TRAIN)
    )
    return submit_examples(lambda example: fit_steps(TRAIN, EXAMPLES[example], measure=compute_statistics, **OPTIONS))


@pytest.fixture(scope="module", params=SPARK_CONFIGS, ids=["ansi", "not ansi"])
def transformed_on_spark(spark, request):
    session = spark
    if not is_sail(spark):  # Sail has a single session with a fixed configuration
        session = spark.newSession()
        for name, value in request.param.items():
            session.conf.set(name, value)
    dataframe = checkpoint_dataframe(create_dataframe(session, NEW).coalesce(1))

    def transform(example):
        fitted = from_json(fit_example(example).fitted.to_json())
        return collect_table(fitted.transform(dataframe), fitted.state.outputs)

    return submit_examples(transform)


@parametrize_examples
def test_spark_fit_matches_numpy_fit(example, fitted_on_spark):
    actual = fitted_on_spark[example].result().fitted
    assert_close(json.loads(actual.to_json()), json.loads(fit_example(example).fitted.to_json()))


@parametrize_examples
def test_spark_transform_matches_arrow_transform(example, transformed_on_spark):
    expected = fit_example(example).fitted.transform(NEW, keep=True)
    assert_close(sort_rows(transformed_on_spark[example].result()), sort_rows(expected))


ONNX_REFUSALS = {
    "impute knn": 'impute.*"x".*neighbour',
    "outliers lof": 'outliers.*"x".*neighbour',
    "hash": 'hash.*"city".*no hash function',
    "text": 'text.*"city".*split text',
    "multi_hot": 'multi_hot.*"city".*not a list',
    "ordinal": r'ordinal.*"serial".*2\^53',
}
SQL_REFUSALS = {name: ONNX_REFUSALS[name].rpartition(".*")[0] for name in ("impute knn", "outliers lof", "text")}


@parametrize_examples
def test_onnx_matches_arrow_transform_or_refuses_the_step(example):
    state = fit_example(example).fitted.state
    # Text and dates are not numbers, so they are compared through an encoding and a part.
    encoding = "[date_parts: {parts: [day_of_year]}, ordinal: {columns: categorical}]"
    has_other_types = any(output.type not in ARITHMETIC for output in state.outputs)
    steps = yaml.safe_load(EXAMPLES[example]) + yaml.safe_load(encoding) * has_other_types
    fitted = fit_steps(TRAIN, json.dumps(steps), **OPTIONS).fitted
    if example in ONNX_REFUSALS:
        with pytest.raises(RecipeError, match=ONNX_REFUSALS[example]):
            fitted.to_onnx()
        return
    rows = pa.concat_tables([NEW, TRAIN])
    expected = fitted.transform(rows.to_pandas(integer_object_nulls=True)).to_numpy(float)
    np.testing.assert_allclose(run_onnx(fitted.to_onnx(), rows)[0], expected, rtol=1e-9, atol=1e-9)


def test_examples_cover_every_operation():
    """So a new operation is compared in every backend. test_nested_steps.py covers `Extract`."""
    covered = {type(operation) for example in EXAMPLES for operation in fit_example(example).fit.operations}
    assert covered | {ops.Extract} == set(get_args(get_args(ops.AnyOperation)[0]))


@parametrize_examples
def test_polars_matches_arrow_transform(example):
    fitted = fit_example(example).fitted
    assert fitted.transform(pl.from_arrow(NEW), keep=True).equals(pl.from_arrow(fitted.transform(NEW, keep=True)))


@pytest.fixture(scope="module")
def transformed_by_sql(spark):
    checkpoint_dataframe(create_dataframe(spark, NEW).coalesce(1)).createOrReplaceTempView("new_rows")

    def transform(example):
        fitted = fit_example(example).fitted
        return collect_table(spark.sql(fitted.to_sql("new_rows")), fitted.select_state(NEW.column_names, False).outputs)

    return submit_examples(transform)


@pytest.mark.spark_only
@parametrize_examples
def test_exported_sql_matches_arrow_transform_or_refuses_the_step(example, transformed_by_sql):
    if example in SQL_REFUSALS:
        with pytest.raises(RecipeError, match=SQL_REFUSALS[example]):
            transformed_by_sql[example].result()
        return
    expected = fit_example(example).fitted.transform(NEW)
    assert_close(sort_rows(transformed_by_sql[example].result()), sort_rows(expected))


@pytest.fixture(scope="module")
def transformed_on_executors(spark):
    dataframe = checkpoint_dataframe(create_dataframe(spark, NEW).coalesce(1))

    def transform(example):
        state = fit_example(example).fitted.state
        return collect_table(transform_batches(dataframe, state, {}, {}).to_dataframe(), state.outputs)

    return submit_examples(transform)


@parametrize_examples
def test_executor_transform_matches_arrow_transform(example, transformed_on_executors):
    expected = fit_example(example).fitted.transform(NEW, keep=True)
    assert_close(transformed_on_executors[example].result().to_pylist(), expected.to_pylist())


@pytest.mark.parametrize("column", ["city", "product"])
def test_target_encode_encodes_training_rows_out_of_fold(spark, column):
    (lookup,) = (operation for operation in fit_example("target_encode").fit.operations if operation.column == column)
    query, rows = build_training_query(
        fit_example("target_encode"), create_dataframe(spark, TRAIN), f"{KEY_HASH_COLUMN} < 300"
    )
    for value, row_index, actual in rows.selectExpr(column, KEY_HASH_COLUMN, query.get_final_sql(column)).collect():
        record = {column: value if value and value.strip() else None}
        apply_to_record(lookup.held_out[row_index % 5] if row_index < 300 else lookup, record)
        assert_close(actual, record[column])


def test_cross_fitted_executor_output_matches_sql_and_column_metadata(spark):
    state, dataframe = fit_example("target_encode").fitted.state, create_dataframe(spark, TRAIN)
    query, rows = build_training_query(fit_example("target_encode"), dataframe, f"{KEY_HASH_COLUMN} < 300")
    expected = collect_table(rows.selectExpr(*select_outputs(query, state.outputs)), state.outputs)
    table = collect_table(
        transform_batches(dataframe, state, {}, {}, is_train=f"{KEY_HASH_COLUMN} < 300").to_dataframe(), state.outputs
    )
    assert_close(sort_rows(table), sort_rows(expected))
    assert_column_metadata_holds("target_encode", table, are_training_rows=True)
