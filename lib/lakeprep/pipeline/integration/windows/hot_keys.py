"""Divides the queries of a key that is too large for one slot into chunks of consecutive times.

A chunk needs an event individually only if one of its window edges may pass over that event. Each task merges the
other events, which all the chunk's queries treat alike, before the shuffle.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.engine.streams import Batches
from lakeprep.pipeline.integration.windows.partials import MERGE_RULES, Merger, encode_values
from lakeprep.pipeline.integration.windows.ranges import Ranges
from lakeprep.pipeline.integration.windows.spec import HASH, TIME, Edge, Measure, compute_event_extent, list_edges

type Cuts = dict[int, np.ndarray]  # by key hash: the query times at which a new chunk starts
type Extents = dict[tuple[int, int], tuple[int, int]]  # by key hash and chunk index: the first and last query time
type Zones = dict[Edge, tuple[int, int]]  # the lowest and the highest bound of each edge


class Chunk(NamedTuple):
    slot: int
    first_time: int
    last_time: int


def choose_cuts(queries: pa.Table, events: pa.Table, edges: Sequence[Edge], chunk_size: int) -> Cuts:
    """Return cuts for the keys with more than `chunk_size` sampled rows, so that no chunk needs many more."""
    hashes, counts = np.unique(np.concatenate([x[HASH].to_numpy() for x in (queries, events)]), return_counts=True)
    hot_hashes, cuts = hashes[counts > chunk_size], {}
    times = {key: [rows[TIME].to_numpy()] for key, rows in group_by_hash(queries, hot_hashes)}
    for key, rows in group_by_hash(events, hot_hashes):
        for edge in edges:  # about the query time at which the edge passes the event
            event_times = rows[edge.column].to_numpy()
            times.setdefault(key, []).append(2 * event_times - edge.compute_bounds(event_times))
    for key, arrays in times.items():
        cuts[key] = np.unique(np.sort(np.concatenate(arrays))[::chunk_size])
    return cuts


def group_by_hash(table: pa.Table, hashes: Collection[int]) -> Iterator[tuple[int, pa.Table]]:
    """Yield each of `hashes` that occurs in `table`, with its rows."""
    table = table.filter(pc.is_in(table[HASH], pa.array(list(hashes), pa.int64()))).sort_by(HASH)
    keys, starts, counts = np.unique(table[HASH].to_numpy(), return_index=True, return_counts=True)
    return ((int(key), table.slice(start, count)) for key, start, count in zip(keys, starts, counts, strict=True))


def measure_extents(cuts: Cuts, batches: Batches) -> Extents:
    extents: Extents = {}
    for batch in batches:
        for key, rows in group_by_hash(pa.table(batch), cuts):
            times = np.sort(rows[TIME].to_numpy())
            parts = enumerate(np.split(times, times.searchsorted(cuts[key])))
            merge_extents(extents, {(key, index): (int(x[0]), int(x[-1])) for index, x in parts if len(x)})
    return extents


def merge_extents(total: Extents, other: Extents) -> Extents:
    for chunk_id, (first_time, last_time) in other.items():
        known_first, known_last = total.get(chunk_id, (first_time, last_time))
        total[chunk_id] = min(first_time, known_first), max(last_time, known_last)
    return total


@dataclass(frozen=True)
class HotKey:
    chunks: list[Chunk]  # in time order; each has at least one query

    def find_slots(self, query_times: np.ndarray) -> np.ndarray:
        slots, first_times, _ = np.array(self.chunks).T
        return slots[first_times.searchsorted(query_times, "right") - 1]

    def distribute_partials(self, partials: pa.Table, measures: Collection[Measure]) -> Iterator[tuple[int, pa.Table]]:
        """Yield for each chunk a small table that gives its queries the same results as `partials`."""
        edges = list_edges(measures)
        all_zones = [{edge: edge.compute_extent(x.first_time, x.last_time) for edge in edges} for x in self.chunks]
        partials = _merge_groups(partials, _find_groups(partials, []))
        groups = _find_groups(partials, all_zones)
        totals, sizes = _merge_groups(partials, groups), np.bincount(groups)
        partials, ends, total_times = partials.take(np.argsort(groups)), sizes.cumsum(), totals[TIME].to_numpy()
        for chunk, zones in zip(self.chunks, all_zones, strict=True):
            low, high = compute_event_extent(measures, chunk.first_time, chunk.last_time)
            is_used, in_zone = (low <= total_times) & (total_times < high), np.zeros(len(totals), bool)
            for edge, (zone_start, zone_end) in zones.items():
                values = totals[edge.column].to_numpy()
                in_zone |= (zone_start <= values) & (values < zone_end)
            if len(uniform := totals.filter(is_used & ~in_zone)):
                yield chunk.slot, _merge_groups(uniform, _find_groups(uniform, [zones]))
            if len(selected_sizes := sizes[is_used & in_zone]):
                offsets = np.repeat(ends[is_used & in_zone] - selected_sizes.cumsum(), selected_sizes)
                yield chunk.slot, partials.take(offsets + np.arange(len(offsets)))


def _find_groups(partials: pa.Table, all_zones: list[Zones]) -> np.ndarray:
    """Number the groups of mergeable rows that no zone's bound separates. Without zones, times must be equal."""
    groups = np.zeros(len(partials), np.int64)
    for name in (name for name in partials.column_names if not name.startswith(MERGE_RULES)):
        column = partials[name]
        if bounds := [zone for zones in all_zones for edge, zone in zones.items() if edge.column == name]:
            column = pa.array(np.unique(bounds).searchsorted(column.to_numpy(), "right"))
        codes = encode_values(column) + 1
        groups = encode_values(pa.array(groups * (codes.max() + 1) + codes))
    return groups


def _merge_groups(partials: pa.Table, groups: np.ndarray) -> pa.Table:
    """Return one row per group, with the keys and times of any of its rows."""
    group_count, merger = int(groups.max()) + 1, Merger(partials)
    ranges, members = Ranges.from_bounds(groups, groups + 1, group_count), np.empty(group_count, np.int64)
    members[groups] = np.arange(len(groups))
    names = partials.column_names
    columns = [
        merger.merge_column(x, ranges) if x.startswith(MERGE_RULES) else partials[x].take(members) for x in names
    ]
    return pa.table(columns, names)
