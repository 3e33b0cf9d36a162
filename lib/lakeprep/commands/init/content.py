"""Classifies what a column contains beyond its type, and drops the columns that no step can use."""

from collections.abc import Iterable
from typing import Any, Literal

from lakeprep.columns import NUMERIC, Column
from lakeprep.fitted.operations.base import Operation
from lakeprep.stats.columns import Cardinality, Numbers
from lakeprep.stats.request import Request
from lakeprep.stats.shapes import Structure
from lakeprep.steps import Answers, Step, Table
from lakeprep.steps.distributions import is_skewed
from lakeprep.steps.feature_selection import DropConstant, DropIdentifiers, DropSparse
from lakeprep.steps.identifiers import (
    detect_identifier,
    is_free_text,
    is_item_list,
    is_named_like_aggregate,
    is_named_like_identifier,
    is_personal,
)
from lakeprep.steps.planner import StatisticsCollector

type Content = Literal["free text", "list", "nested", "phrases", "skewed"]

_MIN_PHRASE_WORDS, _MIN_PHRASE_COUNT = 1.5, 30
_MIN_SKEW = 2


def classify_content(column: Column, results: Answers) -> Content | None:
    if column.type == "other":
        return None if results[Structure(column.name)].kind == "other" else "nested"
    if column.type in NUMERIC:
        return "skewed" if is_skewed(results[Numbers(column.name)], _MIN_SKEW) else None
    if column.type != "text":
        return None
    if is_free_text(column.name, sketch := results[Cardinality(column.name)]):
        return "free text"
    if is_personal(column.name, sketch):
        return None
    if is_item_list(sketch):
        return "list"
    has_phrases = sketch.word_count >= _MIN_PHRASE_WORDS * sketch.count and sketch.distinct > _MIN_PHRASE_COUNT
    is_identifier = is_named_like_identifier(column.name) and detect_identifier(column, results)
    return "phrases" if has_phrases and not is_identifier else None


class DropUselessColumns(Step):
    """Sparse columns in `undecided` are left to the preset, which tests them on the training rows."""

    name = "drop_useless"

    collector: StatisticsCollector  # an earlier step, which has requested every column's statistics
    undecided: list[str]

    def _list_steps(self, table: Table) -> list[Step]:
        texts = table.select_features(frozenset({"text"})) if self.collector.results else []
        usable = [column.name for column in texts if classify_content(column, self.collector.results)]
        aggregates = [name for name in table.columns if is_named_like_aggregate(name)]
        return [DropIdentifiers(exclude=usable), DropConstant(), DropSparse(exclude=aggregates + self.undecided)]

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        return [request for step in self._list_steps(table) for request in step.needs(table)]

    def fit(self, table: Table, answers: Answers) -> Iterable[Operation]:
        drops = [operation for step in self._list_steps(table) for operation in step.fit(table, answers)]
        return {operation.writes[0]: operation for operation in reversed(drops)}.values()
