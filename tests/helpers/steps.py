"""Fits steps on one table, without the pipeline."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from lakeprep.columns import KEY_HASH_COLUMN, SQL_TYPES, Column
from lakeprep.core.values import ARROW_TYPES, ColumnFormat
from lakeprep.execution.batch_source import BatchSource
from lakeprep.execution.chunks import build_chunk_from_table
from lakeprep.execution.context import create_context
from lakeprep.fitted.backends.spark_sql import build_query
from lakeprep.fitted.model import Fitted
from lakeprep.fitted.state import State
from lakeprep.recipe.reader import parse_yaml
from lakeprep.recipe.steps import expand_steps, parse_step
from lakeprep.steps import Table, planner

TYPES = {arrow: name for name, arrow in ARROW_TYPES.items()} | {pa.large_string(): "text"}

BENCHMARK_STEPS = """
- impute: {columns: numeric, strategy: median}
- impute: {columns: categorical, strategy: mode}
- cap: {columns: numeric, method: quantile, lower: 0.05, upper: 0.95}
- scale: {columns: numeric, method: standard}
- one_hot: {columns: [c0]}
- ordinal: {columns: [c1]}
"""


@dataclass
class FittedSteps:
    fitted: Fitted
    fit: planner.PlannerResult

    def transform(self, rows):
        return self.fitted.transform(convert_to_table(rows).to_pandas())

    @property
    def dropped(self):
        return {operation.column: operation.reason for operation in self.fit.operations if operation.op == "drop"}


def convert_to_table(rows):
    return pa.Table.from_pandas(rows, preserve_index=False) if isinstance(rows, pd.DataFrame) else pa.table(rows)


def parse_steps(steps):
    """Parse `steps` as in a recipe file, with every scalar as a string."""
    return list(expand_steps([parse_step(entry) for entry in parse_yaml(steps, "steps")]))


def infer_formats(rows):
    return {field.name: ColumnFormat(type=TYPES.get(field.type, "other")) for field in rows.schema}


def create_dataframe(spark, rows):
    """Return `rows` as a DataFrame with the row index as key hash, keeping NaN distinct from null."""
    fields = [
        f"`{name.replace('`', '``')}` {SQL_TYPES[column_format.type]}"
        for name, column_format in infer_formats(rows).items()
    ]
    values = zip(*(column.to_pylist() for column in rows.columns), range(len(rows)), strict=True)
    return spark.createDataFrame(list(values), ", ".join([*fields, f"{KEY_HASH_COLUMN} bigint"]))


def build_spark_statistics(dataframe, inputs):
    return BatchSource(create_context(dataframe.sparkSession), dataframe, inputs).compute_statistics


def compute_request(request, chunks):
    return request.finalize_result(reduce(request.merge_results, map(request.compute_partial, chunks)))


def build_numpy_statistics(rows, inputs, chunk_count):
    """Return a StatisticsFunction that merges `chunk_count` shuffled chunks, as executors do, without a JVM."""

    def compute_statistics(operations, requests):
        order = np.random.default_rng(chunk_count).permutation(len(rows))
        boundaries = np.linspace(0, len(rows), chunk_count + 1).astype(int)
        chunks = [
            build_chunk_from_table(rows, order[start:end], inputs, operations, requests)
            for start, end in pairwise(boundaries)
        ]
        return [compute_request(request, chunks) for request in requests]

    return compute_statistics


def fit_steps(rows, steps, target=None, key=(), parts=1, measure=None, lookups=None, inputs=None):
    rows = convert_to_table(rows)
    inputs = infer_formats(rows) | (inputs or {})
    columns = {name: Column(name, column_format.type) for name, column_format in inputs.items()}

    def read_source(name, column_names):
        return list(zip(*(lookups[name][column_name] for column_name in column_names), strict=True))

    table = Table(dict(columns), target, frozenset(key), read_source)
    labeled_steps = planner.add_target_step(parse_steps(steps), table)
    planner.check_names(labeled_steps, table)
    fit = planner.fit_operations(
        labeled_steps, table, measure or build_numpy_statistics(rows, inputs, parts), len(rows)
    )
    outputs = planner.build_outputs(fit, columns, list(key), [])
    state = State(run_id="test", inputs=inputs, operations=fit.operations, outputs=outputs)
    return FittedSteps(Fitted(state), fit)


def fit_steps_on_spark(spark, rows, steps, partition_count=1, **options):
    rows = convert_to_table(rows)
    dataframe = create_dataframe(spark, rows).repartition(partition_count)
    return fit_steps(rows, steps, measure=build_spark_statistics(dataframe, infer_formats(rows)), **options)


def build_training_query(result, dataframe, is_train="true"):
    """Return the query that a run applies to its rows, and `dataframe` prepared for the query's expressions."""
    query = build_query(dataframe, result.fitted.state.inputs, result.fit.operations, is_train)
    return query, query.apply_to(dataframe)
