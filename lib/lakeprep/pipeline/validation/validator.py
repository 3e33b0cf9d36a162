"""Validates a prepared table. Great Expectations takes seconds to import, so it is imported lazily."""

from __future__ import annotations

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from lakeprep.columns import INTERNAL_COLUMN_PREFIX
from lakeprep.engine.dataframes import aggregate_rows
from lakeprep.engine.sql import collect_aggregates, quote_name
from lakeprep.engine.streams import Changes, Stream
from lakeprep.engine.types import DataFrame
from lakeprep.errors import ValidationFailed
from lakeprep.execution.context import RunContext
from lakeprep.execution.parquet_writer import DataFile, ParquetSink
from lakeprep.execution.scan import ScanResult, scan_table
from lakeprep.pipeline.validation.availability import require_great_expectations
from lakeprep.pipeline.validation.generated_suite import (
    DUPLICATE_KEY_METRIC,
    GENERATED_SUITE_NAME,
    ExpectationSpec,
    OutputSpec,
    build_split_filter,
    generate_expectations,
    parse_expectation_spec,
)
from lakeprep.pipeline.validation.metrics import RowCountMetric, count_matching_rows

if TYPE_CHECKING:
    from lakeprep.pipeline.validation.gx_runner import GeneratedSuite, SuiteResult

_MAX_REPORTED_FAILURES = 20


@dataclass(frozen=True)
class ValidationResult:
    results: list[SuiteResult]

    @cached_property
    def failures(self) -> list[str]:
        return [line for result in self.results for line in result.format_failures(is_critical=True)]

    @cached_property
    def warnings(self) -> list[str]:
        return [line for result in self.results for line in result.format_failures(is_critical=False)]

    @property
    def passed_count(self) -> int:
        return sum(result.result.statistics["successful_expectations"] for result in self.results)

    @cached_property
    def json_fields(self) -> dict[str, str]:
        return {
            "suites": json.dumps([result.suite.to_json_dict() for result in self.results]),
            "validation": json.dumps([result.result.to_json_dict() for result in self.results]),
        }

    def build_files(self, run_id: str) -> dict[str, str | bytes]:
        from lakeprep.pipeline.validation.data_docs import build_data_docs

        json_files = {f"{name}.json": text for name, text in self.json_fields.items()}
        return {**json_files, **build_data_docs(self.results, run_id)}

    def format_failures(self, suffix: str) -> str:
        total_count = self.passed_count + len(self.failures) + len(self.warnings)
        header = f"{len(self.failures)} of {total_count} expectations failed{suffix}"
        return "\n".join([header, *self.failures[:_MAX_REPORTED_FAILURES]])


@dataclass(frozen=True)
class OutputValidationResult(ValidationResult):
    split_row_counts: dict[str, int]
    changes: Changes
    table: Stream
    data_files: list[DataFile] | None  # if the scan wrote them

    def build_error(self, directory: str) -> ValidationFailed:
        message = self.format_failures(", so nothing was published.")
        return ValidationFailed(f"{message}\nSee {directory}/data_docs/index.html")


class Validator:
    """Reads `suite_paths` on construction, so that an invalid file fails before any data is processed."""

    def __init__(self, suite_paths: list[str]) -> None:
        self._suites = []
        if suite_paths:
            require_great_expectations()
            from lakeprep.pipeline.validation.gx_runner import read_suites

            self._suites = read_suites(suite_paths)

    def validate_output(
        self, context: RunContext, table: Stream, output: OutputSpec, sink: ParquetSink | None
    ) -> OutputValidationResult:
        """With a `sink`, the same scan writes the table's files."""
        specs = list(generate_expectations(output))
        splits = {name: RowCountMetric(build_split_filter(name)) for name in output.split.names}
        generated, scan, counts = _scan_metrics(specs, table, sink, output.key, output.row_count, splits.values())
        if scan.has_duplicate_hashes or self._suites:  # both need further passes, so read the table from files
            rows = (
                sink.read_files(context.engine, scan.files)
                if sink
                else context.scratch.stage_dataframe(table.to_dataframe())
            )
            table = Stream.from_dataframe(rows)
        if scan.has_duplicate_hashes:  # possibly a hash collision, so compare the keys
            counts[DUPLICATE_KEY_METRIC] = _count_duplicate_key_rows(rows, output.key)
        from lakeprep.pipeline.validation import gx_runner

        with gx_runner.open_gx_context() as gx_context:
            results = [generated.evaluate_metrics(counts)]
            if self._suites:
                results += gx_runner.validate_table(self._suites, rows, gx_context)
        split_row_counts = {name: counts[metric] for name, metric in splits.items()}
        return OutputValidationResult(results, split_row_counts, scan.changes, table, scan.files if sink else None)


def validate_stored_suites(stored_suites: list[dict[str, Any]], rows: DataFrame, table: Stream) -> ValidationResult:
    """Evaluate a run's suites on `rows`. One scan of `table`, the same rows, decides the generated suite."""
    from lakeprep.pipeline.validation import gx_runner

    results = []
    with gx_runner.open_gx_context() as gx_context:
        if stored_suites and stored_suites[0]["name"] == GENERATED_SUITE_NAME:
            specs = list(map(parse_expectation_spec, stored_suites[0]["expectations"]))
            # If a column was removed since the run, Great Expectations reports that.
            if set(chain(*(spec.columns + list(dict(spec.where)) for spec in specs))) <= set(rows.columns):
                key = next((spec.columns for spec in specs if spec.type.endswith("unique")), [])
                generated, scan, counts = _scan_metrics(specs, table, None, key, int(specs[0].kwargs["value"]))
                if scan.has_duplicate_hashes:
                    counts[DUPLICATE_KEY_METRIC] = _count_duplicate_key_rows(rows, key)
                results, stored_suites = [generated.evaluate_metrics(counts)], stored_suites[1:]
        if suites := [gx_runner.parse_suite(suite, suite["name"]) for suite in stored_suites]:
            results += gx_runner.validate_table(suites, rows, gx_context)
    return ValidationResult(results)


def _scan_metrics(
    specs: list[ExpectationSpec],
    table: Stream,
    sink: ParquetSink | None,
    key: list[str],
    row_count: int,
    extra_metrics: Iterable[RowCountMetric] = (),
) -> tuple[GeneratedSuite, ScanResult, dict[RowCountMetric, int]]:
    metrics = list(set(extra_metrics).union(*(spec.metrics.values() for spec in specs)) - {DUPLICATE_KEY_METRIC})
    with ThreadPoolExecutor(1) as background:
        generated = background.submit(_build_generated_suite, specs)
        scan = scan_table(table, sink, partial(count_matching_rows, metrics), key, row_count)
    counts = {metric: scan.counts[index] for index, metric in enumerate(metrics)} | {DUPLICATE_KEY_METRIC: 0}
    return generated.result(), scan, counts


def _count_duplicate_key_rows(rows: DataFrame, key: list[str]) -> int:
    names, count_column = list(map(quote_name, key)), INTERNAL_COLUMN_PREFIX + "n"
    key_counts = aggregate_rows(rows.select(*names).dropna("all"), names, [f"count(*) AS {count_column}"])
    return collect_aggregates(key_counts.where(f"{count_column} > 1"), [f"sum({count_column})"])[0] or 0


def _build_generated_suite(specs: list[ExpectationSpec]) -> GeneratedSuite:
    from lakeprep.pipeline.validation import gx_runner

    with gx_runner.open_gx_context():
        return gx_runner.GeneratedSuite(specs)
