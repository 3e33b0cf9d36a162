"""Parses text files with formats inferred from a sample, and repeats the pass until the formats converge."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import zip_longest

from lakeprep.core.values import ColumnFormat
from lakeprep.errors import DataError, format_list
from lakeprep.sources.text.inference import Inference, describe_text_columns, get_type_label
from lakeprep.sources.text.names import get_file_name, normalize_name, reject_reserved_names
from lakeprep.sources.text.parse_errors import check_parse_errors
from lakeprep.sources.text.plan import SAMPLE_LINES, ParsePlan, ParseStatistics
from lakeprep.sources.text.type_counts import LabelCounts

_MAX_PASSES = 10


@dataclass
class ParseResult:
    plan: ParsePlan
    column_formats: dict[str, ColumnFormat]
    notes: list[str]


def read_text(
    plan: ParsePlan, run_pass: Callable[[ParsePlan], ParseStatistics], sample_only: bool = False
) -> ParseResult:
    """Call `run_pass` until the plan converges. Unless `sample_only`, the last pass produces the rows."""
    options = plan.options
    label_counts: dict[str, LabelCounts] = {}  # the input to each column's format inference
    text_identifiers: dict[str, ColumnFormat] = {}  # the identifiers that only text keeps distinct
    for _ in range(_MAX_PASSES):
        statistics = run_pass(plan)
        if (updated_plan := _update_framing(plan, statistics)) != plan:
            plan = updated_plan  # records were split incorrectly, so the label counts are invalid
            continue
        if statistics.error_message:
            raise DataError(f"{options.config_path}: {statistics.error_message}")
        layout = plan.layout or statistics.layout
        has_semicolons = bool(layout and layout.dialect.delimiter == ";")
        changed = _update_counts(label_counts, plan, statistics)
        inference = Inference(options, label_counts, has_semicolons, plan.is_sample)
        formats = plan.column_formats | {name: inference.infer_column_format(name) for name in changed}
        for name, by_mark in statistics.notations.items():
            if column_format := inference.infer_identifier_format(name, formats.get(name), by_mark):
                formats[name] = column_format
                text_identifiers |= {name: column_format} if column_format.type == "text" else {}
        formats |= text_identifiers
        has_converged = not plan.is_sample and formats == plan.column_formats
        plan = replace(plan, column_formats=formats, layout=layout, is_sample=False)
        if has_converged or sample_only:
            is_complete = has_converged or statistics.row_count < SAMPLE_LINES // 2
            return _build_result(plan, statistics, inference, is_complete)
    raise DataError(
        f"{options.config_path}: record boundaries and types did not converge in {_MAX_PASSES} passes. "
        "Set delimiter, quote and types."
    )


def _update_framing(plan: ParsePlan, statistics: ParseStatistics) -> ParsePlan:
    """Return `plan` updated with the unsplittable files, layouts and split-spanning records in `statistics`."""
    if statistics.whole_files:
        return replace(plan, whole_files=plan.whole_files | statistics.whole_files)
    if plan.is_sample or statistics.error_message:
        return plan
    if statistics.layouts:
        return replace(plan, layouts=plan.layouts | statistics.layouts)
    carried_lines, unclosed = {}, []
    boundaries = sorted(statistics.boundaries, key=lambda boundary: (boundary.file, boundary.start))
    for boundary, following in zip_longest(boundaries, boundaries[1:]):
        if boundary.tail and following and following.file == boundary.file:
            carried_lines[boundary.file, following.start] = boundary.tail
        elif boundary.tail:
            line = plan.options.private_columns.redact_line(boundary.tail[0][:80])
            unclosed.append(f'{get_file_name(boundary.file)}: the quote in "{line}" is not closed')
    if unclosed and carried_lines == plan.carried_lines:
        raise DataError(f'{plan.options.config_path}: {unclosed[0]}. Correct it, or set quote: "" if it is text.')
    return replace(plan, carried_lines=carried_lines)


def _update_counts(label_counts: dict[str, LabelCounts], plan: ParsePlan, statistics: ParseStatistics) -> list[str]:
    """Update `label_counts` from `statistics`, and return the columns whose format must be inferred again."""
    changed = []
    names = {normalize_name(name): name for name in plan.column_formats}
    for name, counts in statistics.label_counts.items():
        if names.setdefault(normalize_name(name), name) != name:
            continue  # a new column whose letter case differs between files; the next pass matches them
        changed.append(name)
        label_counts[name] = counts
        if (column_format := plan.column_formats.get(name)) and statistics.valid_counts[name]:
            counts.add_label(get_type_label(column_format), statistics.valid_counts[name], "")
    return changed


def _build_result(plan: ParsePlan, statistics: ParseStatistics, inference: Inference, is_complete: bool) -> ParseResult:
    options, path, previous = plan.options, plan.options.config_path, plan.options.previous_formats
    reject_reserved_names(path, plan.column_formats)
    if not plan.column_formats and not statistics.reasons.total:
        raise DataError(f"{path}: the files are empty. Check the job that writes them.")
    ambiguous = [name for name, column_format in plan.column_formats.items() if column_format is None]
    errors = [f"{path}: {message}" for name in ambiguous if (message := inference.describe_ambiguity(name))]
    if errors and is_complete:
        raise DataError("\n".join(errors))
    formats = {name: x or inference.get_fallback_format(name) for name, x in plan.column_formats.items()}
    check_parse_errors(
        path, statistics.reasons, statistics.row_count, options.max_misfits, previous, formats, options.private_columns
    )
    inferred_text = {
        name: inference.redact_counts(name)
        for name, column_format in formats.items()
        if column_format.type == "text" and name not in options.types and name not in previous
    }
    notes = [*statistics.notes, *describe_text_columns(inferred_text)]
    if len(formats) == 1 and options.format == "csv" and not options.delimiter and not previous:
        notes.append(f"found only the column {format_list(formats)}. If there are more, set delimiter.")
    if statistics.absent_columns:
        notes.append(f"some files lack {format_list(sorted(statistics.absent_columns))}, so those values are missing.")
    return ParseResult(replace(plan, column_formats=dict(formats)), formats, notes)
