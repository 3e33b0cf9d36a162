"""Killed and concurrent drivers, each in a separate process."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

import pandas as pd
import pytest
from deltalake import DeltaTable
from processes import (
    LAKEPREP_ENVIRONMENT,
    PLATFORMS_DIRECTORY,
    SAIL_PYTHON,
    TIMEOUT_SECONDS,
    run_to_completion,
    start_process,
)

import lakeprep

KILL_COUNT, SEED = int(os.environ.get("SOAK_KILLS", "4")), int(os.environ.get("SOAK_SEED", "0"))
RECIPE = """
sources: {rows: "${rows}.parquet"}
key: [id]
target: y
split: {stratify: [y], folds: 3}
steps: [scale]
report: false
output: out
"""
# "before commit": the data files are in the table's directory, but not in its log.
BOUNDARIES = [
    *(f"{phase} commit {table}" for table in ("rejected", "splits", "folds") for phase in ("before", "after")),
    *("after commit runs", "before commit data", "after commit data", "after write latest"),
]


def start_driver(directory, row_count, fault="", engine="sail"):
    """Defaults to Sail, which starts faster and uses the same code as Spark for commits on a local path."""
    ids = pd.Series([*range(row_count), None], dtype="Int64")
    pd.DataFrame({"id": ids, "x": range(row_count + 1), "y": ids % 2}).to_parquet(directory / f"{row_count}.parquet")
    (directory / "recipe.yaml").write_text(RECIPE)
    command = [SAIL_PYTHON if engine == "sail" else sys.executable, PLATFORMS_DIRECTORY / "fault_injection.py", fault]
    command += ["run", "recipe.yaml", "--param", f"rows={row_count}", "--engine", engine]
    return start_process(command, directory / f"{row_count}.log", **LAKEPREP_ENVIRONMENT)


def run_driver(directory, row_count, fault="", timeout=TIMEOUT_SECONDS, engine="sail"):
    """Return True if the driver succeeded, and False if it was killed."""
    with start_driver(directory, row_count, fault, engine) as process, suppress(subprocess.TimeoutExpired):
        process.wait(timeout)
    assert process.returncode in (0, -signal.SIGKILL), (directory / f"{row_count}.log").read_text()
    return process.returncode == 0


def assert_consistent_output(output_directory, allowed_row_counts, assignments):
    """Return the published row count. `assignments` accumulates the split and fold of every key."""
    table = DeltaTable(str(output_directory / "data")).to_pandas(engine="datafusion")
    ledger = DeltaTable(str(output_directory / "splits")).to_pandas(engine="datafusion")
    assert len(table) in allowed_row_counts and sorted(table.id) == list(range(len(table)))
    fitted = lakeprep.load(output_directory)
    assert set(table.run_id) == {fitted.run_id}
    assert (fitted.transform(table.assign(x=table.id)).x - table.x).abs().max() < 1e-9
    assert ledger.key_hash.is_unique
    for key, assignment in zip(table.id, zip(table.split, table.fold, strict=True), strict=True):
        assert assignments.setdefault(key, assignment) == assignment
    return len(table)


def list_orphan_files(output_directory):
    committed = {
        path
        for table in (str(log.parent) for log in output_directory.glob("*/_delta_log"))
        for version in range(DeltaTable(table).version() + 1)
        for path in DeltaTable(table, version).file_uris()
    }
    stored = {str(path) for path in output_directory.rglob("*.parquet") if path.parent.name != "_delta_log"}
    return [*stored - committed, *(output_directory / "_scratch").iterdir(), *output_directory.rglob("*.tmp")]


@pytest.mark.extended
def test_output_is_consistent_after_kills_at_random_times(tmp_path):
    row_counts, assignments, rng = count(100, 20), {}, random.Random(SEED)
    durations, kill_count = {}, 0
    for engine in ("spark", "sail"):
        published_count, start = next(row_counts), time.perf_counter()
        assert run_driver(tmp_path, published_count, engine=engine)
        durations[engine] = time.perf_counter() - start
    while kill_count < KILL_COUNT:
        row_count, engine = next(row_counts), "sail" if kill_count % 3 else "spark"
        timeout = rng.uniform(0.2, 1) * durations[engine]
        kill_count += not run_driver(tmp_path, row_count, timeout=timeout, engine=engine)
        published_count = assert_consistent_output(tmp_path / "out", (published_count, row_count), assignments)
    row_count = next(row_counts)
    assert run_driver(tmp_path, row_count)
    assert_consistent_output(tmp_path / "out", [row_count], assignments)


def test_output_is_consistent_after_kill_at_every_write_and_clean_removes_orphan_files(tmp_path):
    row_counts, assignments, output_directory = count(100, 20), {}, tmp_path / "out"
    published_count = next(row_counts)
    assert run_driver(tmp_path, published_count)
    for boundary in reversed(BOUNDARIES):  # so that no later run removes an earlier run's orphan files
        row_count = next(row_counts)
        assert not run_driver(tmp_path, row_count, boundary)
        is_new = boundary in ("after commit data", "after write latest")
        expected_count = row_count if is_new else published_count
        published_count = assert_consistent_output(output_directory, [expected_count], assignments)
    assert list_orphan_files(output_directory)
    row_count = next(row_counts)
    assert run_driver(tmp_path, row_count)
    assert not list((output_directory / "_scratch").iterdir())
    for path in list_orphan_files(output_directory):
        os.utime(path, (time.time() - 91 * 86_400,) * 2)
    command = [SAIL_PYTHON, "-m", "lakeprep", "clean", output_directory, "--engine", "sail"]
    run_to_completion(command, tmp_path / "clean.log", **LAKEPREP_ENVIRONMENT)
    assert_consistent_output(output_directory, [row_count], assignments)
    assert not list_orphan_files(output_directory)


def test_concurrent_publication_fails_one_driver_whose_retry_succeeds(tmp_path):
    with start_driver(tmp_path, 100, "barrier") as first, start_driver(tmp_path, 150, "barrier") as second:
        row_count_by_exit_code = {first.wait(TIMEOUT_SECONDS): 100, second.wait(TIMEOUT_SECONDS): 150}
    assert row_count_by_exit_code.keys() == {0, 1}
    assert "Run this one again" in " ".join((tmp_path / f"{row_count_by_exit_code[1]}.log").read_text().split())
    assert_consistent_output(tmp_path / "out", [row_count_by_exit_code[0]], assignments := {})
    assert run_driver(tmp_path, row_count_by_exit_code[1])
    assert_consistent_output(tmp_path / "out", [row_count_by_exit_code[1]], assignments)
    assert not list_orphan_files(tmp_path / "out")
