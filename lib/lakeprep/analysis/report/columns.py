"""Report data for one column."""

from collections import Counter
from typing import Any

from lakeprep.analysis.report.numeric import ReportData, summarize_dates, summarize_numbers
from lakeprep.analysis.report.table_profile import TableProfile, request_cardinality, request_counts
from lakeprep.columns import CATEGORICAL, DATETIME, NUMERIC, Column
from lakeprep.stats.columns import SKETCH_SIZE, LevelCounts
from lakeprep.stats.description import CentralMoments
from lakeprep.stats.distribution import Distribution

_MAX_REPORTED_LEVELS = 15


def summarize_column(column: Column, profile: TableProfile) -> ReportData:
    summary: Any = profile.results[request_counts(column)]
    data = {
        "name": column.name,
        "type": column.type,
        "role": profile.get_role(column.name),
        "count": summary.count,
        "missing": summary.missing,
        **_count_distinct(column, summary, profile),
        "hidden": profile.hidden.get(column.name),
    }
    if not summary.count or data["hidden"]:
        return data
    if column.type in NUMERIC:
        data["numbers"] = summarize_numbers(summary, profile.results[CentralMoments(column.name)])
    elif column.type in DATETIME:
        data["dates"] = summarize_dates(summary, column.type)
    elif column.type in CATEGORICAL:
        data["levels"] = _summarize_levels(column, summary, profile)
    return data


def _count_distinct(column: Column, summary: Distribution | LevelCounts, profile: TableProfile) -> ReportData:
    if column.type == "other" or profile.has_long_integers(column.name):
        return {"distinct": None, "distinct_is_exact": False}
    if isinstance(summary, LevelCounts) and summary.counts is not None:
        return {"distinct": len(summary.counts), "distinct_is_exact": True}
    if isinstance(summary, Distribution) and summary.squares is None:
        return {"distinct": len(summary.lows), "distinct_is_exact": True}
    cardinality = profile.results[request_cardinality(column)]
    return {"distinct": cardinality.distinct, "distinct_is_exact": len(cardinality.hashes) < SKETCH_SIZE}


def _summarize_levels(column: Column, summary: LevelCounts, profile: TableProfile) -> ReportData:
    """Return the most frequent levels, from the sample if `summary` exceeded its limit and has no counts."""
    counts = summary.counts or Counter(profile.sample[column.name].dropna())
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_MAX_REPORTED_LEVELS]
    return {
        "is_exact": summary.counts is not None,
        "top": [{"value": value, "rows": count} for value, count in ranked],
        "other_rows": counts.total() - sum(count for _, count in ranked),
    }
