"""Helpers for the tests of `read_source`."""

from lakeprep.columns import RAW_VALUE_COLUMN, REJECT_REASON_COLUMN
from lakeprep.recipe.sources import Source
from lakeprep.sources.read import read_source
from lakeprep.sources.reader_types import ReadRequest


def load_source(context, previous_formats=None, referenced_columns=(), only_previous_columns=False, **source):
    arguments = previous_formats or {}, frozenset(referenced_columns), only_previous_columns
    return read_source(ReadRequest("sources.s", Source(**source), context, *arguments))


def collect_kept_rows(result, *columns):
    """Return the rows that were not rejected, sorted. `columns` are SQL expressions."""
    kept = result.dataframe.where(f"{REJECT_REASON_COLUMN} IS NULL").drop(REJECT_REASON_COLUMN, RAW_VALUE_COLUMN)
    return sorted(map(tuple, kept.selectExpr(*columns or "*").collect()), key=repr)


def collect_rejected_rows(result):
    rejected = result.dataframe.where(f"{REJECT_REASON_COLUMN} IS NOT NULL")
    return sorted(map(tuple, rejected.select(REJECT_REASON_COLUMN, RAW_VALUE_COLUMN).collect()))


def get_column_types(result):
    assert result.dataframe.columns == [*result.column_formats, REJECT_REASON_COLUMN, RAW_VALUE_COLUMN]
    return {name: column_format.type for name, column_format in result.column_formats.items()}
