"""Sail: a Spark Connect server that runs in this process, without Java."""

import atexit
import math
import os
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import get_args

from packaging.version import Version

from lakeprep.core.paths import strip_file_scheme
from lakeprep.engine import local_files
from lakeprep.engine.base import ENGINE_CLASSES, Engine, Feature
from lakeprep.engine.delta_snapshot import DeltaSnapshot
from lakeprep.engine.partitioned_parquet import read_partitioned
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame, SparkSession
from lakeprep.errors import RecipeError

_DEFAULT_ENVIRONMENT = {
    "RUST_LOG": "error",
    "SAIL_EXECUTION__BATCH_SIZE": "32768",
    "SAIL_PARQUET__COMPRESSION": "snappy",
    "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(10**8),  # a notebook may idle for days
}


class SailEngine(Engine):
    name = "Sail"
    unsupported_features = frozenset(get_args(Feature.__value__))
    is_local_mode = True
    heap_bytes = math.inf

    def escape_path(self, path: str) -> str:
        return Path(strip_file_scheme(path)).as_uri()  # Sail expands globs in every path except a URI

    def list_files(self, *patterns: str) -> list[str] | None:
        listings = [listing for listing in map(local_files.list_files, patterns) if listing is not None]
        return list(chain(*listings)) if listings else None

    def find_large_file(self, paths: list[str], max_bytes: int) -> str | None:
        return next((path for path in paths if os.path.getsize(strip_file_scheme(path)) > max_bytes), None)

    def read_text_lines(self, paths: list[str], max_lines: int | None = None) -> Stream:
        return local_files.read_lines(self.spark, paths, max_lines)

    def read_whole_files(self, paths: list[str]) -> Stream:
        return Stream.from_tasks(self.spark, [partial(local_files.read_whole_file, path) for path in paths])

    def read_delta(self, snapshot: DeltaSnapshot) -> DataFrame:
        """Sail's own Delta reader fails on a path with a space."""
        if not snapshot.has_plain_files:
            description = "on a table with deletion vectors or column mapping"
            self.require_feature("delta_connector", snapshot.path, description)
        return read_partitioned(self.spark, snapshot.partition_values, snapshot.schema)

    def write_parquet(self, dataframe: DataFrame, directory: str) -> None:
        dataframe.write.parquet(self.escape_path(directory))


def start_sail() -> SparkSession:
    """Return this process's Sail session, and start it if there is none."""
    for running_session in ENGINE_CLASSES:
        return running_session
    if not find_spec("pysail") or not find_spec("pyspark"):
        raise RecipeError("The Sail engine needs pysail and pyspark. Run: pip install 'lakeprep[sail]'")
    for name, value in _DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    _require_pyspark_for_sail()
    from pysail.spark import SparkConnectServer
    from pyspark import sql

    if sql.SparkSession.getActiveSession():  # pyspark builds its columns for one kind of session at a time
        raise RecipeError("Sail cannot start while another Spark session is active. Start it in a separate process.")
    server = SparkConnectServer("127.0.0.1")
    server.start()
    atexit.register(server.stop)
    _, port = server.listening_address or ("", 0)
    spark = sql.SparkSession.Builder().remote(f"sc://127.0.0.1:{port}").getOrCreate()
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    ENGINE_CLASSES[spark] = SailEngine
    return spark


def _require_pyspark_for_sail() -> None:
    from pyspark import __version__ as spark_version

    sail_version = version("pysail")
    if Version(sail_version) < Version("0.8") and Version(spark_version).release >= (4, 3):
        raise RecipeError(
            f"Sail {sail_version} runs with pyspark 4.0 to 4.2, but pyspark is {spark_version}. "
            "Install a matching pair with: pip install 'lakeprep[sail]'"
        )
