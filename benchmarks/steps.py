"""Time every step on Spark against its MLlib or scikit-learn equivalent: fit, transform, and write Parquet.

    python benchmarks/steps.py data/tall data/wide [--steps scale one_hot] [--limit 60] [--lazy]

Each directory contains the benchmark's `orders` table. Both sides read the same Parquet files in one warm session.
lakeprep takes the code path of a run. With --lazy it uses SQL, as `Fitted.transform` does, and nothing is written.
"""

import argparse
import os
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from pyspark.ml import Pipeline, feature
from pyspark.ml.stat import Correlation
from pyspark.sql import DataFrame
from sklearn import preprocessing
from sklearn.base import BaseEstimator

from lakeprep.columns import (
    FILE_PATH_COLUMN,
    KEY_HASH_COLUMN,
    REJECT_REASON_COLUMN,
    ROW_INDEX_COLUMN,
    SPLIT_COLUMN,
    Column,
)
from lakeprep.execution.batch_source import BatchSource, CachingBatchSource
from lakeprep.execution.context import RunContext, create_context
from lakeprep.execution.parquet_reader import EMPTY_PROJECTION, ParquetProjection
from lakeprep.execution.parquet_writer import ParquetSink
from lakeprep.execution.transform import transform_batches
from lakeprep.fitted.model import Fitted
from lakeprep.fitted.state import State
from lakeprep.pipeline.integration.source_set import infer_column_formats
from lakeprep.pipeline.split.splitter import IS_TRAIN_SQL
from lakeprep.recipe.sources import Source
from lakeprep.recipe.steps import expand_steps, parse_step
from lakeprep.session import get_session
from lakeprep.sources.read import read_source
from lakeprep.sources.reader_types import ReadRequest
from lakeprep.steps import Table, planner

Baseline = Callable[[DataFrame], DataFrame]


@dataclass
class Case:
    label: str
    step: dict[str, Any]
    columns: list[str]  # the columns that either implementation reads
    baseline_name: str = ""
    baseline: Baseline | BaseEstimator | None = None


def add_suffix(columns: list[str], suffix: str = "out") -> list[str]:
    return [f"{name}_{suffix}" for name in columns]


def build_pipeline(outputs: list[str], *stages: Any) -> Baseline:
    return lambda dataframe: Pipeline(stages=list(stages)).fit(dataframe).transform(dataframe).select(outputs)


def build_vector_pipeline(numbers: list[str], stage: Any) -> Baseline:
    """Most MLlib stages reject or propagate NaN, so missing values are replaced with zeros."""
    stage = stage.setParams(**{"featuresCol" if stage.hasParam("featuresCol") else "inputCol": "vector"})
    assembler = feature.VectorAssembler(inputCols=numbers, outputCol="vector")
    run = build_pipeline(["out"], assembler, stage.setOutputCol("out"))
    return lambda dataframe: run(dataframe.fillna(0))


def compute_correlations(numbers: list[str], dataframe: DataFrame) -> DataFrame:
    assembler = feature.VectorAssembler(inputCols=numbers, outputCol="vector")
    Correlation.corr(assembler.transform(dataframe.fillna(0)), "vector").collect()
    return dataframe


def build_cases(numbers: list[str], texts: list[str]) -> list[Case]:
    low_cardinality, edges = texts[:-1], [0.0, 5.0, 20.0, 50.0]
    outputs = add_suffix(numbers)
    io_columns = {"inputCols": numbers, "outputCols": outputs}

    def build_indexer(columns: list[str]) -> feature.StringIndexer:
        return feature.StringIndexer(inputCols=columns, outputCols=add_suffix(columns, "index"), handleInvalid="keep")

    def build_indexed_pipeline(kind: Any, columns: list[str], **options: Any) -> Baseline:
        stage = kind(inputCols=add_suffix(columns, "index"), outputCols=add_suffix(columns), **options)
        return build_pipeline(add_suffix(columns), build_indexer(columns), stage)

    def build_case(label: str, options: dict[str, Any], columns: list[str], baseline: Any = None) -> Case:
        step = {label.split()[0]: options}
        if baseline is None or isinstance(baseline, tuple):
            return Case(label, step, columns, *(baseline or ()))
        if isinstance(baseline, BaseEstimator):
            return Case(label, step, columns, f"scikit-learn's {type(baseline).__name__}", baseline)
        is_multi_column = baseline.hasParam("inputCols")
        run = build_pipeline(outputs, baseline) if is_multi_column else build_vector_pipeline(numbers, baseline)
        return Case(label, step, columns, type(baseline).__name__, run)

    target_encoder = build_indexed_pipeline(feature.TargetEncoder, texts, handleInvalid="keep", smoothing=20.0)
    hasher = build_pipeline(["out"], feature.FeatureHasher(inputCols=texts, outputCol="out", numFeatures=32))
    ratio = feature.SQLTransformer(statement="SELECT try_divide(x0, x1) AS out, x0, x1 FROM __THIS__").transform
    splits = [[float("-inf"), *edges, float("inf")]] * len(numbers)
    bucketizer = feature.Bucketizer(splitsArray=splits, handleInvalid="keep", **io_columns)
    discretizer = feature.QuantileDiscretizer(numBuckets=5, handleInvalid="keep", **io_columns)
    one_hot_encoder = build_indexed_pipeline(feature.OneHotEncoder, low_cardinality)
    ordinal_encoder = build_pipeline(add_suffix(texts, "index"), build_indexer(texts))
    interaction = build_pipeline(["x0", "x1", "out"], feature.Interaction(inputCols=["x0", "x1"], outputCol="out"))
    text = build_pipeline(
        ["out"],
        feature.Tokenizer(inputCol="note", outputCol="words"),
        feature.CountVectorizer(inputCol="words", outputCol="counts"),
        feature.IDF(inputCol="counts", outputCol="weights"),
        feature.PCA(k=16, inputCol="weights", outputCol="out"),
    )
    flags = build_pipeline(
        ["out"], feature.CountVectorizer(inputCol="tags", outputCol="out", binary=True, vocabSize=100)
    )
    fields = feature.SQLTransformer(statement="SELECT pair.* FROM __THIS__").transform

    def multiply_columns(dataframe: DataFrame) -> DataFrame:
        return interaction(dataframe.fillna(0))

    return [
        build_case("drop", {"columns": numbers[:2]}, numbers),
        build_case("drop_sparse", {}, numbers),
        build_case("drop_constant", {}, numbers, feature.VarianceThresholdSelector()),
        build_case("drop_identifiers", {}, ["order_id", *texts]),
        build_case("drop_correlated", {}, numbers, ("Correlation", partial(compute_correlations, numbers))),
        build_case("drop_rows", {}, numbers),
        build_case("valid_range", {"columns": "numeric", "min": 0, "max": 100}, numbers),
        build_case("flag_missing", {}, numbers),
        build_case("impute mean", {"strategy": "mean"}, numbers, feature.Imputer(strategy="mean", **io_columns)),
        build_case("impute median", {"strategy": "median"}, numbers, feature.Imputer(strategy="median", **io_columns)),
        build_case("impute mode", {"strategy": "mode"}, texts),
        build_case("impute by", {"columns": numbers[:4], "by": "c3"}, [*numbers[:4], "c3"]),
        build_case("impute linear", {"columns": ["x0"], "strategy": "linear"}, numbers[:20]),
        build_case("cap", {"method": "quantile"}, numbers),
        build_case("outliers", {}, numbers),
        build_case("scale standard", {}, numbers, feature.StandardScaler(withMean=True)),
        build_case("scale minmax", {"method": "minmax"}, numbers, feature.MinMaxScaler()),
        build_case("scale robust", {"method": "robust"}, numbers, feature.RobustScaler(withCentering=True)),
        build_case("normalize", {}, numbers, feature.Normalizer()),
        build_case("derive", {"name": "out", "expression": "x0 / x1"}, ["x0", "x1"], ("SQLTransformer", ratio)),
        build_case("date_parts", {}, ["event_time"]),
        build_case("discretize quantile", {}, numbers, discretizer),
        build_case("discretize edges", {"edges": edges}, numbers, bucketizer),
        build_case("one_hot", {}, low_cardinality, ("OneHotEncoder", one_hot_encoder)),
        build_case("ordinal", {}, texts, ("StringIndexer", ordinal_encoder)),
        build_case("frequency", {}, texts),
        build_case("hash", {}, texts, ("FeatureHasher", hasher)),
        build_case("recode", {"columns": ["c1"], "mapping": {"v0": 1, "v1": 2}}, ["c1"]),
        build_case("target_encode", {}, [*texts, "label"], ("TargetEncoder", target_encoder)),
        build_case("embed", {"columns": ["c4"]}, [*numbers[:20], "c4"]),
        build_case("pca", {"components": 4}, numbers, feature.PCA(k=4)),
        build_case("interact", {"pairs": [["x0", "x1"]]}, ["x0", "x1"], ("Interaction", multiply_columns)),
        build_case("text", {"columns": ["note"], "dimensions": 16}, ["note"], ("CountVectorizer, IDF, PCA", text)),
        build_case("multi_hot", {"columns": ["tags"]}, ["tags"], ("CountVectorizer", flags)),
        build_case("flatten", {}, ["pair"], ("SQLTransformer", fields)),
        build_case("power", {}, numbers, preprocessing.PowerTransformer()),
        build_case("quantile_transform", {}, numbers, preprocessing.QuantileTransformer()),
        build_case("spline", {}, numbers[:5], preprocessing.SplineTransformer(handle_missing="zeros")),
        build_case("pool_rare", {}, texts, preprocessing.OrdinalEncoder(min_frequency=0.01)),
        build_case("date_parts cyclical", {"cyclical": True}, ["event_time"]),
    ]


@dataclass
class StepBenchmark:
    path: str
    table: DataFrame
    row_count: int
    projection: ParquetProjection
    is_lazy: bool

    def run_lakeprep(self, case: Case, context: RunContext) -> None:
        dataframe = self.table.select(
            *case.columns, KEY_HASH_COLUMN, SPLIT_COLUMN, REJECT_REASON_COLUMN, FILE_PATH_COLUMN, ROW_INDEX_COLUMN
        )
        inputs = infer_column_formats(dataframe, {})
        columns = {name: Column(name, column_format.type) for name, column_format in inputs.items()}
        table = Table(dict(columns), "label" if "label" in columns else None)
        projection = EMPTY_PROJECTION if self.is_lazy else self.projection
        source = BatchSource(context, dataframe, inputs, projection, IS_TRAIN_SQL, self.row_count)
        source = source if self.is_lazy else CachingBatchSource(**vars(source), table=table)
        steps = list(expand_steps([parse_step(case.step)]))
        fit = planner.fit_operations(steps, table, source.compute_statistics, self.row_count)
        outputs = planner.build_outputs(fit, columns, [], [])
        state = State(run_id="", inputs=inputs, operations=fit.operations, outputs=outputs)
        if self.is_lazy:
            return self._write_dataframe(Fitted(state).transform(dataframe), context)
        filtered, _ = source.filter_rows(fit.operations)
        cached_stream = source.get_cached_stream(state.get_used_inputs(), state.operations)
        stream = transform_batches(filtered, state, {}, {}, projection, IS_TRAIN_SQL, cached_stream)
        ParquetSink(context.scratch.allocate_directory(), stream.schema).write_stream(stream)

    def run_mllib(self, case: Case, context: RunContext) -> None:
        if not isinstance(case.baseline, BaseEstimator):
            return self._write_dataframe(case.baseline(self.table.select(case.columns)), context)
        values = case.baseline.fit_transform(pd.read_parquet(self.path, columns=case.columns))
        os.makedirs(directory := context.scratch.allocate_directory(), exist_ok=True)
        pd.DataFrame(values).add_prefix("x").to_parquet(f"{directory}/part.parquet")

    def _write_dataframe(self, dataframe: DataFrame, context: RunContext) -> None:
        writer = dataframe.write.format("noop" if self.is_lazy else "parquet").mode("overwrite")
        writer.save(context.scratch.allocate_directory())


def time_case(run: Callable[[Case, RunContext], None], case: Case, timeout: float | None = None) -> float | None:
    """Return the elapsed seconds, or None if the jobs were cancelled after `timeout` seconds."""
    spark, done, start = get_session(), threading.Event(), time.perf_counter()

    def cancel_after_timeout() -> None:
        done.wait(timeout)
        while not done.wait(0.2):
            spark.sparkContext.cancelAllJobs()

    threading.Thread(target=cancel_after_timeout, daemon=True).start()
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:  # a cancelled task may still write
            run(case, create_context(spark, directory))
            return time.perf_counter() - start
    except Exception:
        if timeout is None or time.perf_counter() - start < timeout:
            raise
    finally:
        done.set()
    return None


def measure_best_time(
    run: Callable[[Case, RunContext], None], case: Case, timeout: float | None = None
) -> float | None:
    """Return the best of three runs if the first takes under 2.5 s, because JIT compilation dominates it."""
    first = time_case(run, case, timeout)
    return min(first, *(time_case(run, case) for _ in range(2))) if first and first < 2.5 else first


def compare_steps(directory: str, selected_steps: list[str], timeout: float, is_lazy: bool) -> None:
    source = Source(path=os.path.abspath(f"{directory}/orders"))
    orders = read_source(ReadRequest("orders", source, create_context(get_session()), with_row_location=True))
    numbers, texts = ([x for x in orders.column_formats if x[0] == kind and x[1:].isdigit()] for kind in "xc")
    extra = [
        "timestamp_seconds(updated_at * 60) AS event_time",
        f"xxhash64(order_id) AS {KEY_HASH_COLUMN}",
        f"0 AS {SPLIT_COLUMN}",
        "concat_ws(' ', 'sold', c0, 'in', c1, 'with', c2, 'and', c3, 'by', c4) AS note",
        "array_compact(array(c2, c3, c4)) AS tags",
        "struct(x0, x1) AS pair",
    ]
    benchmark = StepBenchmark(
        f"{directory}/orders",
        orders.dataframe.selectExpr("*", *extra),
        orders.dataframe.count(),
        orders.projection,
        is_lazy,
    )
    # Warm-up: otherwise the first implementation's time includes compiling the code that both use.
    for case in build_cases(numbers[:4], texts):
        if case.label in ("scale standard", "ordinal"):
            time_case(benchmark.run_lakeprep, case)
            time_case(benchmark.run_mllib, case)
    print(f"\n{directory}: {benchmark.row_count:,} rows, {len(numbers)} numeric and {len(texts)} text columns\n")
    print("| step | lakeprep | MLlib equivalent | MLlib | MLlib / lakeprep |\n|---|--:|---|--:|--:|")
    for case in build_cases(numbers, texts):
        if selected_steps and not {case.label, case.label.split()[0]}.intersection(selected_steps):
            continue
        lakeprep_seconds, cells = measure_best_time(benchmark.run_lakeprep, case) or 0, ["", "", ""]
        if case.baseline:
            baseline_timeout = max(timeout, 1.2 * lakeprep_seconds)
            mllib_seconds = measure_best_time(benchmark.run_mllib, case, baseline_timeout)
            prefix, elapsed = ("", mllib_seconds) if mllib_seconds else ("over ", baseline_timeout)
            cells = [case.baseline_name, f"{prefix}{elapsed:.1f} s", f"{prefix}{elapsed / lakeprep_seconds:.1f}x"]
        print(f"| {case.label} | {lakeprep_seconds:.1f} s | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directories", nargs="+")
    parser.add_argument("--steps", nargs="+", default=[], help='such as scale, or "scale minmax"')
    parser.add_argument("--limit", type=float, default=6, help="timeout in seconds for a slower MLlib equivalent")
    parser.add_argument("--lazy", action="store_true")
    arguments = parser.parse_args()
    for directory in arguments.directories:
        compare_steps(directory, arguments.steps, arguments.limit, arguments.lazy)
