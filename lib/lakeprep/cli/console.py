"""Terminal output of the commands. Values from the data are printed as text, never as markup."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lakeprep.errors import truncate_list

if TYPE_CHECKING:
    from lakeprep.analysis.report.page import Report
    from lakeprep.commands.plan import Plan

stdout_console = Console(markup=False, highlight=False, emoji=False)
_stderr_console = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


@contextmanager
def show_progress() -> Iterator[Callable[[str], None]]:
    """Yield a callback that prints a line per stage, and updates a spinner in a terminal."""
    start = time.perf_counter()
    with _stderr_console.status("start") as status:

        def report_stage(name: str) -> None:
            status.update(name)
            _stderr_console.print(f"[{time.perf_counter() - start:5.1f} s] {name}", style="dim")

        yield report_stage


def show_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def show_error(message: str) -> None:
    _stderr_console.print(Text.assemble(("error: ", "bold red"), message))


def show_summary(summary: dict[str, Any]) -> None:
    rows, checks, files = summary["rows"], summary["checks"], summary["output"]["files"]
    added = f" + {rows['added']:,} added" if rows["added"] else ""
    removed = f"{rows['duplicates']:,} duplicates + {sum(rows['set_aside'].values()):,} rejected"
    joins = (f"{join['name']} {_format_percent(join['matched'], join['rows'])} matched" for join in summary["joins"])
    split_counts = {name: split["rows"] for name, split in summary["splits"].items()}
    splits = (f"{name} {count:,} ({_format_percent(count, rows['published'])})" for name, count in split_counts.items())
    lines = [
        ("Rows", f"{rows['read']:,} read{added} = {rows['published']:,} published + {removed}"),
        *(("", f"  {count:,}: {reason}") for reason, count in rows["set_aside"].items()),
        *(
            ("", f"  {count:,} of {name}: {reason}")
            for name, source in summary["sources"].items()
            for reason, count in source.get("set_aside", {}).items()
        ),
        ("Snapshots", _format_snapshots(summary["snapshots"])),
        ("Labels", summary["labels_complete_until"] and f"complete until {summary['labels_complete_until']}"),
        ("Joins", ", ".join(joins)),
        ("Splits", ", ".join(splits)),
        ("Features", f"{len(summary['features']):,}: {truncate_list(summary['features'])}"),
        ("Dropped", truncate_list([f"{name} ({reason})" for name, reason in summary["dropped"].items()])),
        *format_changes(summary["changes"]),
        ("Balance", _format_balance(summary["balance"])),
        ("Drift", _format_drift(summary["drift"])),
        ("Checks", f"{checks['passed']:,} passed"),
        *(("Warning", warning) for warning in checks["warnings"]),
        *(
            ("Warning", f"{leak['column']} may leak the target ({leak['measure']} {leak['strength']:.2f}).")
            for leak in summary["target_leaks"]
        ),
        *(("Accepted", change) for change in summary["accepted_changes"]),
        *(("Note", note) for note in summary["notes"]),
        *(
            (label, f"by {io['by']}" + (f", because {io['reason']}" if io["reason"] else ""))
            for label, io in zip(("Read", "Written"), summary["io"].values(), strict=True)
        ),
        ("Table", summary["output"]["data"]),
        ("Fitted", f"{files}/latest/fitted.json"),
        ("Report", summary["output"].get("report", "")),
        ("Data Docs", f"{files}/latest/data_docs/index.html"),
    ]
    show_fields(f"Published run {summary['run_id']}", lines)


def show_profile(report: Report) -> None:
    data = report.figures
    alerts = [(alert["level"].capitalize(), f"{alert['title']}: {alert['text']}") for alert in data["attention"]]
    title = f"{data['title']}: {data['rows']:,} rows, {len(data['columns']):,} columns"
    show_fields(title, [*alerts, ("Report", report.path or "")])


def show_plan(plan: Plan) -> None:
    table = Table("column", "type", "steps", "becomes", box=None, pad_edge=False)
    for column_plan in plan.columns:
        fallback = f"dropped: {column_plan.dropped}" if column_plan.dropped else "nothing"
        result = truncate_list(column_plan.outputs) or fallback
        table.add_row(column_plan.name, column_plan.type, ", ".join(column_plan.steps), result)
    for column in table.columns:
        column.overflow = "fold"
    stdout_console.print(table)
    lines = [("Step", step) for step in plan.steps] + [("Pass", f"for {step}") for step in plan.passes]
    lines += [("Snapshots", _format_snapshots(plan.snapshots)), *(("Note", note) for note in plan.notes)]
    show_fields(f"\nThe recipe works on the first {plan.rows:,} rows. Nothing was written.", lines)


def show_fields(title: str, lines: list[tuple[str, str]]) -> None:
    stdout_console.print(title, style="bold green")
    width = max((len(label) for label, _ in lines), default=0)
    for label, text in lines:
        if text:
            stdout_console.print(Text.assemble((f"  {label:{width}}  ", "bold"), text), soft_wrap=True)


def format_changes(changes: dict[str, dict[str, int]]) -> Iterator[tuple[str, str]]:
    for change, columns in changes.items():
        by_count = sorted(columns.items(), key=lambda item: -item[1])
        yield change.capitalize(), truncate_list([f"{name} {count:,}" for name, count in by_count])


def _format_snapshots(counts: dict[str, int] | None) -> str:
    return f"{counts['rows']:,} rows at {counts['times']:,} times" if counts else ""


def _format_drift(drift: dict[str, Any] | None) -> str:
    if not drift:
        return ""
    drifted = [column for column in drift["columns"] if column["reading"] in ("moderate", "large")]
    texts = [f"{column['column']} (PSI {column['psi']:.2f}, {column['reading']})" for column in drifted]
    return truncate_list(texts) or f"none found since run {drift['against']}"


def _format_balance(balance: dict[str, Any]) -> str:
    if not balance:
        return ""
    if "weights" in balance:
        return truncate_list([f"{name} weighs {weight:.3g}" for name, weight in balance["weights"].items()])
    counts = [f"{name} {count:,} to {balance['after'][name]:,}" for name, count in balance["before"].items()]
    return f"{balance['method']}: {truncate_list(counts)}"


def _format_percent(count: int, total: int) -> str:
    """Format `count` / `total`, without rounding up to 100%."""
    return f"{min(count / max(total, 1), 1 if count == total else 0.999):.1%}"
