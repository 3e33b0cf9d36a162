"""Locates the table in a delimited file: title rows, header, units row and totals row."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, starmap

import pyarrow as pa

from lakeprep.core.values import strip_text
from lakeprep.errors import DataError
from lakeprep.sources.text.names import normalize_name
from lakeprep.sources.text.options import TextOptions
from lakeprep.sources.text.records import Dialect
from lakeprep.sources.text.type_counts import DATES, NUMBERS, WORDS, classify_value

Row = list[str]
TypedColumns = dict[int, tuple[str, ...]]  # the labels of each numeric or date column, by index

_SAMPLE_ROWS, _MAX_TITLE_ROWS = 100, 30
_VALUE_LABELS = frozenset(NUMBERS + DATES)
_UNIT_PLACEHOLDER = re.compile(r"(?i)[-\N{EN DASH}\N{EM DASH}]+|\[.*\]|\(.*\)|units?")
_TOTAL = re.compile(r"(?i)((grand|overall) )?(totals?|totale|totaal|sum|summe|gesamt|gesamtsumme)\s*:?")


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: tuple[str, ...]  # one for each field; empty where a field has no name
    header: tuple[str, ...]  # as in the file; empty without a header


def find_layout(records: pa.Array, dialect: Dialect, options: TextOptions) -> tuple[Layout | None, int, list[str]]:
    """Return the layout (None for a blank file), the number of records before the data, and notes."""
    rows = [dialect.split_fields(record) for record in records[:_SAMPLE_ROWS].to_pylist()]
    nonblank = [row for row in rows if any(row)]
    if not nonblank:
        return None, len(rows), []
    body = nonblank[min(len(nonblank) // 2, _MAX_TITLE_ROWS) :]
    width = max(Counter(map(len, body)).most_common(), key=lambda item: item[::-1])[0]
    body = [row for row in body if len(row) == width]
    typed = {index: labels for index in range(width) if (labels := _find_dominant_labels([row[index] for row in body]))}
    start = rows.index(nonblank[0]) if options.skip_rows is not None else _find_table_start(rows, body, typed, options)
    first = rows[start]
    has_header = _is_header(first, typed, options) if options.header is None else options.header
    notes = []
    if titles := [row for row in rows[:start] if any(row) and not row[0].startswith("sep=")]:
        line_count_text = "a line" if len(titles) == 1 else f"{len(titles)} lines"
        notes.append(f'skipped {line_count_text} above the table ("{format_row_preview(titles[0])}").')
    if options.names:
        names = options.names
        if not _get_used_width(first) <= len(names) <= max(width, len(first)):
            raise DataError(f"names lists {len(names)} columns, but the rows have {width}. Correct names.")
    elif has_header:
        if len(first) < min(map(_get_used_width, body)):
            raise DataError(f"the header has {len(first)} names, but the rows have {width} fields. Set names.")
        names = [" ".join(strip_text(name).splitlines()) for name in first[: _get_used_width(first)]]
    else:
        names = [get_default_name(index) for index in range(max(map(_get_used_width, [first, *body])))]
        if options.header is None:
            if not options.delimiter and _is_decimal_comma_ambiguous(titles, body, dialect):
                raise DataError(
                    f'"{",".join(first)}" may be one number or two. For one column with decimal commas, '
                    'set delimiter: ";". For two columns, set names.'
                )
            notes.append("found no header, so the columns are column_1 and so on. Set names, or header: true.")
    data_start = start + has_header
    if has_header and data_start < len(rows) - 1 and _is_units_row(rows[data_start], typed):
        notes.append(f'skipped the row of units below the header ("{format_row_preview(rows[data_start])}").')
        data_start += 1
    padded = (*names, *[""] * (width - len(names)))
    return Layout(dialect, padded, tuple(first) if has_header else ()), data_start, notes


def get_default_name(index: int) -> str:
    return f"column_{index + 1}"


def format_row_preview(row: Row) -> str:
    return " ".join(filter(None, row))[:60]


def is_totals_row(row: Row) -> bool:
    """Whether `row` is a label such as Total followed only by numbers."""
    label, *others = [cell for cell in row if cell] or [""]
    is_labeled = len(row) > 1 and bool(_TOTAL.fullmatch(label))
    return is_labeled and all(classify_value(cell) in (*NUMBERS, "null token") for cell in others)


def _is_units_row(row: Row, typed: TypedColumns) -> bool:
    """Whether a row has dashes or units above the numbers and dates, and only placeholders elsewhere."""
    cells = {index: cell for index, cell in enumerate(row) if cell}

    def is_unit(index: int, cell: str) -> bool:
        label = classify_value(cell)
        is_unit_name = index in typed and label in WORDS
        return is_unit_name or (label not in _VALUE_LABELS and bool(_UNIT_PLACEHOLDER.fullmatch(cell)))

    return len(row) > 1 and bool(cells.keys() & typed.keys()) and all(starmap(is_unit, cells.items()))


def _is_decimal_comma_ambiguous(titles: list[Row], body: list[Row], dialect: Dialect) -> bool:
    """Whether a single name precedes lines such as 1,5, which may be one decimal number or two fields."""
    has_one_name = dialect.delimiter == "," and bool(titles) and len(titles[-1]) == 1
    return has_one_name and all(re.fullmatch(r"-?[\d.]+,\d+", ",".join(row)) for row in body)


def _get_used_width(row: Row) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _find_dominant_labels(cells: list[str]) -> tuple[str, ...] | None:
    labels = [classify_value(cell) for cell in cells[:20] if cell]
    word_count = sum(label in WORDS for label in labels)
    return next((group for group in (NUMBERS, DATES) if sum(label in group for label in labels) > word_count), None)


def _find_table_start(rows: list[Row], body: list[Row], typed: TypedColumns, options: TextOptions) -> int:
    """Return the index of the header or, without a header, of the first data row."""
    column_count = sum(any(cells) for cells in zip(*body, strict=True))
    used_width = max(map(_get_used_width, body))
    head = [(index, row) for index, row in enumerate(rows) if any(row)][:_MAX_TITLE_ROWS]
    first_full = next((index for index, row in head if len(row) >= used_width), head[0][0])
    if options.header is False:
        return first_full
    if not typed:
        return next((index for index, row in head if 2 * _count_filled_cells(row) > column_count), first_full)
    # Among the text rows before the data, the header has the most distinct names, since group headings repeat.
    headers = {}
    for index, row in head:
        if 2 * _count_filled_cells(row) <= column_count and (
            len(row) < used_width or not _get_typed_values(row, typed)
        ):
            continue
        if _has_header_labels(row, typed):
            headers[index] = _count_filled_cells(list(dict.fromkeys(row)))
        elif len(row) >= used_width and not _is_above_table(rows, index, typed, has_header=bool(headers)):
            break
    return max(headers, key=headers.__getitem__, default=first_full)


def _count_filled_cells(row: Row) -> int:
    is_after_index = len(row) > 1 and not row[0] and all(row[1:])  # pandas writes an unnamed index
    return sum(map(bool, row)) + is_after_index


def _is_above_table(rows: list[Row], index: int, typed: TypedColumns, has_header: bool) -> bool:
    """Whether row `index` is metadata, such as "Exported:, 2020-01-31", followed by a blank line and a header."""
    if has_header and not rows[index][0].endswith(":"):
        return False
    following = rows[index + 1 : _MAX_TITLE_ROWS]
    return any(not any(row) and _has_header_labels(after, typed) for row, after in pairwise(following))


def _get_typed_values(row: Row, typed: TypedColumns) -> list[str]:
    return [cell for index, cell in enumerate(row) if cell and index in typed and classify_value(cell) in typed[index]]


def _has_header_labels(row: Row, typed: TypedColumns) -> bool:
    """Whether a row has words, consecutive years, or 0, 1, 2, 3 where other rows have numbers and dates."""
    values = _get_typed_values(row, typed)
    start_pattern = r"(19|20)\d\d" if len(values) < 4 else r"(19|20)\d\d|0"
    starts_sequence = len(values) > 1 and re.fullmatch(start_pattern, values[0])
    if starts_sequence and values == [str(int(values[0]) + step) for step in range(len(values))]:
        return True
    cells = [cell for index, cell in enumerate(row) if cell and index in typed and classify_value(cell) != "null token"]
    return bool(cells) and 2 * len(values) <= len(cells)


def _is_header(row: Row, typed: TypedColumns, options: TextOptions) -> bool:
    expected = {normalize_name(name) for name in options.names or options.expected_names}
    match_count = sum(normalize_name(x) in expected and classify_value(x) not in _VALUE_LABELS for x in row if x)
    if 2 * match_count >= len(row):
        return True
    return _has_header_labels(row, typed) if typed else not options.names
