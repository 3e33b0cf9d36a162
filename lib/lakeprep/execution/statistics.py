"""Computes many statistics requests in one scan of the training rows."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import pyarrow as pa

from lakeprep.engine.streams import Batches, Changes, Stream
from lakeprep.engine.types import DataFrame, SparkSession
from lakeprep.execution.chunks import StatisticsPlan
from lakeprep.stats.request import Request

_RESULT_SCHEMA = "request int, result binary"


def compute_by_columns(
    spark: SparkSession, task_count: int, read_batches: Callable[[], Batches], plan: StatisticsPlan
) -> list[Any]:
    """Each task reads every row for a subset of the requests, so no results need merging."""
    request_count = len(plan.requests)
    bounds = [index * request_count // task_count for index in range(task_count + 1)]
    tasks = [
        partial(_compute_results, read_batches, start, plan.select_requests(plan.requests[start:end]))
        for start, end in pairwise(bounds)
        if start < end
    ]
    return _collect_results(Stream.from_tasks(spark, tasks).scan_batches(lambda batches, _: batches, _RESULT_SCHEMA))


def compute_by_rows(stream: Stream, plan: StatisticsPlan) -> list[Any]:
    """Each task computes every request on its rows. Without any rows, the result is empty."""
    partials = stream.scan_batches(partial(_scan_partition, plan), _RESULT_SCHEMA)
    # Merging on the executors makes the size of the driver's results independent of the partition count.
    merged = partials.repartition("request").mapInArrow(partial(_merge_partials, plan.requests), _RESULT_SCHEMA)
    return _collect_results(merged)


def _collect_results(results: DataFrame) -> list[Any]:
    return [pickle.loads(row["result"]) for row in sorted(results.collect(), key=lambda row: row["request"])]


def _compute_partials(plan: StatisticsPlan, batches: Batches) -> dict[int, Any]:
    results: dict[int, Any] = {}
    for chunk in plan.iterate_chunks(batches):
        for index, request in enumerate(plan.requests):
            _accumulate_result(results, index, request, request.compute_partial(chunk))
    return results


def _scan_partition(plan: StatisticsPlan, batches: Batches, changes: Changes) -> Batches:
    return _serialize_results(_compute_partials(plan, batches))


def _compute_results(read_batches: Callable[[], Batches], offset: int, plan: StatisticsPlan) -> Batches:
    results = _compute_partials(plan, read_batches())
    return _serialize_results({offset + i: plan.requests[i].finalize_result(result) for i, result in results.items()})


def _merge_partials(requests: Sequence[Request[Any]], batches: Batches) -> Iterator[pa.RecordBatch]:
    results: dict[int, Any] = {}
    for batch in batches:
        for index, pickled in zip(batch["request"].to_pylist(), batch["result"], strict=True):
            _accumulate_result(results, index, requests[index], pickle.loads(pickled.as_buffer()))
    return _serialize_results({index: requests[index].finalize_result(result) for index, result in results.items()})


def _accumulate_result(results: dict[int, Any], index: int, request: Request[Any], partial_result: Any) -> None:
    results[index] = request.merge_results(results[index], partial_result) if index in results else partial_result


def _serialize_results(results: dict[int, Any]) -> Iterator[pa.RecordBatch]:
    """The pickles pass only between this run's tasks, and are never stored."""
    for index, result in results.items():
        yield pa.record_batch([pa.array([index], pa.int32()), pa.array([pickle.dumps(result)])], ["request", "result"])
