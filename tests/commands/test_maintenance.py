"""Maintenance of an output over several runs: history, read, rollback, reuse, clean and concurrent runs."""

import json
import os
import re
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import deltalake
import numpy as np
import pandas as pd
import pytest

import lakeprep
from helpers.commands import backdate_table, is_sail, read_delta, run_command
from lakeprep.storage.delta_rs_table import DeltaRsTable


def build_rows(row_count):
    x = np.arange(row_count, dtype=float) ** 2
    return pd.DataFrame({"id": pd.array([*range(row_count - 1), None], "Int64"), "x": x, "y": np.arange(row_count) % 2})


def run_recipe(spark, directory, row_count, progress=None, output=None, **options):
    recipe = {
        "sources": {"rows": build_rows(row_count)},
        "key": "id",
        "target": "y",
        "steps": [{"scale": {"method": "minmax"}}],
        "report": False,
        "output": {"path": str(directory), **(output or {})},
    }
    return lakeprep.run(recipe | options, spark=spark, progress=progress)


@pytest.fixture(scope="module")
def runs(spark, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    first = run_recipe(spark, directory, 41, output={"as_of": "2024-07-02"})
    backdate_table(directory / "data", 30)
    with pytest.raises(lakeprep.RecipeError, match="is as of 2024-07-02"):
        run_recipe(spark, directory, 51, output={"as_of": "2024-07-01"})
    second = run_recipe(spark, directory, 61, output={"as_of": "2024-07-01", "replace_newer": True}, reuse="published")
    return SimpleNamespace(directory=directory, first=first, second=second)


def test_history_lists_every_run(runs, capsys):
    exit_code, output = run_command(capsys, "history", runs.directory, "--json")
    actual = [(record["status"], record["rows"], record["as_of"][:10]) for record in json.loads(output)]
    assert actual == [("published", 60, "2024-07-01"), ("failed", None, "2024-07-01"), ("kept", 40, "2024-07-02")]
    exit_code, output = run_command(capsys, "history", runs.directory)
    assert exit_code == 0 and runs.first.run_id in output


def test_reuse_skips_fitting_and_rejects_changed_steps(spark, runs):
    assert (runs.second.summary["passes"], runs.second.summary["reused"]) == (0, runs.first.run_id)
    assert runs.second.fitted.state.operations[0].scale == runs.first.fitted.state.operations[0].scale
    assert read_delta(runs.directory / "data").x.max() > 2
    with pytest.raises(lakeprep.RecipeError, match='"steps" changed'):
        run_recipe(spark, runs.directory, 61, reuse=runs.first.run_id, steps=["scale"])


def test_validate_runs_suites_on_a_published_table(spark, runs, capsys, tmp_path):
    expectation = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "x", "max_value": 1.5}}
    (tmp_path / "suite.json").write_text(json.dumps({"name": "custom", "expectations": [expectation]}))
    exit_code, output = run_command(capsys, "validate", runs.directory, tmp_path / "suite.json")
    assert exit_code == 3 and "of 60 rows fail" in output
    assert run_command(capsys, "validate", runs.directory, tmp_path / "suite.json", "--run", runs.first.run_id)[0] == 0
    assert lakeprep.validate(runs.directory, spark=spark)["passed"] == runs.second.summary["checks"]["passed"]


def test_read_and_rollback_accept_old_run_until_it_is_cleaned(spark, runs, capsys):
    directory, first = runs.directory, runs.first.run_id
    assert run_command(capsys, "clean", directory)[0] == 0
    assert lakeprep.read(directory, first, spark).select("x").distinct().count() == 40
    assert run_command(capsys, "rollback", directory) == (0, f"Published run {first} again\n")
    assert len(read_delta(directory / "data")) == 40
    assert lakeprep.load(directory).run_id == lakeprep.load(directory / "latest/fitted.json").run_id == first
    assert run_command(capsys, "rollback", directory)[0] == 2
    third = run_recipe(spark, directory, 71, output={"keep_days": 10})
    backdate_table(directory / "data", 20)
    ledger = sorted((directory / "splits").rglob("*"))
    lakeprep.clean(directory, spark)
    assert {str(path) for path in (directory / "data").glob("split=*/*.parquet")} == set(
        deltalake.DeltaTable(str(directory / "data")).file_uris()
    )
    assert ledger == sorted((directory / "splits").rglob("*"))
    assert lakeprep.read(directory, third.run_id, spark).count() == 70
    with pytest.raises(lakeprep.RecipeError, match=r"older than output\.keep_days"):
        lakeprep.rollback(directory, first, spark)


@pytest.mark.spark_only
@pytest.mark.extended
def test_run_fails_when_concurrent_run_publishes_first(spark, tmp_path):
    concurrent_results, descriptions = [], []

    def publish_concurrent_run(stage):
        descriptions.append(spark.sparkContext.getLocalProperty("spark.job.description"))
        if stage == "publish":
            concurrent_results.append(run_recipe(spark, tmp_path, 61))

    with pytest.raises(lakeprep.LakeprepError, match="was published while this one ran") as raised:
        run_recipe(spark, tmp_path, 41, publish_concurrent_run)
    assert raised.value.exit_code == 1
    assert (
        set(read_delta(tmp_path / "data").run_id) == {concurrent_results[0].run_id} == {lakeprep.load(tmp_path).run_id}
    )
    assert len(read_delta(tmp_path / "splits")) == 60
    assert not list((tmp_path / "_scratch").iterdir())
    assert descriptions == [None] * 5  # the caller's description is restored between stages


@pytest.mark.extended
def test_failed_commit_keeps_old_table_and_clean_removes_its_files(spark, tmp_path, monkeypatch):
    def raise_disk_full(table, write, data_files):
        if write.partition_column != "split":
            return try_commit(table, write, data_files)
        assert is_sail(spark) or spark.sparkContext.getLocalProperty("spark.job.description") == "lakeprep publish"
        raise OSError("No space left on device")

    def list_data_files():
        return set((tmp_path / "data").glob("split=*/*.parquet"))

    try_commit = DeltaRsTable._try_commit
    first = run_recipe(spark, tmp_path, 41)
    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space"):
        patched.setattr(DeltaRsTable, "_try_commit", raise_disk_full)
        run_recipe(spark, tmp_path, 61)
    assert len(read_delta(tmp_path / "data")) == 40 and lakeprep.load(tmp_path).run_id == first.run_id
    assert [record["status"] for record in lakeprep.history(tmp_path, spark)] == ["failed", "published"]
    (tmp_path / "_scratch/killed/0").mkdir(parents=True)
    orphan_files = list_data_files() - set(map(Path, deltalake.DeltaTable(str(tmp_path / "data")).file_uris()))
    assert run_recipe(spark, tmp_path, 61).summary["rows"]["new_to_ledger"] == 0
    assert not list((tmp_path / "_scratch").iterdir())
    lakeprep.clean(tmp_path, spark)
    assert orphan_files and orphan_files <= list_data_files()  # a concurrent run might still commit them
    orphan_in_ledger = shutil.copy(next(iter(orphan_files)), tmp_path / "splits")
    for path in (*orphan_files, orphan_in_ledger):
        os.utime(path, (time.time() - 91 * 86_400,) * 2)
    lakeprep.clean(tmp_path, spark)
    assert not orphan_files & list_data_files() and not os.path.exists(orphan_in_ledger)
    assert lakeprep.read(tmp_path, first.run_id, spark).where("x >= 0").count() >= 30


@pytest.mark.extended
def test_failed_validation_deletes_its_data_files(spark, tmp_path):
    expectation = {"type": "expect_table_row_count_to_equal", "kwargs": {"value": 0}}
    (suite := tmp_path / "suite.json").write_text(json.dumps({"expectations": [expectation]}))
    with pytest.raises(lakeprep.ValidationFailed):
        run_recipe(spark, tmp_path / "out", 41, expectations=[str(suite)])
    assert not list((tmp_path / "out/data").rglob("*.parquet"))
    assert run_recipe(spark, tmp_path / "out", 41).summary["rows"]["published"] == 40


@pytest.mark.engine_independent
def test_validate_with_stored_suite_matches_great_expectations_on_modified_table(spark, tmp_path):
    rows = pd.DataFrame({"id": range(40), "x": np.arange(40.0), "size": ["S", "M"] * 20})
    steps = ["impute", {"scale": {"method": "minmax"}}]
    lakeprep.run(
        {"sources": {"rows": rows}, "key": "id", "steps": steps, "report": False, "output": tmp_path / "out"}, spark
    )
    table = deltalake.DeltaTable(tmp_path / "out/data")
    table.update({"x": "7.0", "id": "0"}, predicate="id < 9")
    table.update({"size": "NULL"}, predicate="id = 11")
    (suite_path := tmp_path / "suite.json").write_text(
        json.dumps(json.loads((tmp_path / "out/latest/suites.json").read_text())[0])
    )
    failures = []
    for suites in ([], [suite_path]):
        with pytest.raises(lakeprep.ValidationFailed) as raised:
            lakeprep.validate(tmp_path / "out", suites, spark=spark)
        failures.append(sorted(re.findall(r"(expect_\w+) on (\S+).*: (\d+) of", str(raised.value))))
    assert len(failures[0]) == 3 and failures[0] == failures[1]
