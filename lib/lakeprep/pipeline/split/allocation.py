"""Overrides the default split of the minimum number of new keys that brings each stratum to its target fractions.

The DataFrames here have the columns `hash`, `stratum`, `size` (a row count) and `split_index`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import INTERNAL_COLUMN_PREFIX
from lakeprep.engine.broadcasts import broadcast_if, is_broadcastable
from lakeprep.engine.dataframes import add_columns, aggregate_rows, join_dataframes
from lakeprep.engine.sql import create_small_table, format_literal
from lakeprep.engine.types import DataFrame
from lakeprep.execution.block_shuffle import reduce_by_hash
from lakeprep.execution.scratch import Scratch
from lakeprep.pipeline.split.group_assignment import GroupAssignment
from lakeprep.pipeline.split.quotas import compute_quotas

_LOOKUP_SCHEMA = "hash bigint, stratum string, split_index int, size bigint"
_MAX_GROUP_ENTRIES = 30_000  # (group, stratum) pairs assigned on the driver; smaller groups keep their default split


def build_default_split_sql(hash_sql: str, fractions: list[float]) -> str:
    """Return the split index: `fractions` partition the range of the signed 64-bit hash in ascending order."""
    ends = _compute_split_ends(fractions)
    cases = " ".join(f"WHEN {hash_sql} < {format_literal(end)} THEN {index}" for index, end in enumerate(ends))
    return f"CASE {cases} ELSE {len(ends)} END" if cases else "0"


def _compute_split_ends(fractions: list[float]) -> list[int]:
    last_index = max(index for index, fraction in enumerate(fractions) if fraction)
    return [min(int(math.fsum(fractions[: index + 1]) * 2**64) - 2**63, 2**63 - 1) for index in range(last_index)]


@dataclass(frozen=True)
class Allocation:
    fractions: list[float]
    counts: dict[str, list[int]]  # row count by stratum and split index
    corrections: DataFrame | None = None  # (hash, split_index) of the keys that are not in their default split
    is_small: bool = True  # whether `corrections` can be broadcast
    new_keys: DataFrame | None = None
    new_row_count: int = 0

    def add_split_column(self, dataframe: DataFrame, hash_sql: str, column: str) -> DataFrame:
        default_sql = build_default_split_sql(hash_sql, self.fractions)
        if self.corrections is None:
            return add_columns(dataframe, {column: default_sql})
        key, override = INTERNAL_COLUMN_PREFIX + "moved_key", INTERNAL_COLUMN_PREFIX + "moved_to"
        corrections = broadcast_if(self.is_small, self.corrections.toDF(key, override))
        dataframe = join_dataframes(dataframe, corrections, [f"{hash_sql} = {key}"], "left")
        return add_columns(dataframe, {column: f"coalesce({override}, {default_sql})"}).drop(key, override)


def allocate_keys(
    rows: DataFrame,
    sizes: dict[str, int],
    ledger: DataFrame | None,
    fractions: list[float],
    has_groups: bool,
    scratch: Scratch,
) -> Allocation:
    """Allocate `rows` (hash, stratum), given the row count by stratum in `sizes` and `ledger` (hash, split_index)."""
    strata = {name: index for index, name in enumerate(sorted(sizes))}
    counts = np.zeros((len(strata), len(fractions)), dtype=np.int64)
    default_sql, corrections = build_default_split_sql("hash", fractions), []
    new = aggregate_rows(rows, ["hash", "stratum"], ["count(*) AS size"]) if has_groups else rows
    if ledger is not None:
        look_up = partial(_look_up_keys, _compute_split_ends(fractions))
        staged = reduce_by_hash([new, ledger], sum(sizes.values()) + ledger.count(), look_up, _LOOKUP_SCHEMA, scratch)
        staged = scratch.stage_dataframe(staged)
        assigned_keys = staged.where("split_index IS NOT NULL")
        new = staged.where("split_index IS NULL").drop("split_index")
        _add_counts(counts, strata, assigned_keys)
        corrections.append(assigned_keys.where("hash IS NOT NULL").select("hash", "split_index").distinct())
    totals = np.array([sizes[name] for name in strata])
    new_row_count, new_keys, single_row_keys = int(totals.sum() - counts.sum()), new.select("hash"), new
    if has_groups and new_row_count:
        new = scratch.stage_dataframe(new.selectExpr("*", "sum(size) OVER (PARTITION BY hash) AS total"))
        new_keys, single_row_keys = new.select("hash").distinct(), new.where("total = 1")
        groups = new.where("total > 1").selectExpr("*", f"{default_sql} AS split_index")
        _add_counts(counts, strata, groups)
        fill_empty = totals.sum() == counts.sum()
        counts, moved = _assign_groups(groups, strata, counts, np.array(fractions), fill_empty)
        corrections.append(create_small_table(rows.sparkSession, {"hash": "bigint", "split_index": "int"}, moved))
    if (remaining_counts := totals - counts.sum(axis=1)).any():
        quotas = compute_quotas(counts, remaining_counts, np.array(fractions))
        counts += quotas
        corrections.append(_find_rank_corrections(single_row_keys, dict(zip(strata, quotas, strict=True)), fractions))
    staged = scratch.stage_dataframe(
        reduce(lambda left_rows, right_rows: left_rows.unionByName(right_rows), corrections)
    )
    counts_by_stratum = dict(zip(strata, counts.tolist(), strict=True))
    correction_count = staged.count()
    is_small = is_broadcastable(staged, correction_count)
    overrides = staged if correction_count else None
    return Allocation(fractions, counts_by_stratum, overrides, is_small, new_keys, new_row_count)


def _look_up_keys(split_ends: list[int], tables: Sequence[pa.Table | None]) -> Iterator[pa.RecordBatch]:
    """Count one slot's rows by their recorded split. Only new and moved keys keep their hash."""
    rows, ledger = tables
    if rows is None:
        return
    hashes, splits = rows["hash"].to_numpy(), np.full(len(rows), -1, np.int32)
    if ledger is not None:
        # Among a billion keys two may share a hash. The lower split index applies to both.
        ledger = ledger.sort_by("split_index")
        positions = pc.index_in(rows["hash"], ledger["hash"].combine_chunks())
        splits = ledger["split_index"].take(positions).fill_null(-1).to_numpy()
    is_default = splits == np.searchsorted(np.array(split_ends, np.int64), hashes, "right")
    columns = {"hash": pa.array(hashes, mask=is_default), "stratum": rows["stratum"]}
    columns["split_index"] = pa.array(splits, pa.int32(), mask=splits < 0)
    sizes = rows["size"] if "size" in rows.column_names else np.ones(len(rows), np.int64)
    counts = pa.table(columns | {"size": sizes}).group_by(list(columns)).aggregate([("size", "sum")])
    yield from counts.select([*columns, "size_sum"]).rename_columns([*columns, "size"]).to_batches()


def _add_counts(counts: np.ndarray, strata: dict[str, int], dataframe: DataFrame) -> None:
    for stratum, split_index, size in aggregate_rows(dataframe, ["stratum", "split_index"], ["sum(size)"]).collect():
        counts[strata[stratum], split_index] += size


def _assign_groups(
    groups: DataFrame, strata: dict[str, int], counts: np.ndarray, fractions: np.ndarray, fill_empty: bool
) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Assign the largest groups. Return the updated `counts`, and (hash, split_index) of the groups that moved."""
    columns = ["-total AS rank", "xxhash64(hash) AS tie_breaker", "stratum", "hash", "split_index", "size"]
    rows = groups.selectExpr(*columns).orderBy("rank", "tie_breaker", "stratum").limit(_MAX_GROUP_ENTRIES).collect()
    if len(rows) == _MAX_GROUP_ENTRIES:  # the last group may be truncated
        rows = [row for row in rows if row["hash"] != rows[-1]["hash"]]
    if not rows:
        return counts, []
    defaults = {row["hash"]: row["split_index"] for row in rows}
    group_indices = {key: index for index, key in enumerate(defaults)}
    entries = np.array([(group_indices[row["hash"]], strata[row["stratum"]], row["size"]) for row in rows])
    assignment = GroupAssignment(entries, np.array(list(defaults.values())), counts, fractions)
    assignment.minimize_cost(fill_empty)
    splits = zip(defaults, assignment.split_indices.tolist(), strict=True)
    return assignment.counts, [(key, split_index) for key, split_index in splits if split_index != defaults[key]]


def _find_rank_corrections(keys: DataFrame, quotas: dict[str, np.ndarray], fractions: list[float]) -> DataFrame:
    """Return the single-row `keys` whose rank by hash, within their stratum, gives a split other than their default.

    A histogram of the hash's leading bits locates those keys, so only their cells are ranked. The cell count
    is about the key count per cell, which limits each task to about the square root of the row count.
    """
    shift = 64 - max(int(max(quota.sum() for quota in quotas.values())).bit_length() // 2, 1)
    ends = ((name, np.cumsum(quota).tolist()) for name, quota in quotas.items())
    ends_table = create_small_table(keys.sparkSession, {"stratum": "string", "ends": "array<bigint>"}, ends)

    def build_split_sql(rank: str) -> str:
        return " + ".join(f"int({rank} >= ends[{index}])" for index in range(len(fractions)))

    keys = keys.selectExpr("hash", "stratum", f"shiftright(hash, {shift}) AS cell")
    cells = aggregate_rows(keys, ["stratum", "cell"], ["count(*) AS size", "min(hash) AS low", "max(hash) AS high"])
    cells = cells.selectExpr("*", "sum(size) OVER (PARTITION BY stratum ORDER BY cell) - size AS start")
    bounds = [build_split_sql("start"), build_split_sql("start + size - 1")]
    bounds += [build_default_split_sql(column, fractions) for column in ("low", "high")]
    boundary_cells = cells.join(ends_table.hint("broadcast"), "stratum")
    boundary_cells = boundary_cells.where(f"least({', '.join(bounds)}) != greatest({', '.join(bounds)})")
    rank = "start + row_number() OVER (PARTITION BY stratum, cell ORDER BY hash) - 1 AS rank"
    boundary_cells = boundary_cells.select("stratum", "cell", "start", "ends").hint("broadcast")
    ranked_keys = keys.join(boundary_cells, ["stratum", "cell"]).selectExpr("hash", "ends", rank)
    splits = ranked_keys.selectExpr("hash", f"{build_split_sql('rank')} AS split_index")
    return splits.where(f"split_index != {build_default_split_sql('hash', fractions)}")
