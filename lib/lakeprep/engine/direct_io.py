"""Decides whether pyarrow and delta-rs may access a path in place of Spark and Hadoop.

Each `find_*_blocker` returns None if they may, and otherwise the reason, which the summary shows. The processes use
their own ambient credentials: none is ever passed to a task.
"""

import os
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq

from lakeprep.core import files
from lakeprep.core.paths import strip_file_scheme
from lakeprep.engine.base import Engine
from lakeprep.engine.streams import Batches, Stream, collect_task_results

UNSHARED_DIRECTORY = "the driver cannot see the files that the executors write there"
_S3_PATH = re.compile(r"s3[an]?://(?P<bucket>[\w.-]+)(/[\w=./-]*)?", re.ASCII)
# Only Spark applies these settings, so a write around it could be unencrypted, unreadable or uncoordinated.
_S3A_OPTIONS = ("encryption.algorithm", "server-side-encryption-algorithm", "acl.default")
_EMRFS_SETTINGS = ("fs.s3.enableServerSideEncryption", "fs.s3.cse.enabled", "fs.s3.canned.acl")
_LOG_STORE_SETTINGS = tuple(f"spark.delta.logStore.{name}" for name in ("class", "s3.impl", "s3a.impl", "s3n.impl"))


def find_path_blocker(engine: Engine, path: str) -> str | None:
    """Check `path` and the session's settings, without any I/O."""
    if os.environ.get("LAKEPREP_DIRECT_IO", "").lower() == "false" and engine.has_feature("delta_connector"):
        return "LAKEPREP_DIRECT_IO is false"
    if files.is_local_path(strip_file_scheme(path)):
        return None
    if not engine.has_feature("remote_files"):
        return "it runs only on a local path without any of % # ? \\ [ ] |"
    if "DATABRICKS_RUNTIME_VERSION" in os.environ or engine.get_setting("spark.databricks.clusterUsageTags.clusterId"):
        return "the session is on Databricks"
    if not (match := _S3_PATH.fullmatch(path)):
        return "the path is neither local nor on S3, or has special characters"
    prefixes = (f"fs.s3a.bucket.{match['bucket']}.", "fs.s3a.")
    hadoop_endpoint = next(filter(None, (engine.get_hadoop_setting(f"{x}endpoint") for x in prefixes)), "")
    if _normalize_endpoint(hadoop_endpoint) != _get_python_endpoint():
        return "fs.s3a.endpoint differs from AWS_ENDPOINT_URL"
    names = [*(prefix + option for prefix in prefixes for option in _S3A_OPTIONS), *_EMRFS_SETTINGS]
    values = {x: engine.get_hadoop_setting(x) for x in names} | {x: engine.get_setting(x) for x in _LOG_STORE_SETTINGS}
    return next((f"{name} is set" for name, value in values.items() if value.lower() not in ("", "false")), None)


def find_read_blocker(engine: Engine, parquet_path: str) -> str | None:
    """Check that an executor's Python can read the Parquet file at `parquet_path`."""
    blocker = find_path_blocker(engine, parquet_path.rpartition("/")[0])
    if blocker or is_own_disk_path(engine, parquet_path):
        return blocker
    error = _run_on_executor(engine, partial(_read_footer, parquet_path))
    return error and f"the executors' Python cannot read the files ({error})"


def find_write_blocker(engine: Engine, directory: str) -> str | None:
    """Check that an executor's Python can write below `directory`, and that delta-rs can commit there."""
    if (blocker := find_path_blocker(engine, directory)) or is_own_disk_path(engine, directory):
        return blocker
    probe_directory = f"{directory}/_scratch/probe-{uuid.uuid4().hex}"
    try:
        if error := _run_on_executor(engine, partial(files.write_file, f"{probe_directory}/file", "probe")):
            return f"the executors' Python cannot write there ({error})"
        if not files.is_file(f"{probe_directory}/file"):
            return UNSHARED_DIRECTORY
        uri = files.to_delta_rs_uri(f"{probe_directory}/table")
        error = _capture_error(partial(deltalake.DeltaTable.create, uri, pa.schema({"id": pa.int64()})))
        return error and f"delta-rs cannot commit there ({error})"
    finally:
        with suppress(OSError):  # the next published run deletes it
            files.delete_path(probe_directory)


def format_storage_error(error: Exception) -> str:
    """Return only the type and the AWS error code: the message may contain a credential."""
    return " ".join([type(error).__name__, *re.findall(r"AWS Error ([A-Z_]+)", str(error))[:1]])


def is_own_disk_path(engine: Engine, path: str) -> bool:
    return engine.is_local_mode and strip_file_scheme(path).startswith("/")


def _run_on_executor(engine: Engine, action: Callable[[], object]) -> str | None:
    """Return the error of `action` in one task, if any."""
    driver_endpoint = _get_python_endpoint()

    def run_action(batches: Batches) -> str | None:
        list(batches)  # Spark reuses only a worker that has consumed its input
        return _capture_error(action) if _get_python_endpoint() == driver_endpoint else "another AWS_ENDPOINT_URL"

    return collect_task_results(Stream.from_dataframe(engine.spark.range(0, 1, 1, 1)), run_action)[0]


def _capture_error(action: Callable[[], object]) -> str | None:
    try:
        action()
    except Exception as error:
        return format_storage_error(error)
    return None


def _read_footer(path: str) -> None:
    with files.open_for_reading(path) as stream:
        pq.read_metadata(stream)


def _get_python_endpoint() -> str:
    return _normalize_endpoint(os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", ""))


def _normalize_endpoint(url: str) -> str:
    """Return the host and port, or "" for AWS itself."""
    host = re.sub(r"^\w+://(.*@)?|/.*$", "", url.lower())
    return "" if host.endswith(".amazonaws.com") else host
