"""The tables and files at a recipe's output."""

from __future__ import annotations

from functools import reduce
from pathlib import Path
from typing import Any

from lakeprep.columns import RAW_VALUE_COLUMN, REJECT_REASON_COLUMN
from lakeprep.core import files
from lakeprep.core.paths import resolve_path
from lakeprep.engine.base import get_engine
from lakeprep.engine.dataframes import IS_STORED_SQL, get_user_columns
from lakeprep.engine.direct_io import find_path_blocker, find_write_blocker
from lakeprep.engine.sql import format_literal, quote_name, split_table_name
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame, SparkSession, StructType
from lakeprep.errors import RecipeError
from lakeprep.recipe.schema import Output
from lakeprep.storage.run_records import RunRecord, read_published_run_id, read_run_record
from lakeprep.storage.selection import open_table
from lakeprep.storage.spark_table import SparkDeltaTable
from lakeprep.storage.table import DeltaTable, Write


def _build_row_json_sql(columns: list[str]) -> str:
    options = "'timeZone', 'UTC', 'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSSXXX', 'ignoreNullFields', 'false'"
    return f"to_json(struct({', '.join(map(quote_name, columns))}), map({options}))" if columns else "'{}'"


class Store:
    def __init__(self, spark: SparkSession, output: Output, is_writer: bool = False) -> None:
        """With `is_writer`, probe writes decide whether pyarrow and delta-rs can replace Spark's writer."""
        self.engine = engine = get_engine(spark)
        self.directory = (output.path or output.files or "").rstrip("/")

        find_blocker = find_write_blocker if is_writer and self.directory else find_path_blocker
        self.blocker = find_blocker(engine, self.directory)

        def open_by_role(role: str) -> DeltaTable:
            keep_days = output.keep_days if role == "data" else None
            if not output.table:
                return open_table(engine, f"{self.directory}/{role}", self.blocker, keep_days)
            engine.require_feature("catalog", "output.table", "on a catalog table")
            *schema, name = split_table_name(output.table)
            parts = [*schema, name if role == "data" else f"{name}_{role}"]
            sql_name = ".".join(x if x.isidentifier() else quote_name(x) for x in parts)
            return SparkDeltaTable(engine, sql_name, True, keep_days, "the output is in a catalog")

        self.data, self.splits, self.folds = map(open_by_role, ("data", "splits", "folds"))
        self.runs, self.rejected = map(open_by_role, ("runs", "rejected"))

    @classmethod
    def open_existing(cls, spark: SparkSession, location: str, is_writer: bool = False) -> Store:
        """Open an output by its path or its table name."""
        path = resolve_path(location, Path.cwd())
        if "/" in location or files.path_exists(path):
            return cls(spark, Output(path=path), is_writer)
        return cls(spark, Output.model_construct(table=location))

    def get_published_run(self) -> RunRecord | None:
        """Return the published run. Raise RecipeError if the output contains data that lakeprep did not write."""
        if not self.data.exists():
            is_occupied = not self.runs.exists() and self.data.has_foreign_files()
            if is_occupied or files.path_exists(f"{self.directory}/_delta_log"):
                raise self.data.build_foreign_table_error()
            return None
        run_id = self.get_published_id()
        if not self.runs.exists() or (run_id and not (record := self.get_run(run_id))):
            raise self.data.build_foreign_table_error()
        return record if run_id else None

    def get_published_id(self) -> str | None:
        if self.data.exists():
            self.data.require_columns(["split", "run_id"])
        return read_published_run_id(self.data)

    def read_retained_run(self, run_id: str | None = None) -> tuple[RunRecord, DataFrame]:
        record, version = self.find_retained_run(run_id)
        return record, self.data.read_dataframe(version)

    def find_retained_run(self, run_id: str | None = None) -> tuple[RunRecord, int | None]:
        """Return the record and the table version of `run_id`, by default of the published run."""
        version, published_id = self.data.get_version(), self.get_published_id()
        requested_id = run_id or published_id
        if not requested_id or not (record := self.get_run(requested_id)):
            missing = f"no validated run {run_id}" if run_id else "nothing published"
            raise RecipeError(f"There is {missing} at {self.directory or self.data.name}. Specify a recipe's output.")
        if requested_id != published_id and (version := self.data.get_retained_versions().get(requested_id)) is None:
            raise RecipeError(
                f"The table of run {requested_id} was never published, or is older than output.keep_days. "
                "See lakeprep history for the retained runs."
            )
        return record, version

    def append_rejected_rows(self, sources: list[tuple[str, DataFrame]], run_id: str) -> None:
        """Append the rejected rows of each pair of source name and DataFrame in `sources`."""
        parts = [
            dataframe.where(IS_STORED_SQL).selectExpr(
                f"{format_literal(run_id)} AS run_id",
                f"{format_literal(source)} AS source",
                f"{REJECT_REASON_COLUMN} AS reason",
                f"{RAW_VALUE_COLUMN} AS detail",
                f"{_build_row_json_sql(get_user_columns(dataframe))} AS row",
            )
            for source, dataframe in sources
        ]
        if parts:
            combined = reduce(lambda left, right: left.unionByName(right), parts)
            self.rejected.commit_rows(Write(Stream.from_dataframe(combined), run_id))
        elif not self.rejected.exists():
            columns = ("run_id", "source", "reason", "detail", "row")
            self.rejected.append_rows(dict.fromkeys(columns, "string"), [], run_id)

    def get_run(self, run_id: str) -> RunRecord | None:
        return read_run_record(self.runs, run_id)

    def open_data_table(self, schema: StructType) -> DeltaTable:
        """Return `data` with a writer that supports `schema`."""
        data = self.data
        return data if data.in_catalog else open_table(self.engine, data.name, self.blocker, data.days_to_keep, schema)

    def save_files(self, subdirectory: str, contents: dict[str, Any]) -> None:
        files.replace_directory(f"{self.directory}/{subdirectory}", contents)
