"""The Spark session: the caller's, the cluster's, or a tuned local one."""

import os
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from importlib.util import find_spec

from lakeprep.engine.local_jvm import (
    JIT_OPTIONS,
    build_class_path_settings,
    build_java_options,
    require_compatible_versions,
)
from lakeprep.engine.sail import start_sail
from lakeprep.engine.types import SparkSession
from lakeprep.errors import LakeprepError, RecipeError

_DELTA_CONFIG = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
# These apply to any cluster, so conf/spark-defaults.conf repeats them.
DEFAULT_SPARK_CONFIG = {
    "spark.sql.maxConcurrentOutputFileWriters": "8",  # no sort before a partitioned write
    "spark.sql.codegen.hugeMethodLimit": "8000",  # the JVM never compiles a longer method
    "spark.databricks.delta.snapshotPartitions": "4",  # tasks for each read of a Delta log; the default is 50
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "64",  # tasks that list files; the default is 10,000
}


def get_session(
    remote: str | None = None,
    settings: dict[str, str] | None = None,
    verbose: bool = False,
    background_imports: Sequence[str] = (),
) -> SparkSession:
    if not find_spec("pyspark"):
        raise RecipeError("The Spark engine needs pyspark, which is not installed. Run: pip install 'lakeprep[spark]'")
    _ignore_pandas_version_warning()
    from pyspark.sql import SparkSession

    builder, settings = SparkSession.Builder(), settings or {}
    if remote:
        return builder.remote(remote).config(map=dict(settings)).getOrCreate()
    if active_session := SparkSession.getActiveSession():
        return active_session
    if os.environ.keys() & {"SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION"}:
        return builder.getOrCreate()
    defaults = _DELTA_CONFIG | DEFAULT_SPARK_CONFIG
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        _import_in_background(background_imports)
        return builder.config(map={**_build_submit_settings(defaults), **settings}).getOrCreate()
    require_compatible_versions()
    _import_in_background(background_imports)
    with _set_environment_defaults(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable):
        # Archiving classes delays the JVM's exit by seconds, and a verbose JVM would keep the output pipe open.
        local_settings = _build_local_settings(can_archive_classes=not verbose and not settings)
        class_path = build_class_path_settings(settings)
        builder = builder.config(map={**defaults, **local_settings, **settings, **class_path})
        try:
            with nullcontext() if verbose else _suppress_child_output():
                spark = builder.getOrCreate()
        except Exception as error:
            raise LakeprepError(f"Spark did not start: {error} Run with --verbose to see its log.") from None
    if background_imports:
        threading.Thread(target=_start_workers, args=[spark], daemon=True).start()
    return spark


def _ignore_pandas_version_warning() -> None:
    """pyspark warns about its own pandas conversions. lakeprep exchanges only Arrow data with it."""
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)


def _start_workers(spark: SparkSession) -> None:
    """Start the Python workers while the first queries are planned, which uses only one core."""
    with suppress(Exception):  # the first real job reports the error
        spark.range(1, numPartitions=1).mapInArrow(lambda batches: batches, "id long").collect()


def sail(background_imports: Sequence[str] = ()) -> SparkSession:
    """Return a session on Sail, which runs in this process without Java. It becomes the active session."""
    _ignore_pandas_version_warning()
    spark = start_sail()
    _import_in_background(background_imports)
    return spark


def _import_in_background(modules: Sequence[str]) -> None:
    """Call after importing pyspark: concurrent imports of it can return a partly initialized module."""
    threading.Thread(target=list, args=[map(import_module, modules)]).start()


def _build_submit_settings(defaults: dict[str, str]) -> dict[str, str]:
    """Return the `defaults` and cluster tuning that spark-submit, which has already started the JVM, did not set."""
    from pyspark import SparkConf, SparkContext

    # Connects to the JVM without creating a context, after which Spark would ignore spark.sql.extensions.
    SparkContext._ensure_initialized()
    submitted = SparkConf()
    settings = defaults | {"spark.executor.extraJavaOptions": JIT_OPTIONS}
    # Spark still makes a task for each core. Dynamic allocation needs more tasks, to request more executors.
    if submitted.get("spark.dynamicAllocation.enabled", "false").lower() != "true":
        settings["spark.sql.files.maxPartitionBytes"] = "1g"
    return {name: value for name, value in settings.items() if not submitted.contains(name)}


def _build_local_settings(can_archive_classes: bool) -> dict[str, str]:
    core_count = os.cpu_count() or 1
    is_same_python = os.environ["PYSPARK_PYTHON"] == sys.executable  # another may lack an unzipped pyspark
    return {
        "spark.python.daemon.module": "lakeprep.engine.daemon" if is_same_python else "pyspark.daemon",
        "spark.app.name": "lakeprep",
        "spark.master": "local[*]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.driver.extraJavaOptions": build_java_options(can_archive_classes),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(max(32, 2 * core_count)),  # Spark merges small ones, but splits none
        # With a byte limit, Spark measures a batch after every row: a quarter of the JVM's time.
        "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
        "spark.sql.execution.arrow.maxRecordsPerBatch": "16384",
        "spark.sql.files.maxPartitionBytes": "1g",
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "10000",  # a job to list files is slower
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(core_count),  # VACUUM's tasks; else 10,000
        "spark.databricks.delta.snapshotPartitions": "1",
    }


@contextmanager
def _set_environment_defaults(**defaults: str) -> Iterator[None]:
    added_variables = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added_variables)
    try:
        yield
    finally:
        for name in added_variables:
            del os.environ[name]


@contextmanager
def _suppress_child_output() -> Iterator[None]:
    """The JVM inherits this process's output, and pyspark has no option to change that."""
    sys.stdout.flush()
    saved_descriptors = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with open(os.devnull, "w") as null_device:
        for descriptor in saved_descriptors:
            os.dup2(null_device.fileno(), descriptor)
    try:
        yield
    finally:
        for descriptor, duplicate in saved_descriptors.items():
            os.dup2(duplicate, descriptor)
            os.close(duplicate)
