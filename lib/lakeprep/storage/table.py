"""The interface of a Delta table. `open_table` selects its implementation."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lakeprep.core import files
from lakeprep.engine.base import Engine
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame, StructType
from lakeprep.errors import LakeprepError, RecipeError
from lakeprep.execution.parquet_writer import SINK_FILE_NAME, DataFile, ParquetSink

RECENT_COMMIT_COUNT = 50  # how many commits are searched for a run_id
_MAX_COMMITS = 100_000
# An old version needs both its data files and its log.
_RETENTION_KEYS = ("delta.deletedFileRetentionDuration", "delta.logRetentionDuration")
_DAYS_PER_UNIT = {"week": 7, "day": 1, "hour": 1 / 24}
_DEFAULT_PROPERTIES = {
    "delta.dataSkippingNumIndexedCols": "1",  # statistics of scaled features skip nothing and slow the write
    "delta.enableDeletionVectors": "false",  # readers such as delta-rs do not support them
}


def build_retention_properties(days: int) -> dict[str, str]:
    return dict.fromkeys(_RETENTION_KEYS, f"interval {days} days")


def get_next_version(version: int | None) -> int:
    """`version` is None for a table that does not exist."""
    return 0 if version is None else version + 1


class Commit(NamedTuple):
    version: int
    epoch_seconds: float
    operation: str
    run_id: str | None


@dataclass(frozen=True)
class Write:
    """One commit, tagged with `run_id`."""

    rows: Stream
    run_id: str
    is_overwrite: bool = False
    partition_column: str | None = None
    expected_version: int | None = None  # the version that the commit must become
    data_files: list[DataFile] | None = None  # if an earlier pass wrote `rows` to the table's sink


@dataclass(frozen=True)
class DeltaTable(ABC):
    engine: Engine
    name: str  # a path, or a name in the catalog
    in_catalog: bool = False
    days_to_keep: int | None = None  # for a table that a write creates
    blocker: str | None = None  # why Spark writes this table

    @abstractmethod
    def read_history(self, max_count: int) -> list[Commit]:
        """Return the newest commits first."""

    @abstractmethod
    def read_dataframe(self, version: int | None = None) -> DataFrame: ...

    @abstractmethod
    def read_schema(self) -> StructType: ...

    @abstractmethod
    def find_row(
        self, columns: list[str], condition: str = "true", version: int | None = None
    ) -> dict[str, Any] | None: ...

    @abstractmethod
    def commit_rows(self, write: Write) -> None: ...

    @abstractmethod
    def append_rows(self, types: dict[str, str], rows: list[Sequence[Any]], run_id: str) -> None:
        """Append a few rows that the driver holds."""

    @abstractmethod
    def set_retention_days(self, days: int) -> None: ...

    @abstractmethod
    def restore_version(self, version: int) -> None: ...

    @abstractmethod
    def delete_rows(self, condition: str) -> None: ...

    @abstractmethod
    def vacuum_files(self) -> None:
        """Delete the replaced and the uncommitted files that are older than the retention."""

    @abstractmethod
    def _read_properties(self) -> dict[str, str]: ...

    def read_stream(self, version: int | None = None) -> Stream:
        return Stream.from_dataframe(self.read_dataframe(version))

    def create_sink(self, schema: StructType, partition_column: str | None = None) -> ParquetSink | None:
        """Return where the executors can write the files of a commit. None if the engine must write them."""
        return None

    def exists(self) -> bool:
        return any(name.endswith(".json") for name in files.list_directory(f"{self.name}/_delta_log"))

    def get_version(self) -> int | None:
        return self.read_history(1)[0].version if self.exists() else None

    def has_foreign_files(self) -> bool:
        """Whether the directory of a table without a log holds files that lakeprep did not write."""
        paths = [] if self.in_catalog else files.list_tree(self.name)
        data_paths = (path for path in paths if not path.startswith(("_scratch/", "_delta_log/")))
        return not all(SINK_FILE_NAME.fullmatch(path.rpartition("/")[2]) for path in data_paths)

    @property
    def properties(self) -> dict[str, str]:
        return _DEFAULT_PROPERTIES | (build_retention_properties(self.days_to_keep) if self.days_to_keep else {})

    def find_run_version(self, run_id: str) -> int | None:
        return next((x.version for x in self.read_history(RECENT_COMMIT_COUNT) if x.run_id == run_id), None)

    def get_retained_versions(self) -> dict[str, int]:
        """Return the version that each run wrote, within the retention period."""
        cutoff = time.time() - self.get_retention_days() * 86_400
        commits = self.read_history(_MAX_COMMITS) if self.exists() else []
        return {x.run_id: x.version for x in commits if x.run_id and x.epoch_seconds > cutoff}

    def get_retention_days(self) -> int:
        properties = self._read_properties() if self.exists() else {}
        intervals = re.findall(r"(\d+) *(week|day|hour)", properties.get(_RETENTION_KEYS[0], "").lower())
        return int(sum(int(count) * _DAYS_PER_UNIT[unit] for count, unit in intervals)) if intervals else 7

    def require_columns(self, names: list[str]) -> None:
        if not set(names) <= set(self.read_schema().names):
            raise self.build_foreign_table_error()

    def build_foreign_table_error(self) -> RecipeError:
        return RecipeError(
            f"output: {self.name} contains data that lakeprep did not write there. Choose another output, or remove it."
        )

    def build_conflict_error(self) -> LakeprepError:
        return LakeprepError(f"Another run wrote to {self.name} first. Run this one again.")
