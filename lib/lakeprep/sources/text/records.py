"""Splits lines of delimited text into records and fields. A quoted field may span several lines."""

import csv
import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from lakeprep.core.masks import count_true

_MAX_RECORD_BYTES = 4 * 2**20  # a quote that stays open for more bytes is treated as unclosed


def _join_lines(lines: pa.Array) -> pa.Buffer:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()


def _has_character(lines: pa.Array, character: str) -> bool:
    """Search the joined buffer once, which is much faster than a search per line."""
    return character.encode() in _join_lines(lines).to_pybytes()


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    quote: str = '"'  # empty disables quoting
    escape: str = ""  # a backslash, or empty if quotes inside a quoted field are doubled

    @cached_property
    def _patterns(self) -> dict[str, str]:
        delimiter, quote = (rf"\x{{{ord(character or ' '):x}}}" for character in (self.delimiter, self.quote))
        padding = "" if self.delimiter == " " else " *"
        content = f"(?:[^{quote}]|{quote}{quote})*"
        quoted, unquoted = f"{quote}{content}{quote}", f"[^{delimiter}]*"
        field = f"{padding}(?:{quoted}(?:[^{quote}{delimiter}]{unquoted})?|[^{quote}{delimiter} ]{unquoted})?"
        opening = f"(?:{field}{delimiter})*{padding}{quote}{content}$"
        return {
            "opens": f"^{opening}",
            "stays open": f"^{content}(?:$|{quote}{padding}{delimiter}{opening})",
            "closes": rf"^{content}{quote}{padding}(?:\r?$|{delimiter})",
            "has padding": f"(?:^|{delimiter}) +{quote}",
            "padding": f"{padding}({quoted}{unquoted}{delimiter}?|{unquoted}{delimiter}?)",
            "spaced field": rf"[ \t]*({quoted}|[^ \t\r]+)[ \t\r]*",
            "escaped": rf"\\([{quote}\\])",
            "well formed": rf"^(?:(?:{quoted}|[^{quote}{delimiter}]*)(?:{delimiter}|\r?$))*$",
        }

    def _match_pattern(self, lines: pa.Array, pattern: str) -> pa.Array:
        return pc.match_substring_regex(lines, self._patterns[pattern])

    def unescape_quotes(self, lines: pa.Array) -> pa.Array:
        """Replace backslash-escaped quotes with doubled quotes."""
        if not self.quote or not _has_character(lines, "\\"):
            return lines
        doubled = pc.replace_substring_regex(lines, self._patterns["escaped"], r"\1\1")
        plain = pc.replace_substring(doubled, "\\\\", "\\")
        if self.escape:
            return pc.if_else(pc.match_substring(lines, self.quote), plain, lines)
        # Spark writes \" by default, and the first occurrence may follow the sniffed sample.
        is_repaired = pc.and_not(self._match_pattern(plain, "well formed"), self._match_pattern(lines, "well formed"))
        return pc.if_else(is_repaired, plain, lines)

    def assemble_records(self, lines: pa.Array, is_end: bool) -> tuple[pa.Array, list[str], pa.Array]:
        """Return complete records, lines with an unclosed quote, and the lines of an incomplete last record."""
        if not self.quote or not _has_character(lines, self.quote):
            return self._strip_padding(lines) if self.delimiter == " " else lines, [], lines[:0]
        opens = self._match_pattern(lines, "opens")
        if not count_true(opens):
            return self._strip_padding(lines), [], lines[:0]
        stop_indices = np.flatnonzero(~self._match_pattern(lines, "stays open").to_numpy(False))
        closes = self._match_pattern(lines, "closes").to_numpy(False)
        opening_indices = np.flatnonzero(opens.to_numpy(False))
        starts_record = np.ones(len(lines), bool)
        unclosed, next_start, end = [], 0, len(lines)
        for first, stop in zip(
            opening_indices.tolist(), np.searchsorted(stop_indices, opening_indices, "right").tolist(), strict=True
        ):
            if first < next_start:
                continue
            if stop < len(stop_indices) and closes[stop_indices[stop]]:
                next_start = int(stop_indices[stop]) + 1
                starts_record[first + 1 : next_start] = False
            elif stop < len(stop_indices) or is_end or lines[first:].nbytes > _MAX_RECORD_BYTES:
                unclosed.append(first)
            else:
                end = first
                break
        starts = np.flatnonzero(starts_record[:end])
        groups = pa.ListArray.from_arrays(pa.array(np.append(starts, end), pa.int32()), lines)
        records = pc.binary_join(groups, "\n").filter(pa.array(~np.isin(starts, unclosed)))
        return self._strip_padding(records), [lines[index].as_py() for index in unclosed], lines[end:]

    def _strip_padding(self, records: pa.Array) -> pa.Array:
        """Remove the spaces before fields, because Arrow reads a quote after a space as a literal character."""
        if self.delimiter == " ":  # columns may be aligned with several spaces
            return pc.utf8_trim(pc.replace_substring_regex(records, self._patterns["spaced field"], r"\1 "), " ")
        is_padded = self._match_pattern(records, "has padding")
        if not count_true(is_padded):
            return records
        stripped = pc.replace_substring_regex(records.filter(is_padded), self._patterns["padding"], r"\1")
        return pc.replace_with_mask(records, is_padded, stripped)

    def split_fields(self, record: str) -> list[str]:
        csv.field_size_limit(max(csv.field_size_limit(), len(record)))
        rows = csv.reader(
            io.StringIO(record.replace("\0", ""), newline=""),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
        )
        return [field.strip() for field in next(rows, [])]

    def parse_columns(self, records: pa.Array, field_count: int) -> tuple[list[pa.Array], list[str]]:
        """Return the columns of the records that have `field_count` fields, and the other records."""
        invalid_records = []

        def skip_invalid_row(row: arrow_csv.InvalidRow) -> str:
            invalid_records.append(row.text)
            return "skip"

        text = _join_lines(records)
        if not text.size:
            return [pa.array([], pa.string())] * field_count, []
        names = [str(index) for index in range(field_count)]
        table = arrow_csv.read_csv(
            pa.BufferReader(text),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=text.size + 1),
            arrow_csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self.quote or False,
                newlines_in_values=True,
                invalid_row_handler=skip_invalid_row,
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        return [column.combine_chunks() for column in table.columns], invalid_records
