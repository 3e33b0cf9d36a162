"""One task of a parsing pass: converts batches of lines to typed rows and `ParseStatistics`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice, pairwise
from operator import itemgetter
from typing import get_args
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import NUMERIC
from lakeprep.core.values import ARROW_TYPES, ColumnFormat, DecimalSeparator, normalize_nulls
from lakeprep.engine.base import WHOLE_FILE_OFFSET
from lakeprep.errors import DataError
from lakeprep.sources.text.archives import CORRUPT_FILE_ERRORS, unpack_file
from lakeprep.sources.text.delimited import parse_delimited
from lakeprep.sources.text.identifiers import find_notations
from lakeprep.sources.text.json_records import is_document, parse_json_lines
from lakeprep.sources.text.names import get_file_name, parse_partition_values
from lakeprep.sources.text.parse_errors import RowErrors, format_parse_reason
from lakeprep.sources.text.plan import SAMPLE_LINES, FileSplit, ParsePlan, ParseStatistics, RawBatch
from lakeprep.sources.text.type_counts import LabelCounts

_MAX_SAMPLE_CELLS = 300_000


def build_output_schema(plan: ParsePlan) -> pa.Schema:
    """The source's columns by index, the reject reason, the raw text, and statistics (in a task's last row)."""
    types = (ARROW_TYPES[x.type if x else "text"] for x in plan.column_formats.values())
    internal_columns = dict.fromkeys(("reason", "detail", "statistics"), pa.string())
    return pa.schema({f"c{index}": type_ for index, type_ in enumerate(types)} | internal_columns)


def parse_batches(plan: ParsePlan, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """`batches` have the columns file (a URI), start, is_last and data."""
    schema, statistics = build_output_schema(plan), ParseStatistics()
    for (uri, start, is_last), slices in groupby(_slice_by_split(batches), itemgetter(0)):
        file, lines = unquote(uri), map(itemgetter(1), slices)
        try:
            for split in _expand_split(FileSplit(file, lines, start, is_last, plan.options.encoding), plan, statistics):
                for batch in _parse_split(split, plan, statistics):
                    yield _convert_batch(batch, plan, schema, statistics)
        # Raised here, an error would be retried by Spark and reach the user inside a stack trace.
        except DataError as error:
            statistics.error_message = statistics.error_message or f"{get_file_name(file)}: {error}"
        except UnicodeDecodeError as error:
            statistics.error_message = statistics.error_message or (
                f"{get_file_name(file)}: this is not {error.encoding} text. "
                "Set encoding, for example to cp1252 for CSV from Excel in Western Europe and the Americas, "
                "cp1250 in Central Europe, or utf-16 for Excel's Unicode Text."
            )
        except CORRUPT_FILE_ERRORS as error:
            if start != WHOLE_FILE_OFFSET:
                raise
            statistics.error_message = f"{get_file_name(file)}: the file is corrupt or misnamed ({error})."
    last_row = [*(pa.nulls(1, field.type) for field in list(schema)[:-1]), pa.array([statistics.model_dump_json()])]
    yield pa.RecordBatch.from_arrays(last_row, schema=schema)


def _slice_by_split(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[tuple[str, int, bool], pa.Array]]:
    """Yield each split's key and lines, slicing `batches` at split boundaries."""
    for batch in batches:
        file, start, is_last, data = batch.columns
        offsets = []
        if batch.num_rows and (file[0], start[0]) != (file[-1], start[-1]):
            differs = pc.or_(pc.not_equal(file[1:], file[:-1]), pc.not_equal(start[1:], start[:-1]))
            offsets = (np.flatnonzero(differs.to_numpy(False)) + 1).tolist()
        for first, end in pairwise([0, *offsets, batch.num_rows] if batch.num_rows else []):
            key = file[first].as_py(), start[first].as_py(), is_last[first].as_py()
            yield key, data[first:end].cast(pa.binary())


def _expand_split(split: FileSplit, plan: ParsePlan, statistics: ParseStatistics) -> Iterator[FileSplit]:
    first = next(split.lines)
    if split.start == WHOLE_FILE_OFFSET:
        yield from unpack_file(split.file, first[0].as_py(), plan.options, statistics)
        return
    if split.start == 0:
        first = pa.concat_arrays([first, *islice(split.lines, 1)]) if len(first) < 10 else first
        head = first[:10].to_pylist()
        ends_lines_with_cr = b"\r" in head[0].rstrip(b"\r")
        is_json_document = plan.options.is_json and is_document(head, plan.options.format == "json")
        if ends_lines_with_cr or is_json_document:
            statistics.whole_files.add(split.file)
            return
        if 3 * head[0].count(0) > len(head[0]):
            raise DataError("this is not text, or is UTF-16. Set format, or encoding: utf-16.")
    split.lines = chain([first], split.lines)
    yield split


def _parse_split(split: FileSplit, plan: ParsePlan, statistics: ParseStatistics) -> Iterator[RawBatch]:
    batches = (_decode_lines(lines, split.encoding or "utf-8") for lines in split.lines)
    if plan.is_sample:
        batches = (lines[:SAMPLE_LINES] for lines in islice(batches, 1))
    partitions = parse_partition_values(split.file)
    is_json = plan.options.is_json
    for batch in parse_json_lines(batches, plan) if is_json else parse_delimited(split, batches, plan, statistics):
        for name, value in partitions.items():
            if name in plan.options.partition_columns and not batch.reason:
                batch.columns.setdefault(name, pa.repeat(value, batch.row_count))
        yield batch


def _decode_lines(lines: pa.Array, encoding: str) -> pa.Array:
    if encoding == "utf-8":
        with suppress(pa.ArrowInvalid):  # Python's error, below, names the encoding
            return lines.cast(pa.string())
    return pa.array([line.decode(encoding) for line in lines.to_pylist()], pa.string())


def _add_notations(statistics: ParseStatistics, name: str, text: pa.Array, column_format: ColumnFormat | None) -> None:
    """Record notations under both decimal marks until the column has a format."""
    for mark in [column_format.decimal] if column_format else get_args(DecimalSeparator):
        statistics.notations.setdefault(name, {}).setdefault(mark, set()).update(find_notations(text, mark))


def _convert_batch(batch: RawBatch, plan: ParsePlan, schema: pa.Schema, statistics: ParseStatistics) -> pa.RecordBatch:
    errors, values = RowErrors(batch.row_count), {}
    if batch.reason:
        errors.add_errors(pa.repeat(True, batch.row_count), batch.reason, pa.array(batch.raw))
    for name, text in batch.columns.items():
        column_format = plan.column_formats.get(name)
        if name in plan.options.identifiers and (column_format is None or column_format.type in NUMERIC):
            _add_notations(statistics, name, normalize_nulls(text, plan.options.null_values), column_format)
        if column_format is None:
            counts = statistics.label_counts.setdefault(name, LabelCounts())
            values[name] = normalize_nulls(text, plan.options.null_values)
            counts.add_values(values[name][: _MAX_SAMPLE_CELLS // len(batch.columns) if plan.is_sample else None])
            continue
        values[name], is_invalid = column_format.read_array(text)
        statistics.valid_counts[name] += batch.row_count - values[name].null_count
        if is_invalid is not None:
            statistics.label_counts.setdefault(name, LabelCounts()).add_values(normalize_nulls(text.filter(is_invalid)))
            if name not in plan.options.unused_columns:
                errors.add_errors(is_invalid, format_parse_reason(name, column_format), text)
    statistics.row_count += batch.row_count
    for reason in errors.reasons.drop_null().unique().to_pylist():
        details = errors.details.filter(pc.equal(errors.reasons, reason))
        statistics.reasons.add_label(reason, len(details), details[0].as_py())
    columns = [
        values[name] if name in values else pa.nulls(batch.row_count, field.type)
        for name, field in zip(plan.column_formats, schema, strict=False)
    ]
    error_columns = [errors.reasons, errors.details, pa.nulls(batch.row_count, pa.string())]
    return pa.RecordBatch.from_arrays([*columns, *error_columns], schema=schema)
