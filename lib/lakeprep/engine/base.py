"""The interface to the query engine. `Engine` is Spark, classic or Connect; `engine.sail` subclasses it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Literal
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from lakeprep.core.paths import escape_glob
from lakeprep.engine.delta_snapshot import DeltaSnapshot
from lakeprep.engine.sql import quote_name
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame, SparkSession, StructType
from lakeprep.errors import RecipeError

type Feature = Literal[
    "catalog",  # tables, queries and JDBC
    "delta_connector",  # the engine's own Delta reader and writer
    "hadoop_codecs",
    "jvm_rows",  # rows are in a JVM, so converting them to Arrow is expensive
    "nested_columns",
    "orc",
    "parquet_inference",  # merges the files' schemas, and infers partition columns
    "range_partitioning",
    "remote_files",
]
WHOLE_FILE_OFFSET = -1  # as `start`: `data` is the whole file instead of one line
_DEFAULT_HEAP_BYTES = 1 << 30
_UNIT_SHIFTS = {"k": 10, "m": 20, "": 20, "g": 30, "t": 40}
# Staged files are always read in full, so their statistics would skip nothing.
_NO_STATISTICS = {"parquet.column.statistics.enabled": "false", "parquet.size.statistics.enabled": "false"}
_HADOOP_SETTINGS: WeakKeyDictionary[SparkSession, dict[str, str]] = WeakKeyDictionary()


class UnsupportedFeatureError(RecipeError):
    """The recipe needs a feature that the selected engine lacks."""


@dataclass(frozen=True)
class Engine:
    spark: SparkSession

    name: ClassVar[str] = "Spark"
    unsupported_features: ClassVar[frozenset[Feature]] = frozenset()

    @property
    def is_connect(self) -> bool:
        return "connect" in type(self.spark).__module__

    @property
    def is_local_mode(self) -> bool:
        """Whether the executors share this process's disk."""
        return not self.is_connect and self.get_setting("spark.master").partition("[")[0] == "local"

    @property
    def heap_bytes(self) -> float:
        """The smaller heap of the driver and the executors."""
        roles = ["driver"] if self.is_local_mode else ["driver", "executor"]
        sizes = (re.fullmatch(r"(\d+)([kmgt]?)b?", self.get_setting(f"spark.{x}.memory").lower()) for x in roles)
        return min(int(size[1]) << _UNIT_SHIFTS[size[2]] if size else _DEFAULT_HEAP_BYTES for size in sizes)

    def has_feature(self, feature: Feature) -> bool:
        return feature not in self.unsupported_features

    def require_feature(self, feature: Feature, config_path: str, description: str) -> None:
        if not self.has_feature(feature):
            raise UnsupportedFeatureError(f"{config_path}: {self.name} cannot run {description}. Use --engine spark.")

    def escape_path(self, path: str) -> str:
        """Return `path` in a form that the engine does not expand as a glob."""
        return escape_glob(path)

    def list_files(self, *patterns: str) -> list[str] | None:
        """Return the files at or below Hadoop globs, formatted as in `_metadata`. None if nothing matches."""
        from pyspark.errors import AnalysisException

        try:  # Spark logs a stack trace for one missing path, but not for two.
            listing = self.spark.read.load([*patterns, patterns[0]], "binaryFile", recursiveFileLookup=True)
            return sorted({re.sub(r"^(\w+):///", r"\1:/", unquote(uri)) for uri in listing.inputFiles()})
        except AnalysisException as error:
            if "PATH_NOT_FOUND" in str(error):
                return None
            raise

    def find_large_file(self, paths: list[str], max_bytes: int) -> str | None:
        contents = self.spark.read.load(list(map(escape_glob, paths)), "binaryFile")
        return next((row.path for row in contents.where(f"length > {max_bytes}").select("path").take(1)), None)

    def read_text_lines(self, paths: list[str], max_lines: int | None = None) -> Stream:
        """Return batches of `file`, `start` and `is_last` (of the file split), and `data` (one line)."""
        # Splitting only at line feeds preserves carriage returns inside quoted fields.
        lines = self.spark.read.text(list(map(escape_glob, paths)), lineSep="\n").selectExpr(
            "_metadata.file_path AS file",
            "_metadata.file_block_start AS start",
            "_metadata.file_block_start + _metadata.file_block_length >= _metadata.file_size AS is_last",
            "binary(value) AS data",
        )
        # With one partition, the scan stops at the limit and starts no further task.
        return Stream.from_dataframe(lines.coalesce(1).limit(max_lines) if max_lines else lines)

    def read_whole_files(self, paths: list[str]) -> Stream:
        """Return the columns of `read_text_lines`, with one row for each file."""
        contents = self.spark.read.load(list(map(escape_glob, paths)), "binaryFile")
        columns = ["_metadata.file_path AS file", f"{WHOLE_FILE_OFFSET}L AS start", "true AS is_last"]
        return Stream.from_dataframe(contents.selectExpr(*columns, "content AS data"))

    def read_parquet(self, paths: Iterable[str], schema: StructType) -> DataFrame:
        return self.spark.read.schema(schema).parquet(*map(self.escape_path, paths))

    def read_delta(self, snapshot: DeltaSnapshot) -> DataFrame:
        """Read the data files as Parquet where possible: Spark takes many seconds to open its first Delta log."""
        if snapshot.parquet_blocker:
            return self.spark.read.format("delta").option("versionAsOf", snapshot.version).load(snapshot.path)
        options = {"basePath": snapshot.path} if snapshot.partition_columns else {}
        paths = list(map(escape_glob, snapshot.partition_values))
        dataframe = self.spark.read.load(paths, "parquet", snapshot.schema, **options)
        # Spark puts partition columns last.
        return dataframe.selectExpr(*map(quote_name, snapshot.schema.names)) if options else dataframe

    def write_parquet(self, dataframe: DataFrame, directory: str) -> None:
        dataframe.write.options(**_NO_STATISTICS).parquet(directory)

    @contextmanager
    def name_jobs(self, name: str) -> Iterator[None]:
        """Label jobs in Spark's UI: by a tag over Spark Connect, otherwise by a job description."""
        with ExitStack() as exit_stack:
            if self.is_connect:
                self.spark.addTag(name)
                exit_stack.callback(self.spark.removeTag, name)
            else:
                context: Any = self.spark.sparkContext
                exit_stack.callback(context.setJobDescription, context.getLocalProperty("spark.job.description"))
                context.setJobDescription(name)
            yield

    def get_setting(self, name: str) -> str:
        with suppress(Exception):  # some platforms forbid reading their settings
            return str(self.spark.conf.get(name, ""))
        return ""

    def get_hadoop_setting(self, name: str) -> str:
        """SET also consults Hadoop's XML files, which `spark.conf` does not. It is slow, so its results are kept."""
        results = _HADOOP_SETTINGS.setdefault(self.spark, {})
        if name not in results:
            results[name] = ""
            with suppress(Exception):
                results[name] = self.spark.sql(f"SET `{name}`").collect()[0]["value"].removeprefix("<undefined>")
        return self.get_setting(name) or self.get_setting(f"spark.hadoop.{name}") or results[name]


ENGINE_CLASSES: WeakKeyDictionary[SparkSession, type[Engine]] = WeakKeyDictionary()  # default: Engine


def get_engine(spark: SparkSession) -> Engine:
    return ENGINE_CLASSES.get(spark, Engine)(spark)
