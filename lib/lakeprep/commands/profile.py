"""Profiles any table, in one pass over its rows."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lakeprep.analysis.report import report_data
from lakeprep.analysis.report.page import Report
from lakeprep.analysis.report.table_profile import ProfileRequest
from lakeprep.columns import KEY_HASH_COLUMN, REJECT_REASON_COLUMN
from lakeprep.core import files
from lakeprep.core.paths import is_inside, resolve_path
from lakeprep.core.privacy import PrivateColumns
from lakeprep.engine.dataframes import IS_KEPT_SQL, add_columns, aggregate_rows
from lakeprep.engine.sql import build_row_hash_sql, quote_name
from lakeprep.engine.types import SparkSession
from lakeprep.errors import DataError, RecipeError, require_columns
from lakeprep.execution.batch_source import BatchSource
from lakeprep.fitted.state import infer_schema
from lakeprep.pipeline.integration.single_source import SourceHandle, open_source, parse_source
from lakeprep.recipe.report import ReportOptions
from lakeprep.recipe.sources import Source
from lakeprep.session import get_session
from lakeprep.steps import Table, planner


def profile(
    rows: Any,
    output: str | os.PathLike[str] | None = None,
    spark: SparkSession | None = None,
    target: str | None = None,
    options: Mapping[str, Any] | None = None,
    imputation: bool = False,
    hide: Sequence[str] = (),
) -> Report:
    """Return a report on `rows`, any recipe source with additional `options`.

    `output` is the path of the HTML file. The report data is saved next to it, as JSON.
    """
    source = parse_source(rows, options)
    paths = _resolve_report_paths(output, source) if output is not None else []
    report_options = ReportOptions(imputation=imputation, hide=hide)
    private_columns = PrivateColumns(frozenset(report_options.hide))
    with open_source(source, spark or get_session(), private_columns=private_columns, with_row_location=True) as handle:
        columns = infer_schema(handle.inputs, ())
        require_columns("target", filter(None, [target]), columns)
        reasons = dict(map(tuple, aggregate_rows(handle.dataframe, [REJECT_REASON_COLUMN], ["count(*)"]).collect()))
        notes = [*handle.notes]
        notes += [f"Not described: {count:,} rows, {reason}." for reason, count in reasons.items() if reason]
        if None not in reasons:
            raise DataError(" ".join(["input: it has no rows to describe. Check its path.", *notes]))
        request = ProfileRequest(columns, target, frozenset(source.key), report_options, reasons[None])
        table_profile = request.attach_results(_compute_statistics(request, handle))
    with report_data.ignore_float_errors():
        table_summary = report_data.summarize_table(table_profile, _get_title(source), notes)
        data = report_data.serialize_report(table_summary, handle.secrets)
    report = Report.from_data(data, paths[0] if paths else None)
    for path, content in zip(paths, (report.html, report.json), strict=False):
        files.write_file(path, content)
    return report


def _resolve_report_paths(output: str | os.PathLike[str], source: Source) -> list[str]:
    html_path = resolve_path(os.fspath(output), Path.cwd())
    stem, _, extension = html_path.rpartition(".")
    if extension.lower() not in ("html", "htm"):
        raise RecipeError(f"output {html_path} must end in .html, because the report is an HTML file.")
    for part in source.stack or [source]:
        if any(is_inside(f"{stem}.json", path) for path in part.path or []):
            raise RecipeError(f"{stem}.json would overwrite or join the input. Save the report elsewhere.")
    return [html_path, f"{stem}.json"]


def _compute_statistics(request: ProfileRequest, handle: SourceHandle) -> dict[Any, Any]:
    # Without a key, rows are sampled by a hash of their content.
    hash_sql = build_row_hash_sql(quote_name(x) for x, column in request.columns.items() if column.type != "other")
    dataframe = add_columns(handle.dataframe.where(IS_KEPT_SQL), {KEY_HASH_COLUMN: hash_sql})
    compute_statistics = BatchSource(handle.context, dataframe, handle.inputs, handle.projection).compute_statistics
    collector = planner.StatisticsCollector(request_statistics=lambda table: request.request_statistics())
    planner.fit_operations(
        [("input", collector)], Table(request.columns), compute_statistics, request.expected_row_count
    )
    return collector.results


def _get_title(source: Source) -> str:
    if source.path:
        return source.path[0].rstrip("/").rpartition("/")[2]
    return source.table or "Table"
