"""File operations on a local disk or in object storage, without Spark."""

import json
import os
import re
import uuid
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from lakeprep.errors import RecipeError

_OBJECT_STORES = ("s3", "gcs")
_URI = re.compile(r"(?P<origin>\w+://[^/]*)(?P<path>.*)", re.DOTALL)


def normalize_uri(path: str) -> str:
    """Convert a Hadoop-style path to the form that pyarrow and delta-rs accept."""
    for pattern, prefix in ((r"^s3[an]://", "s3://"), (r"^dbfs:/(?=Volumes/)|^file:/+", "/"), (r"^dbfs:", "/dbfs")):
        path = re.sub(pattern, prefix, path)
    return path


def is_local_path(path: str) -> bool:
    """Whether Python can write here as to a local disk, and delta-rs reads the path as Hadoop does."""
    is_databricks = path.startswith(("/dbfs/", "/Volumes/")) or "DATABRICKS_RUNTIME_VERSION" in os.environ
    return path.startswith("/") and not is_databricks and not re.search(r"[%#?\\\[\]|]", path)


def _resolve_filesystem(path: str) -> tuple[fs.FileSystem, str]:
    """Return the file system and its path. As in Hadoop, all after the URI authority is literal, including # and %."""
    if not (match := _URI.fullmatch(normalize_uri(path))):
        return fs.LocalFileSystem(), normalize_uri(path)
    try:
        environment = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
        filesystem, root = _connect_filesystem(match["origin"], environment)
    except OSError as error:
        if "Unable to load lib" not in str(error):
            raise
        raise RecipeError(
            f"{path}: the driver's Python reaches HDFS through libhdfs, which did not load ({error}). Set "
            "HADOOP_HOME or ARROW_LIBHDFS_DIR, and CLASSPATH to the output of `hadoop classpath --glob`."
        ) from None
    return filesystem, root.rstrip("/") + match["path"]


@lru_cache(maxsize=16)
def _connect_filesystem(origin: str, environment: tuple[tuple[str, str], ...]) -> tuple[fs.FileSystem, str]:
    """A new client costs requests for its region and credentials. `environment` is only part of the cache key."""
    return fs.FileSystem.from_uri(origin)


def to_delta_rs_uri(path: str) -> str:
    match = _URI.fullmatch(normalize_uri(path))
    return match["origin"] + quote(match["path"]) if match else normalize_uri(path)


def open_for_reading(path: str) -> pa.NativeFile:
    filesystem, fs_path = _resolve_filesystem(path)
    return filesystem.open_input_file(fs_path)


def path_exists(path: str) -> bool:
    filesystem, fs_path = _resolve_filesystem(path)
    return bool(filesystem.get_file_info(fs_path).type != fs.FileType.NotFound)


def is_file(path: str) -> bool:
    filesystem, fs_path = _resolve_filesystem(path)
    return bool(filesystem.get_file_info(fs_path).is_file)


def list_directory(path: str) -> list[str]:
    filesystem, fs_path = _resolve_filesystem(path)
    return [entry.base_name for entry in filesystem.get_file_info(fs.FileSelector(fs_path, allow_not_found=True))]


def list_tree(directory: str) -> list[str]:
    """Return the relative paths of all files below `directory`."""
    filesystem, fs_path = _resolve_filesystem(directory)
    entries = filesystem.get_file_info(fs.FileSelector(fs_path, allow_not_found=True, recursive=True))
    return [entry.path[len(fs_path) :].lstrip("/") for entry in entries if entry.is_file]


def read_bytes(path: str) -> bytes:
    filesystem, fs_path = _resolve_filesystem(path)
    with filesystem.open_input_stream(fs_path, compression=None) as stream:
        return bytes(stream.read())


def open_for_writing(path: str) -> pa.NativeFile:
    filesystem, fs_path = _resolve_filesystem(path)
    # Creating directories in an object store would need permissions above the output's prefix.
    if filesystem.type_name not in _OBJECT_STORES:
        filesystem.create_dir(fs_path.rpartition("/")[0])
    return filesystem.open_output_stream(fs_path, compression=None)


def write_file(path: str, content: str | bytes) -> None:
    """Replace a file atomically."""
    filesystem, fs_path = _resolve_filesystem(path)
    suffix = "" if filesystem.type_name in _OBJECT_STORES else f".{uuid.uuid4().hex}.tmp"
    with open_for_writing(path + suffix) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)
    if suffix:
        filesystem.move(fs_path + suffix, fs_path)


def delete_path(path: str) -> None:
    filesystem, fs_path = _resolve_filesystem(path)
    with suppress(FileNotFoundError):
        (filesystem.delete_file if is_file(path) else filesystem.delete_dir)(fs_path)


def replace_directory(directory: str, contents: dict[str, Any]) -> None:
    """Replace the files in `directory`. Content other than text or bytes is written as JSON."""
    for name in set(list_directory(directory)) - set(contents):
        delete_path(f"{directory}/{name}")
    for name, content in contents.items():
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2, ensure_ascii=False)
        write_file(f"{directory}/{name}", content)
