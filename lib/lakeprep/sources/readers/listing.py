"""Lists a source's files and infers their format. The engine lists them, so any file system works."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath

from lakeprep.core.files import list_directory
from lakeprep.core.paths import escape_glob
from lakeprep.engine.base import Engine
from lakeprep.engine.direct_io import find_path_blocker
from lakeprep.errors import DataError, RecipeError, format_list
from lakeprep.recipe.sources import Format
from lakeprep.sources.reader_types import ReadRequest
from lakeprep.sources.readers.table_markers import build_metadata_globs, reject_table_files
from lakeprep.sources.text.names import get_file_name, parse_partition_values

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    ".json": "json",
    ".orc": "orc",
}
_COMPRESSIONS = (".gz", ".bz2", ".deflate", ".lz4", ".snappy", ".xz", ".zst", ".zip")


@dataclass(frozen=True)
class SourceFile:
    path: str
    root: str  # the directory in the recipe; name=value directories below it are partition columns
    is_explicit: bool  # whether the recipe names this file itself

    @property
    def partition_values(self) -> dict[str, str]:
        root_values = parse_partition_values(self.root + "/")
        return {name: value for name, value in parse_partition_values(self.path).items() if name not in root_values}


def is_delta_table(engine: Engine, path: str) -> bool:
    log_directory = f"{path.rstrip('/')}/_delta_log"
    with suppress(OSError):  # Spark's listing is slower, and logs a warning
        if not find_path_blocker(engine, path) and list_directory(log_directory):
            return True
    return engine.list_files(escape_glob(log_directory)) is not None


def list_files(request: ReadRequest) -> tuple[Format, list[SourceFile], list[str]]:
    """Return the format, the files in that format, and notes on skipped files."""
    files_by_path = {file.path: file for path in request.source.path or [] for file in _list_path(request, path)}
    formats = {path: _infer_format(path) for path in files_by_path}
    detected = set(filter(None, formats.values()))
    if (detected | {request.source.format}) & {"parquet", "orc"}:
        _require_plain_files(request, [file for file in files_by_path.values() if not file.is_explicit])
    if not request.source.format and len(detected) > 1:
        raise RecipeError(
            f"{request.config_path}: the files are of several formats, {format_list(sorted(detected))}. "
            "Set format to choose one, or list each under stack."
        )
    format_ = request.source.format or next(iter(detected), "csv")
    # A directory may contain other files, such as a README. Spark's part files may have no extension.
    files = list(files_by_path.values())
    if format_ in detected:
        files = [file for file in files if file.is_explicit or formats[file.path] == format_]
    skipped = sorted(files_by_path.keys() - {file.path for file in files})
    notes = [f"skipped {format_list(map(get_file_name, skipped))}: not {format_} files."] if skipped else []
    return format_, files, notes


def _require_plain_files(request: ReadRequest, files: list[SourceFile]) -> None:
    for root, members in groupby(files, lambda file: file.root):
        if patterns := build_metadata_globs([file.path for file in members], root):
            reject_table_files(request.config_path, request.engine.list_files(*patterns) or [])


def _infer_format(path: str) -> Format | None:
    name = PurePosixPath(path.lower())
    return _FORMATS.get(PurePosixPath(name.stem).suffix if name.suffix in _COMPRESSIONS else name.suffix)


def _list_path(request: ReadRequest, path: str) -> list[SourceFile]:
    path = path.rstrip("/")
    # Brackets are more often part of a name than a pattern, so they are matched literally first.
    only_wildcards = re.sub(r"[\[\]{}]", r"\\\g<0>", path)
    for pattern in dict.fromkeys([escape_glob(path), only_wildcards, path]):
        if (paths := request.engine.list_files(pattern)) is not None:
            break
    else:
        raise DataError(f"{request.config_path}: {path} does not exist or matches no file. Correct path.")
    paths = [file_path for file_path in paths if not get_file_name(file_path).startswith("~$")]  # Excel's lock files
    if not paths:
        raise DataError(
            f"{request.config_path}: there are no files to read at {path}. "
            'Spark ignores empty files and names that start with "_" or ".".'
        )
    root = path if pattern == escape_glob(path) else re.split(r"/[^/]*(?<!\\)[*?\[{]", pattern)[0].replace("\\", "")
    return [SourceFile(file_path, root, get_file_name(file_path) == get_file_name(path)) for file_path in paths]
