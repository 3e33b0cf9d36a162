"""Rejects data files that belong to a Delta, Iceberg or Hudi table, because they include deleted rows."""

import re
from collections.abc import Iterable
from itertools import batched

from lakeprep.core.paths import escape_glob, is_inside
from lakeprep.errors import DataError

_METADATA_GLOBS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
_METADATA_PATH = re.compile(
    r"(.*?)/(?:(?P<Delta>_delta_log)/|(?P<Hudi>\.hoodie)/|(?P<Iceberg>metadata)/[^/]*\.metadata\.json$)"
)
_DIRECTORIES_PER_PATTERN = 20


def build_metadata_globs(paths: list[str], root: str) -> list[str]:
    """Return globs for table metadata in the directories from `root` down to `paths`.

    Each also matches one of `paths`, because Spark lists many globs at once only if none is empty.
    """
    # The listing may format the scheme differently, so `root` is identified by its depth.
    scheme = re.match(r"\w+:/+", paths[0])
    root_depth = (scheme[0] if scheme else "/").count("/") + re.sub(r"^(\w+:)?/+", "", root).count("/")
    directories = {directory for path in paths for directory in _iterate_directories(path, root_depth)}
    if not directories:
        return []
    prefix = min(directories, key=len)
    while not all(is_inside(directory, prefix) for directory in directories):
        prefix = prefix.rpartition("/")[0]

    def escape_relative_path(path: str) -> str:
        return re.sub("[,:]", "?", escape_glob(path[len(prefix) + 1 :]))

    return [
        f"{escape_glob(prefix)}/{{{','.join([escape_relative_path(paths[0]), *alternatives])}}}"
        for alternatives in (
            [escape_relative_path(f"{directory}/") + glob for directory in batch for glob in _METADATA_GLOBS.values()]
            for batch in batched(sorted(directories), _DIRECTORIES_PER_PATTERN)
        )
    ]


def _iterate_directories(path: str, root_depth: int) -> Iterable[str]:
    """Yield the ancestors of `path` up to the root, and beyond while the last is a partition or Iceberg's `data`."""
    name = "="
    while (path.count("/") > root_depth or "=" in name or name == "data") and _has_parent(path):
        path = path.rpartition("/")[0]
        name = path.rpartition("/")[2]
        yield path


def _has_parent(path: str) -> bool:
    return not re.fullmatch(r"(\w+:/)?/?[^/]*", path)


def reject_table_files(config_path: str, paths: list[str]) -> None:
    """Raise DataError if any of `paths` is table metadata."""
    if match := next(filter(None, map(_METADATA_PATH.match, paths)), None):
        table = match[1].removeprefix("file:")
        remedy = (
            "Give that path alone, and choose rows with where. List several tables under stack."
            if match.lastgroup == "Delta"
            else "Register it in a catalog, and give its name as table."
        )
        raise DataError(
            f"{config_path}: {table} is a table in {match.lastgroup} format. Its files, read without its "
            f"log, would include deleted and replaced rows. {remedy}"
        )
