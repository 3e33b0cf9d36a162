"""Reads a recipe's sources and applies their options."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from lakeprep.columns import convert_spark_type
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.dataframes import IS_KEPT_SQL, get_user_columns
from lakeprep.engine.keys import build_any_missing_sql
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError, require_columns
from lakeprep.execution.context import RunContext
from lakeprep.pipeline.integration.engine_support import (
    require_column_features,
    require_file_features,
    require_source_features,
)
from lakeprep.pipeline.integration.source_transforms import apply_source_options, deduplicate_source
from lakeprep.recipe.column_roles import find_identifiers, find_unused_columns
from lakeprep.recipe.schema import Recipe
from lakeprep.sources.read import read_source
from lakeprep.sources.reader_types import ReadRequest, ReadResult
from lakeprep.stats.columns import MAX_LEVELS
from lakeprep.storage.run_records import SOURCE_TYPES, RunRecord, SourceTypes

# Called with the name and columns of each source, before the recipe refers to them.
ColumnCheck = Callable[[str, Collection[str]], None]


@dataclass
class Sources:
    """Opens each source once, when it is first needed."""

    recipe: Recipe
    context: RunContext
    previous_types: SourceTypes
    check_columns: ColumnCheck | None = None
    read_results: dict[str, ReadResult] = field(default_factory=dict)
    dataframes: dict[str, DataFrame] = field(default_factory=dict)  # with the source options applied
    duplicate_counts: dict[str, int] = field(default_factory=dict)

    def serialize_types(self) -> str:
        types = {name: result.column_formats for name, result in self.read_results.items()}
        return SOURCE_TYPES.dump_json(types, exclude_defaults=True).decode()

    def get_dataframe(self, name: str) -> DataFrame:
        if name not in self.dataframes:
            request = self.build_read_request(name)
            self.read_results[name] = read_source(request)
            if self.check_columns:
                self.check_columns(name, self.read_results[name].column_formats)
            dataframe = apply_source_options(request, self.read_results[name].dataframe)
            require_column_features(request, dataframe)
            result = deduplicate_source(request, dataframe)
            self.dataframes[name], self.duplicate_counts[name] = result.dataframe, result.duplicate_count
        return self.dataframes[name]

    def build_read_request(self, name: str) -> ReadRequest:
        previous_formats, is_base = self.previous_types.get(name, {}), name == self.recipe.base_source
        base = self.read_results.get(self.recipe.base_source)
        base_columns = set(base.column_formats if base else ())
        return ReadRequest(
            f"sources.{name}",
            self.recipe.sources[name],
            self.context,
            previous_formats,
            frozenset(self.recipe.column_names),
            with_row_location=is_base,
            time_zone=self.recipe.timezone,
            private_columns=self.recipe.private_columns,
            identifiers=find_identifiers(self.recipe, name, previous_formats),
            unused=find_unused_columns(self.recipe, name, set() if is_base else base_columns),
        )

    def get_column_formats(self, name: str) -> dict[str, ColumnFormat]:
        formats, computed = self.read_results[name].column_formats, self.recipe.sources[name].compute
        return {column: formats[column] for column in formats if column not in computed}

    def read_lookup_rows(self, name: str, columns: list[str]) -> list[tuple[Any, ...]]:
        """Return `columns` of source `name`, for a step that stores the rows in its fitted state."""
        dataframe = self.get_dataframe(name)
        require_columns(f"sources.{name}", columns, get_user_columns(dataframe))
        is_key_missing = build_any_missing_sql(columns[:1], dict(dataframe.dtypes))
        kept_rows = dataframe.where(f"{IS_KEPT_SQL} AND NOT {is_key_missing}")
        rows = kept_rows.selectExpr(*map(quote_name, columns)).limit(MAX_LEVELS + 1).collect()
        if len(rows) > MAX_LEVELS:
            raise DataError(f'"{name}" has more than {MAX_LEVELS:,} rows. Join it instead.')
        return list(map(tuple, rows))


def infer_column_formats(dataframe: DataFrame, read_formats: dict[str, ColumnFormat]) -> dict[str, ColumnFormat]:
    """Return every user column's format: from `read_formats`, or else from its Spark type."""
    types, names = dict(dataframe.dtypes), get_user_columns(dataframe)
    return {name: read_formats.get(name) or ColumnFormat(type=convert_spark_type(types[name])) for name in names}


def read_sources(
    context: RunContext, recipe: Recipe, previous: RunRecord | None = None, check_columns: ColumnCheck | None = None
) -> Sources:
    """Return the recipe's sources, which keep the column types of the `previous` run."""
    sources = Sources(recipe, context, previous.parsed_source_types if previous else {}, check_columns)
    for name, source in recipe.sources.items():
        require_source_features(context.engine, f"sources.{name}", source)
    for name, source in recipe.sources.items() if context.engine.unsupported_features else ():
        if name != recipe.base_source or source.stack:  # a plain base source is opened first anyway
            require_file_features(sources.build_read_request(name))
    return sources
