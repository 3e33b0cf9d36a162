"""Converts JSON records to text columns, so that CSV's type inference applies."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.core.masks import count_true
from lakeprep.core.values import strip_text
from lakeprep.errors import DataError
from lakeprep.sources.text.names import match_names, normalize_name
from lakeprep.sources.text.plan import ParsePlan, RawBatch

_MAX_KEYS = 5_000
_LONG_INTEGRAL_FLOAT_END = re.compile(r"\.(?<=\d{16}\.)0+\b")
_DOCUMENT_SEPARATOR = re.compile(r"[\s,]*")


def parse_json_lines(batches: Iterator[pa.Array], plan: ParsePlan) -> Iterator[RawBatch]:
    for lines in batches:
        records, malformed = [], []
        for line in lines.to_pylist():
            if (record := _parse_record(line)) is not None:
                records.append(record)
            elif line.strip():
                malformed.append(line)
        if malformed:
            yield RawBatch(len(malformed), reason="the line is not a JSON object", raw=malformed)
        columns: dict[str, pa.Array] = {}
        _add_columns(columns, records, "", plan)
        keys_by_normalized = {normalize_name(name): name for name in reversed(columns)}
        names = match_names(list(keys_by_normalized.values()), chain(plan.options.expected_names, plan.column_formats))
        merged: dict[str, pa.Array] = {}
        renamed = dict(zip(keys_by_normalized, names, strict=True))
        for key, text in columns.items():  # a key's letter case may differ between records
            name = renamed[normalize_name(key)]
            if name in merged and count_true(pc.and_(merged[name].is_valid(), text.is_valid())):
                raise DataError(f'a record has several keys that equal "{key}" except for letter case. Rename one.')
            merged[name] = pc.coalesce(merged[name], text) if name in merged else text
        yield RawBatch(len(records), merged)


def is_document(lines: list[bytes], is_json_format: bool) -> bool:
    """Whether a file that starts with these lines is one JSON document, and not a record on each line."""
    nonblank = [line.strip() for line in lines if line.strip()]
    if not nonblank:
        return False
    if nonblank[0].startswith(b"[") or nonblank[0] == b"{":
        return True
    return is_json_format and (len(nonblank) == 1 or not nonblank[0].endswith(b"}"))


def split_document(text: str) -> Iterator[bytes]:
    """Yield the records of an array, of an object that wraps one array, or of concatenated objects."""
    documents, end = [], 0
    decoder = json.JSONDecoder(strict=False, parse_float=_get_float_parser(text))
    while (start := _DOCUMENT_SEPARATOR.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise DataError(f"this is not JSON: {error}. Correct the file, or set format.") from None
        documents.append(document)
    if len(documents) == 1 and isinstance(documents[0], dict):
        arrays = [x for x in documents[0].values() if isinstance(x, list) and x and isinstance(x[0], dict)]
        documents = arrays if len(arrays) == 1 else _transpose_columns(documents[0]) or documents
    for document in documents:
        for record in document if isinstance(document, list) else [document]:
            yield json.dumps(record).encode()


def _transpose_columns(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the records of pandas' default JSON layout, {column: {row number: value}}, or [] for other layouts."""
    columns = list(document.values())
    if not columns or not all(isinstance(x, dict) and x.keys() == columns[0].keys() for x in columns):
        return []
    if not all(label.isdigit() for label in columns[0]):
        return []
    return [{name: values[label] for name, values in document.items()} for label in columns[0]]


def _get_float_parser(text: str) -> Callable[[str], Any] | None:
    """Return a parser that keeps long ids exported as floats exact, or None for json's faster default."""
    return _parse_float if _LONG_INTEGRAL_FLOAT_END.search(text) else None


def _parse_float(literal: str) -> int | float:
    return int(literal.partition(".")[0]) if _LONG_INTEGRAL_FLOAT_END.search(literal) else float(literal)


def _parse_record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line.rstrip(", \r"), parse_float=_get_float_parser(line))
    except ValueError:
        return None
    return record if isinstance(record, dict) else None


def _add_columns(columns: dict[str, pa.Array], records: list[dict[str, Any]], prefix: str, plan: ParsePlan) -> None:
    """A nested object gives columns named parent.child. An array stays JSON text."""
    for key in dict.fromkeys(chain.from_iterable(records)):
        if len(columns) >= _MAX_KEYS:
            raise DataError(
                f"the records have more than {_MAX_KEYS:,} different keys. If an object's keys are data, "
                "declare it as text in types."
            )
        name, values = prefix + strip_text(key), [record.get(key) for record in records]
        value_types = set(map(type, values)) - {type(None)}
        if dict in value_types and name not in plan.options.types:
            _add_columns(columns, [x if type(x) is dict else {} for x in values], f"{name}.", plan)
            values, value_types = [None if type(x) is dict else x for x in values], value_types - {dict}
            if not value_types:
                continue
        if not value_types <= {str}:
            values = [_format_value(value, plan) for value in values]
        try:
            columns[name] = pa.array(values, pa.string())
        except UnicodeEncodeError:  # a lone surrogate, which truncated text may end with
            columns[name] = pa.array([x and x.encode(errors="replace") for x in values], pa.string())


def _format_value(value: Any, plan: ParsePlan) -> str | None:
    if value is None or type(value) is str:
        return value
    if type(value) is int:
        return str(value)
    if type(value) is float:
        return repr(value).replace(".", plan.options.decimal or ".")
    return json.dumps(value, ensure_ascii=False)
