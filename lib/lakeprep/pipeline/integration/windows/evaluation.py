"""Computes every measure for the queries and events of one slot, in memory."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.pipeline.integration.windows.partials import Merger, WindowTotals
from lakeprep.pipeline.integration.windows.ranges import Ranges
from lakeprep.pipeline.integration.windows.spec import HASH, SECOND_HASH, TIME, Edge, Measure, list_edges

_MAX_TABLE_ENTRIES_PER_EVENT = 4  # up to this size, a table of all positions is faster than binary search


def evaluate_measures(
    queries: pa.Table, partials: pa.Table, measures: Mapping[str, Measure], types: pa.Schema
) -> list[pa.Array]:
    """Return a column of type `types[name]` for each of `measures`, with one value per query."""
    query_indices = np.flatnonzero(queries[TIME].is_valid().to_numpy(False))
    if not len(query_indices):
        return [pa.nulls(len(queries), types.field(name).type) for name in measures]
    keys = _get_keys(queries).take(query_indices).dictionary_encode()
    query_keys = keys.indices.to_numpy().astype(np.int64)
    # Events of other keys get a key that has no query.
    event_keys = pc.index_in(_get_keys(partials), keys.dictionary).fill_null(len(keys.dictionary))
    times, time_codes = np.unique(queries[TIME].drop_null().to_numpy(), return_inverse=True)
    merger, parts, result_count = Merger(partials), [], 0
    result_indices = np.full(len(queries), -1)
    for in_chain in _find_monotone_chains(times, list_edges(measures.values())):
        selected, chain_times = np.flatnonzero(in_chain[time_codes]), times[in_chain]
        codes = query_keys[selected] * len(chain_times) + (in_chain.cumsum() - 1)[time_codes[selected]]
        codes, inverse = np.unique(codes, return_inverse=True)
        event_codes = event_keys.to_numpy().astype(np.int64) * len(chain_times)
        parts.append(_evaluate_chain(codes, chain_times, event_codes, merger, measures, types))
        result_indices[query_indices[selected]] = result_count + inverse
        result_count += len(codes)
    indices = pa.array(result_indices, mask=result_indices < 0)
    return [pa.concat_arrays([part.pop(name) for part in parts]).take(indices) for name in measures]


def _get_keys(table: pa.Table) -> pa.Array:
    if SECOND_HASH not in table.column_names:
        return table[HASH].combine_chunks()
    pairs = np.column_stack([table[HASH].to_numpy(), table[SECOND_HASH].to_numpy()])
    return pa.Array.from_buffers(pa.binary(16), len(pairs), [None, pa.py_buffer(pairs.ravel())])


def _find_monotone_chains(times: np.ndarray, edges: Sequence[Edge]) -> Iterator[np.ndarray]:
    """Yield masks that partition the sorted `times`, such that no edge decreases within one.

    Only month ends need more than one: a month before 30 March at 09:00 is later than one before 31 March at 00:00.
    """
    is_remaining = np.ones(len(times), bool)
    while len(indices := np.flatnonzero(is_remaining)):
        for edge in edges:
            bounds = edge.compute_bounds(times[indices])
            indices = indices[bounds == np.maximum.accumulate(bounds)]
        is_remaining[indices] = False
        yield np.bincount(indices, minlength=len(times)) > 0


def _evaluate_chain(
    query_codes: np.ndarray,
    times: np.ndarray,
    event_codes: np.ndarray,
    merger: Merger,
    measures: Mapping[str, Measure],
    types: pa.Schema,
) -> dict[str, pa.Array]:
    """A code is key * len(times) + time index. `query_codes` are sorted, and `event_codes` have time index 0."""
    code_count = int(max(query_codes[-1], event_codes.max(initial=0))) + len(times) + 1
    positions = None
    if code_count <= _MAX_TABLE_ENTRIES_PER_EVENT * len(event_codes):
        positions = np.bincount(query_codes + 1, minlength=code_count).cumsum()

    @cache
    def find_first_queries(edge: Edge | None) -> np.ndarray:
        """Return the first query of each event's key whose `edge` is after the event, or else the key's end."""
        codes = event_codes + len(times)
        if edge:
            event_times = merger.partials[edge.column].to_numpy()
            codes = event_codes + edge.compute_bounds(times).searchsorted(event_times, "right")
        return query_codes.searchsorted(codes) if positions is None else positions[codes]

    results, query_times = {}, times[query_codes % len(times)]
    for window in dict.fromkeys(measure.window for measure in measures.values()):
        starts = reduce(np.maximum, map(find_first_queries, window.ends))
        totals = WindowTotals(
            merger, Ranges.from_bounds(starts, find_first_queries(window.start), len(query_codes)), query_times
        )
        for name, measure in measures.items():
            if measure.window == window:
                results[name] = totals.compute_measure(measure, types.field(name).type == pa.int64())
    return results
