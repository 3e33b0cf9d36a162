"""Parses a split of a delimited file into batches of text columns."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.core.masks import count_true
from lakeprep.core.values import normalize_nulls
from lakeprep.sources.text.dialect import find_dialect
from lakeprep.sources.text.layout import Layout, find_layout, format_row_preview, get_default_name, is_totals_row
from lakeprep.sources.text.names import match_names
from lakeprep.sources.text.plan import FileSplit, ParsePlan, ParseStatistics, RawBatch, SplitBoundary
from lakeprep.sources.text.records import Dialect

_HEAD_LINES = 1_000
_COMMENT = r"^#([ #\r]|$)"
_TOTALS_SEARCH_ROWS = 20  # rows at the end of a file, blank ones included, that are searched for a totals row


def parse_delimited(
    split: FileSplit, batches: Iterator[pa.Array], plan: ParsePlan, statistics: ParseStatistics
) -> Iterator[RawBatch]:
    layout = assumed_layout = plan.layouts.get(split.file, plan.layout)
    if split.start == 0:
        head = _read_head(batches, plan.options.skip_rows or 0)
        head = head if plan.options.skip_rows is not None else _skip_comments(head, split, statistics)
        dialect = _choose_dialect(head[:_HEAD_LINES].to_pylist(), plan)
        layout, batches = None, chain([head], batches)
    elif layout:
        dialect = layout.dialect
    else:
        return  # the file's first split reports the layout, and the pass is repeated
    tail = pa.array(plan.carried_lines.get((split.file, split.start), []), pa.string())
    for lines, is_final in _flag_last_batch(batches):
        is_end = is_final and split.is_last
        lines = dialect.unescape_quotes(lines)
        records, unclosed, tail = dialect.assemble_records(pa.concat_arrays([tail, lines]) if tail else lines, is_end)
        if unclosed:
            yield RawBatch(len(unclosed), reason="a quote is not closed", raw=unclosed)
        while layout is None and records:
            layout, data_start, notes = find_layout(records, dialect, plan.options)
            records = records[data_start:]
            for note in notes:
                statistics.add_note(split.file, note)
        if layout:
            records = _drop_totals_row(records, dialect, split, statistics) if is_end else records
            yield from _parse_records(records, layout, plan, statistics)
    if split.start == 0 and layout:
        statistics.layout = None if plan.layout else statistics.layout or layout
        if not split.is_last and layout != assumed_layout:
            statistics.layouts[split.file] = layout
    if split.start or not split.is_last:
        statistics.boundaries.append(SplitBoundary(file=split.file, start=split.start, tail=tail.to_pylist()))


def _read_head(batches: Iterator[pa.Array], skip_rows: int) -> pa.Array:
    """Return at least `_HEAD_LINES` lines after `skip_rows`, if the file has them, at any batch size."""
    head = pa.array([], pa.string())
    for lines in batches:
        head = pa.concat_arrays([head, lines])
        if len(head) >= skip_rows + _HEAD_LINES:
            break
    return head[skip_rows:]


def _skip_comments(head: pa.Array, split: FileSplit, statistics: ParseStatistics) -> pa.Array:
    """Skip a long leading comment block, which defeats layout detection. Keep its last line: it may be the header."""
    line_count = pc.index(pc.match_substring_regex(head, _COMMENT), False).as_py() - 1
    if line_count < 3:
        return head
    statistics.add_note(split.file, f"skipped {line_count} lines of comments above the table.")
    return head[line_count:]


def _choose_dialect(lines: list[str], plan: ParsePlan) -> Dialect:
    """Reuse the plan's dialect if the header matches, to avoid sniffing each of thousands of files."""
    layout, is_plain = plan.layout, lines and not any("\\" in line for line in lines)
    if layout and is_plain and len(layout.header) > 1 and tuple(layout.dialect.split_fields(lines[0])) == layout.header:
        return layout.dialect
    return find_dialect(lines, plan.options)


def _flag_last_batch(batches: Iterator[pa.Array]) -> Iterator[tuple[pa.Array, bool]]:
    """Yield `(lines, is_last)`. A short batch joins the previous one, so the last includes any totals row."""
    pending = pa.array([], pa.string())
    for lines in batches:
        if pending and len(lines) >= _TOTALS_SEARCH_ROWS:
            yield pending, False
            pending = lines
        else:
            pending = pa.concat_arrays([pending, lines])
    yield pending, True


def _drop_totals_row(records: pa.Array, dialect: Dialect, split: FileSplit, statistics: ParseStatistics) -> pa.Array:
    for index in reversed(range(len(records))[-_TOTALS_SEARCH_ROWS:]):
        row = dialect.split_fields(records[index].as_py())
        if is_totals_row(row):
            statistics.add_note(split.file, f'skipped the totals line ("{format_row_preview(row)}").')
            return pa.concat_arrays([records[:index], records[index + 1 :]])
        if sum(map(bool, row)) > 1:
            break
    return records


def _parse_records(
    records: pa.Array, layout: Layout, plan: ParsePlan, statistics: ParseStatistics
) -> Iterator[RawBatch]:
    field_count = len(layout.names)
    columns, irregular = layout.dialect.parse_columns(records, field_count)
    min_field_count = max((index + 1 for index, name in enumerate(layout.names) if name), default=field_count)
    repaired, malformed = [], []
    for record in irregular:
        row = layout.dialect.split_fields(record)
        if len(row) >= min_field_count and not any(row[field_count:]):  # differs only in trailing empty fields
            repaired.append((row + [""] * field_count)[:field_count])
        elif any(row):
            malformed.append(record)
    if malformed:
        yield RawBatch(len(malformed), reason="the number of fields is wrong", raw=malformed)
    if repaired:
        added = [pa.array(cells, pa.string()) for cells in zip(*repaired, strict=True)]
        columns = [pa.concat_arrays(pair) for pair in zip(columns, added, strict=True)]
    for cells in ([""] * field_count, layout.header):
        columns = _drop_matching_rows(columns, list(cells))
    names = [name or get_default_name(index) for index, name in enumerate(layout.names)]
    names = match_names(names, chain(plan.options.expected_names, plan.column_formats))
    statistics.absent_columns |= plan.column_formats.keys() - set(names) - plan.options.partition_columns
    candidates = zip(names, layout.names, columns, strict=True)
    kept = {name: text for name, header, text in candidates if header or normalize_nulls(text).null_count < len(text)}
    yield RawBatch(len(columns[0]), kept)


def _drop_matching_rows(columns: list[pa.Array], cells: list[str]) -> list[pa.Array]:
    """Drop the rows that equal `cells`: blank rows or repeated headers. One column usually rules them out."""
    matches = []
    for column, cell in zip(columns, cells, strict=False):
        matches.append(pc.equal(pc.utf8_trim(column, " \t\ufeff\N{NO-BREAK SPACE}"), cell))
        if not count_true(matches[-1]):
            return columns
    if len(matches) == 1 and cells[0]:
        return columns  # in a single-column file, a value may equal the header
    keep = pc.invert(reduce(pc.and_, matches)) if matches else None
    return [column.filter(keep) for column in columns] if keep else columns
