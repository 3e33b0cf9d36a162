"""Steps that drop columns and record the reason."""

from collections.abc import Container, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from lakeprep.columns import ANY, ARITHMETIC, DISCRETE, HASH_BUCKET_COLUMN, NUMERIC, Column
from lakeprep.errors import RecipeError
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.structural import Drop
from lakeprep.stats.columns import Cardinality, Numbers, request_summary
from lakeprep.stats.groups import Sums
from lakeprep.stats.relations import BinaryColumnRanges, Products
from lakeprep.stats.request import Request
from lakeprep.steps.base import Answers, ColumnStep, SelectingStep, Selection, Table
from lakeprep.steps.identifiers import (
    DEFAULT_DISTINCT_FRACTION,
    IDENTIFIER_TYPES,
    detect_identifier,
)
from lakeprep.steps.missingness import find_informative_columns, find_missing_fractions, request_missingness_test

_MIN_ROWS_PER_VALUE = 10  # with fewer rows, a separation may be due to chance


class DropColumns(ColumnStep):
    name = "drop"

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        if column.name in table.identifiers:
            raise RecipeError(f'"{column.name}" is a key or group column: kept, but not as a feature. Exclude it.')
        yield Drop(column=column.name, reason="named in the recipe")


class DropSparse(SelectingStep):
    """`keep_informative` spares aggregates, and the columns that predict the target."""

    name = "drop_sparse"

    columns: Selection = "all"
    max_missing: float = Field(0.3, ge=0, le=1)
    keep_informative: bool = False

    def _find_sparse_columns(self, table: Table) -> dict[Column, float]:
        fractions = find_missing_fractions(table, self.select_columns(table))
        return {column: fraction for column, fraction in fractions.items() if fraction > self.max_missing}

    def needs(self, table: Table) -> Iterator[Request[Any]]:
        yield from map(request_summary, self.select_columns(table))
        yield from request_missingness_test(table, self._find_sparse_columns(table)) if self.keep_informative else ()

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        fractions = self._find_sparse_columns(table)
        kept = find_informative_columns(table, answers, fractions, with_values=True) if self.keep_informative else ()
        yield from (Drop(column=x.name, reason=f"{y:.1%} missing") for x, y in fractions.items() if x not in kept)


class DropConstant(ColumnStep):
    name = "drop_constant"
    accepts = ANY - {"other"}

    columns: Selection = "all"

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [request_summary(column)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        summary: Any = answers[request_summary(column)]  # type: ignore[misc]
        if not summary.count:
            yield Drop(column=column.name, reason="always missing")
        elif summary.is_constant and not summary.missing:  # missingness itself may be predictive
            yield Drop(column=column.name, reason="constant")


class DropIdentifiers(ColumnStep):
    name = "drop_identifiers"
    accepts = IDENTIFIER_TYPES

    columns: Selection = "all"
    threshold: float = Field(DEFAULT_DISTINCT_FRACTION, gt=0, le=1)

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [Cardinality(column.name), *([Numbers(column.name)] if column.type == "integer" else [])]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        if match := detect_identifier(column, answers, self.threshold):
            yield Drop(column=column.name, reason=f"identifier: {match.description}")


class DropReason(NamedTuple):
    relation: str
    kept_column: str

    def __str__(self) -> str:
        return f"{self.relation} {self.kept_column}"


class DropCorrelated(SelectingStep):
    """Of correlated columns, keeps the best predictor of the target, or else the first."""

    name = "drop_correlated"
    accepts = ARITHMETIC | {"text"}

    columns: Selection = "all"
    threshold: float = Field(0.95, gt=0, le=1)
    keep: Literal["best", "first"] = "best"

    def _build_target_request(self, names: tuple[str, ...], table: Table) -> Sums | Products | None:
        target = table.columns.get(table.target or "")
        if self.keep == "first" or not target or target.type not in DISCRETE or len(names) < 2:
            return None
        return Products((*names, target.name)) if target.type in NUMERIC else Sums(target.name, names)

    def _measure_strengths(self, names: tuple[str, ...], table: Table, results: Answers) -> np.ndarray:
        """Return per column the absolute Pearson's r with a numeric target, or the correlation ratio with classes."""
        request, sums = self._build_target_request(names, table), results[Products(names)]
        if isinstance(request, Products):
            strengths = np.abs(results[request].correlations()[:-1, -1])
        elif request and (classes := results[request]):
            counts, totals = classes.counts[:, 0], classes.sums[:, 0]
            between = ((totals - counts * sums.means) ** 2 / np.maximum(counts, 1)).sum(axis=0)
            squares = sums.recenter_sums(sums.means).squares.diagonal()
            strengths = np.sqrt(np.divide(between, squares, out=np.zeros(len(names)), where=squares > 0))
        else:
            return np.zeros(len(names))
        # A column predicts only the rows in which it is present.
        return strengths * np.sqrt(sums.counts.diagonal() / max(sums.counts.max(), 1))

    def _partition_columns(self, table: Table) -> tuple[tuple[str, ...], list[str]]:
        columns = self.select_columns(table)
        types = NUMERIC | {"boolean"} if self.columns == "all" else ARITHMETIC
        numeric = tuple(column.name for column in columns if column.type in types)
        return numeric, [column.name for column in columns if column.type == "text"]

    def needs(self, table: Table) -> Iterator[Request[Any]]:
        numeric, text = self._partition_columns(table)
        if numeric:
            yield from (Products(numeric), BinaryColumnRanges(numeric))
            yield from filter(None, [self._build_target_request(numeric, table)])
        yield from (Sums(name, (HASH_BUCKET_COLUMN,)) for name in text)

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        for name, reason in self.find_redundant_columns(table, answers).items():
            yield Drop(column=name, reason=str(reason))

    def find_redundant_columns(self, table: Table, results: Answers) -> dict[str, DropReason]:
        numeric, text = self._partition_columns(table)
        reasons = self._find_correlated_columns(numeric, table, results) if numeric else {}
        if numeric:
            reasons |= _find_threshold_columns(numeric, reasons, results)
        return reasons | _find_equivalent_columns(text, results)

    def _find_correlated_columns(self, names: tuple[str, ...], table: Table, results: Answers) -> dict[str, DropReason]:
        sums = results[Products(names)]
        # A pair with few common rows can correlate by chance, and then neither column replaces the other.
        is_covered = sums.counts >= np.maximum(sums.counts.diagonal()[:, None] / 2, 3)
        correlations = np.where(is_covered, sums.correlations(), 0)
        kept, reasons = np.zeros(len(names), bool), {}
        # Rounding makes columns that differ only in scale tie, so the first is kept.
        for index in np.argsort(-self._measure_strengths(names, table, results).round(6), kind="stable"):
            strengths = np.abs(correlations[index]) * kept
            closest = int(strengths.argmax())
            if strengths[closest] >= self.threshold - 1e-12:
                relation = f"correlation {correlations[index, closest]:.3f} with"
                reasons[names[index]] = DropReason(relation, names[closest])
            else:
                kept[index] = True
        return reasons


def _find_threshold_columns(names: tuple[str, ...], dropped: Container[str], results: Answers) -> dict[str, DropReason]:
    ranges, counts, reasons = results[BinaryColumnRanges(names)], results[Products(names)].counts, {}
    is_candidate = np.array([name not in ranges and name not in dropped for name in names])
    for index, name in enumerate(names):
        if name not in dropped and len(ranges.get(name, ())) == 2:
            (count_a, min_a, max_a), (count_b, min_b, max_b) = ranges[name].values()
            is_separated = is_candidate & ((max_a < min_b) | (max_b < min_a)) & (counts[index] == count_a + count_b)
            if is_separated.any() and min(count_a, count_b) >= _MIN_ROWS_PER_VALUE:
                reasons[name] = DropReason("a threshold on", names[is_separated.argmax()])
    return reasons


def _find_equivalent_columns(names: list[str], results: Answers) -> dict[str, DropReason]:
    """Find columns that partition the rows identically, such as a code and its name, by their hash bucket sums."""
    first_by_signature: dict[tuple[Any, ...], str] = {}
    reasons = {}
    for name in names:
        sums = results[Sums(name, (HASH_BUCKET_COLUMN,))]
        if sums and 1 < len(sums.levels) <= sums.counts.sum() / 2:
            signature = tuple(sorted(zip(sums.counts.ravel(), sums.sums.ravel(), strict=True)))
            if first_by_signature.setdefault(signature, name) != name:
                reasons[name] = DropReason("duplicate of", first_by_signature[signature])
    return reasons
