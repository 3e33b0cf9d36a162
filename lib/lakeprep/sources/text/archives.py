"""Extracts lines from files that cannot be split, such as archives, workbooks and UTF-16 text."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from datetime import datetime, time
from functools import partial
from itertools import batched, chain, islice
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from lakeprep.engine.local_files import LINES_PER_BATCH
from lakeprep.errors import DataError, format_list, suggest_name
from lakeprep.sources.text.json_records import is_document, split_document
from lakeprep.sources.text.names import get_file_name
from lakeprep.sources.text.options import TextOptions
from lakeprep.sources.text.plan import FileSplit, ParseStatistics

CORRUPT_FILE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, UnicodeError)
_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_NON_CSV_SUFFIXES = (".json", ".jsonl", ".ndjson", ".xlsx", ".xls")
_TABLE_SUFFIXES = (".csv", ".tsv", *_NON_CSV_SUFFIXES)


def unpack_file(file: str, content: bytes, options: TextOptions, statistics: ParseStatistics) -> Iterator[FileSplit]:
    for name, stream in _open_members(file, content, statistics):
        if options.format == "csv" and name != file and name.lower().endswith(_NON_CSV_SUFFIXES):
            raise DataError(f"the archive contains {get_file_name(name)}. Set format to json or excel.")
        if options.format == "excel":
            lines = _read_sheet_lines(name, stream.read(), options, statistics)
        else:
            lines = _read_text_lines(io.BufferedReader(stream), options)
        yield FileSplit(name, (pa.array(batch, pa.binary()) for batch in batched(lines, LINES_PER_BATCH)))


def _open_members(file: str, content: bytes, statistics: ParseStatistics) -> Iterator[tuple[str, Any]]:
    suffix, stream = PurePosixPath(file).suffix.lower(), io.BytesIO(content)
    if suffix != ".zip":
        yield file, _OPENERS[suffix](stream) if suffix in _OPENERS else stream
        return
    archive = zipfile.ZipFile(stream)
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise DataError("the archive is password-protected. Extract it first.")
    names = [x for x in archive.namelist() if not x.endswith("/") and not PurePosixPath(x).name.startswith(".")]
    tables = [name for name in names if name.lower().endswith(_TABLE_SUFFIXES)] or names
    if skipped := [name for name in names if name not in tables]:
        statistics.add_note(file, f"skipped {format_list(skipped)}.")
    for name in tables:
        yield f"{file}/{name}", archive.open(name)


def _read_text_lines(stream: io.BufferedReader, options: TextOptions) -> Iterator[bytes]:
    """Return the lines in UTF-8."""
    text = io.TextIOWrapper(stream, options.encoding or "utf-8", newline="")
    lines = (line.removesuffix("\n").encode() for line in text)
    head = list(islice(lines, 10))
    head[:1] = [line.removeprefix(b"\xef\xbb\xbf") for line in head[:1]]
    if options.is_json and is_document(head, options.format == "json"):
        return split_document(b"\n".join(chain(head, lines)).decode())
    return chain(head, lines)


def _read_sheet_lines(file: str, content: bytes, options: TextOptions, statistics: ParseStatistics) -> Iterator[bytes]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError as error:
        raise DataError(f"this is not a workbook that can be read ({error}). Set format.") from None
    load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if options.sheet is None:
        visible = [other.name for other in workbook.sheets_metadata if other.visible == SheetVisibleEnum.Visible]
        sheets = sorted(map(load_sheet, visible), key=lambda sheet: -sheet.height * sheet.width)
        sheet = sheets[0]
        if candidates := [other.name for other in sheets[1:] if _is_table_candidate(other, sheet)]:
            raise DataError(
                f"each of the sheets {format_list([sheet.name, *candidates], 20)} may contain a part of the table. "
                "Set sheet to choose one, or list them under stack, each with this path and its sheet."
            )
        if skipped := [other.name for other in sheets[1:] if other.height]:
            note = f'read the largest sheet, "{sheet.name}". Set sheet to read {format_list(skipped)}.'
            statistics.add_note(file, note)
    elif options.sheet in workbook.sheet_names:
        sheet = load_sheet(options.sheet)
    else:
        raise DataError(f'there is no sheet "{options.sheet}". {suggest_name(options.sheet, workbook.sheet_names)}')
    for row in sheet.to_python(skip_empty_area=options.skip_rows is None):
        line = io.StringIO()
        csv.writer(line).writerow([_format_cell(cell, options) for cell in row])
        yield from line.getvalue().removesuffix("\r\n").encode().split(b"\n")


def _is_table_candidate(sheet: Any, largest: Any) -> bool:
    """Whether `sheet` has the largest sheet's width or header, or at least half its cells."""

    def read_first_rows(worksheet: Any) -> set[frozenset[str]]:
        rows = ({str(cell).strip().lower() for cell in row} - {""} for row in worksheet.to_python(nrows=10))
        return {frozenset(row) for row in rows if len(row) > 1}

    if not sheet.height:
        return False
    is_similar = sheet.width == largest.width or 2 * sheet.height * sheet.width >= largest.height * largest.width
    return is_similar or bool(read_first_rows(sheet) & read_first_rows(largest))


def _format_cell(cell: Any, options: TextOptions) -> str:
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 2**53:  # a workbook has no integers
            return str(int(cell))
        return repr(cell).replace(".", options.decimal or ".")
    return str(cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell)
