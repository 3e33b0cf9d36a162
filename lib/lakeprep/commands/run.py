"""The run: read, dedupe and join, split, fit on train, transform, balance, validate, publish."""

import json
import re
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

from lakeprep.analysis.report.alerts import find_target_leaks
from lakeprep.analysis.report.page import Report
from lakeprep.analysis.report.run_report import RunProfile, RunProfiler
from lakeprep.commands.raw_rows import build_raw_rows
from lakeprep.engine.dataframes import IS_KEPT_SQL
from lakeprep.engine.sql import format_literal
from lakeprep.engine.streams import Changes, Stream
from lakeprep.engine.types import DataFrame, SparkSession
from lakeprep.errors import LakeprepError, RecipeError, suggest_name
from lakeprep.execution.batch_source import BatchSource
from lakeprep.execution.context import RunContext, open_context
from lakeprep.execution.input_counts import InputCounter
from lakeprep.execution.parquet_writer import ParquetSink, delete_files_on_error
from lakeprep.fitted.model import Fitted
from lakeprep.pipeline.fitter import FitResult, StepPlan, fit_steps, plan_steps
from lakeprep.pipeline.integration.input_table import InputTable, build_input_table
from lakeprep.pipeline.integration.source_set import Sources, read_sources
from lakeprep.pipeline.publisher import publish_run
from lakeprep.pipeline.rejected_rows import store_rejected_rows
from lakeprep.pipeline.row_counts import RejectedRows, count_rejected_rows, count_rows
from lakeprep.pipeline.series.change_guard import ChangeGuard
from lakeprep.pipeline.series.label_codes import order_labels
from lakeprep.pipeline.split.splitter import IS_TRAIN_SQL, SplitResult, Splitter
from lakeprep.pipeline.state_reuse import compute_recipe_digests, load_reused_state
from lakeprep.pipeline.summary import Progress, Summary
from lakeprep.pipeline.transformer import balance_classes, transform_rows
from lakeprep.pipeline.validation.availability import require_great_expectations
from lakeprep.pipeline.validation.generated_suite import OutputSpec
from lakeprep.pipeline.validation.validator import OutputValidationResult, Validator
from lakeprep.recipe.reader import RecipeLike, read_recipe
from lakeprep.recipe.schema import Recipe
from lakeprep.session import get_session
from lakeprep.storage.output import Store
from lakeprep.storage.publication import PublicationGuard
from lakeprep.storage.run_records import RunRecord, append_run_record


@dataclass
class Result:
    summary: dict[str, Any]
    fitted: Fitted
    _store: Store
    _recipe: Recipe
    report: Report | None = None

    @property
    def run_id(self) -> str:
        return self.fitted.run_id

    @cached_property
    def version(self) -> int | None:
        """The Delta version of the table that this run published."""
        return self._store.data.find_run_version(self.run_id)

    @cached_property
    def table(self) -> DataFrame:
        """The table as this run published it."""
        return self._store.data.read_dataframe(self.version)

    @cached_property
    def _raw_splits(self) -> dict[str, DataFrame]:
        return build_raw_rows(self._recipe, self._store, self.run_id, self.fitted.state)

    def split(self, name: str, raw: bool = False) -> DataFrame:
        """Return a split's rows. With `raw`, they are read again, as they were before the steps and balancing."""
        if name not in self.summary["splits"]:
            raise RecipeError(f'There is no split "{name}". {suggest_name(name, self.summary["splits"])}')
        return self._raw_splits[name] if raw else self.table.where(f"split = {format_literal(name)}")

    def __repr__(self) -> str:
        return f"Result(run_id={self.run_id!r}, rows={self.summary['rows']['published']})"


def run(
    recipe: RecipeLike,
    spark: SparkSession | None = None,
    params: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    accept_changes: bool = False,
) -> Result:
    """Prepare and publish.

    `progress` is called with the name of each stage as it begins. `accept_changes` publishes even if the
    data exceeds the recipe's `change_limits`.
    """
    require_great_expectations()
    recipe = read_recipe(recipe, params)
    with recipe.secrets.redact_errors():
        job = _Run(recipe, Store(spark or get_session(), recipe.output, is_writer=True), progress)
        scratch_directory = f"{job.store.directory}/_scratch/{job.run_id}"
        try:
            with open_context(job.store.engine.spark, scratch_directory, not job.store.blocker) as context:
                return job.execute(context, accept_changes)
        except Exception as error:
            with suppress(Exception):  # report the original error
                error = job.guard.find_conflict() or error  # a later run may have deleted this run's files
                append_run_record(job.store.runs, job.build_record("failed", _format_error(error, recipe)))
            raise error


@dataclass(frozen=True)
class _Inputs:
    """The result of the read stage. Later stages' objects are created there, so that recipe errors surface early."""

    sources: Sources
    table: InputTable
    plan: StepPlan
    splitter: Splitter
    profiler: RunProfiler
    validator: Validator
    change_guard: ChangeGuard | None


@dataclass(frozen=True)
class _Model:
    fit: FitResult
    fitted: Fitted  # includes the drift baseline
    profile: RunProfile
    private_columns: set[str]


@dataclass(frozen=True)
class _Output:
    table: Stream
    spec: OutputSpec
    counter: InputCounter
    compared_inputs: frozenset[str]  # those that the change guard checks
    sink: ParquetSink | None


class _Run:
    """Calls the stages in order. Each adds to the summary, so a failed run has a partial one."""

    def __init__(self, recipe: Recipe, store: Store, progress: Progress | None) -> None:
        now = datetime.now(UTC)
        self.recipe, self.store, self.progress = recipe, store, progress
        self.run_id = f"{now:%Y%m%dT%H%M%SZ}-{now.microsecond:05x}{uuid.uuid4().hex[:3]}"  # sorts by time
        self.guard = PublicationGuard(store, self.run_id)
        self.summary = Summary(self.run_id, now.isoformat(), {"data": store.data.name, "files": store.directory})
        self.summary.as_of = recipe.output.as_of.isoformat() if recipe.output.as_of else None
        self.summary.series.latest_as_of = self.summary.as_of or self.guard.published_as_of
        self.summary.series.recipe_digests = compute_recipe_digests(recipe, self.run_id)
        self.record_fields: dict[str, str] = {}  # RunRecord fields other than the summary

    def execute(self, context: RunContext, accept_changes: bool) -> Result:
        with self.enter_stage("read"):
            inputs = self.read_inputs(context, accept_changes)
        with self.enter_stage("split"):
            splits, rejected = self.split_rows(inputs)
        with self.enter_stage("fit"):
            model = self.fit_model(context, inputs, splits, rejected)
        with self.enter_stage("validate"):
            output = self.build_output(context, inputs, splits, rejected, model)
            validation = self.validate_output(context, inputs, model, output)
        with self.enter_stage("publish"):
            report, validation_files = self.publish_output(splits, model, output, validation)
        return self.save_result(model.fitted, report.result(), validation_files.result())

    def read_inputs(self, context: RunContext, accept_changes: bool) -> _Inputs:
        recipe, store, previous = self.recipe, self.store, self.guard.previous
        self.guard.require_not_older(recipe.output)
        validator, reused_state = Validator(recipe.expectations), load_reused_state(recipe, store, previous)
        self.summary.reused = reused_state.run_id if reused_state else None
        change_guard = ChangeGuard(recipe, previous, self.summary, accept_changes) if previous else None
        splitter = Splitter(recipe, store, context.scratch, previous)
        sources = read_sources(context, recipe, previous, change_guard.check_source if change_guard else None)
        table = build_input_table(sources)
        label_order = partial(order_labels, store, previous) if previous else None
        plan = plan_steps(sources, table, reused_state, label_order)
        profiler = RunProfiler(recipe, plan.inputs, previous.state if previous else None)
        return _Inputs(sources, table, plan, splitter, profiler, validator, change_guard)

    def split_rows(self, inputs: _Inputs) -> tuple[SplitResult, RejectedRows]:
        splits = inputs.splitter.assign_splits(inputs.table.dataframe, inputs.table.base_columns, inputs.table.joins)
        rejected = RejectedRows(
            self.recipe.base_source, splits.hashed_rows.dataframe, splits.stratum_counts.rejected_counts
        )
        self.summary.add_row_counts(count_rows(inputs.table, [rejected]))
        self.summary.add_input_table(self.recipe, inputs.table, splits.stratum_counts)
        return splits, rejected

    def fit_model(self, context: RunContext, inputs: _Inputs, splits: SplitResult, rejected: RejectedRows) -> _Model:
        table, plan, profiler = inputs.table, inputs.plan, inputs.profiler
        rows, row_count = splits.dataframe.where(IS_KEPT_SQL), count_rows(table, [rejected]).output_count
        batches = BatchSource(context, rows, plan.inputs, table.projection, IS_TRAIN_SQL, row_count)
        requests = profiler.request_input_statistics, profiler.request_output_statistics
        fit = fit_steps(plan, batches, splits.training_row_count, self.run_id, *requests)
        private_columns = fit.state.get_dropped_inputs() | self.recipe.hidden_columns
        private_columns |= table.inputs.keys() - plan.inputs.keys()  # under `reuse`, those added since the fit
        self.summary.add_strata(splits, self.recipe.split, private_columns)
        self.summary.add_fit(fit)
        profile = profiler.profile_run(fit)
        fitted, self.summary.drift = Fitted(profile.state), asdict(profile.drift) if profile.drift else None
        self.record_fields |= {"fitted": fitted.to_json(), "source_types": inputs.sources.serialize_types()}
        if profile.drift and profile.drift.breaches:
            self.save_failure(profile, Changes(), {})
            profile.drift.require_within_limits()
        return _Model(fit, fitted, profile, private_columns)

    def build_output(
        self, context: RunContext, inputs: _Inputs, splits: SplitResult, rejected: RejectedRows, model: _Model
    ) -> _Output:
        """Return the lazy transformed and balanced table, and store the rejected rows."""
        recipe, sources, formats, state = self.recipe, inputs.sources, inputs.plan.inputs, model.fit.state
        compared = inputs.change_guard.find_compared_inputs(inputs.table) if inputs.change_guard else set()
        compared_formats = {name: formats[name] for name in compared & formats.keys()}
        counter = InputCounter(state.get_required_inputs() | compared_formats, recipe.target)
        transformed = transform_rows(model.fit, splits.names, counter)
        balanced, rejections = balance_classes(recipe.balance, model.fit, transformed), [rejected]
        if transformed.rejected_rows is not None:
            rejections.append(
                count_rejected_rows(recipe.base_source, context.scratch.stage_dataframe(transformed.rejected_rows))
            )
        joined = [count_rejected_rows(*pair) for pair in sources.dataframes.items() if pair[0] != recipe.base_source]
        store_rejected_rows(self.store, self.run_id, rejections + joined, sources, inputs.table, model.private_columns)
        self.summary.add_sources(sources, joined)
        self.summary.add_row_counts(counts := count_rows(inputs.table, rejections, balanced))
        self.summary.balance = balanced.summary
        key, target = [output.name for output in state.outputs if output.role == "key"], model.fitted.target
        spec = OutputSpec(balanced.columns, key, target, recipe.split, counts.output_count, balanced.class_counts)
        data_table = self.store.open_data_table(balanced.table.schema)
        self.summary.add_io(sources, model.fit, data_table.blocker)
        sink = data_table.create_sink(balanced.table.schema, "split")
        return _Output(balanced.table, spec, counter, frozenset(compared_formats), sink)

    def validate_output(
        self, context: RunContext, inputs: _Inputs, model: _Model, output: _Output
    ) -> OutputValidationResult:
        with delete_files_on_error(output.sink):
            validation = inputs.validator.validate_output(context, output.table, output.spec, output.sink)
            input_counts = output.counter.pop_counts(validation.changes)
            self.summary.add_input_counts(model.fit.state, input_counts)
            self.summary.add_checks(validation)
            if inputs.change_guard:
                inputs.change_guard.check_counts(model.fit.state, output.compared_inputs, input_counts)
            if validation.failures:
                self.record_fields |= validation.json_fields
                self.save_failure(model.profile, validation.changes, validation.build_files(self.run_id))
                raise validation.build_error(f"{self.store.directory}/failed")
        return validation

    def publish_output(
        self, splits: SplitResult, model: _Model, output: _Output, validation: OutputValidationResult
    ) -> tuple[Future[Report | None], Future[dict[str, str | bytes]]]:
        """Commit `output`, while a background thread builds the returned report and validation files."""

        def build_validated_record() -> RunRecord:
            serialization.result()
            return self.build_record("validated")

        with ThreadPoolExecutor(1) as background:
            serialization = background.submit(lambda: self.record_fields.update(validation.json_fields))
            validation_files = background.submit(validation.build_files, self.run_id)
            report = background.submit(self.build_report, model.profile, validation.changes, "latest")
            publish_run(self.store, self.guard, self.run_id, splits, validation, output.sink, build_validated_record)
        return report, validation_files

    def save_result(self, fitted: Fitted, report: Report | None, validation_files: dict[str, Any]) -> Result:
        report_files = self.add_report(report)
        summary = self.summary.serialize_redacted(self.recipe.secrets)
        contents = {"fitted.json": self.record_fields["fitted"], "summary.json": summary}
        self.store.save_files("latest", contents | validation_files | report_files)
        self.store.save_files("failed", {})
        self.guard.delete_stale_scratch()
        return Result(summary, fitted, self.store, self.recipe, report)

    @contextmanager
    def enter_stage(self, name: str) -> Iterator[None]:
        with self.summary.time_stage(name, self.progress), self.store.engine.name_jobs(f"lakeprep {name}"):
            yield

    def build_record(self, status: str, error: str | None = None) -> RunRecord:
        secrets = self.recipe.secrets
        recipe, summary = (
            json.dumps(self.recipe.serialize_redacted()),
            json.dumps(self.summary.serialize_redacted(secrets)),
        )
        error = secrets.redact_value(error)
        return RunRecord(self.run_id, self.summary.started_at, status, recipe, error, summary, **self.record_fields)

    def build_report(self, profile: RunProfile, changes: Changes, directory: str) -> Report | None:
        """An error becomes a note: it must not discard a table that passed validation."""
        if not self.recipe.report:
            return None
        path = f"{self.store.directory}/{directory}/report.html"
        try:
            return profile.build_report(asdict(self.summary), changes, path, directory == "latest")
        except Exception as error:
            self.summary.notes.append(f"There is no report, because of an internal error in lakeprep: {error!r}")
            return None

    def add_report(self, report: Report | None) -> dict[str, str]:
        """Add `report` to the summary, and return its files."""
        if not report:
            return {}
        self.summary.output = self.summary.output | {"report": str(report.path)}
        self.summary.target_leaks = find_target_leaks(report.figures)
        return {"report.html": report.html, "report.json": report.json}

    def save_failure(self, profile: RunProfile, changes: Changes, contents: dict[str, Any]) -> None:
        self.store.save_files("failed", contents | self.add_report(self.build_report(profile, changes, "failed")))


def _format_error(error: Exception, recipe: Recipe) -> str:
    """Return the text to store. An engine's error, such as a failed cast, may quote any column's value."""
    if isinstance(error, LakeprepError):
        return str(error)
    return re.sub(r"'.*'|\".*\"", lambda match: recipe.private_columns.redact_line(match[0]), str(error))
