"""Selects the implementation of a Delta table at a path."""

from lakeprep.core.paths import strip_file_scheme
from lakeprep.engine.base import Engine
from lakeprep.engine.direct_io import UNSHARED_DIRECTORY
from lakeprep.engine.types import StructType
from lakeprep.errors import RecipeError
from lakeprep.storage.delta_rs_table import DeltaRsTable
from lakeprep.storage.spark_table import SparkDeltaTable
from lakeprep.storage.table import DeltaTable


def open_table(
    engine: Engine,
    path: str,
    blocker: str | None = None,
    days_to_keep: int | None = None,
    schema: StructType | None = None,
    is_append: bool = False,
) -> DeltaTable:
    """Return a DeltaRsTable, unless `blocker`, the table's features or a write of `schema` requires Spark."""
    if blocker == UNSHARED_DIRECTORY and strip_file_scheme(path).startswith("/"):  # Spark would lose the files too
        raise RecipeError(
            f"output: {path} is a local path, and {blocker}. Use object storage, or a directory that the driver and "
            "every executor mount at the same path."
        )
    table = DeltaRsTable(engine, path, days_to_keep=days_to_keep)
    if not (blocker := blocker or table.find_write_blocker(schema, is_append)):
        return table
    engine.require_feature("delta_connector", "output", f"on {path}: {blocker}")
    return SparkDeltaTable(engine, path, days_to_keep=days_to_keep, blocker=blocker)
