"""Tests `iter_batches`, also in the training loops of docs/training.md."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import WriterProperties, write_deltalake

import lakeprep
from helpers.commands import backdate_table, read_delta
from helpers.paths import CONF

pytestmark = pytest.mark.engine_independent
ROW_COUNT = 1003


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    """Several files, with row groups of unequal size."""
    path = tmp_path_factory.mktemp("batches") / "a table"
    for ids in np.split(np.arange(ROW_COUNT + 100), [1, 400, 900]):
        rows = pa.table(
            {"id": ids, "run_id": ["first"] * len(ids), "split": np.where(ids < ROW_COUNT, "train", "a test")}
        )
        options = {"partition_by": "split", "writer_properties": WriterProperties(max_row_group_size=150)}
        write_deltalake(path, rows, mode="append", **options)
    return path


def read_ids(*arguments, **options):
    return [value for batch in lakeprep.iter_batches(*arguments, **options) for value in batch["id"].to_pylist()]


@pytest.mark.parametrize("seed", [None, 0, 1])
@pytest.mark.parametrize(("shard_count", "batch_size"), [(1, 64), (2, 1), (7, 100), (16, 5000)])
def test_shards_are_disjoint_complete_and_equal_within_one_row(table_path, seed, shard_count, batch_size):
    ids, sizes = [], []
    for index in range(shard_count):
        batches = list(
            lakeprep.iter_batches(table_path, "train", batch_size, (index, shard_count), seed, shuffle_bytes=5000)
        )
        assert {len(batch) for batch in batches[:-1]} <= {batch_size}
        assert 0 < len(batches[-1]) <= batch_size
        ids += pa.Table.from_batches(batches)["id"].to_pylist()
        sizes.append(sum(map(len, batches)))
    assert (sorted(ids), max(sizes) - min(sizes) <= 1) == (list(range(ROW_COUNT)), True)


def test_seed_determines_a_uniform_order(table_path):
    first, again, other = (read_ids(table_path, shuffle_seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.1


def test_more_shards_than_rows_and_selected_columns(table_path):
    assert [len(read_ids(table_path, "a test", shard=(index, 200))) for index in range(2)] == [0, 1]
    assert next(lakeprep.iter_batches(table_path, "a test", 2, columns=["split"])).to_pydict() == {
        "split": ["a test"] * 2
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "trian"}, 'Did you mean "train"'),
        ({"shard": (2, 2)}, "0 <= index < count"),
        ({"columns": ["di"]}, 'no column "di"'),
        ({"run_id": "unknown"}, "retains no table of run unknown"),
    ],
)
def test_invalid_argument_is_refused_at_the_call(table_path, options, message):
    with pytest.raises(lakeprep.RecipeError, match=message):
        lakeprep.iter_batches(table_path, **options)


def publish_rows(spark, output, row_count):
    x = np.random.default_rng(0).normal(size=row_count)
    rows = pd.DataFrame({"id": range(row_count), "x": x, "y": x > 0})
    recipe = {"sources": {"rows": rows}, "key": ["id"], "target": "y", "steps": ["scale"], "report": False}
    return lakeprep.run(recipe | {"output": output}, spark)


def test_stream_keeps_its_version_while_another_run_publishes(spark, tmp_path):
    first = publish_rows(spark, tmp_path / "out", 300)
    expected, batches = (
        read_delta(tmp_path / "out/data").query("split == 'train'"),
        lakeprep.iter_batches(tmp_path / "out"),
    )
    second = publish_rows(spark, tmp_path / "out", 400)
    for stream in (batches, lakeprep.iter_batches(tmp_path / "out", run_id=first.run_id)):
        tables = pa.Table.from_batches(stream).to_pandas(), expected
        pd.testing.assert_frame_equal(*(x.sort_values("id", ignore_index=True) for x in tables), check_like=True)
    backdate_table(tmp_path / "out/data", 400)
    assert len(read_ids(tmp_path / "out", run_id=second.run_id)) == 320
    with pytest.raises(lakeprep.RecipeError, match="retains no table"):
        lakeprep.iter_batches(tmp_path / "out", run_id=first.run_id)


@pytest.mark.parametrize("library", ["xgboost", "torch"])
def test_documented_training_loop_learns_the_target(spark, tmp_path, library):
    pytest.importorskip(library)
    blocks = re.findall(r"```python\n(.*?)```", (CONF.parent / "docs/training.md").read_text(), re.DOTALL)
    check = """
    test = pa.Table.from_batches(lakeprep.iter_batches("out/churn", "test")).to_pandas()
    values = test[fitted.features].to_numpy("float32")
    scores = model(torch.tensor(values)).sigmoid().detach() if "torch" in dir() else model.inplace_predict(values)
    assert ((pd.Series(scores.ravel()) > 0.5) == test.y).mean() > 0.9
"""
    publish_rows(spark, tmp_path / "out/churn", 2000)
    (block,) = (block for block in blocks if f"import {library}" in block)
    (tmp_path / "train.py").write_text(
        f"import pandas as pd, pyarrow as pa\n{block}\nif __name__ == '__main__':{check}"
    )
    process = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
