"""Compares a source's columns with the recipe and with the last published run."""

from dataclasses import replace

from lakeprep.columns import NUMERIC
from lakeprep.core.values import ColumnFormat
from lakeprep.errors import DataError, format_list
from lakeprep.sources.reader_types import ReadRequest
from lakeprep.sources.text.names import match_names


def get_expected_names(request: ReadRequest) -> tuple[str, ...]:
    """Return the names whose letter case the source's columns take, in order of precedence."""
    source = request.source
    recipe_names = [*source.types, *source.key, *(source.columns or []), *sorted(request.referenced_columns)]
    return tuple(map(str, dict.fromkeys([*recipe_names, *request.previous_formats])))


def match_previous_names(request: ReadRequest) -> ReadRequest:
    """The recipe may have changed a name's letter case since the last run."""
    names = match_names(list(request.previous_formats), get_expected_names(request))
    formats = list(request.previous_formats.values())
    if request.only_previous_columns:  # the state was fitted with an empty column's type, so it is fixed
        formats = [x.model_copy(update={"empty": False}) for x in formats]
    return replace(request, previous_formats=dict(zip(names, formats, strict=True)))


def require_unchanged_types(request: ReadRequest, formats: dict[str, ColumnFormat]) -> None:
    errors = []
    for name, column_format in formats.items():
        previous, current = request.previous_formats.get(name), column_format.type
        if previous is None or previous.empty or column_format.empty or name in request.source.types:
            continue
        types = {previous.type, current}
        is_identifier = name in request.identifiers and types <= NUMERIC | {"text"}
        is_retyped_key = types == {"integer", "text"} and name in request.referenced_columns
        if previous.type != current and not (
            types == NUMERIC or is_identifier or previous.from_numbers or is_retyped_key
        ):
            errors.append(
                f'{request.config_path}: "{name}" is {current}, but it was {previous.type} before. Correct the source, '
                f"or set types: {{{name}: {previous.type}}} to convert it or {{{name}: {current}}} to accept it."
            )
    if errors:
        raise DataError("\n".join(errors))


def describe_schema_changes(previous: dict[str, ColumnFormat], formats: dict[str, ColumnFormat]) -> list[str]:
    notes = []
    if previous and (added := [name for name in formats if name not in previous]):
        notes.append(f"new since the last run: {format_list(added, 20)}.")
    if missing := [name for name in previous if name not in formats]:
        notes.append(f"missing since the last run: {format_list(missing, 20)}.")
    for name, current in formats.items():
        if (old := previous.get(name)) and old.type != current.type:
            notes.append(f'"{name}" is now {current.type}; it was {"empty" if old.empty else old.type}.')
    return notes
