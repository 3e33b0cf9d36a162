"""Derives alerts from the report data."""

from collections.abc import Iterable, Iterator
from typing import Literal, get_args

from lakeprep.analysis.report.formatting import format_count, format_number, format_percent
from lakeprep.analysis.report.numeric import ReportData
from lakeprep.analysis.report.table_profile import DROPPED_REASON
from lakeprep.engine.dataframes import EXPECTED_REASONS
from lakeprep.errors import truncate_list

Level = Literal["problem", "warning", "note"]  # by descending severity

_MISSING_THRESHOLD, _RARE_CLASS_THRESHOLD, _REJECTED_THRESHOLD, _SKEW_THRESHOLD = 0.3, 0.1, 0.05, 2
_MIN_MATCH_FRACTION = 0.9
_MAX_LISTED_ITEMS = 4


def build_alerts(data: ReportData) -> list[ReportData]:
    """Return one alert per kind, regardless of the number of affected columns, by descending severity."""
    alerts = [*_build_run_alerts(data["run"]), *_build_drift_alerts(data["drift"]), *_build_data_alerts(data)]
    alerts += _build_alert("note", "Notes", data["notes"], None, " ")
    return sorted(alerts, key=lambda alert: get_args(Level).index(alert["level"]))


def _build_alert(
    level: Level, title: str, items: Iterable[str], section: str | None, sep: str = ", "
) -> list[ReportData]:
    """Return a list with one alert, or an empty list if `items` is empty."""
    items = list(items)
    text = truncate_list(items, _MAX_LISTED_ITEMS, sep)
    return [{"level": level, "title": title, "text": text, "section": section}] if items else []


def _build_run_alerts(run: ReportData | None) -> Iterator[ReportData]:
    if not run:
        return
    if checks := run["checks"]:
        yield from _build_alert("problem", "Checks failed", checks["failed"], "run", " ")
        yield from _build_alert("warning", "Checks warn", checks["warnings"], "run", " ")
    rejected_count = sum(x["rows"] for x in run["set_aside"] if x["reason"] not in EXPECTED_REASONS)
    reasons = (f"{x['rows']:,}: {x['reason']}" for x in run["set_aside"] if rejected_count)
    level: Level = "warning" if rejected_count > _REJECTED_THRESHOLD * run["read"] else "note"
    yield from _build_alert(level, "Rows were rejected", reasons, "run", "; ")
    low_match_joins = (
        x for x in run["joins"] if not x["name"].endswith("(label)") and x["matched"] < _MIN_MATCH_FRACTION * x["rows"]
    )
    texts = (f"{x['name']} matches {format_percent(x['matched'] / x['rows'])} of rows" for x in low_match_joins)
    yield from _build_alert("warning", "Joins leave unmatched rows", texts, "run")
    unseen = (
        f"{entry['column']} ({format_count(change['rows'], 'row')})"
        for step in run["steps"]
        for entry in step["columns"]
        for change in entry["changes"]
        if change["change"] == "unseen"
    )
    yield from _build_alert("note", "Categories unseen in training", unseen, "steps")


def _build_drift_alerts(drift: ReportData | None) -> Iterator[ReportData]:
    if drift:
        yield from _build_alert("problem", "Drift is past its limit", drift["breaches"], "drift", " ")
        drifted = (x for x in drift["columns"] if x["reading"] in ("moderate", "large"))
        texts = (f"{x['column']} (PSI {x['psi']:.2f})" for x in drifted)
        yield from _build_alert("warning", "Changed since the previous run", texts, "drift")


def _find_used_columns(data: ReportData) -> list[ReportData]:
    """In a run, exclude columns that no feature depends on: they need no alert."""
    return [x for x in data["columns"] if x["role"] in (None, "made") and x.get("is_used", True)]


def find_target_leaks(data: ReportData) -> list[ReportData]:
    used = {column["name"] for column in _find_used_columns(data)}
    return [
        {name: relation[name] for name in ("column", "measure", "strength")}
        for relation in data["relations"]["target"]
        if relation["looks_like_leak"] and relation["column"] in used
    ]


def _build_data_alerts(data: ReportData) -> Iterator[ReportData]:
    columns = _find_used_columns(data)
    used, relations = {x["name"] for x in columns}, data["relations"]
    leaks = find_target_leaks(data)
    texts = [f"{x['column']} ({x['measure']} {x['strength']:.2f})" for x in leaks]
    yield from _build_alert("problem", f"May leak the target, {data['target']}", texts, "relations")
    texts = [f"{x['name']} ({x['hidden']})" for x in columns if x["hidden"] not in (None, DROPPED_REASON)]
    title = "Features come from likely identifiers" if data["run"] else "Likely identifiers"
    yield from _build_alert("warning" if data["run"] else "note", title, texts, "columns")
    fractions = {x["name"]: x["missing"] / (x["count"] + x["missing"]) for x in columns}
    ranked = sorted(fractions.items(), key=lambda item: -item[1])
    texts = [f"{name} ({format_percent(fraction)})" for name, fraction in ranked if fraction]
    sparse_count = sum(fraction >= _MISSING_THRESHOLD for fraction in fractions.values())
    yield from _build_alert("warning", "Often missing", texts[:sparse_count], "missing")
    if not data["run"]:
        yield from _build_alert("note", "Some values are missing", texts[sparse_count:], "missing")
    texts = [x["name"] for x in columns if x["distinct"] == 1 and not x["missing"]]
    yield from _build_alert("warning", "Constant", texts if data["rows"] > 1 else [], "columns")
    texts = [
        f"{repeat['column']} ({repeat['reason']})"
        for group in relations["redundant"]
        for repeat in group["repeats"]
        if {repeat["column"], group["column"]} <= used
    ]
    yield from _build_alert("warning", "Redundant", texts, "relations")
    missingness = data["missing"]["sample"]
    if missingness["verdict"] == "not random":
        strongest = {x["column"]: x["predictor"] for x in reversed(missingness["predictors"])}
        texts = [f"missing values in {name} depend on {predictor}" for name, predictor in reversed(strongest.items())]
        yield from _build_alert("warning", "Not missing completely at random", texts, "missing")
        if not texts:
            texts = ["Little's test is significant, but no single column predicts missing values"]
            yield from _build_alert("note", "Perhaps not missing completely at random", texts, "missing")
    target = next((column for column in data["columns"] if column["role"] == "target"), None)
    yield from _build_imbalance_alert(target, data["run"])
    non_binary = [column for column in columns if column["distinct"] != 2]
    skews = {x["name"]: (x.get("after") or x.get("numbers") or {}).get("skew") or 0 for x in non_binary}
    skewed = sorted((name for name in skews if abs(skews[name]) > _SKEW_THRESHOLD), key=lambda name: -abs(skews[name]))
    yield from _build_alert("note", "Strongly skewed", (f"{x} (skew {skews[x]:.1f})" for x in skewed), "columns")


def _build_imbalance_alert(target: ReportData | None, run: ReportData | None) -> Iterator[ReportData]:
    if not target or (run and run["balance"]):
        return
    if (levels := target.get("levels")) and not levels["other_rows"]:
        rarest, row_count = levels["top"][-1]["value"], levels["top"][-1]["rows"]
    elif (numbers := target.get("numbers")) and numbers["mode"] and target["distinct"] == 2:
        rarest = format_number(numbers["max" if numbers["mode"]["value"] == numbers["min"] else "min"])
        row_count = target["count"] - numbers["mode"]["rows"]
    else:
        return
    if row_count < 2 * _RARE_CLASS_THRESHOLD * target["count"] / target["distinct"]:
        text = f"{target['name']} is {rarest} in {format_percent(row_count / target['count'])} of rows"
        yield from _build_alert("warning", "The classes are imbalanced", [text], "columns")
