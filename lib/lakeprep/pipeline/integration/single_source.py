"""Opens a single source without a recipe, for `apply`, `profile`, `init` and `evaluate`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lakeprep.core.privacy import NO_PRIVATE_COLUMNS, PrivateColumns
from lakeprep.core.values import ColumnFormat, IdentifierRole
from lakeprep.engine.base import get_engine
from lakeprep.engine.types import DataFrame, SparkSession
from lakeprep.execution.context import RunContext, open_temporary_context
from lakeprep.execution.parquet_reader import ParquetProjection
from lakeprep.pipeline.integration.engine_support import require_source_features
from lakeprep.pipeline.integration.source_set import infer_column_formats
from lakeprep.pipeline.integration.source_transforms import apply_source_options, deduplicate_source
from lakeprep.recipe.reader import parse_options, resolve_source_paths
from lakeprep.recipe.secrets import Secrets
from lakeprep.recipe.sources import Source
from lakeprep.sources.read import read_source
from lakeprep.sources.reader_types import ReadRequest


@dataclass(frozen=True)
class SourceHandle:
    dataframe: DataFrame  # user columns, REJECT_REASON_COLUMN and RAW_VALUE_COLUMN; filter with IS_KEPT_SQL
    inputs: dict[str, ColumnFormat]  # in column order
    notes: list[str]
    version: dict[str, Any]
    context: RunContext
    secrets: Secrets
    projection: ParquetProjection


def parse_source(rows: Any, options: Mapping[str, Any] | None = None) -> Source:
    """Parse `rows`, which is any value that a recipe accepts as a source, and override its options with `options`."""
    source = parse_options(Source, rows)
    explicit_options = {name: getattr(source, name) for name in source.model_fields_set}
    return resolve_source_paths(parse_options(Source, {**explicit_options, **(options or {})}), Path.cwd())


@contextmanager
def open_source(
    source: Source,
    spark: SparkSession,
    scratch_directory: str | None = None,
    previous_formats: dict[str, ColumnFormat] | None = None,
    only_previous_columns: bool = False,
    config_path: str = "input",
    private_columns: PrivateColumns = NO_PRIVATE_COLUMNS,
    identifiers: Mapping[str, IdentifierRole] | None = None,
    unused: frozenset[str] = frozenset(),
    is_direct: bool = False,
    with_row_location: bool = False,
) -> Iterator[SourceHandle]:
    """Yield a handle that is valid inside the `with` block, and redact secrets from errors raised there."""
    require_source_features(get_engine(spark), config_path, source)
    secrets = Secrets({}, [part.jdbc for part in source.stack or [source] if part.jdbc])
    with secrets.redact_errors(), open_temporary_context(spark, scratch_directory, is_direct) as context:
        previous_formats = previous_formats or {}
        request = ReadRequest(
            config_path,
            source,
            context,
            previous_formats,
            frozenset(previous_formats),
            only_previous_columns,
            with_row_location=with_row_location,
            private_columns=private_columns,
            identifiers={**(identifiers or {}), **dict.fromkeys(source.key, "key")},
            unused=unused,
        )
        result = read_source(request)
        dataframe = deduplicate_source(request, apply_source_options(request, result.dataframe)).dataframe
        read_formats = {name: value for name, value in result.column_formats.items() if name not in source.compute}
        inputs = infer_column_formats(dataframe, read_formats)
        yield SourceHandle(dataframe, inputs, result.notes, result.version, context, secrets, result.projection)
