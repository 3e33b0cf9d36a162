"""Runs Great Expectations: the generated suite on precomputed metrics, and user suites on the table."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from operator import and_
from pathlib import Path
from typing import Any

import great_expectations as gx
from great_expectations.core import ExpectationSuiteValidationResult
from great_expectations.data_context.data_context.context_factory import project_manager
from great_expectations.data_context.types import base as config
from great_expectations.exceptions import DataContextRequiredError
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import get_expectation_impl
from great_expectations.expectations.row_conditions import Column

from lakeprep.core import files
from lakeprep.engine.dataframes import add_columns
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import LakeprepError, RecipeError
from lakeprep.pipeline.validation.generated_suite import GENERATED_SUITE_NAME, ExpectationSpec
from lakeprep.pipeline.validation.metrics import RowCountMetric

# Omit the unexpected values: they cost one scan per expectation, and would put row data into stored results.
_RESULT_FORMAT = {"result_format": "BASIC", "partial_unexpected_count": 0}
_COLUMN_ARGUMENTS = ("column", "column_A", "column_B")


@dataclass(frozen=True)
class SuiteResult:
    suite: Any
    result: Any

    def format_failures(self, is_critical: bool) -> list[str]:
        """Return a message per failed expectation: the critical ones if `is_critical`, otherwise the others."""
        return [
            f"{self.suite.name}: {_format_failure(result)}"
            for result in self.result.results
            if not result.success and (result.expectation_config.severity == "critical") == is_critical
        ]


@contextmanager
def open_gx_context() -> Iterator[Any]:
    """Yield an in-memory context without analytics, and restore the caller's context on exit."""
    previous_context = None
    with suppress(DataContextRequiredError):
        previous_context = project_manager.get_current_project()
    settings = config.DataContextConfig(
        store_backend_defaults=config.InMemoryStoreBackendDefaults(),
        analytics_enabled=False,
        progress_bars=config.ProgressBarsConfig(globally=False),
    )
    try:
        yield gx.get_context(project_config=settings, mode="ephemeral")
    finally:
        project_manager.set_project(previous_context)


def read_suites(paths: list[str]) -> list[Any]:
    suites, names = [], {GENERATED_SUITE_NAME}
    for path in paths:
        try:
            content = json.loads(files.read_bytes(path))
            name = content.get("name") or Path(path).stem
            name += f"_{len(names)}" * (name in names)
            suites.append(parse_suite(content, name))
            names.add(name)
        except Exception as error:
            raise RecipeError(
                f"expectations: {path} is not a valid Great Expectations suite. "
                f"{type(error).__name__}: {' '.join(str(error).split())}"
            ) from None
    return suites


def parse_suite(content: dict[str, Any], name: str) -> Any:
    # Convert individually: a suite built from plain dicts silently drops invalid expectations.
    expectations = [ExpectationConfiguration(**x | {"id": None}).to_domain_obj() for x in content["expectations"]]
    return gx.ExpectationSuite(name, expectations, content.get("suite_parameters"))


class GeneratedSuite:
    """The suite for `specs`. Construction needs no metric values, so it can run concurrently with the scan."""

    def __init__(self, specs: list[ExpectationSpec]) -> None:
        self._specs, self._expectations = specs, list(map(_build_expectation, specs))
        self._dependencies = [
            expectation.get_validation_dependencies(runtime_configuration={"result_format": _RESULT_FORMAT})
            for expectation in self._expectations
        ]

    def evaluate_metrics(self, counts: dict[RowCountMetric, int]) -> SuiteResult:
        results = []
        for spec, expectation, dependencies in zip(self._specs, self._expectations, self._dependencies, strict=True):
            spec_metrics = spec.metrics
            metrics: dict[Any, Any] = {
                metric.id: [] if name.endswith(".unexpected_values") else counts[spec_metrics[name]]
                for name, metric in dependencies.metric_configurations.items()
            }
            results.append(expectation.metrics_validate(metrics, {"result_format": _RESULT_FORMAT}))
        return _build_suite_result(gx.ExpectationSuite(GENERATED_SUITE_NAME, self._expectations), results)


def _build_expectation(spec: ExpectationSpec) -> Any:
    predicates = [Column(name) == value for name, value in spec.where]
    condition = {"row_condition": reduce(and_, predicates)} if predicates else {}
    meta = {name: value for name, value in (("where", dict(spec.where)), ("remedy", spec.remedy)) if value}
    return get_expectation_impl(spec.type)(**spec.kwargs, **condition, meta=meta)


def validate_table(suites: list[Any], table: DataFrame, context: Any) -> list[SuiteResult]:
    # Great Expectations cannot take the mean of the smallest integer types.
    casts = {name: f"int({quote_name(name)})" for name, type_ in table.dtypes if type_ in ("tinyint", "smallint")}
    table = add_columns(table, casts)
    asset = context.data_sources.add_spark("lakeprep", persist=False).add_dataframe_asset("prepared")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": table})
    suite_results = []
    for suite in suites:
        parameters = suite.suite_parameters
        results = batch.validate(suite, result_format=_RESULT_FORMAT, expectation_parameters=parameters).results
        for result in results:
            kwargs, type_name = result.expectation_config.kwargs, result.expectation_config.type
            columns = [*map(kwargs.get, _COLUMN_ARGUMENTS), *kwargs.get("column_list", [])]
            if (message := _find_exception(result)) and set(columns) <= {None, *table.columns}:
                raise LakeprepError(f"Great Expectations could not evaluate {type_name}: {message}")
        suite_results.append(_build_suite_result(suite, results))
    return suite_results


def _build_suite_result(suite: Any, results: list[Any]) -> SuiteResult:
    passed_count = sum(bool(result.success) for result in results)
    statistics = {
        "evaluated_expectations": len(results),
        "successful_expectations": passed_count,
        "unsuccessful_expectations": len(results) - passed_count,
        "success_percent": 100 * passed_count / max(len(results), 1),
    }
    result = ExpectationSuiteValidationResult(passed_count == len(results), results, suite.name, None, statistics)
    return SuiteResult(suite, result)


def _find_exception(result: Any) -> str | None:
    """Return the first line of the first exception. `exception_info` is one record, or one per metric."""
    info = result.exception_info or {}
    records = [info] if "raised_exception" in info else info.values()
    return next((str(x["exception_message"]).splitlines()[0] for x in records if x["raised_exception"]), None)


def _format_failure(result: Any) -> str:
    expectation, details = result.expectation_config, result.result
    kwargs = {name: value for name, value in expectation.kwargs.items() if value is not None}
    columns = [kwargs.pop(name) for name in _COLUMN_ARGUMENTS if name in kwargs] + kwargs.pop("column_list", [])
    subject = f' on "{", ".join(columns)}"' if columns else ""
    where = expectation.meta.get("where")
    for name, value in where.items() if isinstance(where, dict) else ():  # a user's meta may hold anything
        subject += f' {"in" if name == "split" else "with"} {name} "{value}"'
    arguments = ", ".join(f"{x}={str(kwargs[x])[:80]}" for x in kwargs if x not in ("batch_id", "row_condition"))
    if message := _find_exception(result):
        outcome = message.rstrip(".")
    elif details.get("unexpected_count") is not None:
        outcome = f"{details['unexpected_count']:,} of {details['element_count']:,} rows fail"
    else:
        outcome = f"observed {str(details.get('observed_value'))[:200]}"
    remedy = expectation.meta.get("remedy", "")
    return f"{expectation.type}{subject}{arguments and f' ({arguments})'}: {outcome}. {remedy}".strip()
