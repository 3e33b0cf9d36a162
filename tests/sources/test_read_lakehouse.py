"""Parquet as other tools write it, and directories that belong to a table format."""

from datetime import UTC, date, datetime, time, timedelta

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from helpers.sources import collect_kept_rows, get_column_types, load_source
from lakeprep.errors import DataError

TABLE = pa.table({"id": [1, 2], "part": ["a", "b"]})


@pytest.mark.parametrize("path", ["", "*", "lake/orders/*/*.parquet", "lake/orders/part=a", "lake/{orders,x}"])
def test_data_files_of_delta_table_are_rejected(context, tmp_path, path):
    write_deltalake(tmp_path / "in/lake/orders", TABLE, partition_by="part")
    with pytest.raises(DataError, match=r"in/lake/orders is a table in Delta format.*Give that path"):
        load_source(context, path=f"{tmp_path}/in/{path}")


@pytest.mark.parametrize(
    ("metadata_file", "path", "name"),
    [
        ("metadata/v1.metadata.json", "", "Iceberg"),
        ("metadata/v1.metadata.json", "data", "Iceberg"),
        (".hoodie/hoodie.properties", "", "Hudi"),
    ],
)
def test_data_files_of_iceberg_and_hudi_tables_are_rejected(context, tmp_path, metadata_file, path, name):
    pq.write_to_dataset(TABLE, tmp_path / "my, table/data", ["part"])
    assert len(collect_kept_rows(load_source(context, path=tmp_path / "my, table" / path))) == 2
    (tmp_path / "my, table" / metadata_file).parent.mkdir()
    (tmp_path / "my, table" / metadata_file).write_text("{}")
    with pytest.raises(DataError, match=f"my, table is a table in {name} format.*catalog"):
        load_source(context, path=tmp_path / "my, table" / path)


def test_parquet_types_of_pandas_and_polars_are_read(context, tmp_path):
    table = pa.table(
        {
            "seen": pa.array([1_700_000_000_123_456_789, -1_000, None], pa.timestamp("ns")),
            "opens": pa.array([time(9, 5), time(23, 59, 59, 500_000), None], pa.time64("ns")),
            "closes": pa.array([time(17), None, None], pa.time32("ms")),
            "stay": pa.array([timedelta(minutes=2), None, None], pa.duration("us")),
            "small": pa.array([255, 0, None], pa.uint8()),
            "city": pa.array(["a", "b", None], pa.large_string()).dictionary_encode(),
        }
    )
    pq.write_table(table, tmp_path / "rows.parquet")
    result = load_source(context, path=tmp_path / "rows.parquet")
    assert collect_kept_rows(result, "unix_micros(seen)", "opens", "closes", "stay", "small", "city") == [
        (-1, "23:59:59.5", None, None, 0, "b"),
        (1_700_000_000_123_456, "09:05:00", "17:00:00", 120.0, 255, "a"),
        (None,) * 6,
    ]


def test_parquet_types_of_duckdb_are_read(context, tmp_path):
    query = "SELECT 1 AS id, TIME '08:30' AS opens, TIMESTAMP_NS '2024-01-01' AS seen, uuid() AS token, [1] AS xs"
    duckdb.sql(query).write_parquet(str(tmp_path / "rows.parquet"))
    result = load_source(context, path=tmp_path / "rows.parquet")
    assert collect_kept_rows(result, "id", "opens", "unix_seconds(seen)") == [(1, "08:30:00", 1_704_067_200)]


def test_files_whose_types_differ_are_unified(context, tmp_path):
    midnight = datetime(2024, 1, 2, tzinfo=UTC)
    first = {"n": pa.array([1], pa.int32()), "x": [1], "at": [date(2024, 1, 1)], "note": pa.nulls(1)}
    second = {"n": [2**40], "x": [0.5], "at": pa.array([midnight], pa.timestamp("ns", "UTC")), "note": ["b"]}
    for index, columns in enumerate([first, second]):
        (tmp_path / f"in/day={index}").mkdir(parents=True)
        pq.write_table(pa.table(columns), tmp_path / f"in/day={index}/rows.parquet")
    result = load_source(context, path=tmp_path / "in")
    assert list(get_column_types(result).values()) == ["integer", "number", "timestamp", "text", "integer"]
    expected = [(1, 1.0, 1_704_067_200, None, 0), (2**40, 0.5, 1_704_153_600, "b", 1)]
    assert collect_kept_rows(result, "n", "x", "unix_seconds(at)", "note", "day") == expected
    pq.write_table(pa.table({"x": ["text"]}), tmp_path / "in/day=1/more.parquet")
    with pytest.raises(DataError, match=r'"x" is .* text in \S+/day=1/more\.parquet'):
        load_source(context, path=tmp_path / "in")


def test_unsupported_type_error_names_file_and_column_unless_excluded(context, tmp_path):
    pq.write_table(pa.table({"id": [1], "half": pa.array([1.0]).cast(pa.float16())}), tmp_path / "rows.parquet")
    with pytest.raises(DataError, match=r'rows\.parquet, "half" has the type halffloat'):
        load_source(context, path=tmp_path / "rows.parquet")
    assert collect_kept_rows(load_source(context, path=tmp_path / "rows.parquet", columns=["id"])) == [(1,)]


@pytest.mark.engine_independent
def test_stored_pandas_index_is_dropped_unless_referenced(context, tmp_path):
    pd.DataFrame({"x": [1, 2, 3]}, index=[7, 2, 9]).to_parquet(tmp_path / "rows.parquet")
    assert list(get_column_types(load_source(context, path=tmp_path / "rows.parquet"))) == ["x"]
    assert (
        len(
            get_column_types(
                load_source(context, referenced_columns=["__index_level_0__"], path=tmp_path / "rows.parquet")
            )
        )
        == 2
    )


@pytest.mark.spark_only
def test_catalog_table_with_row_filter_is_read_without_history(spark, context, monkeypatch):
    def reject_history_query(text, run_sql=spark.sql):
        if text.startswith("DESCRIBE HISTORY"):
            raise RuntimeError("[ROW_LEVEL_SECURITY_FEATURE_NOT_SUPPORTED] Row filter policies are not supported")
        return run_sql(text)

    spark.range(3).write.format("delta").saveAsTable("filtered_rows")
    monkeypatch.setattr(spark, "sql", reject_history_query)
    assert collect_kept_rows(load_source(context, table="filtered_rows")) == [(0,), (1,), (2,)]
