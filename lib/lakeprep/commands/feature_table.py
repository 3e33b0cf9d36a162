"""The Delta table that `apply` and `featurize` write: new rows, transformed with a stored fitted state."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, cast

from lakeprep.analysis.drift import DriftMonitor
from lakeprep.engine.base import get_engine
from lakeprep.engine.direct_io import find_write_blocker
from lakeprep.engine.types import SparkSession
from lakeprep.errors import DataError, RecipeError, format_list
from lakeprep.execution.batch_source import BatchSource
from lakeprep.execution.parquet_writer import delete_files_on_error
from lakeprep.execution.scan import scan_table
from lakeprep.execution.transform import LabelColumn, transform_batches
from lakeprep.fitted.model import Fitted
from lakeprep.fitted.state import OutputColumn, State, infer_schema
from lakeprep.pipeline.summary import group_changes_by_kind
from lakeprep.recipe.drift import DriftLimits
from lakeprep.recipe.reader import parse_options
from lakeprep.recipe.secrets import Secrets
from lakeprep.storage.selection import open_table
from lakeprep.storage.table import DeltaTable, Write

_RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")
_ILLEGAL_NAME = re.compile(r"[\s,;{}()=]|^(split|run_id|key_hash)$", re.IGNORECASE)
_MAX_COMMITS = 1_000  # searched for the last commit that added rows
_MAINTENANCE_OPERATIONS = re.compile(  # operations that add no rows
    r"OPTIMIZE|VACUUM|REORG|FSCK|DELETE|RESTORE|(UN)?SET TBLPROPERTIES|UPGRADE PROTOCOL|CHANGE COLUMN"
    r"|(ADD|DROP) CONSTRAINT|DROP FEATURE|CLUSTER BY|COMPUTE STATS"
)


class FeatureTable:
    def __init__(
        self, spark: SparkSession, path: str, fitted: Fitted, append: bool, limits: DriftLimits | None
    ) -> None:
        """Without `limits`, drift is not measured."""
        if limits and limits.has_limit and fitted.state.baseline is None:
            raise RecipeError(
                f"Run {fitted.run_id} stored no baseline, which drift limits require. "
                "Run its recipe again with the report on or with `drift` set."
            )
        self._monitor = limits and DriftMonitor(infer_schema(fitted.state.inputs, ()).values(), fitted.state, limits)
        self._engine, self._path, self._fitted, self._append = get_engine(spark), path, fitted, append
        self.blocker = find_write_blocker(self._engine, path)
        self._table = open_table(self._engine, path, self.blocker)
        _require_apply_output(self._table, fitted.run_id)

    def write_rows(self, batches: BatchSource, state: State, secrets: Secrets, raw: bool = False) -> dict[str, Any]:
        """Measure drift, then transform and commit the rows of `batches`. Return the summary."""
        run_id, row_count, drift = self._fitted.run_id, batches.row_count, None
        if not row_count and not self._append and self._table.exists() and self._table.find_row(["run_id"]):
            raise DataError(
                f"input: it has no rows, and would replace {self._path} with an empty table. Check the input, "
                "or pass --append to leave the table as it is."
            )
        if row_count and self._monitor and (requests := self._monitor.comparison_requests):
            results = batches.compute_statistics([], requests)
            drift = self._monitor.measure_drift(state, cast(Any, dict(zip(requests, results, strict=True))))
        if drift:
            drift.require_within_limits()
        state = _remove_steps(state) if raw else state
        dataframe, _ = batches.filter_rows(state.operations)
        prepared = transform_batches(dataframe, state, {}, {"run_id": LabelColumn([run_id])}, batches.projection)
        table = open_table(self._engine, self._path, self.blocker, schema=prepared.schema, is_append=self._append)
        with delete_files_on_error(sink := table.create_sink(prepared.schema)):
            scan = scan_table(prepared, sink)
        table.commit_rows(Write(prepared, run_id, not self._append, data_files=scan.files if sink else None))
        return {
            "run_id": run_id,
            "rows": row_count,
            "changes": group_changes_by_kind(scan.changes),
            "drift": secrets.redact_value(asdict(drift)) if drift else None,
            "output": self._path,
        }


def _remove_steps(state: State) -> State:
    """Return a state whose outputs are the inputs of `state`, under their own names."""
    if illegal_names := [name for name in state.inputs if _ILLEGAL_NAME.search(name)]:
        raise RecipeError(
            f"raw: a Delta table cannot have the columns {format_list(illegal_names)}. Rename them with compute."
        )
    roles = {output.column: output.role for output in state.outputs if output.is_identifier}
    outputs = [
        OutputColumn(name=x, column=x, type=state.inputs[x].type, role=roles.get(x, "feature")) for x in state.inputs
    ]
    return state.model_copy(update={"operations": [], "outputs": outputs})


def parse_drift_limits(drift: Mapping[str, Any] | bool) -> DriftLimits | None:
    return None if drift is False else parse_options(DriftLimits, {} if drift is True else drift)


def _require_apply_output(table: DeltaTable, run_id: str) -> None:
    """Raise unless `table` is absent or was written by `apply` or `featurize`."""
    if not table.exists():
        if table.has_foreign_files():
            raise table.build_foreign_table_error()
        return
    columns = table.read_schema().names
    # The tables that `run` writes have run ids too, so exclude them by their columns.
    if columns[-1] != "run_id" or {"split", "key_hash"} & set(columns):
        raise table.build_foreign_table_error()
    writes = [x for x in table.read_history(_MAX_COMMITS) if not _MAINTENANCE_OPERATIONS.match(x.operation)]
    # If the Delta log retains only maintenance commits, read the run id from the rows.
    last_run_id = writes[0].run_id if writes else (table.find_row(["run_id"]) or {}).get("run_id")
    if last_run_id != run_id and not _RUN_ID.fullmatch(str(last_run_id)):
        raise table.build_foreign_table_error()
