"""Lists local files and reads their lines as Spark does. Sail supports neither."""

import bz2
import codecs
import glob
import gzip
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.core.paths import strip_file_scheme
from lakeprep.engine.base import WHOLE_FILE_OFFSET
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import SparkSession

LINES_PER_BATCH = 10_000
_SPLIT_BYTES = 64 << 20
_READ_BYTES = 8 << 20
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_BRACE_GROUP = re.compile(r"(?<!\\)\{([^{}]*)\}")


def list_files(pattern: str) -> list[str] | None:
    """Return the files at or below the Hadoop glob `pattern`, or None if nothing matches."""
    matches = [Path(path) for expanded in _expand_braces(strip_file_scheme(pattern)) for path in glob.glob(expanded)]
    paths = {path for match in matches for path in _walk_visible_files(match) if path.stat().st_size}
    return sorted(f"file:{path}" for path in paths) if matches else None


def _expand_braces(pattern: str) -> list[str]:
    if not (match := _BRACE_GROUP.search(pattern)):
        return [re.sub(r"\\(.)", lambda escaped: glob.escape(escaped[1]), pattern)]
    prefix, suffix = pattern[: match.start()], pattern[match.end() :]
    return [expanded for choice in match[1].split(",") for expanded in _expand_braces(prefix + choice + suffix)]


def _walk_visible_files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for child in path.iterdir():
            if not child.name.startswith((".", "_")) or (child.name[0] == "_" and "=" in child.name):
                yield from _walk_visible_files(child)
    elif not path.name.startswith((".", "_")):
        yield path


def read_lines(spark: SparkSession, paths: list[str], max_lines: int | None = None) -> Stream:
    """Return the batches of `Engine.read_text_lines`: all lines, or the first `max_lines`."""
    tasks = []
    for path in paths:
        size = os.path.getsize(strip_file_scheme(path))
        starts = [0] if max_lines or Path(path).suffix in _OPENERS else [*range(0, size, _SPLIT_BYTES)]
        ranges = zip(starts, [*starts[1:], None], strict=True)
        tasks += [partial(_read_split, path, start, end, max_lines) for start, end in ranges]
    return Stream.from_tasks(spark, tasks[:1] if max_lines else tasks)


def read_whole_file(path: str) -> Iterator[pa.RecordBatch]:
    yield _build_batch(path, WHOLE_FILE_OFFSET, True, pa.array([Path(strip_file_scheme(path)).read_bytes()]))


def _read_split(path: str, start: int, end: int | None, max_lines: int | None) -> Iterator[pa.RecordBatch]:
    """Yield the lines that begin in the byte range (`start`, `end`]. The first split includes offset 0."""
    with _OPENERS.get(Path(path).suffix, open)(strip_file_scheme(path), "rb") as stream:
        stream.seek(start)
        bom = b"" if start else codecs.BOM_UTF8
        if start:
            stream.readline()
        while end is None or stream.tell() <= end:
            size = _READ_BYTES if end is None else min(_READ_BYTES, end - stream.tell())
            if not (block := (stream.read(size) + stream.readline()).removeprefix(bom)):
                return
            lines = pc.split_pattern(pa.array([block.removesuffix(b"\n")]), b"\n").flatten()[:max_lines]
            bom = b""
            for offset in range(0, len(lines), LINES_PER_BATCH):
                yield _build_batch(path, start, end is None, lines[offset : offset + LINES_PER_BATCH])
            if max_lines:
                return


def _build_batch(path: str, start: int, is_last: bool, data: pa.Array) -> pa.RecordBatch:
    constants = [pa.repeat(value, len(data)) for value in (quote(path, "/:"), start, is_last)]
    return pa.record_batch([*constants, data], ["file", "start", "is_last", "data"])
