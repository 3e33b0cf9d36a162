"""Sources of Arrow batches: the one path by which statistics are computed."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

from lakeprep.columns import (
    FOLD_COLUMN,
    KEY_HASH_COLUMN,
    REJECT_REASON_COLUMN,
    ROW_INDEX_COLUMN,
    SAMPLE_HASH_COLUMN,
    SPLIT_COLUMN,
)
from lakeprep.core import files
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.dataframes import IS_KEPT_SQL, add_columns
from lakeprep.engine.sql import quote_name
from lakeprep.engine.streams import Stream
from lakeprep.engine.types import DataFrame
from lakeprep.execution import statistics
from lakeprep.execution.arrow_transfer import IS_TRAIN_COLUMN, get_copy_name, get_neighbor_columns, transfer_columns
from lakeprep.execution.batch_cache import BatchCache, get_cache_capacity_bytes, read_cached_batches
from lakeprep.execution.chunks import StatisticsPlan
from lakeprep.execution.context import RunContext
from lakeprep.execution.parquet_reader import EMPTY_PROJECTION, ParquetProjection
from lakeprep.fitted.backends.spark_sql import build_query
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.neighbors import NeighborOperation
from lakeprep.fitted.operations.structural import RowFilter
from lakeprep.fitted.state import find_dependencies
from lakeprep.stats.request import Request
from lakeprep.steps import Table

_ROWS_PER_SEARCH_TASK = 25_000  # a few seconds of neighbour search
# Below this, a partial statistic is nearly as large as its rows, so tasks divide the columns instead.
_MAX_ROWS_FOR_COLUMN_TASKS = 500_000


@dataclass
class BatchSource:
    """Reads `dataframe` in every pass. The columns in `projection` are fetched from their Parquet files instead."""

    context: RunContext
    dataframe: DataFrame
    inputs: dict[str, ColumnFormat]
    projection: ParquetProjection = EMPTY_PROJECTION
    is_train_sql: str | None = "true"  # None for new rows, which no operation filters
    row_count: int = 0  # approximate

    def compute_statistics(self, operations: Sequence[Operation], requests: Sequence[Request[Any]]) -> list[Any]:
        """Return a result for each request, on the training rows after `operations`, in one pass."""
        if not requests:
            return []
        plan = StatisticsPlan.from_requests(self.inputs, operations, requests)
        training_rows = self.filter_rows(operations)[0].where(self.is_train_sql or "true")
        # Of a nested or binary column, most statistics use only whether it is null.
        opened = set(chain(*(x.values for x in requests), *(x.reads for x in plan.operations)))
        opaque = (name for name, type_ in plan.inputs.items() if type_ == "other" and name not in opened)
        training_rows = add_columns(training_rows, {x: f"IF({quote_name(x)} IS NULL, NULL, X'00')" for x in opaque})
        return statistics.compute_by_rows(self._transfer_rows(training_rows, plan.inputs, operations, {}), plan)

    def filter_rows(self, operations: Sequence[Operation]) -> tuple[DataFrame, DataFrame | None]:
        """Return the rows that `operations` keep, and those that they reject (None without a row filter).

        This also materializes neighbour searches, so that each runs once for all passes.
        """
        if not _count_engine_operations(operations):
            return self.dataframe, None
        # Spark now needs the deferred columns in every pass.
        if self.projection.deferred and ROW_INDEX_COLUMN in self.dataframe.columns:
            self.dataframe = self.context.scratch.stage_dataframe(self.dataframe)
        last_index = max(index for index, x in enumerate(operations) if _count_engine_operations([x]))
        query = build_query(self.dataframe, self.inputs, operations[: last_index + 1], self.is_train_sql)
        if new_columns := [name for name in query.neighbor_columns if name not in self.dataframe.columns]:
            task_count = self.row_count // _ROWS_PER_SEARCH_TASK
            searched = query.apply_to(self.dataframe.repartition(task_count) if task_count > 1 else self.dataframe)
            columns = [*map(quote_name, self.dataframe.columns), *new_columns]
            self.dataframe = self.context.scratch.stage_dataframe(searched.select(*columns))
        if not query.exclusions:
            return self.dataframe, None
        annotated = add_columns(query.apply_to(self.dataframe), {REJECT_REASON_COLUMN: query.build_reason_sql()})
        annotated = annotated.select(*map(quote_name, self.dataframe.columns))
        return annotated.where(IS_KEPT_SQL), annotated.where(f"NOT {IS_KEPT_SQL}")

    def get_cached_stream(self, inputs: Iterable[str], operations: Sequence[Operation]) -> Stream | None:
        """Return the rows of every split, if a cache holds these `inputs`."""
        return None

    def _transfer_rows(
        self, dataframe: DataFrame, names: Collection[str], operations: Sequence[Operation], extras: dict[str, str]
    ) -> Stream:
        inputs = {name: column_format for name, column_format in self.inputs.items() if name in names}
        internal_names = (KEY_HASH_COLUMN, SAMPLE_HASH_COLUMN, *get_neighbor_columns(operations))
        internal_columns = {name: name for name in internal_names if name in dataframe.columns}
        internal_columns[IS_TRAIN_COLUMN] = self.is_train_sql or "false"
        return transfer_columns(dataframe, inputs, internal_columns | extras, bool(self.is_train_sql), self.projection)


@dataclass(kw_only=True)
class CachingBatchSource(BatchSource):
    """In local mode, the first pass caches the columns of `table` that later passes are likely to read."""

    table: Table
    _cache: BatchCache | None = None
    _is_too_large: bool = False
    _cached_inputs: set[str] = field(default_factory=set)
    _engine_operation_count: int = 0  # when the cache was written

    def compute_statistics(self, operations: Sequence[Operation], requests: Sequence[Request[Any]]) -> list[Any]:
        plan = StatisticsPlan.from_requests(self.inputs, operations, requests)
        if not (cache := self._get_cache(plan.inputs, operations) or self._write_cache(plan, operations)):
            return super().compute_statistics(operations, requests)
        if self.table.row_count > _MAX_ROWS_FOR_COLUMN_TASKS:
            return statistics.compute_by_rows(cache.read_stream(0), plan)
        read_batches = partial(read_cached_batches, list(chain(*cache.list_paths(0))))
        return statistics.compute_by_columns(cache.spark, len(cache.tasks), read_batches, plan)

    def get_cached_stream(self, inputs: Iterable[str], operations: Sequence[Operation]) -> Stream | None:
        cache = self._get_cache(inputs, operations)
        return cache.read_stream() if cache else None

    def _get_cache(self, inputs: Iterable[str], operations: Sequence[Operation]) -> BatchCache | None:
        is_current = self._engine_operation_count == _count_engine_operations(operations)
        return self._cache if is_current and self._cached_inputs.issuperset(inputs) else None

    def _write_cache(self, plan: StatisticsPlan, operations: Sequence[Operation]) -> BatchCache | None:
        if self._cache:
            files.delete_path(self._cache.directory)
        later_inputs, _ = find_dependencies(self.table.columns.keys() - self.table.identifiers, operations)
        names = {*plan.inputs, *later_inputs, *chain(*(operation.reads for operation in operations))}
        self._cache, self._cached_inputs = None, names & self.inputs.keys()
        max_row_bytes = get_cache_capacity_bytes(self.context) / self.row_count
        if self._is_too_large or max_row_bytes <= 8 * len(self._cached_inputs):
            return None
        dataframe, _ = self.filter_rows(operations)
        extras = {get_copy_name(name): quote_name(name) for name in self.table.identifiers}
        extras[SPLIT_COLUMN] = SPLIT_COLUMN
        extras |= {get_copy_name(FOLD_COLUMN): FOLD_COLUMN} if FOLD_COLUMN in dataframe.columns else {}
        stream = self._transfer_rows(dataframe, names, operations, extras)
        self._cache = BatchCache.write_stream(stream, self.context, max_row_bytes)
        self._engine_operation_count, self._is_too_large = _count_engine_operations(operations), not self._cache
        return self._cache


def _count_engine_operations(operations: Sequence[Operation]) -> int:
    """Neighbour searches and row filters run in the engine, before the transfer to Arrow."""
    return sum(isinstance(operation, NeighborOperation | RowFilter) for operation in operations)
