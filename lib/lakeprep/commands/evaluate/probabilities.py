"""The scores of probabilities for two classes. One query ranks the predictions of every slice."""

import math
from collections import Counter
from typing import Any

import numpy as np

from lakeprep.commands.evaluate.matching import PREDICTION_COLUMN
from lakeprep.commands.evaluate.metrics import (
    SLICE_KEYS,
    Classification,
    Scores,
    collect_slices,
    explode_slices,
    score_slices,
)
from lakeprep.commands.evaluate.slicing import Slicing
from lakeprep.engine.dataframes import aggregate_rows
from lakeprep.engine.sql import build_bucket_sql, format_literal
from lakeprep.engine.types import DataFrame

_BIN_EDGES = np.linspace(0, 1, 11).tolist()
_EPSILON = float(np.finfo(float).eps)  # scikit-learn's limit on a probability in the log loss
# Preserves the order of probabilities, and spreads those near 0 or 1, so that no task sorts a whole slice.
_BUCKET_SQL = "floor(64 * ln((score + 1e-12) / (1 - score + 1e-12))) AS bucket"


class Probabilities(Classification):
    """The predictions are probabilities of the second class."""

    def compute_scores(self, pairs: DataFrame, slicings: list[Slicing]) -> Scores:
        score_sql = f"double({PREDICTION_COLUMN})" if self.positive else f"1 - double({PREDICTION_COLUMN})"
        values = [
            f"{score_sql} AS score",
            f"{self.label_sql} = {self.positive} AS is_positive",
            f"{self.prediction_sql} AS prediction",
        ]
        counts = [
            "double(count_if(is_positive)) AS positives",
            "double(count(*)) AS size",
            "min(prediction) AS prediction",
        ]
        cells = aggregate_rows(explode_slices(pairs, slicings, values), [*SLICE_KEYS, "score"], counts)
        clipped_sql = f"least(greatest(score, {format_literal(_EPSILON)}), {format_literal(1 - _EPSILON)})"
        sums = {
            "positives": "positives",
            "size": "size",
            "score": "score * size",
            "concordant": "(size - positives) * (positives_above - positives / 2)",
            "precision": "positives * positives_above / size_above",
            "log_loss": f"-positives * ln({clipped_sql}) - (size - positives) * ln(1 - {clipped_sql})",
            "brier": "positives * (1 - score) * (1 - score) + (size - positives) * score * score",
        }
        ranked = _add_running_totals(cells).selectExpr("*", f"{build_bucket_sql('score', _BIN_EDGES[1:-1])} AS bin")
        totals = aggregate_rows(
            ranked, [*SLICE_KEYS, "bin", "prediction"], [f"sum({y}) AS {x}" for x, y in sums.items()]
        )
        rows_by_slice = collect_slices(totals)
        scores = score_slices(rows_by_slice, slicings, self._score_probabilities)
        return self._describe_scores(self._count_classes(rows_by_slice[0, 0]), scores)

    def _count_classes(self, rows: list[Any]) -> list[Any]:
        """Return the counts that `Classification` scores, for each class that is a label or a prediction."""
        confusion = Counter[tuple[int, int]]()
        for row in rows:
            confusion[self.positive or 0, row["prediction"]] += int(row["positives"])
            confusion[1 - (self.positive or 0), row["prediction"]] += int(row["size"] - row["positives"])
        counts = (
            {
                "class": x,
                "actual": confusion[x, 0] + confusion[x, 1],
                "predicted": confusion[0, x] + confusion[1, x],
                "correct": confusion[x, x],
            }
            for x in (0, 1)
        )
        return [row for row in counts if row["actual"] or row["predicted"]]

    def _score_probabilities(self, rows: list[Any]) -> Scores:
        def add_up(name: str, bin_index: int | None = None) -> float:
            return math.fsum(row[name] for row in rows if bin_index in (None, row["bin"]))

        size, positives = add_up("size"), add_up("positives")
        calibration = [
            {
                "bin": f"{_BIN_EDGES[index]:.1f} to {_BIN_EDGES[index + 1]:.1f}",
                "rows": int(count := add_up("size", index)),
                "predicted": add_up("score", index) / count,
                "observed": add_up("positives", index) / count,
            }
            for index in sorted({row["bin"] for row in rows})
        ]
        return self._score_slice(self._count_classes(rows)) | {
            "roc_auc": add_up("concordant") / positives / (size - positives) if 0 < positives < size else None,
            "pr_auc": add_up("precision") / positives if positives else None,
            "log_loss": add_up("log_loss") / size,
            "brier": add_up("brier") / size,
            "calibration": calibration,
        }


def _add_running_totals(cells: DataFrame) -> DataFrame:
    """Add `positives_above` and `size_above`: the slice's totals over the scores from the highest to the row's own."""
    cells, keys, names = cells.selectExpr("*", _BUCKET_SQL), [*SLICE_KEYS, "bucket"], ("positives", "size")
    buckets = aggregate_rows(cells, keys, [f"sum({name}) AS {name}" for name in names])
    over_slice = f"OVER (PARTITION BY {', '.join(SLICE_KEYS)} ORDER BY bucket DESC ROWS UNBOUNDED PRECEDING)"
    offsets = buckets.selectExpr(*keys, *(f"sum({x}) {over_slice} - {x} AS {x}_offset" for x in names))
    over_bucket = f"OVER (PARTITION BY {', '.join(keys)} ORDER BY score DESC ROWS UNBOUNDED PRECEDING)"
    return cells.join(offsets, keys).selectExpr(
        "*", *(f"{x}_offset + sum({x}) {over_bucket} AS {x}_above" for x in names)
    )
