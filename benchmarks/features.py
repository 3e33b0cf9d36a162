"""Time each feature through each interface: features.py BENCH DATA SHAPE [--ways WAY ...] [--only FEATURE ...].

BENCH, DATA and SHAPE are as for main_job.py. Times cover the whole process, except for `python`, which reuses
a session that has already run the job once.
"""

import argparse
import io
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from main_job import ROOT, SAIL_PYTHON, build_submit_command, run_connect_server, time_command
from shapes import ensure_dataset

from lakeprep.cli import app

INTERFACES = ("spark", "sail", "spark-submit", "connect", "python")
_JOBS = {"run": "prepare", "apply": "apply", "profile": "describe", "validate": "validate"}

Arguments = list[str]


def write_inputs(data: Path, directory: Path) -> None:
    """Write the joined rows for `apply`, and a prediction for every key."""
    (directory / "joined").mkdir()
    customers = pq.read_table(data / "customers")
    for path in (data / "orders").iterdir():
        pq.write_table(pq.read_table(path).join(customers, "customer_id"), directory / "joined" / path.name)
    keys = pq.read_table(directory / "joined", columns=["order_id"]).group_by("order_id").aggregate([])
    predictions = np.random.default_rng(0).random(len(keys))
    pq.write_table(keys.append_column("prediction", [predictions]), directory / "predictions.parquet")


def build_commands(data: Path, inputs: Path, outputs: Path) -> dict[str, Arguments]:
    """Return the arguments for each feature. The first command publishes the output that later ones read."""
    recipe, table, rows = json.loads((data / "recipe.yaml").read_text()), f"{outputs}/run", f"{data}/orders"

    def build_run_arguments(name: str, **overrides: Any) -> Arguments:
        (path := outputs / f"{name}.yaml").write_text(json.dumps(recipe | overrides))
        return ["run", str(path), "--param", f"data={data}", "--param", f"out={outputs / name}"]

    drop, *steps = recipe["steps"]
    neighbor_steps = [{"impute": {"columns": ["x0"], "strategy": "knn"}}, {"outliers": {"method": "lof"}}]
    return {
        "run": build_run_arguments("run", report=True),
        "neighbours": build_run_arguments("neighbours", steps=[drop, *neighbor_steps, *steps]),
        "smote": build_run_arguments("smote", balance={"method": "smote", "ratio": 0.2}),
        "plan": ["plan", *build_run_arguments("plan")[1:]],
        "apply": ["apply", table, f"{inputs}/joined", f"{outputs}/applied"],
        "profile": ["profile", rows, "-o", f"{outputs}/profile.html"],
        "init": ["init", rows, "--target", "label"],
        "evaluate": ["evaluate", table, f"{inputs}/predictions.parquet", "--by", "c1", "--by", "x0"],
        "validate": ["validate", table],
        "history": ["history", table],
    }


@contextmanager
def open_timer(interface: str) -> Iterator[Callable[[Arguments], float | None]]:
    """Yield a function that times a command, or returns None if `interface` does not support it."""
    lakeprep = [sys.executable, "-m", "lakeprep"]
    if interface == "connect":
        with run_connect_server() as address:
            yield lambda arguments: time_command([*lakeprep, *arguments, "--remote", address])
    elif interface in ("spark", "sail"):
        python = SAIL_PYTHON if interface == "sail" else sys.executable
        yield lambda arguments: time_command([python, *lakeprep[1:], *arguments, "--engine", interface])
    else:
        yield _time_in_process if interface == "python" else _time_submitted_job


def _time_submitted_job(arguments: Arguments) -> float | None:
    job = _JOBS.get(arguments[0])
    return time_command(build_submit_command(ROOT / f"jobs/{job}.py", *arguments[1:])) if job else None


def _time_in_process(arguments: Arguments) -> float:
    start = time.perf_counter()
    with redirect_stdout(discarded := io.TextIOWrapper(io.BytesIO())), redirect_stderr(discarded):
        app(arguments, standalone_mode=False)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("shape")
    parser.add_argument("--ways", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--only", nargs="+", help="features to time after the run")
    options = parser.parse_args()
    data = ensure_dataset(options.shape, options.bench, options.data.absolute())
    print("| feature | run by | seconds |\n|---|---|--:|")
    with tempfile.TemporaryDirectory(dir=data.parent) as inputs:
        write_inputs(data, Path(inputs))
        for interface in sorted(options.ways, key=INTERFACES.index):  # `python` is last: its JVM keeps running
            with tempfile.TemporaryDirectory(dir=data.parent) as outputs, open_timer(interface) as time_arguments:
                commands = build_commands(data, Path(inputs), Path(outputs))
                if interface == "python":
                    time_arguments([*commands["run"][:-1], f"out={outputs}/warm-up"])
                for name in ["run", *options.only] if options.only else commands:
                    os.sync()
                    if elapsed := time_arguments(commands[name]):
                        print(f"| {name} | {interface} | {elapsed:.1f} |", flush=True)


if __name__ == "__main__":
    main()
