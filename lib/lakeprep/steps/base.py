"""Base classes of steps, and column selection."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from lakeprep.columns import (
    ANY,
    ARITHMETIC,
    CATEGORICAL,
    DATETIME,
    INTERNAL_COLUMN_PREFIX,
    NUMERIC,
    Column,
    Type,
    Value,
)
from lakeprep.core.options import Names, Options
from lakeprep.core.privacy import NO_PRIVATE_COLUMNS, PrivateColumns
from lakeprep.core.values import ColumnFormat
from lakeprep.errors import DataError, RecipeError, suggest_name
from lakeprep.fitted.operations.base import Operation
from lakeprep.stats.columns import LevelCounts
from lakeprep.stats.request import Request

SELECTORS = {"numeric": NUMERIC, "categorical": CATEGORICAL, "datetime": DATETIME, "all": ANY}
Selection = Literal["numeric", "categorical", "datetime", "all"] | Names


class Answers(Protocol):
    def __getitem__[Result](self, request: Request[Result]) -> Result: ...


@dataclass
class Table:
    """The table metadata available to a step."""

    columns: dict[str, Column]
    target: str | None = None
    identifiers: frozenset[str] = frozenset()  # key and group columns
    read_source: Callable[[str, list[str]], list[tuple[Any, ...]]] = lambda name, columns: []
    row_count: int = 0  # training rows, before any step rejects rows
    notes: list[str] = field(default_factory=list)
    removal_reasons: dict[str, str] = field(default_factory=dict)  # by name of the removed column
    is_lookahead: bool = False  # columns that preceding steps will add do not exist yet
    private_columns: PrivateColumns = NO_PRIVATE_COLUMNS
    order_labels: Callable[[Column, list[Value]], list[Value]] = lambda target, labels: labels
    aggregates: frozenset[str] = frozenset()  # columns that joins aggregated: missing means that there was no row
    # Returns a request's result if it is known already. `needs` can use that to ask follow-up questions.
    find_answer: Callable[[Request[Any]], Any] = lambda request: None
    _reserved_names: set[str] = field(default_factory=set)

    def get_columns(self, names: Iterable[str]) -> list[Column]:
        names = list(names)
        absent = [name for name in names if name not in self.columns]
        if absent and not self.is_lookahead:
            raise RecipeError("\n".join(map(self._describe_absent_column, absent)))
        return [self.columns[name] for name in names if name in self.columns]

    def _describe_absent_column(self, name: str) -> str:
        if name in self.removal_reasons:
            return f'"{name}" was {self.removal_reasons[name]}. Remove it from this step, or exclude it in that step.'
        return f'there is no column "{name}" at this point. {suggest_name(name, self.columns)}'

    def select_features(self, types: frozenset[Type]) -> list[Column]:
        non_features = self.identifiers | {self.target}
        return [column for column in self.columns.values() if column.type in types and column.name not in non_features]

    def select_predictors(self, names: Iterable[str] | None) -> list[Column]:
        """Return the columns in `names`, or all numeric features if it is None, validated as numeric predictors."""
        columns = self.select_features(NUMERIC) if names is None else self.get_columns(names)
        for column in columns:
            if column.name == self.target:
                raise RecipeError(f'"{column.name}" is the target, so a feature made from it would leak it.')
            if column.type not in ARITHMETIC:
                raise RecipeError(f'"{column.name}" is {column.type}, not numeric. Encode it first, or remove it.')
        return columns

    def new_name(self, wanted: str) -> str:
        """Reserve and return `wanted`, with a numeric suffix if that name exists or is reserved."""
        name, suffix = wanted, 1
        while name in self.columns or name in self._reserved_names:
            suffix += 1
            name = f"{wanted}_{suffix}"
        self._reserved_names.add(name)
        return name

    def reserve_helper_name(self) -> str:
        return self.new_name(INTERNAL_COLUMN_PREFIX + "helper")


class Step(Options):
    """Requests statistics and converts the results into operations. It has no access to a DataFrame."""

    name: ClassVar[str]
    adds_columns: ClassVar[bool] = False

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        return ()

    @abstractmethod
    def fit(self, table: Table, answers: Answers) -> Iterable[Operation]: ...

    def get_named_columns(self) -> list[str]:
        """Return the column names to validate before the first pass."""
        return []


class SelectingStep(Step):
    accepts: ClassVar[frozenset[Type]] = ANY
    may_change_target: ClassVar[bool] = False

    columns: Selection
    exclude: Names = []

    def get_named_columns(self) -> list[str]:
        return [] if isinstance(self.columns, str) else self.columns

    def get_accepted_types(self) -> frozenset[Type]:
        return self.accepts

    def is_target_allowed(self) -> bool:
        return self.may_change_target

    def select_columns(self, table: Table) -> list[Column]:
        accepted_types = self.get_accepted_types()
        table.get_columns(name for name in self.exclude if name not in table.removal_reasons)
        if isinstance(self.columns, str):
            selected = table.select_features(accepted_types if self.columns == "all" else SELECTORS[self.columns])
        else:
            selected = table.get_columns(self.columns)
        selected = [column for column in selected if column.name not in self.exclude]
        if table.is_lookahead:
            return [column for column in selected if column.type in accepted_types]
        if problems := [problem for column in selected if (problem := self._check_column(column, table))]:
            raise RecipeError("\n".join(problems))
        return selected

    def _check_column(self, column: Column, table: Table) -> str | None:
        if column.name == table.target and not self.is_target_allowed():
            return f'"{column.name}" is the target, which {self.name} does not accept. Remove it from `columns`.'
        if column.type in (accepted_types := self.get_accepted_types()):
            return None
        if accepted_types <= ARITHMETIC:
            remedy = "Use date_parts first" if column.type in DATETIME else "Encode it first"
            return f'"{column.name}" is {column.type}, but {self.name} needs numbers. {remedy}, or exclude it.'
        expected = " or ".join(sorted(accepted_types - {"flag", "code"}))
        return f'"{column.name}" is {column.type}, but {self.name} needs {expected}. Exclude it.'


class ColumnStep(SelectingStep):
    """A step that fits every selected column independently."""

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        return [request for column in self.select_columns(table) for request in self.needs_for(column, table)]

    def fit(self, table: Table, answers: Answers) -> Iterable[Operation]:
        return [op for column in self.select_columns(table) for op in self.fit_column(column, table, answers)]

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return ()

    @abstractmethod
    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterable[Operation]: ...


def parse_column_value(text: str, column: Column) -> Value:
    """Parse `text` from the recipe as a value of the type of `column`."""
    if column.type == "text":
        return text
    try:
        value = ColumnFormat(type=column.type, padded=True).parse_value(text)
    except ValueError:
        value = None
    if value is None:
        raise RecipeError(f'"{text}" is not a value that "{column.name}" ({column.type}) can represent.')
    return value


def require_level_counts(levels: LevelCounts, column: Column, limit: int, remedy: str) -> dict[Value, int]:
    if levels.counts is None:
        raise build_cardinality_error(column.name, limit, remedy)
    return dict(sorted(levels.counts.items()))


def build_cardinality_error(column: str, limit: int, remedy: str) -> DataError:
    return DataError(f'"{column}" has more than {limit:,} different values in the training rows. {remedy}')
