"""Delta, catalog tables, queries, DataFrames and stacks."""

from datetime import date

import pandas as pd
import pytest

from helpers.sources import collect_kept_rows, collect_rejected_rows, get_column_types, load_source
from lakeprep.core.values import ColumnFormat
from lakeprep.errors import DataError, RecipeError


@pytest.mark.spark_only
def test_delta_read_by_path_or_name_is_snapshot(spark, context, tmp_path):
    path = str(tmp_path / "d e [1]")
    spark.range(2).write.format("delta").save(path)
    spark.sql(f"CREATE TABLE pinned_delta USING delta LOCATION '{path}'")
    by_path, by_name = load_source(context, path=path), load_source(context, table="pinned_delta")
    spark.range(5, 6).write.format("delta").mode("overwrite").save(path)
    assert (
        collect_kept_rows(by_path)
        == collect_kept_rows(by_name)
        == collect_kept_rows(load_source(context, path=path, version=0))
        == [(0,), (1,)]
    )
    assert by_path.version == by_name.version == {"format": "delta", "version": 0}
    assert not (tmp_path / "scratch").exists()
    assert collect_kept_rows(load_source(context, path=path, format="parquet")) == [(5,)]
    with pytest.raises(RecipeError, match="version 7"):
        load_source(context, path=path, version=7)
    spark.sql("DROP TABLE pinned_delta")


@pytest.mark.spark_only
def test_views_queries_and_dataframes_are_computed_once(spark, context):
    nondeterministic = spark.range(1).selectExpr("reflect('java.util.UUID', 'randomUUID') AS id")
    nondeterministic.createOrReplaceTempView("changing")
    for source in ({"dataframe": nondeterministic}, {"table": "changing"}, {"query": "SELECT * FROM changing; "}):
        result = load_source(context, **source)
        assert collect_kept_rows(result) == collect_kept_rows(result)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"table": "no_such_table"}, "no_such_table"),
        ({"query": "SELECT nope FROM range(1)"}, "nope"),
        ({"query": "CREATE TABLE made_by_a_query (a int)"}, "sources.s: "),
    ],
)
@pytest.mark.spark_only
def test_invalid_table_or_query_raises_recipe_error(spark, context, source, message):
    with pytest.raises(RecipeError, match=message):
        load_source(context, **source)
    assert not spark.catalog.tableExists("made_by_a_query")


def test_pandas_dataframe_keeps_values_and_nulls(context):
    dataframe = pd.DataFrame(
        {
            "n": pd.array([1, None], "UInt8"),
            "word": ["a", float("nan")],
            "level": pd.Categorical(["x", "y"]),
            "seen": pd.to_datetime(["1970-01-02", None]),
        }
    )
    result = load_source(context, dataframe=dataframe)
    assert collect_kept_rows(result, "n", "word", "level", "unix_seconds(seen)") == [
        (1, "a", "x", 86400),
        (None, None, "y", None),
    ]


def test_typed_source_normalizes_names_null_tokens_and_timestamps(context):
    query = "SELECT -999 AS ` Age `, '?' AS a, 'x' AS A, NULL AS nothing, TIMESTAMP_NTZ'1970-01-02' AS seen"
    result = load_source(context, referenced_columns=["age"], query=query, null_values=["?", "-999"])
    assert get_column_types(result) == {
        "age": "integer",
        "a": "text",
        "A_2": "text",
        "nothing": "text",
        "seen": "timestamp",
    }
    assert collect_kept_rows(result, "age", "a", "A_2", "unix_seconds(seen)") == [(None, None, "x", 86400)]


def test_declared_types_convert_values_and_reject_invalid_rows(spark, context):
    dataframe = spark.range(10).selectExpr(
        "IF(id = 9, 'oops', '1.234,5') AS price",
        "IF(id = 8, 0.5D, 1e10) AS count",
        "7.0D AS code",
        "1 AS flag",
        "timestamp_seconds(86399) AS day",
        "timestamp_seconds(60) AS stamp",
        "array(1) AS untouched",
    )
    declared = {"price": "number", "count": "integer", "code": "text", "flag": "boolean", "day": "date"}
    declared["stamp"] = "text"
    result = load_source(context, dataframe=dataframe, types=declared, decimal=",")
    assert get_column_types(result) == declared | {"untouched": "other"}
    assert (
        collect_kept_rows(result)
        == [(1234.5, 10**10, "7", True, date(1970, 1, 1), "1970-01-01 00:01:00.000000", [1])] * 8
    )
    assert collect_rejected_rows(result) == [
        ('"count" is not a whole number', "0.5"),
        ('"price" is not a number', "oops"),
    ]
    with pytest.raises(DataError, match=r'"price" is not a number in 1 row, such as "oops"'):
        load_source(context, dataframe=dataframe, types=declared, decimal=",", max_misfits=0)


def test_type_change_raises_error_unless_column_is_referenced_or_declared(context):
    previous_formats = {"id": ColumnFormat(type="integer"), "size": ColumnFormat(type="integer")}
    query = "SELECT '7' AS id, 1.5D AS size"
    with pytest.raises(DataError, match='"id" is text, but it was integer'):
        load_source(context, previous_formats, query=query)
    assert load_source(context, previous_formats, ["id"], query=query).notes == [
        'sources.s: "id" is now text; it was integer.',
        'sources.s: "size" is now number; it was integer.',
    ]
    assert collect_kept_rows(load_source(context, previous_formats, query=query, types={"id": "integer"})) == [(7, 1.5)]


def test_stack_matches_columns_by_name(context, tmp_path):
    (tmp_path / "new.csv").write_text("SIZE,ID,day\n?,2,\n2.5,3,\n")
    parts = [
        {"query": "SELECT 1 AS id, 1 AS size, DATE'2024-01-31' AS day, array(1) AS tags"},
        {"path": tmp_path / "new.csv", "compute": {"origin": "'new'"}},
    ]
    result = load_source(context, stack=parts, null_values=["2.5", "?"])
    assert collect_kept_rows(result) == [
        (1, 1, date(2024, 1, 31), [1], None),
        (2, None, None, None, "new"),
        (3, None, None, None, "new"),
    ]
    assert get_column_types(load_source(context, stack=parts))["size"] == "number"


def test_stack_keeps_types_in_next_run(context):
    parts = [
        {"query": "SELECT 1 AS size, DATE'1970-01-02' AS seen"},
        {"query": "SELECT 'x' AS size, timestamp_seconds(60) AS seen", "compute": {"size": "2.5D"}},
    ]
    second_result = load_source(context, load_source(context, stack=parts).column_formats, stack=parts)
    assert (collect_kept_rows(second_result, "size", "unix_seconds(seen)"), second_result.notes) == (
        [(1.0, 86400), (2.5, 60)],
        [],
    )


def test_stack_type_conflict_error_names_column_and_parts(context):
    parts = [{"query": "SELECT 1 AS id"}, {"query": "SELECT 'A2' AS id"}]
    with pytest.raises(DataError, match=r'"id" is integer in stack\[0\] and text in stack\[1\]'):
        load_source(context, stack=parts)
    assert collect_kept_rows(load_source(context, stack=parts, types={"id": "text"})) == [("1",), ("A2",)]
