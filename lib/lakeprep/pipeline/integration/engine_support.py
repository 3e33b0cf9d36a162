"""Rejects the sources that need a feature which the engine lacks, before any source is processed."""

from dataclasses import replace

from lakeprep.core.paths import strip_file_scheme
from lakeprep.engine.base import Engine, UnsupportedFeatureError
from lakeprep.engine.types import DataFrame
from lakeprep.errors import LakeprepError
from lakeprep.execution.context import create_context
from lakeprep.pipeline.integration.source_transforms import apply_source_options
from lakeprep.recipe.sources import Source
from lakeprep.sources.read import read_source
from lakeprep.sources.reader_types import ReadRequest


def require_source_features(engine: Engine, config_path: str, source: Source) -> None:
    """Require the features that the options of `source` imply, without reading it."""
    for part in source.stack or [source]:
        for option in ("table", "query", "jdbc"):
            if getattr(part, option):
                engine.require_feature("catalog", config_path, f"a source with {option}")
        for path in part.path or []:
            if not strip_file_scheme(path).startswith("/"):
                engine.require_feature("remote_files", config_path, f"on {path}, but only on local files")


def require_file_features(request: ReadRequest) -> None:
    """Require the features that the file names, footers and first lines imply."""
    dry_request = replace(request, context=create_context(request.engine.spark, is_dry_run=True))
    try:
        require_column_features(dry_request, apply_source_options(dry_request, read_source(dry_request).dataframe))
    except UnsupportedFeatureError:
        raise
    except LakeprepError:
        pass  # a sample can cause false errors; the full read reports real ones


def require_column_features(request: ReadRequest, dataframe: DataFrame) -> None:
    """Require support for any nested column, because the engines hash nested values differently."""
    for column, spark_type in dataframe.dtypes:
        if spark_type.startswith(("array", "map", "struct")):
            description = f'on the nested column "{column}", unless `columns` excludes it'
            request.engine.require_feature("nested_columns", request.config_path, description)
