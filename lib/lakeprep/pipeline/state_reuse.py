"""Implements `reuse`: a run replays an earlier run's fitted state instead of fitting the steps."""

import json
from collections.abc import Iterable
from hashlib import sha256
from itertools import groupby
from typing import Any

from lakeprep.engine.sql import format_literal
from lakeprep.errors import RecipeError, format_list
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.numeric import Affine
from lakeprep.fitted.state import State
from lakeprep.recipe.schema import Recipe
from lakeprep.steps import Answers, Step, Table
from lakeprep.steps.planner import LabeledSteps
from lakeprep.storage.output import Store
from lakeprep.storage.run_records import RunRecord

_FITTED_SECTIONS = ("steps", "target", "encode_target", "key", "split")


class Replay(Step):
    name = "replay"

    operations: list[Any]

    def fit(self, table: Table, answers: Answers) -> Iterable[Operation]:
        return self.operations


def load_reused_state(recipe: Recipe, store: Store, published: RunRecord | None) -> State | None:
    """Return the state of run `recipe.reuse`. It must belong to `store`, or its training rows could be in test."""
    if not recipe.reuse:
        return None
    record = published if recipe.reuse == "published" else store.get_run(recipe.reuse)
    if not record or not record.fitted:
        raise RecipeError(f'reuse: this output has no run "{recipe.reuse}". Run once without reuse.')
    # With a ledger, existing keys keep their split even if the fractions change.
    sections = [name for name in _FITTED_SECTIONS if name != "split" or recipe.split.method != "ledger"]
    previous, current = record.series.recipe_digests, compute_recipe_digests(recipe, record.run_id)
    if not previous:
        previous, current = json.loads(record.recipe), recipe.serialize_redacted()
    if changed := [name for name in sections if previous.get(name) != current.get(name)]:
        raise RecipeError(f"reuse: {format_list(changed)} changed since run {record.run_id}. Run without reuse.")
    if label := next((operation.step for operation in record.state.operations if operation.uses_target), None):
        raise RecipeError(
            f"reuse: {label} would give training rows values made from their own labels. Run without reuse."
        )
    if recipe.split.method == "ledger":
        _require_same_ledger(store, record)
    return record.state


def compute_recipe_digests(recipe: Recipe, salt: str) -> dict[str, str]:
    """Return a digest per fitted section, to detect changes in environment values that a stored recipe redacts."""
    sections = recipe.model_dump(mode="json", exclude_unset=True, include=set(_FITTED_SECTIONS))
    return {
        name: sha256(json.dumps([salt, section], sort_keys=True).encode()).hexdigest()
        for name, section in sections.items()
    }


def _require_same_ledger(store: Store, record: RunRecord) -> None:
    while (reused_id := record.parsed_summary.get("reused")) and (reused_record := store.get_run(reused_id)):
        record = reused_record
    # Run ids sort by time, so a ledger that the run used has an entry with at most its id.
    if not store.splits.exists() or not store.splits.find_row(["run_id"], f"run_id <= {format_literal(record.run_id)}"):
        raise RecipeError(
            f"reuse: run {record.run_id} was not fitted with the current ledger {store.splits.name}, so its "
            "training rows may now be in another split. Run without reuse, or restore that run's ledger."
        )


def build_replay_steps(state: State) -> LabeledSteps:
    # New training rows may lie outside the fitted range.
    operations = [
        operation.model_copy(update={"fits_train_in_unit": False}) if isinstance(operation, Affine) else operation
        for operation in state.operations
    ]
    groups = groupby(operations, lambda operation: operation.step)
    return [(label, Replay(operations=list(group))) for label, group in groups]
