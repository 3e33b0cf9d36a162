"""Times the point-in-time job and its peers: event_job.py BENCH DATA [BASE:EVENTS[:WAY,...] ...].

BENCH contains event_peers.py, make_events.py and the recipes. BASE is `snapshots` or `events`. EVENTS is their number
in millions; the suffix `-hot` gives a third of them to one key. The inputs are generated in DATA.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from main_job import SAIL_PYTHON, build_run_command, run_connect_server, time_command

DEFAULT_CASES = [
    "snapshots:30:spark,sail,range_join",
    "events:10:spark,sail,range_join",
    "snapshots:10-hot",
    "snapshots:100-hot",
    "events:3-hot",
    "events:30-hot",
]


def ensure_events(size: str, bench: Path, root: Path) -> Path:
    directory, (millions, is_hot, _) = root / f"events-{size}", size.partition("-hot")
    if not directory.exists():
        subprocess.run(
            [sys.executable, bench / "make_events.py", directory, str(int(float(millions) * 1e6))], check=True
        )
        for path in (directory / "events").iterdir() if is_hot else ():
            table = pq.read_table(path)
            keys = np.where(table["event_id"].to_numpy() % 3, table["customer_id"].to_numpy(), 0)
            pq.write_table(table.set_column(1, "customer_id", pa.array(keys)), path)
    return directory


def time_variant(variant: str, base: str, bench: Path, data: Path, output_path: Path) -> float:
    run = build_run_command(bench / f"recipe-{base}.yaml", data, output_path)
    os.sync()
    if variant == "connect":
        with run_connect_server() as address:
            return time_command([*run, "--remote", address])
    commands = {"spark": run, "sail": [SAIL_PYTHON, *run[1:], "--engine", "sail"]}
    return time_command(
        commands.get(variant, [sys.executable, bench / "event_peers.py", variant, base, data, output_path])
    )


def measure_worker_megabytes() -> list[int]:
    processes = subprocess.run(["ps", "-eo", "rss,args"], capture_output=True, text=True, check=True).stdout
    return [int(line.split()[0]) >> 10 for line in processes.splitlines() if "-m lakeprep.engine.daemon" in line]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=DEFAULT_CASES)
    options = parser.parse_args()
    print("| base | million events | run by | seconds | largest Python worker, MB |\n|---|---|---|--:|--:|")
    for case in options.cases:
        base, size, *variants = case.split(":")
        data = ensure_events(size, options.bench, options.data.absolute())
        for variant in variants[0].split(",") if variants else ["spark"]:
            with tempfile.TemporaryDirectory(dir=data.parent) as outputs, ThreadPoolExecutor(1) as background:
                elapsed = background.submit(time_variant, variant, base, options.bench, data, Path(outputs, "out"))
                megabytes = [0]
                while wait([elapsed], timeout=0.5).not_done:
                    megabytes += measure_worker_megabytes()
            print(f"| {base} | {size} | {variant} | {elapsed.result():.1f} | {max(megabytes) or ''} |", flush=True)


if __name__ == "__main__":
    main()
