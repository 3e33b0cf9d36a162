"""Scores a table of predictions on a published split, overall and by slices of the original columns."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from lakeprep.commands.evaluate.matching import PublishedRun, match_predictions
from lakeprep.commands.evaluate.raw_values import join_raw_values
from lakeprep.commands.evaluate.slicing import plan_slices
from lakeprep.commands.evaluate.tasks import EvaluationOptions, select_task
from lakeprep.engine.types import SparkSession
from lakeprep.errors import DataError, RecipeError, suggest_name
from lakeprep.pipeline.integration.single_source import parse_source
from lakeprep.session import get_session
from lakeprep.storage.output import Store


def evaluate(
    output: str | os.PathLike[str],
    predictions: Any,
    spark: SparkSession | None = None,
    *,
    split: str = "test",
    run_id: str | None = None,
    by: str | Sequence[str] = (),
    rows: Any = None,
    column: str | None = None,
    decoded: bool = False,
    task: str | None = None,
    positive: Any = None,
    threshold: float = 0.5,
    allow_missing: bool = False,
    options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Score `predictions` on `split`. `predictions` and `rows` are any recipe sources.

    `options` are source options of `predictions`. The `by` columns are read from `rows` or the run's sources.
    """
    evaluation_options = EvaluationOptions(task, decoded, positive, threshold)
    by = [by] if isinstance(by, str) else list(by)
    source, spark = parse_source(predictions, {"max_misfits": 0, **(options or {})}), spark or get_session()
    published = PublishedRun.from_store(Store.open_existing(spark, os.fspath(output)), os.fspath(output), run_id)
    if split not in published.splits:
        raise RecipeError(f'There is no split "{split}". {suggest_name(split, published.splits)}')
    with ExitStack() as stack:
        handle = stack.enter_context(published.open_keyed_source(source, spark, "predictions"))
        pairs, counts = match_predictions(published, handle, split, column)
        if not counts["scored"] or (counts["missing"] and not allow_missing):
            raise _build_missing_predictions_error(counts, split)
        scorer = select_task(published, pairs, evaluation_options)
        notes = list(scorer.notes)
        if by:
            pairs, inputs, unmatched_count = join_raw_values(stack, published, pairs, by, handle, rows)
            if unmatched_count:
                notes.append(f"{unmatched_count:,} rows are no longer in the sources, so their slices are (missing).")
        slicings = plan_slices(handle.context, pairs, inputs) if by else []
        scores = scorer.compute_scores(pairs, slicings)
    metadata = {"run_id": published.fitted.run_id, "split": split, "target": published.target.column}
    return {**metadata, "rows": counts, **scores, "notes": notes}


def _build_missing_predictions_error(counts: dict[str, int], split: str) -> DataError:
    unmatched = (
        f" {counts['unknown']:,} predictions have a key that is in no split, and "
        f"{counts['other_splits']:,} are for other splits."
    ) * bool(counts["unknown"] or counts["other_splits"])
    if not counts["scored"]:
        return DataError(f'No row of "{split}" has a prediction.{unmatched} Check the keys and --split.')
    return DataError(
        f'{counts["missing"]:,} of the {counts["missing"] + counts["scored"]:,} rows of "{split}" have no '
        f"prediction, and omitting them may bias the scores.{unmatched} Predict them, or pass --allow-missing."
    )
