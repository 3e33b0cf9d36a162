"""Compares Sail with Spark. `pytest --engine sail` also reruns the other tests on Sail."""

import json
import os
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakeprep
from helpers.commands import is_sail, read_delta
from helpers.paths import SAIL_PYTHON
from helpers.sources import collect_kept_rows, load_source
from lakeprep.engine import local_files


def run_on_sail(*arguments):
    """Run the CLI in a separate process without Java."""
    command = [SAIL_PYTHON, "-m", "lakeprep", *map(str, arguments), "--engine", "sail"]
    return subprocess.run(command, env=os.environ | {"PATH": "", "JAVA_HOME": ""}, capture_output=True, text=True)


def write_rows(path, row_count):
    rng, indices = np.random.default_rng(row_count), range(row_count)
    columns = {
        "text": [f"é {x}" for x in indices],
        "amount": [Decimal(x) / 4 for x in indices],
        "fraction": [x * 1e7 / 3 for x in indices],
        "day": [date.fromordinal(719_000 + x) for x in indices],
        "timestamp": [datetime.fromtimestamp(x * 21_600.0 - 1e6, UTC) for x in indices],
        "level": rng.choice([1e-4, 0.5, 2.0, 3e7, 1e8], row_count),
        "x": rng.lognormal(size=row_count),
        "y": rng.random(row_count) < 0.3,
    }
    pq.write_table(pa.concat_tables([pa.table(columns), pa.table(columns | {"x": -columns["x"]})[:20]]), path)


@pytest.mark.spark_only
@pytest.mark.extended
def test_engines_produce_equal_tables_and_continue_each_others_output(spark, tmp_path):
    recipe = {
        "sources": {"rows": "rows.parquet"},
        "key": ["text", "amount", "fraction", "day", "timestamp"],  # a hash of every type
        "dedupe": {},
        "target": "y",
        "split": {"stratify": ["y", "level"], "folds": 3},
        "steps": [{"cap": {"columns": ["x"], "method": "quantile"}}, {"scale": {"columns": ["x"]}}],
        "report": False,
        "output": "${out}",
    }
    (path := tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    outputs = [tmp_path / "one out", tmp_path / "other out"]
    for row_count, (spark_output, sail_output) in ((301, outputs), (457, outputs[::-1])):
        write_rows(tmp_path / "rows.parquet", row_count)
        summary = lakeprep.run(path, spark, {"out": spark_output}).summary
        process = run_on_sail("run", path, "--param", f"out={sail_output}", "--json")
        assert process.returncode == 0, process.stderr
        assert [json.loads(process.stdout)[key] for key in ("rows", "strata")] == [summary["rows"], summary["strata"]]
        for name, sort_column in (("data", "text"), ("splits", "key_hash"), ("folds", "key_hash")):
            tables = (read_delta(output / name).drop(columns="run_id") for output in outputs)
            pd.testing.assert_frame_equal(*(x.sort_values(sort_column, ignore_index=True) for x in tables), rtol=1e-9)
    assert summary["rows"]["new_to_ledger"] == 156
    assert lakeprep.read(sail_output, spark=spark).count() == 457


@pytest.fixture
def sail(spark):
    if not is_sail(spark):
        pytest.skip("runs with --engine sail")
    return spark


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"sources": {"a": "/none.csv", "b": {"table": "shop.orders"}}}, "sources.b: .* a source with table"),
        ({"sources": {"a": {"query": "SELECT 1"}}}, "a source with query"),
        ({"sources": {"a": {"jdbc": {"url": "jdbc:postgresql://127.0.0.1/x", "table": "t"}}}}, "with jdbc"),
        ({"sources": {"a": "s3a://bucket/rows"}}, "only on local files"),
        ({"sources": {"a": pa.table({"list": [[1]]})}}, 'nested column "list"'),
        ({"output": "s3a://bucket/out"}, "only on a local path"),
        ({"output": {"table": "shop.prepared", "files": "/none"}}, "on a catalog table"),
    ],
)
def test_run_names_unsupported_feature_on_sail(sail, tmp_path, overrides, expected_message):
    recipe = {"sources": {"a": "/none.csv"}, "output": str(tmp_path)} | overrides
    recipe["joins"] = [{"source": "b", "by": ["id"]}] * ("b" in recipe["sources"])
    with pytest.raises(lakeprep.RecipeError, match=f"{expected_message}.*Use --engine spark"):
        lakeprep.run(recipe, spark=sail)


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("b.orc", "ORC"), ("b.csv.lz4", "lz4"), ("b.parquet", 'nested column "list"'), ("b", "deletion vectors")],
)
def test_run_rejects_unsupported_joined_source_before_reading_base(sail, tmp_path, name, expected_message):
    table = pa.table({"id": [1], "list": [[1]]})
    if name == "b":
        deltalake.write_deltalake(tmp_path / name, table, configuration={"delta.enableDeletionVectors": "true"})
    else:
        pq.write_table(table, tmp_path / name)
    recipe = {"sources": {"a": "/none.csv", "b": str(tmp_path / name)}, "output": str(tmp_path / "out")}
    with pytest.raises(lakeprep.RecipeError, match=f"{expected_message}.*Use --engine spark"):
        lakeprep.run(recipe | {"joins": [{"source": "b", "by": ["id"]}]}, spark=sail)


def test_delta_source_reads_partition_values_and_requested_version(context, tmp_path):
    path, days = tmp_path / "my table", [date(2024, 1, 1), None, date(2024, 1, 2)]
    table = pa.table({"city": ["a b/c%20", "é", None], "n": [1, 2, 3], "day": days})
    deltalake.write_deltalake(path, table, partition_by=["city", "day"])
    deltalake.write_deltalake(path, table[:1].append_column("new", [[0.5]]), mode="append", schema_mode="merge")
    expected_rows = sorted(zip(*table.to_pydict().values(), strict=True), key=repr)
    assert collect_kept_rows(load_source(context, path=path, version=0)) == expected_rows
    assert collect_kept_rows(load_source(context, path=path), "n", "new") == [(1, 0.5), (1, None), (2, None), (3, None)]


@pytest.mark.parametrize("split_bytes", [1, 2, 3, 5, 8, 13, 100])
@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_read_split_yields_each_line_once_for_any_split_size(tmp_path, monkeypatch, split_bytes, ending):
    monkeypatch.setattr(local_files, "_READ_BYTES", 4)
    lines = [b"a,b\r", b"", b"", b"\xff a long line", b"x", b"last"]
    (path := tmp_path / "t.csv").write_bytes(content := b"\xef\xbb\xbf" + b"\n".join(lines) + ending)
    starts = [*range(0, len(content), split_bytes)]
    ranges = zip(starts, [*starts[1:], None], strict=True)
    splits = (local_files._read_split(str(path), start, end, None) for start, end in ranges)
    assert [line for split in splits for batch in split for line in batch["data"].to_pylist()] == lines
