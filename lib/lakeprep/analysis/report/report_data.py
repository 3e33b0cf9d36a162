"""Assembles the report data and converts it to JSON types."""

import math
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import numpy as np

from lakeprep import __version__
from lakeprep.analysis import missingness
from lakeprep.analysis.report.alerts import build_alerts
from lakeprep.analysis.report.columns import summarize_column
from lakeprep.analysis.report.numeric import ReportData
from lakeprep.analysis.report.relations import summarize_relations
from lakeprep.analysis.report.table_profile import TableProfile
from lakeprep.columns import DATETIME
from lakeprep.recipe.secrets import Secrets

_FORMAT_VERSION = 1
_MAX_TEXT_LENGTH = 500


def ignore_float_errors() -> np.errstate:
    """Suppress NumPy warnings: a statistic that overflows or is undefined is reported as null."""
    return np.errstate(all="ignore")


def summarize_table(profile: TableProfile, title: str, notes: list[str]) -> ReportData:
    return {
        "format": _FORMAT_VERSION,
        "lakeprep": __version__,
        "title": title,
        "created_at": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "rows": profile.row_count,
        "sampled_rows": len(profile.sample),
        "target": profile.target,
        "notes": notes,
        "run": None,
        "drift": None,
        "columns": [summarize_column(column, profile) for column in profile.columns.values()],
        "relations": summarize_relations(profile),
        **_summarize_missing_values(profile),
    }


def _summarize_missing_values(profile: TableProfile) -> ReportData:
    # Before pandas 2, a DataFrame cannot hold dates such as 9999-12-31.
    limits = np.array(["1678", "2262"], "datetime64[us]")
    sample = profile.sample.copy()
    for name, column in profile.columns.items():
        if column.type in DATETIME:
            dtype = "datetime64[D]" if column.type == "date" else "datetime64[us]"
            sample[name] = sample[name].to_numpy().astype(dtype).clip(*limits)
    nested = (name for name, column in profile.columns.items() if column.type == "other")
    excluded = {*profile.hidden, *profile.extreme_columns, *nested}
    trial = None
    if profile.options.imputation:
        trial = asdict(missingness.run_imputation_trial(sample, excluded.union(filter(None, [profile.target]))))
    by_row = np.trim_zeros(profile.results[profile.missing_per_row], "b")
    analysis = asdict(missingness.analyze_missingness(sample, excluded))
    return {"missing": {"by_row": by_row, "sample": analysis}, "imputation": trial}


def serialize_report(data: ReportData, secrets: Secrets) -> ReportData:
    """Return `data` as strict JSON types, with `secrets` redacted and alerts added."""
    data = _convert_to_json(data, secrets)
    return {"attention": build_alerts(data), **data}


def _convert_to_json(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _convert_to_json(item, secrets) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item, secrets) for item in value]
    if isinstance(value, str):
        text = secrets.redact_value(value[: 2 * _MAX_TEXT_LENGTH])  # before truncation, which could split a secret
        return text if len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + "…"
    return None if isinstance(value, float) and not math.isfinite(value) else value
