"""The resources that every stage of a command uses."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lakeprep.core import files
from lakeprep.core.paths import resolve_path
from lakeprep.engine.base import Engine, get_engine
from lakeprep.engine.direct_io import find_path_blocker, is_own_disk_path
from lakeprep.engine.types import SparkSession
from lakeprep.execution.scratch import Scratch


@dataclass(frozen=True)
class RunContext:
    engine: Engine
    scratch: Scratch
    is_dry_run: bool = False  # sources are sampled, and parse errors are not counted


def create_context(
    spark: SparkSession, directory: str | None = None, is_dry_run: bool = False, is_direct: bool = False
) -> RunContext:
    """`directory` is for scratch files. `is_direct` says that the executors' Python is known to reach it."""
    engine = get_engine(spark)
    is_own_disk = bool(directory and is_own_disk_path(engine, directory) and not find_path_blocker(engine, directory))
    return RunContext(engine, Scratch(engine, directory, is_direct or is_own_disk), is_dry_run)


@contextmanager
def open_context(spark: SparkSession, directory: str, is_direct: bool = False) -> Iterator[RunContext]:
    """Yield a context, and delete its scratch `directory` afterwards."""
    try:
        yield create_context(spark, directory, is_direct=is_direct)
    finally:
        files.delete_path(directory)


@contextmanager
def open_temporary_context(
    spark: SparkSession, parent_directory: str | None = None, is_direct: bool = False
) -> Iterator[RunContext]:
    """Stage under `parent_directory`, LAKEPREP_SCRATCH, or in local mode a temporary directory."""
    if parent_directory := parent_directory or os.environ.get("LAKEPREP_SCRATCH"):
        directory = f"{resolve_path(parent_directory, Path.cwd())}/{uuid.uuid4().hex}"
        with open_context(spark, directory, is_direct) as context:
            yield context
    elif get_engine(spark).is_local_mode:
        with tempfile.TemporaryDirectory(prefix="lakeprep-") as directory:
            yield create_context(spark, f"file:{directory}")
    else:
        yield create_context(spark)
