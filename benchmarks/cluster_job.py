"""Times the main job and its peers on a standalone cluster: cluster_job.py BENCH DATA [STORAGE:SHAPE ...].

BENCH contains cluster.py, which starts the cluster and times one round. STORAGE is `s3`, which needs SeaweedFS's `weed`
on PATH, or `catalog`. The inputs are generated in DATA.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from shapes import ensure_dataset

DEFAULT_CASES = ["s3:small", "s3:tall", "catalog:small", "catalog:tall"]


def time_round(bench_directory: Path, storage: str, data_directory: Path, peers: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as sources:  # cluster.py converts every entry to Delta, so omit the recipe
        for table in filter(Path.is_dir, data_directory.iterdir()):
            Path(sources, table.name).symlink_to(table)
        command = [sys.executable, bench_directory / "cluster.py", storage, sources, "lakeprep", *peers]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=DEFAULT_CASES)
    parser.add_argument("--peers", nargs="*", default=["copy", "sql", "mllib"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| case | run by | median seconds | ratio to lakeprep |\n|---|---|--:|--:|")
    for case in options.cases:
        storage, _, shape = case.partition(":")
        data_directory = ensure_dataset(shape, options.bench, options.data.absolute())
        rounds = [time_round(options.bench, storage, data_directory, options.peers) for _ in range(options.rounds)]
        medians = {name: statistics.median(seconds[name] for seconds in rounds) for name in rounds[0]}
        for name, median in medians.items():
            print(f"| {case} | {name} | {median:.1f} | {median / medians['lakeprep']:.2f} |", flush=True)


if __name__ == "__main__":
    main()
