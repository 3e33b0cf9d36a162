"""Selects one row per key. Full rows are shuffled only if they tie on key and order."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from lakeprep.columns import (
    INTERNAL_COLUMN_PREFIX,
    RAW_VALUE_COLUMN,
    REJECT_REASON_COLUMN,
    ROW_INDEX_COLUMN,
    ROW_LOCATION_COLUMNS,
    convert_spark_type,
)
from lakeprep.core.privacy import PrivateColumns
from lakeprep.engine.broadcasts import broadcast_if, is_broadcastable
from lakeprep.engine.dataframes import (
    SOURCE_FILTERED_REASON,
    aggregate_rows,
    get_user_columns,
    join_dataframes,
    reject_rows,
)
from lakeprep.engine.keys import SparkTypes, build_any_missing_sql, build_key_text_sql, build_null_normalization_sql
from lakeprep.engine.sql import build_row_hash_sql, collect_aggregates, format_literal, quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError, format_list, require_columns
from lakeprep.execution.duplicate_hashes import find_duplicate_hashes
from lakeprep.execution.scratch import Scratch
from lakeprep.recipe.sources import Dedupe

_HASH_COLUMN, _RANK_COLUMN = INTERNAL_COLUMN_PREFIX + "duplicate_hash", INTERNAL_COLUMN_PREFIX + "rank"
_COUNT_COLUMN, _DIFFERS_COLUMN = INTERNAL_COLUMN_PREFIX + "row_count", INTERNAL_COLUMN_PREFIX + "differs"
_TOTAL_COLUMN = INTERNAL_COLUMN_PREFIX + "key_row_count"


@dataclass(frozen=True)
class DedupeResult:
    dataframe: DataFrame
    duplicate_count: int = 0


def deduplicate_rows(
    dataframe: DataFrame,
    row_count: int,
    key: list[str],
    rule: Dedupe | None,
    scratch: Scratch,
    config_path: str,
    private: PrivateColumns,
) -> DedupeResult:
    """Return one row per `key`. Rows with parse errors are ranked too, so no older row silently replaces one."""
    if not key:
        return DedupeResult(dataframe)
    has_rule, rule = rule is not None, rule or Dedupe()
    if rule.keep == "merge":  # a merged row has no file location
        dataframe = dataframe.drop(*ROW_LOCATION_COLUMNS)
    types = {name: spark_type for name, spark_type in dataframe.dtypes if name not in ROW_LOCATION_COLUMNS}
    require_columns(f"{config_path}key", key, get_user_columns(dataframe))
    require_columns(f"{config_path}dedupe.order_by", rule.order_by, get_user_columns(dataframe))
    is_key_missing, quoted_key = build_any_missing_sql(key, types), list(map(quote_name, key))
    dataframe = reject_rows(dataframe, {f"the key {format_list(key)} is missing": is_key_missing})
    is_candidate = f"NOT {is_key_missing} AND NOT {REJECT_REASON_COLUMN} <=> {format_literal(SOURCE_FILTERED_REASON)}"
    hash_sql = f"xxhash64({', '.join(quoted_key)})"
    duplicate_hashes = find_duplicate_hashes(dataframe.where(is_candidate), hash_sql, row_count)
    duplicates = scratch.stage_dataframe(duplicate_hashes).toDF(_HASH_COLUMN)
    if not (hash_count := duplicates.count()):
        return DedupeResult(dataframe)
    duplicates = broadcast_if(is_broadcastable(duplicates, hash_count), duplicates)
    candidates = join_dataframes(dataframe, duplicates, [is_candidate, f"{hash_sql} = {_HASH_COLUMN}"], "left_semi")
    # Merging needs every row of a key, so it has no order and all rows tie.
    order = [] if rule.keep == "merge" else [build_null_normalization_sql(name, types) for name in rule.order_by]
    sql_by_alias = {f"{INTERNAL_COLUMN_PREFIX}k{index}": sql for index, sql in enumerate([*quoted_key, *order])}
    key_aliases, order_aliases = list(sql_by_alias)[: len(key)], list(sql_by_alias)[len(key) :]
    projected = candidates.selectExpr(*(f"{sql} AS {alias}" for alias, sql in sql_by_alias.items()))
    groups = aggregate_rows(projected, list(sql_by_alias), [f"count(*) AS {_COUNT_COLUMN}"])
    best = scratch.stage_dataframe(_select_best_groups(groups, key_aliases, order_aliases, rule.keep == "first"))
    totals = ["count(*)", f"max({_COUNT_COLUMN})", f"sum({_TOTAL_COLUMN})"]
    key_count, max_count, candidate_count = collect_aggregates(best, totals)
    best = best.drop(_TOTAL_COLUMN)
    is_small = is_broadcastable(best, key_count)
    best = broadcast_if(is_small, best)
    same_key = [is_candidate, *(f"{sql_by_alias[alias]} = {alias}" for alias in key_aliases)]
    is_best = " AND ".join(f"{sql_by_alias[alias]} <=> {alias}" for alias in order_aliases) or "true"
    result = join_dataframes(dataframe, best, [*same_key, f"NOT ({is_best} AND {_COUNT_COLUMN} = 1)"], "left_anti")
    if max_count > 1:  # full rows are compared only for ties
        tied = join_dataframes(dataframe, best, [*same_key, is_best, f"{_COUNT_COLUMN} > 1"], "left_semi")
        if not has_rule:
            _require_identical_rows(tied, key, types, config_path, private)
        if rule.keep == "merge":
            selected = _merge_rows(tied, key, rule, types)
        else:
            selected = _select_first_rows(tied, quoted_key, [_build_content_hash_sql(types)])
        if ROW_INDEX_COLUMN in selected.columns:
            selected = selected.sortWithinPartitions(*ROW_LOCATION_COLUMNS)
        result = result.unionByName(scratch.stage_dataframe(selected, in_file_order=True))
    return DedupeResult(result if is_small else scratch.stage_dataframe(result), candidate_count - key_count)


def _select_best_groups(groups: DataFrame, keys: list[str], order: list[str], is_ascending: bool) -> DataFrame:
    """Return each key's first group by `order`, with nulls last, and the key's row count in _TOTAL_COLUMN."""
    # A struct compares field by field with nulls first, so an ascending order needs a flag before each value.
    fields = [f"{name} IS NULL AS is_null{name}, {name}" if is_ascending else name for name in order]
    best_sql = f"{'min' if is_ascending else 'max'}(struct({', '.join([*fields, _COUNT_COLUMN])})) AS {_RANK_COLUMN}"
    best = aggregate_rows(groups, keys, [best_sql, f"sum({_COUNT_COLUMN}) AS {_TOTAL_COLUMN}"])
    return best.selectExpr(*keys, *(f"{_RANK_COLUMN}.{x} AS {x}" for x in [*order, _COUNT_COLUMN]), _TOTAL_COLUMN)


def _require_identical_rows(
    rows: DataFrame, key: list[str], types: SparkTypes, config_path: str, private: PrivateColumns
) -> None:
    """Raise DataError if any rows that share `key` differ."""
    hashes = rows.selectExpr(*map(quote_name, key), f"{_build_content_hash_sql(types)} AS {_HASH_COLUMN}")
    totals = [f"count(*) AS {_COUNT_COLUMN}", f"min({_HASH_COLUMN}) != max({_HASH_COLUMN}) AS {_DIFFERS_COLUMN}"]
    conflicts = aggregate_rows(hashes, list(map(quote_name, key)), totals).where(_DIFFERS_COLUMN)
    key_json = f"to_json(array({', '.join(f'string({quote_name(name)})' for name in key)}))"
    summary_sql = ["count(*)", f"sum({_COUNT_COLUMN})", f"min({key_json})"]
    key_count, row_count, example = collect_aggregates(conflicts, summary_sql)
    if key_count:
        raise DataError(
            f"{config_path}key: {row_count:,} rows share {key_count:,} {'key' if key_count == 1 else 'keys'} but "
            f"differ in other columns, such as those with {_format_key(key, json.loads(example), private)}. "
            f"Add the columns that identify a row to {config_path}key, or choose one row for each key with "
            f"{config_path}dedupe: {{keep: last, order_by: [COLUMN]}}."
        )


def count_unique_keys(
    dataframe: DataFrame,
    keys: list[str],
    reported_columns: list[str],
    subject: str,
    remedy: str,
    private: PrivateColumns,
) -> int:
    """Return the number of distinct `keys`. Raise DataError if one occurs more than once."""
    key_counts = aggregate_rows(dataframe, keys, [f"count(*) AS {_COUNT_COLUMN}"])
    key_count, max_count = collect_aggregates(key_counts, ["count(*)", f"max({_COUNT_COLUMN})"])
    if key_count and max_count > 1:
        example = dataframe.join(key_counts.where(f"{_COUNT_COLUMN} = {max_count}").orderBy(*keys).limit(1), keys)
        values = example.selectExpr(*(f"string({quote_name(name)})" for name in reported_columns)).limit(1).collect()[0]
        key = _format_key(reported_columns, values, private)
        raise DataError(f"{subject} {max_count:,} rows with {key}, but a key may occur only once. {remedy}")
    return int(key_count)


def _format_key(names: list[str], values: Iterable[str], private: PrivateColumns) -> str:
    pairs = zip(names, values, strict=True)
    return ", ".join(f'{name} = "{private.redact_value(name, value)}"' for name, value in pairs)


def _build_content_hash_sql(types: SparkTypes) -> str:
    """Return a tie-breaker that is independent of row order and column order."""
    return build_row_hash_sql(
        build_key_text_sql(name, types) if convert_spark_type(types[name]) == "other" else quote_name(name)
        for name in sorted(types)
    )


def _select_first_rows(rows: DataFrame, keys: list[str], order: list[str]) -> DataFrame:
    rank = f"row_number() OVER (PARTITION BY {', '.join(keys)} ORDER BY {', '.join(order)})"
    # Spark keeps only each task's first row per key before this shuffle, so a hot key causes no skew.
    return rows.selectExpr("*", f"{rank} AS {_RANK_COLUMN}").where(f"{_RANK_COLUMN} = 1").drop(_RANK_COLUMN)


def _merge_rows(rows: DataFrame, key: list[str], rule: Dedupe, types: SparkTypes) -> DataFrame:
    order = [*(build_null_normalization_sql(name, types) for name in rule.order_by), _build_content_hash_sql(types)]
    ranked = rows.selectExpr("*", f"struct({', '.join(order)}) AS {_RANK_COLUMN}")
    values = {quote_name(x): build_null_normalization_sql(x, types) for x in get_user_columns(rows) if x not in key}
    latest = [f"max_by({x}, {_RANK_COLUMN}) FILTER (WHERE {sql} IS NOT NULL) AS {x}" for x, sql in values.items()]
    latest += [f"max_by({name}, {_RANK_COLUMN}) AS {name}" for name in (REJECT_REASON_COLUMN, RAW_VALUE_COLUMN)]
    return aggregate_rows(ranked, list(map(quote_name, key)), latest)
