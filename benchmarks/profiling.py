"""Time `profile` against peers, and a run with and without report: profiling.py BENCH DATA [--ydata PYTHON].

BENCH is as for main_job.py, and DATA is a shape's directory. PYTHON has ydata-profiling, pyspark and pyarrow;
without it, the only peer is `DataFrame.summary()`. Times cover the whole process.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import yaml
from main_job import build_run_command, time_command

SESSION = """
import sys
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "12g")
builder.config("spark.driver.host", "127.0.0.1").config("spark.ui.enabled", "false")
# ydata-profiling divides by zero, and more shuffle partitions only slow a small machine down.
builder.config("spark.sql.ansi.enabled", "false").config("spark.sql.shuffle.partitions", "4")
rows = builder.getOrCreate().read.parquet(sys.argv[1])
"""
SUMMARY = SESSION + "rows.summary().collect()"
YDATA = SESSION + "from ydata_profiling import ProfileReport\nProfileReport(rows).to_file(sys.argv[2])"

Commands = dict[str, list[str | Path]]


def build_profile_commands(data: Path, directory: Path, ydata: Path | None) -> Commands:
    rows = (data / "orders").absolute()
    commands: Commands = {
        "lakeprep profile": [sys.executable, "-m", "lakeprep", "profile", rows, "-o", directory / "lakeprep.html"],
        "DataFrame.summary()": [sys.executable, "-c", SUMMARY, rows],
    }
    if ydata:
        commands["ydata-profiling"] = [ydata, "-c", YDATA, rows, directory / "ydata.html"]
    return commands


def build_run_commands(bench: Path, data: Path, directory: Path) -> Commands:
    recipe, commands = yaml.safe_load((bench / "recipe.yaml").read_text()), {}
    for name, report in (("run without the report", False), ("run with the report", True)):
        run_directory = directory / str(report)
        run_directory.mkdir()
        (run_directory / "recipe.yaml").write_text(yaml.safe_dump(recipe | {"report": report}, sort_keys=False))
        commands[name] = build_run_command(run_directory / "recipe.yaml", data.absolute(), run_directory / "out")
    return commands


def print_times(commands: Commands, timeout_factor: float) -> None:
    print("\n| job | seconds | ratio to first |\n|---|--:|--:|")
    times = []
    for name, command in commands.items():
        times.append(time_command(command, timeout_factor * times[0] if times else None))
        timeout = timeout_factor * times[0]
        prefix, elapsed = "over " * (times[-1] > timeout), min(times[-1], timeout)
        print(f"| {name} | {prefix}{elapsed:.1f} | {prefix}{elapsed / times[0]:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ydata", type=Path)
    parser.add_argument("--only", choices=["profiles", "runs"])
    parser.add_argument("--cap", type=float, default=5, help="timeout of a peer, as a multiple of lakeprep's time")
    options = parser.parse_args()
    os.environ.update(YDATA_PROFILING_NO_ANALYTICS="true", SPARK_LOCAL_IP="127.0.0.1")
    with tempfile.TemporaryDirectory() as temporary:
        if options.only != "profiles":
            print_times(build_run_commands(options.bench, options.data, Path(temporary)), options.cap)
        if options.only != "runs":
            print_times(build_profile_commands(options.data, Path(temporary), options.ydata), options.cap)


if __name__ == "__main__":
    main()
