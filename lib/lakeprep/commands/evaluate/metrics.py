"""The scores of every slice, from one aggregation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lakeprep.commands.evaluate.slicing import Slicing
from lakeprep.engine.dataframes import aggregate_rows
from lakeprep.engine.types import DataFrame

if TYPE_CHECKING:
    from pyspark.sql import Row

SLICE_KEYS = ["slicing_index", "slice_index"]
Scores = dict[str, Any]
RowsBySlice = dict[tuple[int, int], list["Row"]]  # keyed by the values of `SLICE_KEYS`


@dataclass(frozen=True)
class Regression:
    label_sql: str  # this and `prediction_sql` are in the original units
    prediction_sql: str
    notes: Sequence[str] = ()

    def compute_scores(self, pairs: DataFrame, slicings: list[Slicing]) -> Scores:
        values = [f"{self.label_sql} AS label", f"{self.prediction_sql} - {self.label_sql} AS error"]
        rows = explode_slices(pairs, slicings, values)
        sums = ["count(*)", "avg(error * error)", "avg(abs(error))", "max(abs(error))", "avg(error)"]
        rows_by_slice = collect_slices(aggregate_rows(rows, SLICE_KEYS, [*sums, "var_pop(label)"]))
        scores = score_slices(rows_by_slice, slicings, self._score_slice)
        return {"task": "regression", "positive": None, "classes": [], **scores}

    def _score_slice(self, rows: list[Row]) -> Scores:
        ((_, _, count, mse, mae, max_error, bias, variance),) = rows
        errors = {"rmse": mse**0.5, "mae": mae, "max_error": max_error, "bias": bias}
        return {"rows": count, **errors, "r2": 1 - mse / variance if variance else None}


@dataclass(frozen=True)
class Classification:
    label_sql: str  # this and `prediction_sql` evaluate to an index into `labels`
    prediction_sql: str
    labels: list[str]
    positive: int | None  # if None, precision, recall and F1 are macro-averaged
    notes: Sequence[str] = ()

    def compute_scores(self, pairs: DataFrame, slicings: list[Slicing]) -> Scores:
        rows = explode_slices(pairs, slicings, [f"{self.label_sql} AS label", f"{self.prediction_sql} AS prediction"])
        confusion = aggregate_rows(rows, [*SLICE_KEYS, "label", "prediction"], ["count(*) AS n"])
        # The driver gets a row for each class of a slice, not one for each pair of classes.
        by_class = confusion.selectExpr("*", "explode(array_distinct(array(label, prediction))) AS class")
        conditions = {"actual": "label = class", "predicted": "prediction = class", "correct": "label = prediction"}
        sums = [f"sum(IF({condition}, n, 0)) AS {name}" for name, condition in conditions.items()]
        rows_by_slice = collect_slices(aggregate_rows(by_class, [*SLICE_KEYS, "class"], sums))
        return self._describe_scores(rows_by_slice[0, 0], score_slices(rows_by_slice, slicings, self._score_slice))

    def _describe_scores(self, class_counts: list[Row], scores: Scores) -> Scores:
        classes = [
            {"class": self.labels[row["class"]], "rows": row["actual"], **_score_class(row)}
            for row in sorted(class_counts, key=lambda row: row["class"])
        ]
        positive = None if self.positive is None else self.labels[self.positive]
        return {"task": "classification", "positive": positive, "classes": classes, **scores}

    def _score_slice(self, rows: list[Row]) -> Scores:
        count, by_class = sum(row["actual"] for row in rows), {row["class"]: _score_class(row) for row in rows}
        scores = {"rows": count, "accuracy": sum(row["correct"] for row in rows) / count}
        for name in ("precision", "recall", "f1"):
            if self.positive is None:
                scores[name] = sum(metrics[name] or 0 for metrics in by_class.values()) / len(by_class)
            else:
                scores[name] = by_class.get(self.positive, {}).get(name)
        return scores


def _score_class(row: Row) -> Scores:
    """A metric is None if its denominator is 0."""
    actual, predicted, correct = row["actual"], row["predicted"], row["correct"]
    return {
        "precision": correct / predicted if predicted else None,
        "recall": correct / actual if actual else None,
        "f1": 2 * correct / (actual + predicted),
    }


def explode_slices(pairs: DataFrame, slicings: list[Slicing], values: list[str]) -> DataFrame:
    """Repeat each row of `pairs` once per slicing. Slicing 0 has one slice, with all rows."""
    indices = ", ".join(["0", *(slicing.index_sql for slicing in slicings)])
    projected = pairs.selectExpr(*values, f"array({indices}) AS indices")
    return projected.selectExpr("*", "posexplode(indices) AS (slicing_index, slice_index)").drop("indices")


def collect_slices(sums: DataFrame) -> RowsBySlice:
    rows_by_slice = defaultdict(list)
    for row in sums.collect():
        rows_by_slice[row["slicing_index"], row["slice_index"]].append(row)
    return rows_by_slice


def score_slices(rows_by_slice: RowsBySlice, slicings: list[Slicing], score: Callable[[list[Row]], Scores]) -> Scores:
    slices = {
        slicing.column: [
            {"slice": label, **score(rows_by_slice[slicing_index, slice_index])}
            for slice_index, label in enumerate(slicing.labels)
            if (slicing_index, slice_index) in rows_by_slice
        ]
        for slicing_index, slicing in enumerate(slicings, 1)
    }
    return {"overall": score(rows_by_slice[0, 0]), "slices": slices}
