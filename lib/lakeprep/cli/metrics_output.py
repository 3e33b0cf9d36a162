"""Terminal output of `apply` and `evaluate`. Values from the data are printed as text, never as markup."""

from typing import Any

from rich.table import Column, Table

from lakeprep.cli import console

_MAX_COLUMNS, _MAX_CLASSES = 5, 30
_HEADINGS = {"rmse": "RMSE", "mae": "MAE", "max_error": "largest error", "r2": "R2", "f1": "F1"} | {
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "log_loss": "log loss",
    "brier": "Brier",
}
_PROBABILITY_METRICS = ("roc_auc", "pr_auc", "log_loss", "brier")
_SKIP_REASONS = {
    "missing": "rows of the split have no prediction",
    "other_splits": "predictions are for other splits",
    "unknown": "predictions have a key that is in no split",
    "without_key": "predictions have no key",
    "repeats": "predictions repeat another",
}


def show_applied(summary: dict[str, Any]) -> None:
    removed = {"duplicates": summary.get("duplicates"), **summary.get("set_aside", {})}  # only by `featurize`
    lines = [
        ("Time", summary.get("at", "")),
        ("Rows", f"{summary['rows']:,}"),
        *(("Left out", f"{count:,}: {reason}") for reason, count in removed.items() if count),
        *console.format_changes(summary["changes"]),
        *(("Note", note) for note in summary.get("notes", [])),
    ]
    console.show_fields(f"Applied run {summary['run_id']}", [*lines, ("Table", summary["output"])])
    if drift := summary["drift"]:
        drifted = [column for column in drift["columns"] if column["reading"] != "stable" or column["unseen"]]
        lines = [(column["column"], _format_column_drift(column)) for column in drifted[:_MAX_COLUMNS]]
        lines += [("", f"and {len(drifted) - len(lines):,} more; --json lists all")] * (len(drifted) > len(lines))
        count_text = f"in {len(drifted):,}" if drifted else "in none"
        console.show_fields(f"Drift from train {count_text} of {len(drift['columns']):,} inputs", lines)


def _format_column_drift(column: dict[str, Any]) -> str:
    parts = [f"PSI {column['psi']:.2f} ({column['reading']})"]
    if column["unseen"]:
        examples = ", ".join(column["unseen_values"][:3])
        parts.append(f"{column['unseen']:.2%} unseen" + f" ({examples})" * bool(examples))
    if abs(column["missing_now"] - column["missing_before"]) >= 0.01:
        parts.append(f"missing {column['missing_before']:.1%} to {column['missing_now']:.1%}")
    return ", ".join(parts)


def show_scores(scores: dict[str, Any], is_default_positive: bool) -> None:
    row_counts = scores["rows"]
    lines = [
        ("Target", f"{scores['target']} ({scores['task']})"),
        ("Averaged", "over the classes" if scores["classes"] and scores["positive"] is None else ""),
        (
            "Positive",
            scores["positive"] and scores["positive"] + " (the second class; see --positive)" * is_default_positive,
        ),
        *(("Left out", f"{row_counts[name]:,} {text}") for name, text in _SKIP_REASONS.items() if row_counts[name]),
        *(("Note", note) for note in scores["notes"]),
    ]
    console.show_fields(f"Scored {row_counts['scored']:,} {scores['split']} rows of run {scores['run_id']}", lines)
    _show_slices("", [{"slice": "overall", **scores["overall"]}])
    if calibration := scores["overall"].get("calibration"):
        _show_table("calibration", calibration)
    if classes := scores["classes"]:
        largest = sorted(classes, key=lambda metrics: -metrics["rows"])[:_MAX_CLASSES]
        _show_table("class" if len(largest) == len(classes) else "largest classes", largest)
    for name, slices in scores["slices"].items():
        _show_slices(name, slices)


def _show_slices(heading: str, slices: list[dict[str, Any]]) -> None:
    """The metrics of probabilities get a second table, so that both fit a terminal."""
    second_names = ("slice", *_PROBABILITY_METRICS) if "calibration" in slices[0] else ()
    first_names = [name for name in slices[0] if name not in (*_PROBABILITY_METRICS, "calibration")]
    for names in filter(None, (first_names, second_names)):
        _show_table(heading, [{name: row[name] for name in names} for row in slices])


def _show_table(heading: str, rows: list[dict[str, Any]]) -> None:
    """Print `rows`. The first value of each row is its label."""
    columns = (Column(_HEADINGS.get(name, name), justify="right", no_wrap=True) for name in list(rows[0])[1:])
    table = Table(Column(heading, overflow="fold", min_width=20), *columns, box=None, pad_edge=False)
    for label, *values in (row.values() for row in rows):
        table.add_row(label, *map(_format_metric, values))
    console.stdout_console.print("", table)


def _format_metric(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:#.4g}"
