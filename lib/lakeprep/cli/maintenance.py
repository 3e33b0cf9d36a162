"""The maintenance commands for an output."""

from collections.abc import Callable
from typing import Annotated

import typer
from rich.table import Column, Table

import lakeprep
from lakeprep.cli import console
from lakeprep.cli.arguments import Json, RetainedRun, SessionStarter
from lakeprep.pipeline.validation.availability import require_great_expectations

Output = Annotated[str, typer.Argument(help="A recipe's output: its path, or its table's name.")]


def show_history(start_spark: SessionStarter, output: Output, as_json: Json = False) -> None:
    """List an output's runs, failed ones too."""
    runs = lakeprep.history(output, start_spark())
    if as_json:
        return console.show_json(runs)
    headings = (Column(name, no_wrap=True) for name in ("run", "status", "as of", "rows"))
    table = Table(*headings, Column("error", overflow="fold"), box=None, pad_edge=False)
    for run in runs:
        row_count = "" if run["rows"] is None else f"{run['rows']:,}"
        as_of, error = (run["as_of"] or "")[:16], (run["error"] or "").partition("\n")[0][:200]
        table.add_row(run["run_id"], run["status"], as_of, row_count, error)
    console.stdout_console.print(table)


def rollback_output(
    start_spark: SessionStarter,
    output: Output,
    run_id: Annotated[str | None, typer.Argument(help="By default, the run that the published one replaced.")] = None,
) -> None:
    """Publish an earlier run's table and fitted values again."""
    restored_id = lakeprep.rollback(output, run_id, start_spark())
    console.show_fields(f"Published run {restored_id} again", [])


def validate_table(
    start_spark: SessionStarter,
    output: Output,
    suites: Annotated[list[str] | None, typer.Argument(help="By default, the run's stored suites.")] = None,
    run: RetainedRun = None,
    as_json: Json = False,
) -> None:
    """Run Great Expectations suites on a published table."""
    require_great_expectations()
    result = lakeprep.validate(output, suites or [], run, start_spark())
    if as_json:
        return console.show_json(result)
    warnings = [("Warning", warning) for warning in result["warnings"]]
    console.show_fields(f"Run {result['run_id']} passed {result['passed']:,} checks", warnings)


def clean_output(start_spark: SessionStarter, output: Output) -> None:
    """Delete the tables and rejected rows of runs older than output.keep_days."""
    result = lakeprep.clean(output, start_spark())
    removed = [("Rejected", f"{result['rejected_rows']:,} old rows removed")]
    console.show_fields(f"Deleted the tables that were replaced more than {result['keep_days']} days ago", removed)


COMMANDS: dict[str, Callable[..., None]] = {
    "validate": validate_table,
    "history": show_history,
    "rollback": rollback_output,
    "clean": clean_output,
}
