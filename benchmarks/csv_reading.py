"""Time reading and typing one large CSV file against Spark's inferSchema: csv_reading.py [--megabytes 1024].

Both write the typed rows as Parquet, in the same warmed-up session.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from pyspark.sql import DataFrame, SparkSession

from lakeprep.execution.context import RunContext, open_context
from lakeprep.recipe.sources import Source
from lakeprep.session import get_session
from lakeprep.sources.read import read_source
from lakeprep.sources.reader_types import ReadRequest

BATCH_ROW_COUNT = 100_000
COMMENTS = ["on time", "late, but whole", 'said "fine"', "left at the door", None]


def build_orders(first_id: int, comments: list[str | None]) -> pa.Table:
    rng = np.random.default_rng(first_id)
    seconds = rng.integers(1_600_000_000, 1_700_000_000, BATCH_ROW_COUNT)

    def sample_values(values: list) -> pa.Array:
        return pa.array(values).take(rng.integers(len(values), size=BATCH_ROW_COUNT))

    def sample_amounts() -> pa.Array:
        return pa.array(rng.lognormal(3, 1, BATCH_ROW_COUNT).round(2), mask=rng.random(BATCH_ROW_COUNT) < 0.05)

    return pa.table(
        {
            "order_id": np.arange(first_id, first_id + BATCH_ROW_COUNT),
            "customer_id": rng.integers(10**6, size=BATCH_ROW_COUNT),
            "items": rng.integers(1, 20, BATCH_ROW_COUNT),
            **{f"amount_{index}": sample_amounts() for index in range(6)},
            "channel": sample_values(["web", "shop", "phone"]),
            "product": sample_values([f"P-{index}" for index in range(5000)]),
            "comment": sample_values(comments),
            "is_gift": sample_values([True, False]),
            "due": pa.array((seconds // 86400).astype("int32"), pa.date32()),
            "ordered_at": pa.array(seconds, pa.timestamp("s")),
        }
    )


def write_csv(path: Path, megabytes: int, comments: list[str | None]) -> int:
    row_count = 0
    with path.open("wb") as file:
        while file.tell() < megabytes * 2**20:
            csv.write_csv(build_orders(row_count, comments), file, csv.WriteOptions(include_header=not row_count))
            row_count += BATCH_ROW_COUNT
    return row_count


def read_with_lakeprep(context: RunContext, path: Path, multi_line: bool) -> DataFrame:
    return read_source(ReadRequest("orders", Source(path=[str(path)]), context)).dataframe


def read_with_infer_schema(context: RunContext, path: Path, multi_line: bool) -> DataFrame:
    reader = context.engine.spark.read.options(header=True, inferSchema=True, escape='"', multiLine=multi_line)
    return context.scratch.stage_dataframe(reader.csv(str(path)))


def time_readers(spark: SparkSession, directory: Path, megabytes: int, repeats: int, multi_line: bool) -> dict:
    path = directory / "orders.csv"
    row_count = write_csv(path, megabytes, COMMENTS + ["two\nlines"] * multi_line)
    seconds: dict[str, list[float]] = {"lakeprep": [], "inferSchema": []}
    for _ in range(repeats):
        for times, read in zip(seconds.values(), (read_with_lakeprep, read_with_infer_schema), strict=True):
            with open_context(spark, str(directory / "scratch")) as context:
                start = time.perf_counter()
                dataframe = read(context, path, multi_line)
                times.append(time.perf_counter() - start)
                assert dataframe.count() == row_count
                assert [type_name for _, type_name in dataframe.dtypes[12:15]] == ["boolean", "date", "timestamp"]
    return {name: statistics.median(times) for name, times in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--quoted-newlines", action="store_true", help="in one row of six")
    options = parser.parse_args()
    spark = get_session()
    with tempfile.TemporaryDirectory() as directory:
        time_readers(spark, Path(directory), 1, 1, options.quoted_newlines)
        medians = time_readers(spark, Path(directory), options.megabytes, options.repeats, options.quoted_newlines)
    for name, seconds in medians.items():
        print(f"{name:12} {seconds:6.1f} s")
    print(f"lakeprep is {medians['inferSchema'] / medians['lakeprep']:.1f}x as fast")


if __name__ == "__main__":
    main()
