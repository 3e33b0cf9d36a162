"""Time the main job, process start included, per input shape: main_job.py BENCH DATA [SHAPE[:WAY,...] ...].

BENCH contains peers.py, make_data.py and recipe.yaml. Generated inputs are cached in DATA.
"""

import argparse
import math
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shapes import ensure_dataset

from lakeprep.engine.local_jvm import fetch_delta_jars

ROOT = Path(__file__).absolute().parents[1]
SAIL_PYTHON = ROOT / ".venv-sail/bin/python"
PEERS = "mllib,sql"
DEFAULT_CASES = [
    f"small:spark,sail,{PEERS}",
    f"tall:spark,sail,duckdb,{PEERS},second-run,python,spark-submit,connect",
    f"wide:spark,sail,duckdb,{PEERS}",
    *("ten-times-tall", "2000-columns", "half-duplicates", "text-keys", "10000-strata"),
    *("million-categories", "large-lookup", "csv"),
]
_API_SCRIPT = "import sys, lakeprep; lakeprep.run(sys.argv[1], params=dict(x.split('=') for x in sys.argv[3::2]))"
_LOCAL_ENVIRONMENT = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}

Command = list[str | Path]


def time_command(command: Command, timeout: float | None = None) -> float:
    """Return the elapsed seconds, or infinity if `command` was killed after `timeout` seconds."""
    start = time.perf_counter()
    child = subprocess.Popen(
        command, env=os.environ | _LOCAL_ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    try:
        _, errors = child.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        child.kill()  # the JVM exits with its Python parent
        return math.inf
    if child.returncode:
        sys.exit(errors[-3000:])
    return time.perf_counter() - start


def build_run_command(recipe: Path, data: Path, output_path: Path) -> Command:
    return [sys.executable, "-m", "lakeprep", "run", recipe, "--param", f"data={data}", "--param", f"out={output_path}"]


def build_submit_command(*arguments: str | Path) -> Command:
    """Use only the settings that a cluster would have."""
    jars = os.pathsep.join(map(str, fetch_delta_jars()))
    settings = ["--properties-file", ROOT / "conf/spark-defaults.conf", "--conf", "spark.ui.enabled=false"]
    local = ["--master", "local[*]", "--driver-memory", "4g", "--driver-class-path", jars]
    return [Path(sys.executable).with_name("spark-submit"), *local, *settings, *arguments]


@contextmanager
def run_connect_server() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    binding = (f"--conf=spark.connect.grpc.binding.{x}" for x in ("address=127.0.0.1", f"port={port}"))
    server = "org.apache.spark.sql.connect.service.SparkConnectServer"
    command = build_submit_command(*binding, "--class", server, "spark-internal")
    with subprocess.Popen(command, env=os.environ | _LOCAL_ENVIRONMENT, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not _is_listening(port):
                time.sleep(0.2)
            yield f"sc://127.0.0.1:{port}"
        finally:
            process.kill()


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def time_variant(variant: str, bench: Path, data: Path, outputs: Path, timeout: float | None) -> float:
    output_path = outputs / ("spark" if variant == "second-run" else variant)
    data = ensure_dataset("grown", bench, data.parent) if variant == "second-run" else data
    run = build_run_command(data / "recipe.yaml", data, output_path)
    job = run[run.index("run") + 1 :]
    os.sync()  # otherwise the time includes flushing the previous run's writes
    match variant:
        case "spark" | "second-run":
            return time_command(run)
        case "sail":
            return time_command([SAIL_PYTHON, *run[1:], "--engine", "sail"])
        case "python":
            return time_command([sys.executable, "-c", _API_SCRIPT, *job])
        case "spark-submit":
            return time_command(build_submit_command(ROOT / "jobs/prepare.py", *job))
        case "connect":
            with run_connect_server() as address:
                return time_command([*run, "--remote", address])
        case "duckdb":
            return time_command([sys.executable, ROOT / "benchmarks/by_duckdb.py", data, output_path], timeout)
    return time_command([sys.executable, bench / "peers.py", variant, data, output_path], timeout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=DEFAULT_CASES, help="such as wide, or tall:spark,sql")
    parser.add_argument("--cap", type=float, help="timeout of a peer, as a multiple of the case's first time")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| input | run by | median seconds | ratio to first |\n|---|---|--:|--:|")
    for case in options.cases:
        shape, _, variants = case.partition(":")
        data, seconds = ensure_dataset(shape, options.bench, options.data.absolute()), defaultdict(list)
        first, *_ = names = (variants or "spark,sail").split(",")
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory(dir=options.data.absolute()) as outputs:
                for variant in names:
                    timeout = seconds[first][0] * options.cap if options.cap and seconds[first] else None
                    seconds[variant].append(time_variant(variant, options.bench, data, Path(outputs), timeout))
        baseline = statistics.median(seconds[first])
        for variant, median in zip(seconds, map(statistics.median, seconds.values()), strict=True):
            prefix, median = ("over ", seconds[first][0] * options.cap) if median == math.inf else ("", median)
            print(f"| {shape} | {variant} | {prefix}{median:.1f} | {prefix}{median / baseline:.2f} |", flush=True)


if __name__ == "__main__":
    main()
