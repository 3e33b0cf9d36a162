"""A Delta source gives the rows of Spark's Delta reader, whichever reader lakeprep selects."""

from itertools import chain

import deltalake
import pyarrow as pa
import pytest

from lakeprep.engine.streams import collect_task_results
from lakeprep.execution.arrow_transfer import transfer_columns
from lakeprep.recipe.sources import Source
from lakeprep.sources.read import read_source
from lakeprep.sources.reader_types import ReadRequest

pytestmark = pytest.mark.spark_only

COLUMNS = ["id", "double(id) AS x", "int(id % 3) AS n", "string(id) AS word", "id % 2 = 0 AS flag"]
PARTITION_COLUMNS = [
    "get(array('007', 'New York', 'a/b%20:é', NULL), int(id % 4)) AS shop",
    "date_add(DATE'2024-02-28', int(id % 2)) AS day",
]


def assert_equal_to_connector(spark, context, path, expected_blocker=None):
    result = read_source(ReadRequest("s", Source(path=[path]), context, with_row_location=True))
    expected = spark.read.format("delta").load(path)
    assert (result.fetch_blocker or "").startswith(expected_blocker or "") and bool(result.fetch_blocker) == bool(
        expected_blocker
    )
    assert result.dataframe.dtypes[: len(expected.columns)] == expected.dtypes
    expected_rows = sorted((row.asDict() for row in expected.collect()), key=lambda row: row["id"])
    assert [row.asDict() for row in result.dataframe.select(expected.columns).sort("id").collect()] == expected_rows
    assert bool(result.projection.select_inputs(result.column_formats, result.dataframe.columns)) != bool(
        expected_blocker
    )
    formats = {name: value for name, value in result.column_formats.items() if name != "x"}  # NaN is not comparable
    stream = transfer_columns(result.dataframe, formats, {}, True, result.projection)
    tasks = collect_task_results(stream, lambda batches: [row for batch in batches for row in batch.to_pylist()])
    fetched_rows = sorted(chain(*tasks), key=lambda row: row["id"])
    assert fetched_rows == [{name: row[name] for name in formats} for row in expected_rows]


def test_partitioned_table_with_added_column_and_deleted_rows_is_fetched(spark, context, tmp_path):
    path, rows = str(tmp_path / "my table"), spark.range(0, 12, 1, 1).selectExpr(*PARTITION_COLUMNS, *COLUMNS)
    rows.drop("word").where("id < 8").write.format("delta").partitionBy("shop", "day").save(path)
    rows.where("id >= 8").write.format("delta").mode("append").option("mergeSchema", True).save(path)
    deltalake.DeltaTable(path).delete("id = 10")
    assert_equal_to_connector(spark, context, path)


def test_table_with_deletion_vectors_and_renamed_column_is_read_by_connector(spark, context, tmp_path):
    properties = {"delta.enableDeletionVectors": "true", "delta.columnMapping.mode": "name"}
    spark.range(0, 6, 1, 1).selectExpr(*COLUMNS).write.format("delta").options(**properties).save(
        path := str(tmp_path / "t")
    )
    spark.sql(f"DELETE FROM delta.`{path}` WHERE id = 2")
    spark.sql(f"ALTER TABLE delta.`{path}` RENAME COLUMN word TO label")
    assert_equal_to_connector(spark, context, path, ("the table has deletion vectors", "delta-rs cannot read"))


def test_partition_values_come_from_the_log_if_directories_differ(spark, context, tmp_path):
    rows = pa.table({"id": [1], "a": [1], "b": [1], "c": [1], "shop": ["north"]})
    deltalake.write_deltalake(tmp_path / "t", rows, partition_by=["shop"])
    log = next((tmp_path / "t/_delta_log").glob("*.json"))
    log.write_text(log.read_text().replace('{"shop":"north"}', '{"shop":"south"}'))
    assert_equal_to_connector(spark, context, str(tmp_path / "t"), "the table has files outside")
