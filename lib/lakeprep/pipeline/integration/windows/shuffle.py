"""Adds measures to query rows. One shuffle of Arrow blocks brings a key's queries and events together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.engine.broadcasts import measure_text_bytes
from lakeprep.engine.sql import collect_aggregates, format_literal
from lakeprep.engine.streams import Stream, collect_task_results, convert_to_arrow_schema
from lakeprep.engine.types import DataFrame, StructType
from lakeprep.execution.block_shuffle import partition_by_hash, partition_by_slot, shuffle_blocks
from lakeprep.execution.scratch import Scratch
from lakeprep.pipeline.integration.windows.evaluation import evaluate_measures
from lakeprep.pipeline.integration.windows.hot_keys import (
    Chunk,
    Extents,
    HotKey,
    choose_cuts,
    group_by_hash,
    measure_extents,
    merge_extents,
)
from lakeprep.pipeline.integration.windows.partials import build_partials
from lakeprep.pipeline.integration.windows.spec import (
    HASH,
    SECOND_HASH,
    TIME,
    Measure,
    compute_event_extent,
    list_edges,
)

ROWS_PER_SLOT = 1_000_000
_BYTES_PER_SLOT = 128 << 20
_MEASURED_ROWS = 10_000
_SAMPLES_PER_SLOT, _SAMPLES_PER_CHUNK = 64, 96
_MAX_BROADCAST_QUERIES = 100_000
_BATCH_ROWS = 65_536


@dataclass(frozen=True)
class WindowJob:
    """`queries` and `events` have HASH, TIME and optionally SECOND_HASH. No event has a null in those."""

    queries: DataFrame
    events: DataFrame
    measures: dict[str, Measure]
    slot_count: int  # for the keys that are not hot
    hot_keys: dict[int, HotKey]
    has_hot_query: bool  # whether too many queries for one slot share a key and a time

    @cached_property
    def is_flat(self) -> bool:
        return not any(map(pa.types.is_nested, convert_to_arrow_schema(self._schema).types))

    def stage_results(self, scratch: Scratch) -> DataFrame:
        """Return the other columns of `queries`, then the `measures`."""
        schema = self._schema
        router = _Router(
            self.measures, self.slot_count, self.hot_keys, *map(convert_to_arrow_schema, (self.events.schema, schema))
        )
        sides = [(self.queries, router.partition_queries), (self.events, router.partition_events)]
        task_count = self.slot_count + sum(len(x.chunks) for x in self.hot_keys.values())
        stream = shuffle_blocks(sides, task_count, router.reduce_slot, schema, scratch)
        return scratch.stage_stream(stream) if self.is_flat else scratch.stage_dataframe(stream.to_dataframe())

    @cached_property
    def _schema(self) -> StructType:
        from pyspark.sql import types as T

        types = {x.name: x.dataType for x in self.queries.schema if x.name not in (HASH, SECOND_HASH, TIME)}
        event_types = {x.name: x.dataType for x in self.events.schema}
        fixed_types = {"any": T.BooleanType(), "count": T.LongType(), "count_distinct": T.LongType()}
        for name, measure in self.measures.items():
            has_input_type = measure.function in ("sum", "min", "max", "latest")
            types[name] = (
                event_types[measure.column] if has_input_type else fixed_types.get(measure.function, T.DoubleType())
            )
        return T.StructType([T.StructField(name, type_) for name, type_ in types.items()])


def plan_window_job(queries: DataFrame, events: DataFrame, event_count: int, measures: dict[str, Measure]) -> WindowJob:
    """Size the slots, and find the hot keys in a sample. `event_count` is an upper bound."""
    query_count, first_time, last_time = collect_aggregates(queries, ["count(*)", f"min({TIME})", f"max({TIME})"])
    low, high = compute_event_extent(measures.values(), first_time or 0, last_time or 0)
    events = events.where(f"{TIME} BETWEEN {format_literal(low)} AND {format_literal(high)}")
    cell_count = query_count * (len(queries.columns) + len(measures)) + event_count * len(events.columns)
    text_bytes = _estimate_text_bytes(queries, query_count) + _estimate_text_bytes(events, event_count)
    slot_count = max((query_count + event_count) // ROWS_PER_SLOT, (8 * cell_count + text_bytes) // _BYTES_PER_SLOT) + 1
    job = WindowJob(queries, events, measures, slot_count, {}, False)
    if slot_count <= 2:
        return job
    if query_count <= _MAX_BROADCAST_QUERIES:  # as in `plan`, most events may belong to other keys
        events = events.join(queries.select(HASH).hint("broadcast"), HASH, "left_semi")
    edges, fraction = list_edges(measures.values()), _SAMPLES_PER_SLOT * slot_count / (query_count + event_count)
    query_sample = _collect_sample(queries, [HASH, TIME], fraction)
    repeats = query_sample.group_by([HASH, TIME]).aggregate([([], "count_all")])["count_all"].to_numpy()
    event_sample = _collect_sample(events, list(dict.fromkeys([HASH, *(x.column for x in edges)])), fraction)
    extents: Extents = {}
    if cuts := choose_cuts(query_sample.drop_null(), event_sample, edges, _SAMPLES_PER_CHUNK):
        times = Stream.from_dataframe(queries.select(HASH, TIME).where(f"{TIME} IS NOT NULL"))
        extents = reduce(merge_extents, collect_task_results(times, partial(measure_extents, cuts)), extents)
    hot_keys = {key: HotKey([]) for key in cuts}
    for slot, ((key, _), extent) in enumerate(sorted(extents.items()), slot_count):
        hot_keys[key].chunks.append(Chunk(slot, *extent))
    return replace(
        job, events=events, hot_keys=hot_keys, has_hot_query=bool(repeats.max(initial=0) > _SAMPLES_PER_CHUNK)
    )


def _estimate_text_bytes(dataframe: DataFrame, row_count: int) -> int:
    is_large = row_count > _MEASURED_ROWS
    return measure_text_bytes(dataframe.limit(_MEASURED_ROWS)) * row_count // _MEASURED_ROWS if is_large else 0


def _collect_sample(dataframe: DataFrame, names: list[str], fraction: float) -> pa.Table:
    rows = dataframe.select(*names).where(f"rand(0) < {format_literal(fraction)}").collect()
    return pa.table({name: pa.array([row[index] for row in rows], pa.int64()) for index, name in enumerate(names)})


@dataclass(frozen=True)
class _Router:
    """The executors' part. The slots of hot keys receive partials, and the others receive events."""

    measures: dict[str, Measure]
    slot_count: int
    hot_keys: dict[int, HotKey]
    event_schema: pa.Schema
    result_schema: pa.Schema

    def partition_queries(self, queries: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        for key, rows in (
            group_by_hash(queries.filter(queries[TIME].is_valid()), self.hot_keys) if self.hot_keys else ()
        ):
            yield from partition_by_slot(rows, self.hot_keys[key].find_slots(rows[TIME].to_numpy()))
        yield from self._partition_other_rows(queries)

    def partition_events(self, events: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        for key, rows in group_by_hash(events, self.hot_keys) if self.hot_keys else ():
            yield from self.hot_keys[key].distribute_partials(self._build_partials(rows), self.measures.values())
        yield from self._partition_other_rows(events)

    def reduce_slot(self, sides: Sequence[pa.Table | None]) -> Iterator[pa.RecordBatch]:
        queries, events = sides
        if queries is None:
            return
        events = self.event_schema.empty_table() if events is None else events
        is_merged = events.column_names != self.event_schema.names
        partials = events if is_merged else self._build_partials(events)
        results = evaluate_measures(queries, partials, self.measures, self.result_schema)
        carried = [queries[name] for name in self.result_schema.names if name not in self.measures]
        table = pa.table([*carried, *results], self.result_schema.names).cast(self.result_schema)
        yield from table.combine_chunks().to_batches(_BATCH_ROWS)

    def _build_partials(self, events: pa.Table) -> pa.Table:
        return build_partials(events, self.measures.values())

    def _partition_other_rows(self, table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        if self.hot_keys:
            is_hot = pc.is_in(table[HASH], pa.array(list(self.hot_keys), pa.int64()))
            table = table.filter(pc.invert(pc.and_(is_hot, table[TIME].is_valid())))
        return partition_by_hash(self.slot_count, table)
