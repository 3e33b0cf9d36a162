"""A Delta table, at a path or in a catalog, as Spark reads and writes it."""

import re
from collections.abc import Sequence
from typing import Any

from lakeprep.engine.base import get_engine
from lakeprep.engine.dataframes import add_columns
from lakeprep.engine.sql import create_small_table, format_literal, format_type, quote_name, split_table_name
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame, StructType
from lakeprep.storage.table import RECENT_COMMIT_COUNT, Commit, DeltaTable, Write, build_retention_properties

_CONFLICT_ERROR = re.compile(
    r"(ProtocolChanged|Concurrent\w+)Exception|TABLE_(OR_VIEW_)?ALREADY_EXISTS|DELTA_PATH_EXISTS"
)


def _cast_to_default_collation(dataframe: DataFrame) -> DataFrame:
    """Connect 4.3 types Python's strings as `string collate UTF8_BINARY`, which delta-rs cannot read."""
    if not get_engine(dataframe.sparkSession).is_connect:
        return dataframe
    types = {field.name: format_type(field.dataType) for field in dataframe.schema}
    casts = {name: f"CAST({quote_name(name)} AS {type_})" for name, type_ in types.items() if "string" in type_}
    return add_columns(dataframe, casts)


class SparkDeltaTable(DeltaTable):
    @property
    def sql_name(self) -> str:
        return ".".join(map(quote_name, split_table_name(self.name) if self.in_catalog else ["delta", self.name]))

    def exists(self) -> bool:
        return self.engine.spark.catalog.tableExists(self.sql_name) if self.in_catalog else super().exists()

    def read_history(self, max_count: int) -> list[Commit]:
        entries = self._execute_sql("DESCRIBE HISTORY", f"LIMIT {max_count}")
        return [Commit(x["version"], x["timestamp"].timestamp(), x["operation"], x["userMetadata"]) for x in entries]

    def set_retention_days(self, days: int) -> None:
        settings = ", ".join(f"'{name}' = '{value}'" for name, value in build_retention_properties(days).items())
        self._execute_sql("ALTER TABLE", f"SET TBLPROPERTIES ({settings})")

    def restore_version(self, version: int) -> None:
        self._execute_sql("RESTORE TABLE", f"TO VERSION AS OF {version}")

    def delete_rows(self, condition: str) -> None:
        self._execute_sql("DELETE FROM", f"WHERE {condition}")

    def vacuum_files(self) -> None:
        self._execute_sql("VACUUM")

    def read_dataframe(self, version: int | None = None) -> DataFrame:
        reader = self.engine.spark.read.format("delta")
        if version is not None:
            reader = reader.option("versionAsOf", version)
        return reader.table(self.sql_name) if self.in_catalog else reader.load(self.name)

    def read_schema(self) -> StructType:
        return self.read_dataframe().schema

    def find_row(
        self, columns: list[str], condition: str = "true", version: int | None = None
    ) -> dict[str, Any] | None:
        rows = self.read_dataframe(version).where(condition).select(*columns).take(1)
        return rows[0].asDict() if rows else None

    def append_rows(self, types: dict[str, str], rows: list[Sequence[Any]], run_id: str) -> None:
        self.commit_rows(Write(Stream.from_dataframe(create_small_table(self.engine.spark, types, rows)), run_id))

    def commit_rows(self, write: Write) -> None:
        dataframe = _cast_to_default_collation(write.rows.to_dataframe())
        writer = dataframe.write.format("delta").mode("append").options(userMetadata=write.run_id)
        if write.is_overwrite:
            writer = writer.mode("overwrite").options(overwriteSchema="true", partitionOverwriteMode="static")
        if write.is_overwrite or not self.exists():
            writer = writer.options(**self.properties)
        # In a catalog, only a creation by overwrite stores userMetadata, which rollback needs.
        is_creation = write.expected_version == 0 and not write.is_overwrite
        if is_creation:
            writer = writer.mode("error")
        elif write.expected_version is not None:
            writer = writer.options(**self._build_transaction_options(write.expected_version))
        if write.partition_column:
            writer = writer.partitionBy(write.partition_column)
        try:
            writer.saveAsTable(self.sql_name) if self.in_catalog else writer.save(self.name)
        except Exception as error:
            if _CONFLICT_ERROR.search(str(error)):
                raise self.build_conflict_error() from None
            raise
        is_untagged = (
            write.expected_version is not None and not is_creation and self.find_run_version(write.run_id) is None
        )
        if is_untagged and not self.find_row(["run_id"], f"run_id = {format_literal(write.run_id)}"):
            raise self.build_conflict_error()  # Delta skipped the write

    def _build_transaction_options(self, expected_version: int) -> dict[str, str]:
        """Delta commits one write for each txnVersion, and silently skips the others.

        The number follows the last commit that changed the rows, so that maintenance between two concurrent
        writers does not give them different ones. A deep clone copies the numbers, but not the table's id.
        """
        if not expected_version:
            if self.exists():
                raise self.build_conflict_error()
            return {"txnAppId": "lakeprep-new", "txnVersion": "0"}
        versions = (x.version for x in self.read_history(RECENT_COMMIT_COUNT) if x.run_id or x.operation == "RESTORE")
        last_version = next(versions, expected_version - 1)
        if last_version >= expected_version:
            raise self.build_conflict_error()
        table_id = self._execute_sql("DESCRIBE DETAIL")[0]["id"]
        return {"txnAppId": f"lakeprep-{table_id}", "txnVersion": str(last_version + 1)}

    def _read_properties(self) -> dict[str, str]:
        return dict(self._execute_sql("DESCRIBE DETAIL")[0]["properties"])

    def _execute_sql(self, command: str, clause: str = "") -> list:
        return self.engine.spark.sql(f"{command} {self.sql_name} {clause}").collect()
