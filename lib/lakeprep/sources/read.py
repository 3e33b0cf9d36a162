"""Dispatches a source to the reader for its kind."""

from dataclasses import replace

from lakeprep.errors import DataError, require_columns
from lakeprep.sources.reader_types import ReadRequest, ReadResult
from lakeprep.sources.readers import tables
from lakeprep.sources.readers.columnar import read_columnar
from lakeprep.sources.readers.decimal_categories import convert_decimal_categories
from lakeprep.sources.readers.jdbc import read_jdbc
from lakeprep.sources.readers.listing import is_delta_table, list_files
from lakeprep.sources.readers.schema import describe_schema_changes, match_previous_names
from lakeprep.sources.readers.stack import apply_part_options, build_part_request, stack_parts
from lakeprep.sources.readers.text_files import read_text_files


def read_source(request: ReadRequest) -> ReadResult:
    request = match_previous_names(request)
    result = convert_decimal_categories(request, _open_source(request))
    newly_typed = request.source.types.keys() - request.previous_formats.keys()
    require_columns(f"{request.config_path}.types", newly_typed, result.column_formats)
    notes = [*result.notes, *describe_schema_changes(request.previous_formats, result.column_formats)]
    return replace(result, notes=[f"{request.config_path}: {note}" for note in notes])


def _open_source(request: ReadRequest) -> ReadResult:
    source = request.source
    if source.path:
        return _open_paths(request, source.path)
    if source.table:
        return tables.read_table(request, source.table)
    tables.reject_version(request)
    if source.query:
        return tables.read_query(request, source.query)
    if source.jdbc:
        return read_jdbc(request, source.jdbc)
    if source.stack:
        parts: list[ReadResult] = []
        for index, part in enumerate(source.stack):
            part_request = build_part_request(request, index, part, parts)
            parts.append(apply_part_options(part_request, _open_source(part_request)))
        labels = [f"stack[{index}]" for index in range(len(parts))]
        return stack_parts(request, parts, {"stack": [part.version for part in parts]}, labels)
    return tables.read_dataframe(request, source.dataframe)


def _open_paths(request: ReadRequest, paths: list[str]) -> ReadResult:
    # Checked for any `format`: a Delta table read as plain Parquet would include deleted rows.
    if delta_paths := [path for path in paths if is_delta_table(request.engine, path)]:
        if len(paths) > 1:
            raise DataError(f"{request.config_path}: {delta_paths[0]} is a Delta table. List it under stack.")
        return tables.read_delta_path(request, delta_paths[0])
    format_, files, notes = list_files(request)
    if format_ == "delta":
        raise DataError(f"{request.config_path}: {paths[0]} has no _delta_log, so it is not Delta. Correct format.")
    tables.reject_version(request)
    if format_ == "parquet" or format_ == "orc":
        result = read_columnar(request, format_, files)
    else:
        result = read_text_files(request, format_, files)
    return replace(result, notes=[*notes, *result.notes])
