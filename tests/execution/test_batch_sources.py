"""Columns fetched directly from Parquet, and cached batches, give the same results as Spark's reader."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakeprep
from helpers.commands import is_sail, read_delta
from lakeprep.columns import FILE_PATH_COLUMN, ROW_INDEX_COLUMN
from lakeprep.core.values import ColumnFormat
from lakeprep.engine import broadcasts
from lakeprep.execution import batch_source, parquet_reader
from lakeprep.execution.batch_cache import BatchCache
from lakeprep.recipe.sources import Source
from lakeprep.sources.read import read_source
from lakeprep.sources.reader_types import ReadRequest

STEPS = [
    {"derive": {"name": "ratio", "expression": "x / small"}},
    {"impute": {"columns": "numeric", "strategy": "median"}},
    {"outliers": {"columns": ["x"], "method": "iqr", "action": "exclude"}},
    {"scale": {"columns": "numeric"}},
    {"target_encode": {"columns": ["word"]}},
]


@pytest.mark.parametrize("seed", range(5))
def test_fetch_columns_returns_requested_rows_in_any_file_order(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(parquet_reader, "_MAX_BATCH_ROWS", 7)
    rng, requests = np.random.default_rng(seed), []
    for file_index in range(3):
        values = file_index * 100 + np.arange(50)
        pq.write_table(pa.table({"n": values}), tmp_path / f"a {file_index}", row_group_size=20)
    for _ in range(6):
        file_index, row_indices = rng.integers(3), np.flatnonzero(rng.random(50) < rng.random())
        uri = f"file://{tmp_path}/a%20{file_index}"
        requests += [(uri, row_index, file_index * 100 + row_index) for row_index in row_indices]
    locations = pa.table(list(zip(*requests, strict=True)), [FILE_PATH_COLUMN, ROW_INDEX_COLUMN, "expected"])
    columns = {"number": parquet_reader.ParquetColumn("N", ColumnFormat(type="integer"))}
    actual = pa.Table.from_batches(parquet_reader.fetch_columns(columns, locations.to_batches(13), None))
    assert actual["number"].to_pylist() == actual["expected"].to_pylist() == locations["expected"].to_pylist()


def write_source(directory):
    rng = np.random.default_rng(0)
    for shop_index in range(3):
        columns = {
            "id": rng.integers(0, 700, 300),
            "at": rng.integers(0, 3, 300),  # so that some rows tie
            "x": pa.array(rng.choice([np.nan, np.inf, *rng.standard_t(2, 30)], 300), mask=rng.random(300) < 0.1),
            "small": pa.array(rng.integers(0, 9, 300), pa.int8(), mask=rng.random(300) < 0.1),
            "single": rng.normal(size=300).astype("float32"),
            "word": pa.array(rng.choice(["a", " b", "  ", "", "é", "\t"], 300)).dictionary_encode(),
            "flag": pa.array(rng.random(300) < 0.5, mask=rng.random(300) < 0.1),
            "doubled": rng.normal(size=300),
            "y": rng.integers(0, 2, 300),
        }
        columns |= {"late": rng.normal(size=300)} if shop_index else {}
        (directory / f"shop={shop_index}").mkdir(parents=True)
        pq.write_table(pa.table(columns), directory / f"shop={shop_index}/part.parquet", row_group_size=110)


def convert_to_csv(directory):
    for path in directory.rglob("*.parquet"):
        rows = pq.read_table(path, partitioning=None).to_pandas().replace(np.inf, -999.0)
        rows.to_csv(path.with_suffix(".csv"), index=False)
        path.unlink()


@pytest.mark.parametrize(
    ("format_", "expected_fetched"),
    [
        ("parquet", {"at", "x", "small", "single", "word", "flag", "y", "late"}),
        pytest.param(
            "csv", {"at", "x", "small", "single", "word", "flag", "y", "late", "shop"}, marks=pytest.mark.extended
        ),
    ],
)
def test_run_output_is_equal_for_every_batch_source(spark, tmp_path, monkeypatch, format_, expected_fetched):
    write_source(tmp_path / "my rows")
    source = {"path": str(tmp_path / "my rows"), "compute": {"doubled": "2 * doubled"}}
    if format_ == "csv":
        convert_to_csv(tmp_path / "my rows")
        source["null_values"] = ["b"]
    recipe = {
        "sources": {"rows": source},
        "key": "id",
        "dedupe": {"order_by": ["at"]},
        "target": "y",
        "steps": STEPS,
        "report": False,
    }
    select_inputs, fetched = parquet_reader.ParquetProjection.select_inputs, set()

    def record_inputs(*arguments):
        fetched.update(selected := select_inputs(*arguments))
        return selected

    monkeypatch.setattr(parquet_reader.ParquetProjection, "select_inputs", record_inputs)

    def run_recipe(name):
        result = lakeprep.run(recipe | {"output": str(tmp_path / name)}, spark=spark)
        rows = read_delta(tmp_path / name / "data").drop(columns="run_id").sort_values("id", ignore_index=True)
        return rows, result.summary

    monkeypatch.setattr(batch_source, "_MAX_ROWS_FOR_COLUMN_TASKS", 0)
    results = [run_recipe("cached")]
    assert is_sail(spark) or fetched == expected_fetched
    monkeypatch.setattr(batch_source, "get_cache_capacity_bytes", lambda _: 0)
    results.append(run_recipe("fetched"))
    monkeypatch.setattr(parquet_reader, "_MIN_FETCHED_COLUMNS", 99)
    monkeypatch.setattr(broadcasts, "_MAX_BROADCAST_BYTES", 0)
    expected, summary = run_recipe("by spark, with shuffles")
    assert summary["rows"]["duplicates"] and summary["rows"]["set_aside"]
    for rows, actual_summary in results:
        pd.testing.assert_frame_equal(rows, expected, rtol=1e-9, atol=1e-9)
        assert (actual_summary["rows"], actual_summary["changes"]) == (summary["rows"], summary["changes"])


def test_projection_excludes_column_with_numeric_null_token(context, tmp_path):
    (path := tmp_path / "rows.csv").write_text("n,word\n-999.0,-999\n1.5,a\n")
    source = Source(path=[str(path)], null_values=["-999"])
    assert "n" not in read_source(ReadRequest("s", source, context, with_row_location=True)).projection.columns


@pytest.mark.extended
def test_batch_cache_is_skipped_when_long_texts_exceed_capacity(spark, tmp_path, monkeypatch):
    texts = [letter * 1_000 for letter in "abcd" * 50]
    pq.write_table(pa.table({"id": range(200), "text": texts}), tmp_path / "rows.parquet")
    recipe = {"sources": {"rows": str(tmp_path / "rows.parquet")}, "key": "id", "steps": ["ordinal"]}
    caches, write_stream = [], BatchCache.write_stream
    monkeypatch.setattr(BatchCache, "write_stream", lambda *args: caches.append(write_stream(*args)) or caches[-1])
    for row_bytes in (900, 1_100):
        monkeypatch.setattr(batch_source, "get_cache_capacity_bytes", lambda _, size=200 * row_bytes: size)
        lakeprep.run(recipe | {"output": str(tmp_path / str(row_bytes)), "report": False}, spark=spark)
        assert read_delta(tmp_path / f"{row_bytes}/data").sort_values("id")["text"].tolist() == [0, 1, 2, 3] * 50
    assert [cache is not None for cache in caches] == [False, True]
