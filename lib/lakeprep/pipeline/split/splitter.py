"""Assigns a split and a fold to every row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lakeprep.columns import FOLD_COLUMN, KEY_HASH_COLUMN, LABEL_END_COLUMN, SAMPLE_HASH_COLUMN, SPLIT_COLUMN
from lakeprep.engine.dataframes import (
    CROSSING_LABEL_REASON,
    UNFINISHED_LABEL_REASON,
    add_columns,
    add_interval,
    format_epoch_micros,
    get_user_columns,
    reject_rows,
)
from lakeprep.engine.keys import (
    build_any_missing_sql,
    build_key_hash_sql,
    require_epoch_micros_sql,
)
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError, format_list, require_columns
from lakeprep.execution.scratch import Scratch
from lakeprep.pipeline.integration.joins import JoinResult
from lakeprep.pipeline.split.allocation import Allocation, allocate_keys, build_default_split_sql
from lakeprep.pipeline.split.hash_history import HashHistory
from lakeprep.pipeline.split.ledger import Ledger
from lakeprep.pipeline.split.stable_hash import HashTypes, build_hash_sql, has_lossy_hash_type
from lakeprep.pipeline.split.stratum_counts import StratumCounts, build_stratum_sql, count_strata
from lakeprep.recipe.schema import Recipe
from lakeprep.recipe.split import Split
from lakeprep.storage.output import Store
from lakeprep.storage.run_records import RunRecord

IS_TRAIN_SQL = f"({SPLIT_COLUMN} = 0)"


@dataclass(frozen=True)
class HashedRows:
    dataframe: DataFrame  # with KEY_HASH_COLUMN
    hash_spec: dict[str, Any]  # the hashed columns and the salt, as the ledger stores them
    hash_types: HashTypes
    has_shared_hashes: bool  # whether several rows can have one hash


@dataclass(frozen=True)
class SplitResult:
    dataframe: DataFrame  # with KEY_HASH_COLUMN, SPLIT_COLUMN (an index into `names`) and optionally FOLD_COLUMN
    names: list[str]
    counts: dict[str, list[int]]  # row count by stratum and split index
    new_row_count: int | None  # rows whose key is not in the ledger
    ledger_commits: list[Callable[[str], None]]  # called with the run ID to append the new keys to a ledger
    hashed_rows: HashedRows
    stratum_counts: StratumCounts

    @property
    def training_row_count(self) -> int:
        return sum(counts[0] for counts in self.counts.values())


class Splitter:
    def __init__(self, recipe: Recipe, store: Store, scratch: Scratch, published: RunRecord | None = None) -> None:
        self._published = published
        self._recipe, self._split, self._scratch = recipe, recipe.split, scratch
        self._ledger = Ledger(store.splits, "split")
        self._fold_ledger = Ledger(store.folds, "fold") if recipe.split.folds else None
        self._names = self._split.names if self._split.method == "time" else list(self._split.normalized_fractions)
        if self._split.method != "ledger" and self._ledger.hash_spec is not None:
            cause = f'this output has a ledger, which method "{self._split.method}" ignores'
            raise self._ledger.build_mismatch_error(cause)

    def assign_splits(
        self, dataframe: DataFrame, base_columns: list[str], joins: Sequence[JoinResult] = ()
    ) -> SplitResult:
        hashed = self.add_key_hash(dataframe, base_columns)
        strata = self._count_strata(hashed.dataframe, [join.matched_column for join in joins])
        is_too_recent = not strata.counts and UNFINISHED_LABEL_REASON in strata.rejected_counts
        is_joinable = strata.joinable_count and not is_too_recent
        for join, match_count in zip(joins, strata.match_counts, strict=True):
            if is_joinable and not match_count:
                raise DataError(join.no_match_message)
        if not strata.counts:
            reasons = "; ".join(f"{count:,}: {reason}" for reason, count in strata.rejected_counts.most_common())
            raise DataError(f"Every row was rejected ({reasons}). Correct the source or the recipe.")
        return self._allocate_rows(hashed, strata)

    def add_key_hash(self, dataframe: DataFrame, base_columns: list[str]) -> HashedRows:
        split, columns, types = self._split, get_user_columns(dataframe), dict(dataframe.dtypes)
        require_columns("split.stratify", [stratum.column for stratum in split.stratify], columns)
        require_columns("split.group", split.group, columns)
        history = HashHistory(split, self._ledger, self._published, self._scratch)
        if split.group:
            hash_kind, names = "group", sorted(split.group)
            reason = f"the group {format_list(names)} is missing"
            dataframe = reject_rows(dataframe, {reason: build_any_missing_sql(names, types)})
        elif self._recipe.key:
            hash_kind, names = "key", sorted(self._recipe.key)
        else:
            hash_types = history.resolve_content_types(dataframe, [x for x in base_columns if x != self._recipe.target])
            hash_kind, names = "content", list(hash_types)
        hash_spec = {hash_kind: names, "salt": split.salt}
        self._ledger.require_hash_spec(hash_spec)
        if hash_kind != "content":
            hash_types = history.resolve_identifier_types(dataframe, names)
        dataframe = add_columns(dataframe, {KEY_HASH_COLUMN: build_hash_sql(hash_types, types, split.salt)})
        if split.method == "time":
            dataframe = _assign_time_splits(dataframe, split)
        # Hashing whole rows is too costly to repeat in every pass.
        dataframe = self._scratch.stage_dataframe(dataframe) if hash_kind == "content" else dataframe
        if hash_kind != "key":
            other_columns = sorted(set(self._recipe.key or columns) - set(names))
            sample_hash_sql = f"xxhash64({KEY_HASH_COLUMN}, {build_key_hash_sql(other_columns, types, '')})"
            dataframe = add_columns(dataframe, {SAMPLE_HASH_COLUMN: sample_hash_sql})
        has_shared_hashes = hash_kind != "key" or has_lossy_hash_type(hash_types, types)
        return HashedRows(dataframe, hash_spec, hash_types, has_shared_hashes)

    def _count_strata(self, dataframe: DataFrame, matched: list[str]) -> StratumCounts:
        split, split_sql = self._split, SPLIT_COLUMN
        if split.method != "time":
            split_sql = build_default_split_sql(KEY_HASH_COLUMN, list(split.normalized_fractions.values()))
        stratum_sql = build_stratum_sql(split.stratify, dict(dataframe.dtypes))
        scratch = self._scratch if split.method == "ledger" else None  # only a ledger reads the rows again
        return count_strata(dataframe, stratum_sql, split_sql, len(self._names), matched, scratch)

    def _allocate_rows(self, hashed: HashedRows, strata: StratumCounts) -> SplitResult:
        dataframe, hash_spec = hashed.dataframe, hashed.hash_spec
        split, commits = self._split, list[Callable[[str], None]]()

        def allocate_with_ledger(
            ledger: Ledger, rows: DataFrame, sizes: dict[str, int], fractions: dict[str, float], spec: dict[str, Any]
        ) -> Allocation:
            ledger.require_hash_spec(spec)
            recorded, has_groups = ledger.read_split_indices(list(fractions)), hashed.has_shared_hashes
            allocation = allocate_keys(rows, sizes, recorded, list(fractions.values()), has_groups, self._scratch)
            commits.append(partial(ledger.append_keys, allocation, list(fractions), spec))
            return allocation

        splits = Allocation(list(split.normalized_fractions.values()), strata.counts)
        if split.method == "ledger":
            sizes = {name: sum(counts) for name, counts in strata.counts.items()}
            splits = allocate_with_ledger(self._ledger, strata.rows, sizes, split.normalized_fractions, hash_spec)
        if not any(counts[0] for counts in splits.counts.values()):
            raise DataError(f'split: "{self._names[0]}" has no rows. Change split.fractions or split.cutoffs.')
        if split.method != "time":
            dataframe = splits.add_split_column(dataframe, KEY_HASH_COLUMN, SPLIT_COLUMN)
        if self._fold_ledger and split.folds:
            fold_fractions = {str(fold): 1 / split.folds for fold in range(split.folds)}
            folds = Allocation(list(fold_fractions.values()), {})
            sizes = {name: counts[0] for name, counts in splits.counts.items() if counts[0]}
            if split.method == "ledger":
                train = splits.add_split_column(strata.rows, "hash", SPLIT_COLUMN).where(IS_TRAIN_SQL)
                train = train.selectExpr("xxhash64(hash) AS hash", "stratum")
                fold_spec = hash_spec | {"folds": split.folds}
                folds = allocate_with_ledger(self._fold_ledger, train, sizes, fold_fractions, fold_spec)
            dataframe = folds.add_split_column(dataframe, f"xxhash64({KEY_HASH_COLUMN})", FOLD_COLUMN)
            dataframe = add_columns(dataframe, {FOLD_COLUMN: f"IF({IS_TRAIN_SQL}, {FOLD_COLUMN}, -1)"})
        if not splits.is_small:
            dataframe = self._scratch.stage_dataframe(dataframe)
        new_row_count = splits.new_row_count if split.method == "ledger" else None
        return SplitResult(dataframe, self._names, splits.counts, new_row_count, commits, hashed, strata)


def _assign_time_splits(dataframe: DataFrame, split: Split) -> DataFrame:
    """Add SPLIT_COLUMN. A split starts at its cutoff; rows within `split.gap` before a cutoff are rejected."""
    column = split.column or ""
    time_sql = require_epoch_micros_sql("split.column", column, dataframe)
    starts = {name: format_epoch_micros(split.cutoffs[name]) for name in split.names[1:]}
    reasons = {f'the time "{column}" is missing': f"{time_sql} IS NULL"}
    for name, start in starts.items():
        if gap := split.gap:
            in_gap = f"{time_sql} >= {add_interval(start, -gap.months, -gap.seconds)} AND {time_sql} < {start}"
            reasons[f"in the gap before {name}"] = in_gap
    if LABEL_END_COLUMN in dataframe.columns:  # such a label depends on events of a later split's period
        crossings = (f"({time_sql} < {start} AND {LABEL_END_COLUMN} > {start})" for start in starts.values())
        reasons[CROSSING_LABEL_REASON] = " OR ".join(crossings)
    split_sql = " + ".join(f"int({time_sql} >= {start})" for start in starts.values())
    return add_columns(reject_rows(dataframe, reasons), {SPLIT_COLUMN: split_sql})
