"""One version of a Delta table, read from its log by delta-rs, without a Spark job."""

import json
import re
from functools import cached_property
from urllib.parse import unquote

import deltalake
import pyarrow as pa

from lakeprep.core import files
from lakeprep.engine.types import StructType

_MAX_LISTED_FILES = 10_000  # Spark checks each listed file with a request of its own
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class DeltaSnapshot:
    def __init__(self, path: str, version: int | None = None) -> None:
        self.path = path
        self.log = deltalake.DeltaTable(files.to_delta_rs_uri(path), version)
        self.version = self.log.version()
        self.partition_columns = self.log.metadata().partition_columns

    @property
    def has_plain_files(self) -> bool:
        """Whether the data files alone give the rows: no deletion vectors or column mapping."""
        protocol = self.log.protocol()
        return protocol.min_reader_version == 1 or protocol.reader_features == ["timestampNtz"]

    @cached_property
    def parquet_blocker(self) -> str | None:
        """Why Spark's Parquet reader would not give the table's rows, or None if it would."""
        if not self.has_plain_files:
            return "the table has deletion vectors, column mapping or another reader feature"
        if not 0 < len(self.file_names) <= _MAX_LISTED_FILES:
            return f"the table has no files, or more than {_MAX_LISTED_FILES:,}"
        for file_name, values in zip(self.file_names, self.partition_values.values(), strict=True):
            *directories, name = unquote(file_name).split("/")
            expected = [f"{column}={_NULL_PARTITION if value is None else value}" for column, value in values.items()]
            # Without partition columns, a directory is a random prefix. Spark skips a name that starts with _ or .
            is_relative = not re.match(r"/|\w+:", file_name) and not name.startswith(("_", "."))
            decoded = [unquote(directory, "latin-1") for directory in directories]  # Spark decodes each byte alone
            if not is_relative or (expected and decoded != expected):
                return "the table has files outside its directory, or directories that differ from its partition values"
        return None

    @cached_property
    def schema(self) -> StructType:
        from pyspark.sql import types

        return types.StructType.fromJson(json.loads(self.log.schema().to_json()))

    @cached_property
    def file_names(self) -> list[str]:
        """The URL-encoded paths of the data files, relative to the table."""
        return list(self.log.get_add_actions().column("path").to_pylist())

    @cached_property
    def partition_values(self) -> dict[str, dict[str, str | None]]:
        """The partition values of each data file, by its full path."""
        names = self.partition_columns if self.file_names else []
        actions = pa.table(self.log.get_add_actions(flatten=True)) if names else {}
        texts = {name: actions[f"partition.{name}"].cast(pa.string()).to_pylist() for name in names}
        return {
            f"{self.path}/{unquote(file_name)}": {name: texts[name][index] for name in names}
            for index, file_name in enumerate(self.file_names)
        }
