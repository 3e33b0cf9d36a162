"""Delta tables written by the executors and delta-rs, and by Spark."""

import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakeprep
from helpers.steps import fit_steps
from lakeprep.engine.base import get_engine
from lakeprep.engine.direct_io import find_write_blocker
from lakeprep.engine.streams import Stream
from lakeprep.execution import parquet_writer
from lakeprep.execution.parquet_writer import ParquetSink, TaskWriter
from lakeprep.execution.scan import scan_table
from lakeprep.storage import delta_rs_table
from lakeprep.storage.delta_rs_table import DeltaRsTable
from lakeprep.storage.selection import open_table
from lakeprep.storage.spark_table import SparkDeltaTable
from lakeprep.storage.table import Write

SCHEMA = "id decimal(20,2), n tinyint, x float, b boolean, day date, created_at timestamp, text string, split string"
TIMESTAMP = datetime(1500, 3, 1, 1, 2, 3, 4, UTC)  # before the Gregorian calendar
ROWS = [
    (Decimal("1.50"), -1, 0.5, True, date(1500, 3, 1), TIMESTAMP, "東京", "train"),
    (Decimal(10**17), None, None, None, None, None, None, "a b/c%20=é"),
    (Decimal(3), 1, 2.0, False, date(2024, 2, 29), TIMESTAMP.replace(year=2024), "", "a_b_c_20__"),
]


def overwrite_table(table, dataframe, run_id, **options):
    table.commit_rows(Write(Stream.from_dataframe(dataframe), run_id, is_overwrite=True, **options))


@pytest.mark.spark_only
def test_readers_agree_when_delta_rs_and_spark_write_one_table(spark, tmp_path):
    path, dataframe = str(tmp_path / "my {table}"), spark.createDataFrame(ROWS, SCHEMA)
    table, spark_table = open_table(get_engine(spark), path), SparkDeltaTable(get_engine(spark), path)
    sink = table.create_sink(dataframe.schema, "split")
    files = scan_table(Stream.from_dataframe(dataframe), sink).files
    assert sorted(sink.read_files(get_engine(spark), files).collect()) == sorted(dataframe.collect())
    overwrite_table(table, dataframe, "one", partition_column="split", data_files=files)
    assert table.read_dataframe().dtypes == dataframe.dtypes
    assert sorted(table.read_dataframe().collect()) == sorted(dataframe.collect())
    delta_log = deltalake.DeltaTable(table.name)
    assert (delta_log.protocol().min_reader_version, delta_log.protocol().min_writer_version) == (1, 2)
    assert set(delta_log.to_pandas(engine="datafusion").split) == {row[-1] for row in ROWS}
    overwrite_table(spark_table, dataframe.select("n", "split"), "odd names", partition_column="split")
    assert not isinstance(open_table(get_engine(spark), path), DeltaRsTable)
    overwrite_table(spark_table, dataframe.select("n", "split").where("n != 0"), "two", partition_column="split")
    first_row = dataframe.select("text", "split").limit(1)
    overwrite_table(open_table(get_engine(spark), path), first_row, "three", partition_column="split")
    assert table.read_dataframe().collect() == [("東京", "train")]
    assert table.read_dataframe().where("split = 'train'").count() == 1
    for reader in (table, spark_table):
        assert [reader.find_run_version(run_id) for run_id in ("one", "two", "three")] == [0, 2, 3]
    assert sorted(table.read_dataframe(0).collect()) == sorted(dataframe.collect())
    table.restore_version(0)
    assert sorted(spark_table.read_dataframe().collect()) == sorted(dataframe.collect())


@pytest.mark.spark_only
def test_spark_overwrite_fails_when_concurrent_commit_follows_its_checks(spark, tmp_path, monkeypatch):
    def overwrite_run(run_id, expected_version):
        dataframe = spark.range(1).selectExpr(f"'{run_id}' AS run_id")
        overwrite_table(table, dataframe, run_id, expected_version=expected_version)

    def build_options_then_commit(self, expected_version):
        options = build_options(self, expected_version)
        monkeypatch.undo()
        table.set_retention_days(30)  # so the concurrent writer expects another version
        overwrite_run("concurrent", expected_version + 1)
        return options

    table = SparkDeltaTable(get_engine(spark), "default.overwritten", True)
    build_options = SparkDeltaTable._build_transaction_options
    overwrite_run("first", 0)
    monkeypatch.setattr(SparkDeltaTable, "_build_transaction_options", build_options_then_commit)
    with pytest.raises(lakeprep.LakeprepError, match="Another run wrote"):
        overwrite_run("late", 1)
    assert table.read_dataframe().collect() == [("concurrent",)]


@pytest.mark.spark_only
def test_spark_appends_to_a_clone_that_has_the_original_transaction_numbers(spark, tmp_path):
    from deltalake.transaction import CommitProperties, Transaction

    original = deltalake.DeltaTable.create(tmp_path / "original", pa.schema({"run_id": pa.string()}))
    names = ("lakeprep", "lakeprep-new", f"lakeprep-{original.metadata().id}")
    commit_properties = CommitProperties(app_transactions=[Transaction(name, 50) for name in names])
    deltalake.write_deltalake(tmp_path / "clone", pa.table({"run_id": ["old"]}), commit_properties=commit_properties)
    clone = SparkDeltaTable(get_engine(spark), str(tmp_path / "clone"))
    clone.commit_rows(
        Write(Stream.from_dataframe(spark.range(1).selectExpr("'new' AS run_id")), "new", expected_version=1)
    )
    assert sorted(clone.read_dataframe().collect()) == [("new",), ("old",)]


@pytest.mark.parametrize("table_class", [DeltaRsTable, pytest.param(SparkDeltaTable, marks=pytest.mark.spark_only)])
def test_append_rejects_second_commit_with_same_expected_version(spark, tmp_path, table_class):
    table = table_class(get_engine(spark), str(tmp_path / "table"))

    def append_row(run_id, expected_version):
        rows = Stream.from_dataframe(spark.range(1).selectExpr(f"'{run_id}' AS run_id"))
        table.commit_rows(Write(rows, run_id, expected_version=expected_version))

    append_row("first", 0)
    with pytest.raises(lakeprep.LakeprepError, match="Another run wrote"):
        append_row("second", 0)
    assert table.read_dataframe().collect() == [("first",)]


def test_conflicting_commit_retries_only_without_expected_version(spark, tmp_path, monkeypatch):
    table = open_table(get_engine(spark), str(tmp_path / "table"))
    build_add_action, concurrent_ids = delta_rs_table._build_add_action, []

    def append_row(row_id, expected_version=None):
        rows = Stream.from_dataframe(spark.range(row_id, row_id + 1, 1, 1))
        table.commit_rows(Write(rows, str(row_id), expected_version=expected_version))

    def build_action_then_commit(*arguments):
        action = build_add_action(*arguments)
        if concurrent_ids:
            append_row(concurrent_ids.pop())
        return action

    monkeypatch.setattr(delta_rs_table, "_build_add_action", build_action_then_commit)
    for row_id in (1, 3):  # on table creation, and on append
        concurrent_ids.append(row_id + 1)
        append_row(row_id)
    concurrent_ids.append(5)
    with pytest.raises(lakeprep.LakeprepError, match="Another run wrote"):
        append_row(6, expected_version=4)
    assert sorted(row.id for row in table.read_dataframe().collect()) == [1, 2, 3, 4, 5]
    assert len(list((tmp_path / "table").glob("*.parquet"))) == 5


def test_append_preserves_existing_files_after_log_is_recreated(spark, tmp_path):
    table = open_table(get_engine(spark), str(tmp_path / "table"))
    for row_id in range(4):
        table.commit_rows(Write(Stream.from_dataframe(spark.range(row_id, row_id + 1, 1, 1)), str(row_id)))
        if row_id == 1:  # as a deep clone would
            shutil.rmtree(tmp_path / "table/_delta_log")
            deltalake.convert_to_deltalake(table.name)
    assert sorted(row.id for row in table.read_dataframe().collect()) == [0, 1, 2, 3]


def test_task_writer_splits_large_partition_into_several_files(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_writer, "_ROW_GROUP_BYTES", 1)
    writer = TaskWriter(ParquetSink(str(tmp_path), None, "split"))
    for index in range(10):
        writer.add_batch(pa.record_batch([[index, -1], ["train", "test"]], ["n", "split"]))
    files = [file for file in writer.close() if file.partition == "train"]
    assert [file.row_count for file in files] == [8, 2]
    values = [pq.ParquetFile(tmp_path / file.path).read()["n"].to_pylist() for file in files]
    assert values == [list(range(8)), [8, 9]]


@pytest.mark.spark_only
@pytest.mark.parametrize("path", ["/Volumes/a/b/data", "/dbfs/data", "/data/100%"])
def test_spark_writes_tables_at_unsupported_paths(spark, path):
    table = open_table(get_engine(spark), path, find_write_blocker(get_engine(spark), path))
    assert table.create_sink(spark.range(1).schema) is None


@pytest.mark.spark_only
def test_spark_writes_nested_columns_and_tables_with_constraints(spark, tmp_path):
    table, dataframe = open_table(get_engine(spark), str(tmp_path / "table")), spark.range(1)
    nested_schema = dataframe.selectExpr("array(id)").schema
    assert isinstance(open_table(get_engine(spark), table.name, schema=nested_schema), SparkDeltaTable)
    overwrite_table(table, dataframe, "one")
    assert open_table(get_engine(spark), table.name).create_sink(dataframe.schema)
    spark.sql(f"ALTER TABLE delta.`{table.name}` ADD CONSTRAINT small CHECK (id < 5)")
    assert open_table(get_engine(spark), table.name).create_sink(dataframe.schema) is None


@pytest.mark.spark_only
@pytest.mark.extended
def test_run_preserves_nested_columns_and_year_9999_and_apply_overwrites_empty_output(spark, tmp_path):
    rows = spark.range(20).selectExpr(
        "date_add(DATE'9999-01-01', int(id)) AS day",
        "TIMESTAMP'9999-01-01 00:00:00Z' AS until",
        "array(id, NULL) AS list",
        "named_struct('a', id, 'b', map('k', 1.5)) AS record",
        "binary(string(id)) AS bytes",
    )
    recipe = {"sources": {"rows": rows}, "key": ["day", "until"], "output": str(tmp_path / "out")}
    result = lakeprep.run(recipe, spark=spark)
    assert sorted(result.table.select(rows.columns).collect()) == sorted(rows.collect())
    fitted = fit_steps({"x": [1.0, 3.0]}, "[scale]").fitted
    for row_count in (0, 3):
        lakeprep.apply(fitted, spark.range(row_count).selectExpr("double(id) AS x"), tmp_path / "scored", spark)
        scored = SparkDeltaTable(get_engine(spark), str(tmp_path / "scored")).read_dataframe()
        assert sorted(scored.collect()) == [(x - 2.0, "test") for x in range(row_count)]


def test_tenth_commit_writes_checkpoint_that_keeps_rows_and_history(spark, tmp_path):
    table = open_table(get_engine(spark), str(tmp_path))
    for number in range(11):
        table.append_rows({"n": "int"}, [[number]], str(number))
    assert [int(path.name[:20]) for path in tmp_path.glob("_delta_log/*.checkpoint.parquet")] == [9]
    assert sorted(row.n for row in table.read_dataframe().collect()) == list(range(11))
    assert table.find_run_version("3") == 3
