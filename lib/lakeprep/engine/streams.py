"""A table that the executors compute as Arrow batches.

Python consumers run in the same worker, so its rows never return to the JVM.
"""

from __future__ import annotations

import inspect
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.engine.types import DataFrame, SparkSession, StructType


class Change(NamedTuple):
    step: str
    column: str
    kind: str  # such as "filled"


Batches = Iterable[pa.RecordBatch]
Changes = Counter[Change]  # the number of changed values
# Maps input batches to output batches, and adds its changes to the counter.
Compute = Callable[[Batches, Changes], Batches]


@dataclass(frozen=True)
class Stream:
    schema: StructType
    parts: list[tuple[DataFrame, Compute]]

    @classmethod
    def from_dataframe(cls, dataframe: DataFrame) -> Stream:
        return cls(dataframe.schema, [(dataframe, _pass_through)])

    @classmethod
    def from_tasks(cls, spark: SparkSession, tasks: Sequence[Callable[[], Batches]]) -> Stream:
        """Return the batches that `tasks` generate on the executors. Only Python can read them."""
        task_indices = spark.range(0, len(tasks), 1, max(len(tasks), 1))
        return cls(task_indices.schema, [(task_indices, partial(_run_tasks, tasks))])

    def concat_stream(self, other: Stream) -> Stream:
        return Stream(self.schema, self.parts + other.parts)

    def map_batches(self, step: Compute, schema: StructType) -> Stream:
        return Stream(schema, [(source, partial(_apply_composed, compute, step)) for source, compute in self.parts])

    def scan_batches(self, consume: Compute, schema: StructType | str) -> DataFrame:
        """Apply `consume` to each task's batches. The change counts are complete once it has exhausted them."""
        outputs = (part.mapInArrow(partial(_scan_partition, compute, consume), schema) for part, compute in self.parts)
        return reduce(lambda a, b: a.union(b), outputs)

    def to_dataframe(self) -> DataFrame:
        (source, compute), *other_parts = self.parts
        return source if compute is _pass_through and not other_parts else self.scan_batches(_pass_through, self.schema)


def collect_task_results[Result](stream: Stream, task: Callable[[Batches], Result]) -> list[Result]:
    """Return the result of `task` for each partition. Only this run's tasks produce the pickles."""
    results = stream.scan_batches(partial(_pickle_result, task), "result binary")
    return [pickle.loads(row[0]) for row in results.collect()]


def partition_batch(batch: pa.RecordBatch, column: str) -> Iterator[tuple[Any, pa.RecordBatch]]:
    """Yield each distinct value of `column` with its rows."""
    values = pc.unique(batch[column]).to_pylist()
    for value in values:
        yield value, batch if len(values) == 1 else batch.take(pc.indices_nonzero(pc.equal(batch[column], value)))


def buffer_items[Item](items: Iterable[Item], get_size: Callable[[Item], int], min_size: int) -> Iterator[list[Item]]:
    """Yield consecutive `items` in lists whose sizes total at least `min_size`, except the last list."""
    buffer, size = list[Item](), 0
    for item in items:
        buffer.append(item)
        if (size := size + get_size(item)) >= min_size:
            yield buffer
            buffer, size = [], 0
    if buffer:
        yield buffer


def _pickle_result(task: Callable[[Batches], object], batches: Batches, changes: Changes) -> Batches:
    yield pa.record_batch([pa.array([pickle.dumps(task(batches))])], ["result"])


def _run_tasks(tasks: Sequence[Callable[[], Batches]], batches: Batches, changes: Changes) -> Batches:
    return (output for batch in batches for index in batch[0].to_pylist() for output in tasks[index]())


def _apply_composed(first: Compute, second: Compute, batches: Batches, changes: Changes) -> Batches:
    return second(first(batches, changes), changes)


def _pass_through(batches: Batches, changes: Changes) -> Batches:
    return batches


def _scan_partition(compute: Compute, consume: Compute, batches: Batches) -> Iterator[pa.RecordBatch]:
    return iter(_apply_composed(compute, consume, filter(len, batches), Changes()))


def convert_to_arrow_schema(schema: StructType) -> pa.Schema:
    from pyspark.sql.pandas.types import to_arrow_schema

    needs_time_zone = "timezone" in inspect.signature(to_arrow_schema).parameters  # from Spark 4.2
    return to_arrow_schema(schema, timezone="UTC") if needs_time_zone else to_arrow_schema(schema)
