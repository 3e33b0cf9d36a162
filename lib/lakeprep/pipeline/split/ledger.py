"""The append-only record of every key's split."""

import json
from functools import partial
from typing import Any

import pyarrow as pa

from lakeprep.engine.sql import format_literal, format_literals
from lakeprep.engine.streams import Batches, Changes, Stream
from lakeprep.engine.types import DataFrame
from lakeprep.errors import RecipeError
from lakeprep.pipeline.split.allocation import Allocation
from lakeprep.storage.table import DeltaTable, Write, get_next_version

_FORMAT_VERSION = 1


class Ledger:
    """Delta table that maps `key_hash` to a split or fold. `hash_spec` is stored as JSON in that column's comment."""

    def __init__(self, table: DeltaTable, column: str) -> None:
        self.table, self.column = table, column
        self._version = table.get_version()
        self._dataframe = None if self._version is None else table.read_dataframe(self._version)
        self.hash_spec: dict[str, Any] | None = None
        if self._dataframe is not None:
            table.require_columns(["key_hash", column, "run_id"])
            self.hash_spec = json.loads(table.read_schema()["key_hash"].metadata["comment"])
            if (format_version := self.hash_spec.pop("format")) != _FORMAT_VERSION:
                raise RecipeError(f"The ledger {table.name} has format {format_version}. Upgrade lakeprep to use it.")

    @property
    def hashes(self) -> DataFrame | None:
        return None if self._dataframe is None else self._dataframe.select("key_hash")

    def build_mismatch_error(self, cause: str) -> RecipeError:
        return RecipeError(
            f"split: {cause}. Rows could change split, and so leak into a model that is already trained. "
            f"Revert the recipe, or reset the splits: use a new output, or delete {self.table.name}."
        )

    def require_hash_spec(self, hash_spec: dict[str, Any]) -> None:
        if self.hash_spec is not None and self.hash_spec != hash_spec:
            previous, current = (
                " and ".join(f"{name} {json.dumps(value)}" for name, value in spec.items() if other.get(name) != value)
                for spec, other in ((self.hash_spec, hash_spec), (hash_spec, self.hash_spec))
            )
            raise self.build_mismatch_error(f"the ledger was created with {previous}, but the recipe now has {current}")

    def read_split_indices(self, names: list[str]) -> DataFrame | None:
        """Return every recorded hash with the index of its split in `names`."""
        if self._dataframe is None:
            return None
        if removed := self.table.find_row([self.column], f"{self.column} NOT IN ({format_literals(names)})"):
            cause = f'the ledger has keys in "{removed[self.column]}". Keep it, with fraction 0 to give it no new keys'
            raise self.build_mismatch_error(cause)
        cases = " ".join(f"WHEN {format_literal(name)} THEN {index}" for index, name in enumerate(names))
        return self._dataframe.selectExpr("key_hash AS hash", f"CASE {self.column} {cases} END AS split_index")

    def append_keys(self, allocation: Allocation, names: list[str], hash_spec: dict[str, Any], run_id: str) -> None:
        if allocation.new_keys is None or not allocation.new_row_count:
            return
        from pyspark.sql import types as T

        comment = {"comment": json.dumps({"format": _FORMAT_VERSION, **hash_spec})}
        schema = T.StructType().add("key_hash", T.LongType(), metadata=comment)
        schema.add(self.column, T.StringType()).add("run_id", T.StringType())
        keys = allocation.add_split_column(allocation.new_keys, "hash", "split_index").select("hash", "split_index")
        entries = Stream.from_dataframe(keys).map_batches(partial(_build_entries, schema.names, names, run_id), schema)
        # If two runs read the same ledger version, only the first commit succeeds.
        self.table.commit_rows(Write(entries, run_id, expected_version=get_next_version(self._version)))


def _build_entries(columns: list[str], names: list[str], run_id: str, batches: Batches, changes: Changes) -> Batches:
    for batch in batches:
        yield pa.record_batch([batch[0], pa.array(names).take(batch[1]), pa.repeat(run_id, len(batch))], columns)
