"""Time dedupe with uniform keys, one key in a third of the rows, and a third null keys.

python benchmarks/hot_keys.py [ROWS]
"""

import sys
import tempfile
import time
from typing import Any

from lakeprep import read_recipe
from lakeprep.execution.context import create_context
from lakeprep.pipeline.integration.input_table import build_input_table
from lakeprep.pipeline.integration.source_set import read_sources
from lakeprep.session import get_session

KEYS = {"even": "id DIV 10", "hot": "IF(id % 3 = 0, 0, id DIV 10)", "missing": "IF(id % 3 = 0, NULL, id DIV 10)"}
JOBS: dict[str, dict[str, Any]] = {
    "dedupe": {"key": "who", "dedupe": {"order_by": "at"}},
}


def time_job(row_count: int, key_sql: str, job: dict[str, Any]) -> float:
    spark = get_session()
    with tempfile.TemporaryDirectory() as directory:
        timestamp_sql = "timestamp_seconds(1700000000 + pmod(xxhash64(id), 31536000)) AS at"
        rows = spark.range(row_count).selectExpr(f"{key_sql} AS who", timestamp_sql, "id % 97 AS amount")
        rows.write.parquet(f"{directory}/rows")
        sources = {"base": f"{directory}/rows"}
        recipe = read_recipe({"sources": sources, "output": f"{directory}/out", **job})
        start = time.perf_counter()
        dataframe = build_input_table(read_sources(create_context(spark, f"{directory}/scratch"), recipe)).dataframe
        dataframe.write.format("noop").mode("overwrite").save()
        return time.perf_counter() - start


if __name__ == "__main__":
    row_count = int(sys.argv[1]) if sys.argv[1:] else 500_000
    print(f"| job | {' | '.join(KEYS)} |\n|---|--:|--:|--:|")
    for name, options in JOBS.items():
        time_job(row_count // 10, KEYS["even"], options)  # JVM warm-up
        cells = " | ".join(f"{time_job(row_count, key_sql, options):.1f} s" for key_sql in KEYS.values())
        print(f"| {name} | {cells} |", flush=True)
