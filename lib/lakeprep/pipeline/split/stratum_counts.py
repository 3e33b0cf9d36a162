"""Counts rows by stratum on a narrow projection, which is all that splitting and the row counts need to read."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from lakeprep.columns import ARITHMETIC, KEY_HASH_COLUMN, REJECT_REASON_COLUMN, convert_spark_type
from lakeprep.engine.dataframes import IS_KEPT_SQL, SOURCE_FILTERED_REASON, aggregate_rows
from lakeprep.engine.keys import SparkTypes, build_null_normalization_sql
from lakeprep.engine.sql import build_bucket_sql, build_choice_sql, format_literal
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError, RecipeError
from lakeprep.execution.scratch import Scratch
from lakeprep.recipe.split import Stratum
from lakeprep.steps.numeric import format_interval_names

MAX_STRATA = 50_000


@dataclass(frozen=True)
class StratumCounts:
    rows: DataFrame  # hash and stratum of the kept rows
    counts: dict[str, list[int]]  # row count by stratum and default split index
    rejected_counts: Counter[str]
    joinable_count: int  # number of rows that the source's `where` did not filter
    match_counts: list[int]  # matched row count per join


def build_stratum_sql(strata: list[Stratum], types: SparkTypes) -> str:
    texts = []
    for stratum in strata:
        value = build_null_normalization_sql(stratum.column, types)
        if stratum.edges:
            if (column_type := convert_spark_type(types[stratum.column])) not in ARITHMETIC:
                raise RecipeError(f'split.stratify: "{stratum.column}" is {column_type}, but edges need numbers.')
            bucket_sql = build_bucket_sql(f"double({value})", stratum.edges)
            value = build_choice_sql(format_interval_names(stratum.edges), bucket_sql)
        elif types[stratum.column] in ("float", "double"):
            value = _build_double_text_sql(value)
        texts.append(f"coalesce(string({value}), '(missing)')")
    if len(texts) > 1:
        return f"concat_ws({format_literal(' | ')}, {', '.join(texts)})"
    return texts[0] if texts else "'all'"


def _build_double_text_sql(number: str) -> str:
    """Format `number` as Spark does (3.0E7). Sail's format would reorder the strata, and so move a few keys."""
    native_text = f"upper(string(abs({number})))"
    mantissa = f"split_part({native_text}, 'E', 1)"
    digits = f"regexp_replace({mantissa}, '^[0.]+|[.]', '')"
    decimals = f"length(split_part({mantissa}, '.', 2))"
    exponent = f"coalesce(try_cast(split_part({native_text}, 'E', 2) AS int), 0) + length({digits}) - {decimals} - 1"
    fraction_digits = f"coalesce(nullif(regexp_replace(substr({digits}, 2), '0+$', ''), ''), '0')"
    text = f"concat(IF({number} < 0, '-', ''), left({digits}, 1), '.', {fraction_digits}, 'E', string({exponent}))"
    return f"IF({number} != 0 AND (abs({number}) < 1e-3 OR abs({number}) >= 1e7), {text}, string({number}))"


def count_strata(
    dataframe: DataFrame,
    stratum_sql: str,
    split_sql: str,
    split_count: int,
    matched: list[str],
    scratch: Scratch | None,
) -> StratumCounts:
    columns = [f"{KEY_HASH_COLUMN} AS hash", f"{stratum_sql} AS stratum", f"{split_sql} AS split_index"]
    projected = dataframe.selectExpr(*columns, REJECT_REASON_COLUMN, *matched)
    projected = scratch.stage_dataframe(projected) if scratch else projected
    kept_stratum_sql = f"IF({IS_KEPT_SQL}, stratum, NULL) AS stratum"
    cells = projected.selectExpr(REJECT_REASON_COLUMN, kept_stratum_sql, "split_index", *matched)
    totals = ["count(*)", *(f"count_if({name})" for name in matched)]
    groups = aggregate_rows(cells, cells.columns[:3], totals).limit(2 * MAX_STRATA * split_count).collect()
    counts: dict[str, list[int]] = defaultdict(lambda: [0] * split_count)
    rejected_counts, joinable, match_counts = Counter[str](), 0, [0] * len(matched)
    for reason, name, index, size, *group_matches in groups:
        if reason is None:
            counts[name][index] += size
        else:
            rejected_counts[reason] += size
        if reason != SOURCE_FILTERED_REASON:
            joinable += size
            match_counts = [total + count for total, count in zip(match_counts, group_matches, strict=True)]
    if len(counts) > MAX_STRATA:
        raise DataError(
            f"split.stratify: the columns produce more than {MAX_STRATA:,} strata. Use fewer columns, or bin a number "
            "with {column: NAME, edges: [...]}."
        )
    kept_rows = projected.where(IS_KEPT_SQL).select("hash", "stratum")
    return StratumCounts(kept_rows, dict(counts), rejected_counts, joinable, match_counts)
