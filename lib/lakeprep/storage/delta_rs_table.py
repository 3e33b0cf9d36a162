"""A Delta table whose files the executors write, and whose log delta-rs maintains without any Spark job."""

import json
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import deltalake
import pyarrow as pa
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, CommitProperties, create_table_with_add_actions

from lakeprep.columns import SQL_TYPES, convert_spark_type
from lakeprep.core import files
from lakeprep.core.values import ARROW_TYPES
from lakeprep.engine.delta_snapshot import DeltaSnapshot
from lakeprep.engine.direct_io import find_read_blocker, format_storage_error
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame, StructType
from lakeprep.execution.parquet_reader import read_file_batches
from lakeprep.execution.parquet_writer import DataFile, ParquetSink, delete_files_on_error
from lakeprep.storage.table import Commit, DeltaTable, Write, build_retention_properties, get_next_version

_MAX_WRITER_VERSION = 2  # a higher protocol has rules, such as constraints, that Spark must enforce
_MAX_COMMIT_ATTEMPTS = 15  # without an expected version
_CHECKPOINT_INTERVAL = 10  # as in Spark. With delta-rs's 100, opening a log on S3 would take as many requests
_ARROW_TYPES_BY_SQL = {sql: ARROW_TYPES[type_] for type_, sql in SQL_TYPES.items()}


class DeltaRsTable(DeltaTable):
    def find_write_blocker(self, schema: StructType | None = None, is_append: bool = False) -> str | None:
        """Return why delta-rs cannot commit to this table, or pyarrow cannot write rows with `schema` for it."""
        has_connector = self.engine.has_feature("delta_connector")
        if has_connector and any(convert_spark_type(type_) == "other" for _, type_ in _list_types(schema)):
            return "the table has nested or binary columns"
        if not self.exists():
            return None
        try:
            snapshot = DeltaSnapshot(self.name)
        except (DeltaError, OSError) as error:
            if not has_connector:
                raise
            return f"delta-rs cannot read the log ({format_storage_error(error)})"
        if is_append and _list_types(schema) != _list_types(snapshot.schema):
            return "the write changes the columns of the table"
        if snapshot.log.protocol().min_writer_version > _MAX_WRITER_VERSION:
            return "the table has Delta features that need Spark"
        # Spark and delta-rs escape unusual file names differently, so one would not remove the other's.
        has_safe_names = all(re.fullmatch(r"\w[\w=/.-]*", name, re.ASCII) for name in snapshot.file_names)
        return None if has_safe_names else "the table has file names that need Spark"

    def read_history(self, max_count: int) -> list[Commit]:
        entries = self._open_log().history(max_count)
        return [Commit(x["version"], x["timestamp"] / 1000, x["operation"], x.get("userMetadata")) for x in entries]

    def get_version(self) -> int | None:
        return self._open_log().version() if self.exists() else None

    def read_dataframe(self, version: int | None = None) -> DataFrame:
        return self.engine.read_delta(DeltaSnapshot(self.name, version))

    def read_stream(self, version: int | None = None) -> Stream:
        """Where the executors' Python can read the files, the rows do not pass through the engine."""
        snapshot = DeltaSnapshot(self.name, version)
        if snapshot.parquet_blocker or find_read_blocker(self.engine, next(iter(snapshot.partition_values))):
            return super().read_stream(version)
        tasks = [partial(read_file_batches, *file, snapshot.schema.names) for file in snapshot.partition_values.items()]
        return Stream.from_tasks(self.engine.spark, tasks)

    def read_schema(self) -> StructType:
        return DeltaSnapshot(self.name).schema

    def find_row(
        self, columns: list[str], condition: str = "true", version: int | None = None
    ) -> dict[str, Any] | None:
        query = deltalake.QueryBuilder().register("stored", self._open_log(version))
        rows = query.execute(f"SELECT {', '.join(columns)} FROM stored WHERE {condition} LIMIT 1").read_all()
        return {name: rows.column(name).to_pylist()[0] for name in columns} if rows.num_rows else None

    def set_retention_days(self, days: int) -> None:
        self._open_log().alter.set_table_properties(build_retention_properties(days))

    def restore_version(self, version: int) -> None:
        self._open_log().restore(version)

    def delete_rows(self, condition: str) -> None:
        self._open_log().delete(condition)

    def vacuum_files(self) -> None:
        self._open_log().vacuum(dry_run=False, full=True)

    def create_sink(self, schema: StructType, partition_column: str | None = None) -> ParquetSink:
        return ParquetSink(self.name, schema, partition_column)

    def append_rows(self, types: dict[str, str], rows: list[Sequence[Any]], run_id: str) -> None:
        columns = {
            name: pa.array([row[index] for row in rows]).cast(_ARROW_TYPES_BY_SQL[type_])
            for index, (name, type_) in enumerate(types.items())
        }
        deltalake.write_deltalake(
            files.to_delta_rs_uri(self.name),
            pa.table(columns),
            mode="append",
            configuration=None if self.exists() else self.properties,
            commit_properties=CommitProperties({"userMetadata": run_id}),
        )
        self._write_checkpoint_if_due()

    def commit_rows(self, write: Write) -> None:
        data_files = write.data_files
        if data_files is None:
            with delete_files_on_error(sink := self.create_sink(write.rows.schema, write.partition_column)):
                data_files = sink.write_stream(write.rows)
        attempt_count = _MAX_COMMIT_ATTEMPTS if write.expected_version is None else 1
        if not any(self._try_commit(write, data_files) for _ in range(attempt_count)):
            for file in data_files:
                files.delete_path(f"{self.name}/{file.path}")
            raise self.build_conflict_error()
        self._write_checkpoint_if_due()

    def _write_checkpoint_if_due(self) -> None:
        with suppress(DeltaError, OSError):  # the commit is complete without it
            if (log := self._open_log()).version() % _CHECKPOINT_INTERVAL == _CHECKPOINT_INTERVAL - 1:
                log.create_checkpoint()

    def _try_commit(self, write: Write, data_files: list[DataFile]) -> bool:
        """Return False if another commit already has the version."""
        log = self._open_log() if self.exists() else None
        version = get_next_version(log.version() if log else None)
        if write.expected_version not in (None, version):
            return False
        actions: list[Any] = [_build_add_action(file, write.partition_column) for file in data_files]
        fields = [field.jsonValue() | {"nullable": True} for field in write.rows.schema]
        schema = deltalake.Schema.from_json(json.dumps({"type": "struct", "fields": fields}))
        partition_columns = [write.partition_column] if write.partition_column else []
        options: Any = {"commit_properties": CommitProperties({"userMetadata": write.run_id}, max_commit_retries=0)}
        try:
            if log:
                mode = "overwrite" if write.is_overwrite else "append"
                log.create_write_transaction(actions, mode, schema, partition_columns, **options)
            else:
                uri, options["configuration"] = files.to_delta_rs_uri(self.name), self.properties
                create_table_with_add_actions(uri, schema, actions, "error", partition_columns, **options)
        except DeltaError:
            if self.get_version() in (None, version - 1):
                raise
            # The commit can succeed although its response is lost.
            committed_names = DeltaSnapshot(self.name, version).file_names
            return any(file.path in committed_names for file in data_files[:1])
        return True

    def _read_properties(self) -> dict[str, str]:
        return self._open_log().metadata().configuration

    def _open_log(self, version: int | None = None) -> deltalake.DeltaTable:
        return DeltaSnapshot(self.name, version).log


def _build_add_action(file: DataFile, partition_column: str | None) -> AddAction:
    partition_values = {partition_column: file.partition} if partition_column else {}
    statistics = json.dumps({"numRecords": file.row_count})
    return AddAction(file.path, file.byte_count, partition_values, int(time.time() * 1000), True, statistics)


def _list_types(schema: StructType | None) -> list[tuple[str, str]]:
    return [(field.name, field.dataType.simpleString()) for field in schema or ()]
