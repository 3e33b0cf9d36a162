"""Samples an exact number of rows per class, those with the lowest sample hashes, without a sort."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, SAMPLE_HASH_COLUMN
from lakeprep.engine.dataframes import aggregate_rows
from lakeprep.engine.sql import build_choice_sql
from lakeprep.engine.types import DataFrame

CLASS_INDEX_COLUMN = INTERNAL_COLUMN_PREFIX + "class"  # index into the sorted classes
_RADIX_BITS = 10
_MAX_COLLECTED_HASHES = 2_000  # per class


def build_class_value_sql(values: Sequence[Any]) -> str:
    """Return SQL that indexes `values` by a row's class."""
    return build_choice_sql(values, CLASS_INDEX_COLUMN)


def build_sample_predicate(rows: DataFrame, sample_sizes: list[int]) -> str:
    """Return a non-null SQL predicate that selects `sample_sizes[index]` of the `rows` in each class.

    Radix selection: a histogram of the hashes' leading bits locates the bucket with the last selected hash.
    This repeats within that bucket until it is small enough to collect.
    """
    class_count, shift = len(sample_sizes), 64 - _RADIX_BITS
    remaining = {index: count for index, count in enumerate(sample_sizes) if count}
    lows, highs = [-(2**63)] * class_count, [2**63 - 1] * class_count
    aggregates = [f"min({SAMPLE_HASH_COLUMN})", f"max({SAMPLE_HASH_COLUMN})", "count(*)"]
    while remaining:
        is_pending_sql = build_class_value_sql([index in remaining for index in range(class_count)])
        range_sql = f"{SAMPLE_HASH_COLUMN} BETWEEN {build_class_value_sql(lows)} AND {build_class_value_sql(highs)}"
        candidates = rows.where(f"{is_pending_sql} AND {range_sql}").selectExpr(
            CLASS_INDEX_COLUMN, SAMPLE_HASH_COLUMN, f"shiftright({SAMPLE_HASH_COLUMN}, {shift}) AS prefix"
        )
        histograms, max_bucket_size = defaultdict(list), 0
        for index, _, *bucket in aggregate_rows(candidates, [CLASS_INDEX_COLUMN, "prefix"], aggregates).collect():
            histograms[index].append(bucket)
        for index, buckets in histograms.items():
            for lows[index], highs[index], count in sorted(buckets):
                if count >= remaining[index]:
                    break
                remaining[index] -= count
            if count == remaining[index] or lows[index] == highs[index]:
                del remaining[index]
            else:
                max_bucket_size = max(max_bucket_size, count)
        remaining = {index: count for index, count in remaining.items() if index in histograms}
        shift = 0 if max_bucket_size <= _MAX_COLLECTED_HASHES else max(shift - _RADIX_BITS, 0)
    has_sample_sql = build_class_value_sql([count > 0 for count in sample_sizes])
    return f"({has_sample_sql} AND {SAMPLE_HASH_COLUMN} <= {build_class_value_sql(highs)})"
