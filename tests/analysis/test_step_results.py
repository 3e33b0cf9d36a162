"""Builds a run report for every step example, without a JVM."""

from dataclasses import asdict

import pandas as pd
import pytest

import lakeprep
from helpers.reports import index_columns
from helpers.step_examples import EXAMPLES, OPTIONS, build_training_rows
from helpers.steps import build_numpy_statistics, fit_steps, infer_formats, parse_steps
from lakeprep.analysis.report.run_report import RunProfiler
from lakeprep.engine.streams import Changes
from lakeprep.fitted.state import infer_schema
from lakeprep.pipeline.fitter import FitResult
from lakeprep.pipeline.summary import Summary
from lakeprep.steps import Table, planner

ROWS = build_training_rows()


@pytest.mark.parametrize("example", EXAMPLES)
def test_report_describes_step_without_changing_its_output(example):
    reference, target = fit_steps(ROWS, EXAMPLES[example], **OPTIONS), OPTIONS["target"]
    recipe = lakeprep.read_recipe({"sources": {"a": "a.csv"}, "target": target, "output": "out"})
    summary = Summary("run", "now", {}, rows={"read": len(ROWS), "set_aside": {}})
    inputs, profiler = infer_formats(ROWS), RunProfiler(recipe, infer_formats(ROWS), None)
    table = Table(infer_schema(inputs, ()), target, frozenset(), reference.fit.table.read_source)
    input_collector = planner.StatisticsCollector(request_statistics=profiler.request_input_statistics)
    output_collector = planner.StatisticsCollector(request_statistics=profiler.request_output_statistics)
    recipe_steps = planner.add_target_step(parse_steps(EXAMPLES[example]), table)
    steps = [("inputs", input_collector), *recipe_steps, ("report", output_collector)]
    fit = planner.fit_operations(steps, table, build_numpy_statistics(ROWS, inputs, 1), len(ROWS))
    state = reference.fitted.state.model_copy(update={"operations": fit.operations})
    profile = profiler.profile_run(
        FitResult(state, table, fit.passes, None, input_collector.results, output_collector.results)
    )
    report = profile.build_report(asdict(summary), Changes(), "report.html", is_published=False)

    assert report.figures["notes"] == [] and len(fit.passes) <= len(reference.fit.passes) + 2
    prepared = type(reference.fitted)(profile.state).transform(ROWS.to_pandas())
    pd.testing.assert_frame_equal(prepared, reference.transform(ROWS))
    labels = {step["step"] for step in report.figures["run"]["steps"]}
    assert labels == {operation.step for operation in reference.fit.operations}
    for name, column in index_columns(report.figures).items():
        if column.get("after") and name in prepared:
            expected = prepared[name].agg(["count", "median", "max"]).tolist()
            assert [column["after"][x] for x in ("count", "median", "max")] == pytest.approx(expected, abs=1e-9)
