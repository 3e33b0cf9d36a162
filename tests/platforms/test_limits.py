"""A run at each documented limit stays within a memory bound, and a run above it is rejected."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from processes import LAKEPREP_ENVIRONMENT, SAIL_PYTHON, TIMEOUT_SECONDS, start_process

import lakeprep

pytestmark = pytest.mark.extended

MAX_MEMORY_BYTES = 8 << 30  # including the JVM's 4 GB heap
RNG = np.random.default_rng(0)


def measure_session_memory(session_id):
    """Return the total PSS in bytes of the driver, the JVM and the Python workers. Shared pages count once."""
    total = 0
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # the process has exited
            if os.getsid(int(directory.name)) == session_id:
                total += int((directory / "smaps_rollup").read_text().split("Pss:")[1].split()[0]) << 10
    return total


def run_with_limits(directory, columns, exit_code, **options):
    rows = pa.table(columns)
    pq.write_table(rows.append_column("id", [np.arange(len(rows))]), directory / "rows.parquet")
    recipe = {"sources": {"rows": "rows.parquet"}, "key": "id", "output": "out"} | options
    (directory / "recipe.yaml").write_text(json.dumps(recipe))
    # Both engines use the same limit checks, and Sail starts faster.
    python, engine = (SAIL_PYTHON, "sail") if exit_code else (sys.executable, "spark")
    command, log = [python, "-m", "lakeprep", "run", "recipe.yaml", "--engine", engine], directory / "log"
    start, peak_bytes = time.monotonic(), 0
    with start_process(command, log, JAVA_TOOL_OPTIONS="", **LAKEPREP_ENVIRONMENT) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, measure_session_memory(process.pid))
            assert peak_bytes < MAX_MEMORY_BYTES
            assert time.monotonic() - start < TIMEOUT_SECONDS, log.read_text()[-3000:]
            time.sleep(1)
    print(f"{time.monotonic() - start:.0f} s, {peak_bytes / 2**30:.1f} GB")
    assert process.returncode == exit_code, log.read_text()[-3000:]
    return " ".join(log.read_text().split()) if exit_code else lakeprep.load(directory / "out")


def build_wide_columns(count):
    return {f"x{number}": RNG.normal(size=2_000) for number in range(count - 1)}


def test_run_accepts_5000_columns_and_rejects_more(tmp_path):
    assert "the limit is 5,000" in run_with_limits(tmp_path, build_wide_columns(5_001), 2)
    assert len(run_with_limits(tmp_path, build_wide_columns(5_000), 0, steps=["impute", "scale"]).features) == 4_999


def test_run_accepts_250000_levels_and_50000_strata_and_rejects_more(tmp_path):
    def build_columns(level_count, stratum_count):
        numbers = np.arange(3_000_000)  # enough rows for train to contain every level
        return {"level": pa.array(numbers % level_count).cast(pa.string()), "stratum": numbers % stratum_count}

    options = {"steps": [{"ordinal": {"columns": ["level"]}}], "split": {"stratify": ["stratum"]}}
    assert "more than 50,000 strata" in run_with_limits(tmp_path, build_columns(10, 50_001), 3, **options)
    assert "more than 250,000 different values" in run_with_limits(tmp_path, build_columns(1_000_000, 2), 3, **options)
    fitted = run_with_limits(tmp_path, build_columns(250_000, 50_000), 0, **options)
    assert len(fitted.state.operations[0].levels) == 250_000


def test_run_accepts_2_mb_recipe_and_rejects_larger(tmp_path):
    def build_steps(count):
        return [{"recode": {"columns": ["word"], "mapping": {f"word {x:06}": x for x in range(count)}}}]

    rows = {"word": [f"word {x:06}" for x in range(100)]}
    assert "over 2,000,000 bytes" in run_with_limits(tmp_path, rows, 2, steps=build_steps(100_000))
    fitted = run_with_limits(tmp_path, rows, 0, steps=build_steps(90_000))
    assert fitted.transform({"word": "word 089999"}) == {"word": 89_999}
    assert (tmp_path / "recipe.yaml").stat().st_size == pytest.approx(2e6, rel=0.02)
