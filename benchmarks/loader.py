"""Times `iter_batches` against a bare pyarrow scan of the same files: loader.py OUTPUT, the main job's output."""

import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable

import pyarrow as pa
import pyarrow.dataset as ds
from deltalake import DeltaTable

import lakeprep

_BATCH_SIZE = 4096


def scan_files(output: str) -> Iterable[pa.RecordBatch]:
    paths = [path for path in DeltaTable(f"{output}/data").file_uris() if "split=train" in path]
    return ds.dataset(paths).to_batches(batch_size=_BATCH_SIZE)


def main(output: str) -> None:
    readers: dict[str, Callable[[], Iterable[pa.RecordBatch]]] = {
        "iter_batches": lambda: lakeprep.iter_batches(output, "train", _BATCH_SIZE),
        "iter_batches, shuffled": lambda: lakeprep.iter_batches(output, "train", _BATCH_SIZE, shuffle_seed=1),
        "pyarrow scan": lambda: scan_files(output),
    }
    for name, create_reader in readers.items():
        times = []
        for _ in range(5):
            start = time.perf_counter()
            row_count = sum(map(len, create_reader()))
            times.append(time.perf_counter() - start)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"{name}: {row_count:,} rows in {statistics.median(times):.2f} s, peak memory so far {peak:,} MB")


if __name__ == "__main__":
    main(sys.argv[1])
