"""The inputs and outputs of a parsing pass over text files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
from pydantic import BaseModel

from lakeprep.core.values import ColumnFormat
from lakeprep.sources.text.identifiers import Notations
from lakeprep.sources.text.layout import Layout
from lakeprep.sources.text.names import get_file_name
from lakeprep.sources.text.options import TextOptions
from lakeprep.sources.text.type_counts import LabelCounts

SAMPLE_LINES = 5_000
_MAX_NOTES = 10


@dataclass(frozen=True)
class ParsePlan:
    options: TextOptions
    is_sample: bool = True
    column_formats: dict[str, ColumnFormat | None] = field(default_factory=dict)  # None: read as text, count labels
    whole_files: frozenset[str] = frozenset()  # files that cannot be read line by line
    layout: Layout | None = None  # assumed for a split that does not start at offset 0
    layouts: dict[str, Layout] = field(default_factory=dict)  # overrides `layout`, by file
    carried_lines: dict[tuple[str, int], list[str]] = field(default_factory=dict)  # see SplitBoundary


@dataclass
class FileSplit:
    """Consecutive lines of a file, without line feeds."""

    file: str
    lines: Iterator[pa.Array]
    start: int = 0
    is_last: bool = True
    encoding: str | None = None  # UTF-8 by default


@dataclass
class RawBatch:
    """Rows as text. If `reason` is set, they could not be split into columns and `raw` has their text."""

    row_count: int
    columns: dict[str, pa.Array] = field(default_factory=dict)
    reason: str | None = None
    raw: list[str] = field(default_factory=list)


class SplitBoundary(BaseModel):
    """The end of a split in a multi-split file. If it ends inside quotes, `tail` is prepended to the next split."""

    file: str
    start: int
    tail: list[str]


class ParseStatistics(BaseModel):
    row_count: int = 0
    reasons: LabelCounts = LabelCounts()
    valid_counts: Counter[str] = Counter()
    label_counts: dict[str, LabelCounts] = {}  # of invalid values, and of columns without a format yet
    absent_columns: set[str] = set()
    notations: dict[str, dict[str, Notations]] = {}  # of each identifier column, by decimal mark
    whole_files: set[str] = set()
    layout: Layout | None = None
    layouts: dict[str, Layout] = {}
    boundaries: list[SplitBoundary] = []
    notes: list[str] = []
    error_message: str | None = None

    def add_note(self, file: str, message: str) -> None:
        if len(self.notes) < _MAX_NOTES:
            self.notes.append(f"{get_file_name(file)}: {message}")

    def merge_statistics(self, other: ParseStatistics) -> None:
        self.row_count += other.row_count
        self.reasons.merge_counts(other.reasons)
        self.valid_counts.update(other.valid_counts)
        for name, counts in other.label_counts.items():
            self.label_counts.setdefault(name, LabelCounts()).merge_counts(counts)
        self.absent_columns |= other.absent_columns
        for name, by_mark in other.notations.items():
            for mark, notations in by_mark.items():
                self.notations.setdefault(name, {}).setdefault(mark, set()).update(notations)
        self.whole_files |= other.whole_files
        self.layout = self.layout or other.layout
        self.layouts |= other.layouts
        self.boundaries += other.boundaries
        self.notes = (self.notes + other.notes)[:_MAX_NOTES]
        self.error_message = self.error_message or other.error_message
