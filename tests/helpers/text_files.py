"""Runs the text parser on in-memory files, split as Spark splits them, without a JVM."""

from dataclasses import dataclass

import pyarrow as pa

from lakeprep.engine.base import WHOLE_FILE_OFFSET
from lakeprep.sources.text.options import TextOptions
from lakeprep.sources.text.parsing import parse_batches
from lakeprep.sources.text.passes import read_text
from lakeprep.sources.text.plan import SAMPLE_LINES, ParsePlan, ParseStatistics

_LINE_SCHEMA = pa.schema({"file": pa.string(), "start": pa.int64(), "is_last": pa.bool_(), "data": pa.binary()})


@dataclass
class ParsedTable:
    rows: list[dict]
    rejected: list[tuple[str, str]]
    column_formats: dict
    notes: list[str]
    pass_count: int

    @property
    def types(self):
        return {name: column_format.type for name, column_format in self.column_formats.items()}

    def get_column(self, name):
        return [row[name] for row in self.rows]


def read_text_files(files, split_bytes=10**9, batch_lines=10_000, is_whole_file=False, **options):
    """`files` is one file's content, or contents by name."""
    files = files if isinstance(files, dict) else {"table.csv": files}
    files = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    tables = []

    def run_pass(plan):
        tasks = [
            task
            for name, content in files.items()
            for task in (
                [[(name, WHOLE_FILE_OFFSET, True, content)]]
                if name in plan.whole_files
                else _split_file(name, content, split_bytes)
            )
        ]
        if plan.is_sample:
            tasks = [[line for task in tasks for line in task][:SAMPLE_LINES]]
        statistics, batches = ParseStatistics(), []
        for task in tasks or [[]]:
            lines = pa.Table.from_pylist(
                [dict(zip(_LINE_SCHEMA.names, line, strict=True)) for line in task], _LINE_SCHEMA
            )
            *rows, last = parse_batches(plan, lines.to_batches(batch_lines))
            statistics.merge_statistics(ParseStatistics.model_validate_json(last["statistics"][0].as_py()))
            batches += [*rows, last[:0]]
        tables.append(None if plan.is_sample else pa.Table.from_batches(batches))
        return statistics

    result = read_text(
        ParsePlan(TextOptions("input", **options), whole_files=frozenset(files if is_whole_file else ())), run_pass
    )
    records = [list(row.values()) for row in tables[-1].to_pylist()]
    return ParsedTable(
        [dict(zip(result.column_formats, row[:-3], strict=True)) for row in records if row[-3] is None],
        [(row[-3], row[-2]) for row in records if row[-3]],
        result.column_formats,
        result.notes,
        sum(table is not None for table in tables),
    )


def _split_file(name, content, split_bytes):
    """As in Hadoop, a line belongs to the split in which the previous line ends."""
    splits, offset = {}, 0
    content = content.removeprefix(b"\xef\xbb\xbf")
    for line in content.removesuffix(b"\n").split(b"\n") if content else []:
        start = max(offset - 1, 0) // split_bytes * split_bytes
        splits.setdefault(start, []).append((name, start, start + split_bytes >= len(content), line))
        offset += len(line) + 1
    return list(splits.values())
