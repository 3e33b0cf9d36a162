"""Reading files through the engine. test_text_*.py test the parser without one."""

import bz2
import csv
import gzip
import zipfile
from contextlib import contextmanager
from datetime import date

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers.sources import collect_kept_rows, collect_rejected_rows, get_column_types, load_source
from lakeprep.core.values import ColumnFormat
from lakeprep.engine import local_files
from lakeprep.errors import DataError, RecipeError
from lakeprep.execution.context import create_context
from lakeprep.sources.readers import text_files


@contextmanager
def override_config(spark, name, value):
    previous_value = spark.conf.get(name)
    spark.conf.set(name, value)
    try:
        yield
    finally:
        spark.conf.set(name, previous_value)


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        pq.write_table(pa.table(content), path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_csv_file_is_typed_and_staged(spark, context, tmp_path):
    lines = ["ID;a.b `c`;seen", *(f"{index};1,5;2024-07-01 00:30" for index in range(20)), "20;oops;"]
    file = write_file(tmp_path / "Données [1] {x} 100% 表" / "t (2).CSV", "\r\n".join(lines).encode("utf-8-sig"))
    with override_config(spark, "spark.sql.session.timeZone", "Asia/Tokyo"):
        result = load_source(context, path=file, referenced_columns=["id"])
    file.unlink()
    assert get_column_types(result) == {"id": "integer", "a.b `c`": "number", "seen": "timestamp"}
    assert set(collect_kept_rows(result, "`a.b ``c```", "unix_seconds(seen)")) == {(1.5, 1719793800)}
    assert collect_rejected_rows(result) == [('"a.b `c`" is not a number', "oops")]
    assert result.version == {"format": "csv", "files": 1}


def test_csv_with_quoted_newlines_is_read_in_several_splits(spark, context, tmp_path, monkeypatch):
    monkeypatch.setattr(local_files, "_SPLIT_BYTES", 70_000)  # for Sail
    expected = [(index, f'a,\r\n"{index}"\n' * 8 + "z") for index in range(3000)]
    with open(tmp_path / "t.csv", "w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *expected, ("Total", 5)])
    with override_config(spark, "spark.sql.files.maxPartitionBytes", "70000"):
        result = load_source(context, path=tmp_path / "t.csv")
    assert len(result.dataframe.inputFiles()) > 3
    assert (sorted(collect_kept_rows(result)), collect_rejected_rows(result)) == (expected, [])


def test_directory_of_mixed_dialects_is_matched_by_column_name(context, tmp_path):
    directory = tmp_path / "in"
    write_file(directory / "day=2024-01-01" / "a.csv", "id,town\n1,Köln\n".encode())
    write_file(directory / "day=2024-01-01" / "b.csv.gz", gzip.compress(b"town;id\nMetz;2\n"))
    write_file(directory / "day=2024-01-02" / "c d.tsv", "id\ttown\n3\tŁódź\n".encode("utf-8-sig"))
    write_file(directory / "day=2024-01-02" / "d.csv.bz2", bz2.compress(b"ID,Town\n4,Oslo\n"))
    with zipfile.ZipFile(directory / "day=2024-01-02" / "e.csv.zip", "w") as archive:
        archive.writestr("e.csv", "id,town\n5,Bern\n")
    write_file(directory / "README.txt", "About these files")
    write_file(directory / "_SUCCESS", "")
    result = load_source(context, path=directory, referenced_columns=["id", "town"])
    towns = ["Köln", "Metz", "Łódź", "Oslo", "Bern"]
    assert collect_kept_rows(result, "id", "town", "day") == [
        (index + 1, town, date(2024, 1, 1 if index < 2 else 2)) for index, town in enumerate(towns)
    ]
    assert result.notes[0] == 'sources.s: skipped "README.txt": not csv files.'


def test_json_files_and_workbooks_are_read(context, tmp_path):
    write_file(tmp_path / "a [1]" / "a.json", '[\n{"id": 1}\n]')
    write_file(tmp_path / "a [1]" / "b.json", '{"id": 2}\n{"id": 3}\n')
    assert collect_kept_rows(load_source(context, path=tmp_path / "a [1]" / "*.json")) == [(1,), (2,), (3,)]
    workbook = openpyxl.Workbook()
    for row in (["id", "day"], [1, date(2024, 3, 4)]):
        workbook.active.append(row)
    workbook.save(tmp_path / "t.xlsx")
    assert collect_kept_rows(load_source(context, path=tmp_path / "t.xlsx")) == [(1, date(2024, 3, 4))]


def test_unsplittable_file_above_size_limit_is_rejected(context, tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_WHOLE_FILE_BYTES", 5)
    with pytest.raises(DataError, match=r"t\.zip cannot be split and exceeds"):
        load_source(context, path=write_file(tmp_path / "t.zip", "more than five bytes"))


def test_dry_run_infers_types_from_sample_without_staging(spark, tmp_path):
    file = write_file(tmp_path / "t.csv", "id\n" + "1\n" * 6000 + "word\n" * 6000)
    result = load_source(create_context(spark, is_dry_run=True), path=file)
    assert get_column_types(result) == {"id": "integer"}
    assert result.dataframe.where("id = 1").count() == 6000


def test_schema_changes_since_previous_run_are_noted(context, tmp_path):
    previous_formats = {
        "Size": ColumnFormat(type="integer"),
        "gone": ColumnFormat(type="text"),
        "zip": ColumnFormat(type="text"),
    }
    result = load_source(
        context, previous_formats, ["size"], path=write_file(tmp_path / "t.csv", "SIZE,zip,fresh\n1.5,12,x\n")
    )
    assert collect_kept_rows(result) == [(1.5, "12", "x")]
    assert result.notes == [
        'sources.s: new since the last run: "fresh".',
        'sources.s: missing since the last run: "gone".',
        'sources.s: "size" is now number; it was integer.',
    ]


def test_only_previous_columns_leaves_other_columns_as_text(context, tmp_path):
    previous_formats = {"blank": ColumnFormat(type="text", empty=True)}
    file = write_file(tmp_path / "t.csv", "blank,day\n1,03/04/2020\n")
    assert collect_kept_rows(
        load_source(context, previous_formats, only_previous_columns=True, path=file, max_misfits=0)
    ) == [("1", "03/04/2020")]


def test_parquet_read_is_snapshot_with_merged_schema_and_partition_columns(spark, context, tmp_path):
    directory = tmp_path / "p [1] é"
    write_file(directory / "zip=01234" / "month=01" / "a.parquet", {"id": [1]})
    write_file(directory / "zip=99501" / "month=02" / "b.parquet", {"id": [2], "extra": ["x"]})
    result = load_source(context, path=directory)
    write_file(directory / "zip=99501" / "month=02" / "late.parquet", {"id": [3]})
    assert collect_kept_rows(result, "id", "extra", "zip", "month") == [(1, None, "01234", 1), (2, "x", "99501", 2)]
    assert not (tmp_path / "scratch").exists()
    assert collect_kept_rows(load_source(context, path=directory / "zip=9*"), "id", "zip") == [(2, 99501), (3, 99501)]


def test_repeated_paths_and_nested_directories_are_read_once(context, tmp_path):
    write_file(tmp_path / "a" / "one.parquet", {"id": [1]})
    write_file(tmp_path / "a" / "deeper" / "two.parquet", {"id": [2]})
    third_file = write_file(tmp_path / "three.parquet", {"id": [3]})
    assert collect_kept_rows(load_source(context, path=[str(tmp_path / "a"), str(third_file), str(third_file)])) == [
        (1,),
        (2,),
        (3,),
    ]


@pytest.mark.spark_only
def test_orc_directory_is_read(spark, context, tmp_path):
    spark.range(2).write.orc(str(tmp_path / "t"))
    assert collect_kept_rows(load_source(context, path=tmp_path / "t")) == [(0,), (1,)]


@pytest.mark.parametrize(
    ("files", "options", "error", "message"),
    [
        ({}, {}, DataError, "does not exist or matches no file"),
        ({"_SUCCESS": ""}, {}, DataError, "no files to read"),
        ({"a.csv": ""}, {}, DataError, "empty"),
        ({"a.csv.gz": gzip.compress(b"a,b\n1,2\n" * 99)[:-20]}, {}, DataError, "corrupt"),
        ({"a.csv": "a\n1", "b.parquet": {"a": [1]}}, {}, RecipeError, "several formats"),
        ({"a.csv": "a\n1"}, {"version": 1}, RecipeError, "only a Delta table has versions"),
        ({"a.parquet": {"a": [1]}}, {"format": "delta"}, DataError, "no _delta_log"),
        ({"a.parquet": {"age": [1]}}, {"types": {"agee": "text"}}, RecipeError, 'Did you mean "age"'),
        (
            {"a.parquet": {"a": [1]}, "b.parquet": {"a": ["x"]}},
            {},
            DataError,
            r"integer in .*a\.parquet and text in .*b\.parquet",
        ),
        ({"a.parquet": "a,b\n1,2\n3,4\n5,6\n"}, {}, DataError, r"a\.parquet is not a Parquet file"),
        ({"a.parquet": {"a": [1], "A": [2]}}, {}, DataError, "already exists"),
        ({"a.parquet": {"__lp_split": [1]}}, {}, DataError, "reserved"),
    ],
)
def test_unreadable_path_raises_error_with_cause(context, tmp_path, files, options, error, message):
    for name, content in files.items():
        write_file(tmp_path / "in" / name, content)
    with pytest.raises(error, match=message):
        load_source(context, path=tmp_path / "in", **options)
