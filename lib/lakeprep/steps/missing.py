"""Steps that nullify values, flag missing values or reject incomplete rows."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic import Field, model_validator

from lakeprep.columns import ARITHMETIC, DISCRETE, Column, Type
from lakeprep.core.options import Texts
from lakeprep.errors import format_list
from lakeprep.fitted import operations as ops
from lakeprep.fitted.operations.base import Operation
from lakeprep.stats.columns import request_summary
from lakeprep.stats.request import Request
from lakeprep.steps.base import Answers, ColumnStep, SelectingStep, Selection, Table, parse_column_value
from lakeprep.steps.missingness import find_informative_columns, find_missing_fractions, request_missingness_test


class ValidRange(ColumnStep):
    name = "valid_range"

    min: float | None = None
    max: float | None = None
    allowed: Texts | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _check_range_or_allowed(self) -> "ValidRange":
        if (self.allowed is None) == (self.min is None and self.max is None):
            raise ValueError("give min or max, or else allowed")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g})")
        return self

    def get_accepted_types(self) -> frozenset[Type]:
        return DISCRETE if self.allowed else ARITHMETIC - {"boolean"}

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        if self.allowed:
            yield ops.Allow(column=column.name, levels=[parse_column_value(text, column) for text in self.allowed])
        else:
            yield ops.Nullify(column=column.name, low=self.min, high=self.max)


class FlagMissing(SelectingStep):
    """A selector skips columns with no missing training values, whose flag would be constant.

    `select` flags only aggregates, and columns whose missingness predicts the target, unless they have a flag.
    """

    name = "flag_missing"
    accepts = DISCRETE | {"date", "timestamp"}
    adds_columns = True

    columns: Selection = "all"
    select: bool = False

    def _find_candidates(self, table: Table) -> list[Column]:
        columns = self.select_columns(table)
        if self.get_named_columns() and not self.select:
            return columns
        incomplete = find_missing_fractions(table, columns)
        return [x for x in incomplete if not (self.select and f"{x.name}_missing" in table.columns)]

    def needs(self, table: Table) -> Iterator[Request[Any]]:
        if self.select or not self.get_named_columns():
            yield from (request_summary(column) for column in self.select_columns(table) if not column.complete)
        yield from request_missingness_test(table, self._find_candidates(table)) if self.select else ()

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        columns = self._find_candidates(table)
        selected = find_informative_columns(table, answers, columns, with_values=False) if self.select else columns
        for column in (column for column in columns if column in selected):
            yield ops.FlagMissing(column=column.name, output=table.new_name(f"{column.name}_missing"))


class DropRows(SelectingStep):
    """`max_missing` defaults to 0 for named columns and to 0.3 for a selector."""

    name = "drop_rows"

    columns: Selection = "all"
    max_missing: float | None = Field(None, ge=0, lt=1)

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        names = [column.name for column in self.select_columns(table)]
        fraction = self.max_missing if self.max_missing is not None else 0.3 * isinstance(self.columns, str)
        reason = f"more than {fraction:.0%} of its values missing" if fraction else f"missing {format_list(names)}"
        if names:
            max_missing_count = math.floor(fraction * len(names) + 1e-9)
            yield ops.ExcludeIncomplete(columns=names, most_missing=max_missing_count, reason=reason)
