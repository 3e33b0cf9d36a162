"""Unions several sources by column name."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

from lakeprep.columns import DATETIME, NUMERIC, RAW_VALUE_COLUMN, REJECT_REASON_COLUMN, SQL_TYPES, convert_spark_type
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.dataframes import get_user_columns
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError, format_list, require_columns
from lakeprep.recipe.sources import READ_OPTIONS, Source
from lakeprep.sources.reader_types import ReadRequest, ReadResult
from lakeprep.sources.readers.typed import build_lossless_cast_sql
from lakeprep.sources.row_sql import add_computed_columns
from lakeprep.sources.time_zone import evaluate_in_time_zone


def build_part_request(request: ReadRequest, index: int, part: Source, earlier: list[ReadResult]) -> ReadRequest:
    """A part inherits the read options that it does not set, and the letter case of the `earlier` parts."""
    stack = request.source
    inherited = {x: getattr(stack, x) for x in READ_OPTIONS & stack.model_fields_set - part.model_fields_set}
    source = part.model_copy(update=inherited | {"types": stack.types | part.types})
    referenced = request.referenced_columns.union(*(result.column_formats for result in earlier))
    previous = {name: x for name, x in request.previous_formats.items() if name not in part.compute}
    path = f"{request.config_path}.stack[{index}]"
    return replace(request, config_path=path, source=source, referenced_columns=referenced, previous_formats=previous)


def apply_part_options(request: ReadRequest, part: ReadResult) -> ReadResult:
    """Apply the part's `compute` and `columns`, which align it with the other parts."""
    source, dataframe = request.source, part.dataframe
    if source.compute:
        apply_sql = partial(add_computed_columns, dataframe, source.compute, f"{request.config_path}.compute")
        dataframe = evaluate_in_time_zone(request.context, request.time_zone, apply_sql)
    require_columns(f"{request.config_path}.columns", source.columns or [], get_user_columns(dataframe))
    spark_types = dict(dataframe.dtypes)
    computed = {name: ColumnFormat(type=convert_spark_type(spark_types[name])) for name in source.compute}
    formats = part.column_formats | computed
    selected = {name: formats[name] for name in source.columns or formats}
    return replace(part, dataframe=dataframe, column_formats=selected)


def stack_parts(
    request: ReadRequest, parts: list[ReadResult], version: dict[str, Any], labels: list[str]
) -> ReadResult:
    """`labels` name the parts in error messages."""
    names = dict.fromkeys(name for part in parts for name in part.column_formats)
    by_label = [(label, part.column_formats) for label, part in zip(labels, parts, strict=True)]
    formats = {
        name: _merge_formats(request, name, {label: x[name] for label, x in by_label if name in x}) for name in names
    }
    null_types = {name: SQL_TYPES.get(column_format.type, "void") for name, column_format in formats.items()}
    for part in parts:  # a wider type would round a decimal, and change a float's hash
        for name, spark_type in part.dataframe.dtypes:
            if spark_type.startswith(("decimal", "float")) and null_types.get(name) == "double":
                null_types[name] = spark_type
    dataframes = [_align_part(part, formats, null_types) for part in parts]
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if incomplete := [name for name in names if not all(name in part.column_formats for part in parts)]:
        notes.append(f"some parts lack {format_list(incomplete)}, so those values are missing.")
    return ReadResult(reduce(lambda left, right: left.union(right), dataframes), formats, version, notes)


def _merge_formats(request: ReadRequest, name: str, formats: dict[str, ColumnFormat]) -> ColumnFormat:
    """`formats` maps each part's label to its format of column `name`."""
    if len({x.date_order for x in formats.values()} - {None}) > 1:  # the next run infers it per part
        formats = {label: x.model_copy(update={"date_order": None}) for label, x in formats.items()}
    by_type = {x.type: x for x in reversed(formats.values()) if not x.empty}
    if len(by_type) <= 1:
        return next(iter((by_type or formats).values()))
    if name in request.identifiers and by_type.keys() <= NUMERIC | {"text"}:  # a double would round integers
        return by_type.get("text") or ColumnFormat(type="text", from_numbers=True)
    if by_type.keys() in (NUMERIC, DATETIME):
        return by_type.get("number") or by_type["timestamp"]
    conflicts = (f"{type_} in {next(label for label, x in formats.items() if x.type == type_)}" for type_ in by_type)
    raise DataError(
        f'{request.config_path}: "{name}" is {" and ".join(sorted(conflicts))}. '
        f"Choose one type for all, such as types: {{{name}: text}}."
    )


def _align_part(part: ReadResult, formats: dict[str, ColumnFormat], null_types: dict[str, str]) -> DataFrame:
    """Select the columns in `formats`. Absent ones are typed nulls: Sail takes a union's types from its first part."""
    spark_types, expressions = dict(part.dataframe.dtypes), []
    for name, merged_format in formats.items():
        if name not in spark_types:
            sql: str | None = "NULL" if null_types[name] == "void" else f"CAST(NULL AS {null_types[name]})"
        elif part.column_formats[name].empty and not merged_format.empty:
            sql = f"CAST(NULL AS {SQL_TYPES.get(merged_format.type, 'void')})"
        else:
            sql = build_lossless_cast_sql(quote_name(name), spark_types[name], merged_format.type)
        expressions.append(f"{sql} AS {quote_name(name)}")
    return part.dataframe.selectExpr(*expressions, REJECT_REASON_COLUMN, RAW_VALUE_COLUMN)
