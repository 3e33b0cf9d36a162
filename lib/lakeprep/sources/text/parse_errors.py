"""Records each row's parse error, and raises DataError if the errors exceed `max_misfits`."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import Type
from lakeprep.core.privacy import PrivateColumns
from lakeprep.core.values import ColumnFormat
from lakeprep.errors import DataError
from lakeprep.sources.text.type_counts import LabelCounts

_TYPE_DESCRIPTIONS: dict[Type, str] = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "date": "a date",
    "timestamp": "a date and time",
}
_MIN_ALLOWED_ERRORS = 3
_MAX_REPORTED_REASONS = 8


def format_parse_reason(name: str, column_format: ColumnFormat) -> str:
    expected = _TYPE_DESCRIPTIONS.get(column_format.type, column_format.type)
    return f'"{name}" is not {"a time of day" if column_format.time_of_day else expected}'


class RowErrors:
    """The reject reason and the raw text of each row in a batch. A row keeps its first reason."""

    def __init__(self, row_count: int) -> None:
        self.reasons = self.details = pa.nulls(row_count, pa.string())

    def add_errors(self, is_invalid: pa.Array, reason: str, text: pa.Array) -> None:
        self.reasons = pc.coalesce(self.reasons, pc.if_else(is_invalid, reason, None))
        self.details = pc.coalesce(self.details, pc.if_else(is_invalid, text, None))


def check_parse_errors(
    config_path: str,
    reasons: LabelCounts,
    row_count: int,
    max_misfits: float,
    previous_formats: Mapping[str, ColumnFormat],
    formats: Mapping[str, ColumnFormat],
    private: PrivateColumns,
) -> None:
    # In a small file one invalid row exceeds any reasonable fraction, so a few are always allowed.
    max_error_count = max(max_misfits * row_count, min(_MIN_ALLOWED_ERRORS, row_count // 5)) if max_misfits else 0
    if reasons.total <= max_error_count:
        return
    previous_reasons = {format_parse_reason(name, column_format) for name, column_format in previous_formats.items()}
    columns = {format_parse_reason(name, column_format): name for name, column_format in formats.items()}
    summary = f"{reasons.total:,} of {row_count:,} rows cannot be read, and max_misfits is {max_misfits:g}."
    lines = [f"{config_path}: {summary}"]
    for reason in sorted(reasons.by_label, key=reasons.get_count, reverse=True)[:_MAX_REPORTED_REASONS]:
        count, example = reasons.get_count(reason), reasons.get_example(reason)
        example = private.redact_value(columns[reason], example) if reason in columns else private.redact_line(example)
        lines.append(
            f'  {reason} in {count:,} {"row" if count == 1 else "rows"}, such as "{example}".'
            + (" The column keeps the type that it had before." if reason in previous_reasons else "")
        )
    remedy = "Correct the data, list words that mean missing in null_values, set the column's type in types"
    if not reasons.by_label.keys() <= columns.keys() | previous_reasons:
        remedy += ", check delimiter, quote and skip_rows"
    raise DataError("\n".join([*lines, f"{remedy}, or raise max_misfits to reject such rows."]))
