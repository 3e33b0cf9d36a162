"""Support for spark-submit, which distributes files with --files and mixes stdout with its log."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lakeprep
from lakeprep.core.paths import is_inside, resolve_path
from lakeprep.engine.base import get_engine
from lakeprep.errors import RecipeError

if TYPE_CHECKING:
    from lakeprep.recipe.schema import Recipe


def read_recipe(path: str, params: dict[str, str], start_spark: Callable[[], Any]) -> "Recipe":
    """Read the recipe at `path`. In client mode, the driver's copy of --files is outside its working directory."""
    is_distributed = "PYSPARK_GATEWAY_PORT" in os.environ and not os.path.exists(path)
    local_path = _find_distributed_file(path, start_spark()) if is_distributed else None
    recipe = lakeprep.read_recipe(local_path or path, params)
    if local_path and is_inside(recipe.output.path or recipe.output.files or "", str(local_path.parent)):
        raise RecipeError("output: a relative path is in the --files directory, which Spark deletes. Give a full path.")
    return recipe


def _find_distributed_file(name: str, spark: Any) -> Path | None:
    if get_engine(spark).is_connect:
        return None
    from pyspark import SparkFiles

    local_path = Path(SparkFiles.get(name))
    return local_path if local_path.exists() else None


def save_summary(summary: dict[str, Any], path: str | None) -> None:
    if path:
        from lakeprep.core import files

        files.write_file(resolve_path(path, Path.cwd()), json.dumps(summary, indent=2))
