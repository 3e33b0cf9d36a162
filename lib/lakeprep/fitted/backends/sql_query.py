"""Builds one SQL expression per column, in a minimal number of projection layers."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, SQL_TYPES, Column, Type
from lakeprep.engine.sql import (
    build_element_sql,
    build_small_table_sql,
    create_small_table,
    format_literal,
    format_literals,
)
from lakeprep.engine.types import DataFrame
from lakeprep.fitted.backends.arrow_udf import ArrayFunction, MatrixFunction, add_computed_column, apply_to_matrix

_BOUND_NAME_PATTERN = re.compile(rf"{INTERNAL_COLUMN_PREFIX}t\d+")
_MAX_INLINE_LENGTH = 240  # characters; operations repeat their input, so unbounded inlining is exponential
_MAX_INLINE_LEVELS = 128  # Spark searches a literal array linearly, so more levels are joined

# The per-fold versions of one lookup table. Each has the entry for unseen values, then one per level.
Versions = Sequence[Sequence[Any]]


def _build_array_sql(values: Iterable[Any], type_: str) -> str:
    return f"CAST(array({format_literals(values)}) AS array<{type_}>)"


def format_select(expressions: Iterable[str], source: str) -> str:
    return "SELECT\n" + ",\n".join(f"  {expression}" for expression in expressions) + f"\nFROM {source}"


class _LookupJoin(NamedTuple):
    key: str  # a bound name, which is compared with the first column of `types`
    types: dict[str, str]
    rows: list[tuple[Any, ...]]


class Query:
    def __init__(self, expressions: dict[str, str], columns: dict[str, Column], is_train_sql: str | None) -> None:
        self.columns = columns
        self.is_train_sql = is_train_sql  # None outside a run
        self.exclusions: list[tuple[str, str]] = []  # condition and reason
        self.neighbor_columns: list[str] = []  # computed with NumPy, unless the DataFrame already has them
        self._expressions = expressions
        self._bindings: dict[str, str] = {}
        self._depths: dict[str, int] = {}
        self._layers: dict[int, list[str]] = defaultdict(list)
        self._python_columns: dict[int, list[Callable[[DataFrame], DataFrame]]] = defaultdict(list)
        self._joins: dict[int, list[_LookupJoin]] = defaultdict(list)

    def __getitem__(self, name: str) -> str:
        if len(self._expressions[name]) > _MAX_INLINE_LENGTH:
            self._expressions[name] = self.bind_expression(self._expressions[name])
        return self._expressions[name]

    def __setitem__(self, name: str, expression: str) -> None:
        self._expressions[name] = f"({expression})"

    def get_final_sql(self, name: str) -> str:
        """Return the expression of column `name` without binding it, for its last use."""
        return self._expressions[name]

    def get_number_sql(self, name: str) -> str:
        return self[name] if self.columns[name].type == "number" else f"double({self[name]})"

    def bind_expression(self, expression: str) -> str:
        """Return the name of a column that evaluates `expression` once."""
        if expression not in self._bindings:
            depth = max((self._depths.get(name, 0) for name in _BOUND_NAME_PATTERN.findall(expression)), default=0)
            self._bindings[expression] = name = self._allocate_name(depth + 1)
            self._layers[depth + 1].append(f"{expression} AS {name}")
        return self._bindings[expression]

    def add_numpy_columns(self, numbers: Sequence[str], count: int, function: MatrixFunction, column: str) -> list[str]:
        """Like `add_python_columns`, for a matrix of `numbers`. A job materializes the results in `column`."""
        self.neighbor_columns.append(column)
        compute = partial(apply_to_matrix, function)
        return self.add_python_columns(f"array({', '.join(numbers)})", count, compute, column)

    def add_python_columns(self, value: str, count: int, function: ArrayFunction, column: str = "") -> list[str]:
        """Return expressions for the `count` numbers that `function` computes from each row's `value`."""

        input_name = self.bind_expression(value)
        result = self._allocate_name(self._depths[input_name])

        def add_column(dataframe: DataFrame) -> DataFrame:
            if column not in dataframe.columns:
                dataframe = add_computed_column(dataframe, input_name, column or result, function)
            return dataframe.selectExpr("*", f"{column} AS {result}") if column else dataframe

        self._python_columns[self._depths[input_name]].append(add_column)
        return [f"{result}[{index}]" for index in range(count)]

    def build_lookup_sql(
        self, column: str, levels: Sequence[Any], tables: Sequence[Versions], type_: Type, version: str = "0"
    ) -> list[str]:
        """Return SQL for the entry of `column` in each of `tables`. It is null where `column` is null."""
        key_type, value_type = SQL_TYPES[self.columns[column].type], SQL_TYPES[type_]
        if len(levels) <= _MAX_INLINE_LEVELS:
            levels_sql = _build_array_sql(levels, key_type)
            level_index = self.bind_expression(f"int(array_position({levels_sql}, {self[column]}))")
            index = level_index if version == "0" else f"{version} * {len(levels) + 1} + {level_index}"
            return [build_element_sql(_build_array_sql(chain(*table), value_type), index) for table in tables]

        key = self.bind_expression(self[column])
        level, *joined = (self._allocate_name(self._depths[key]) for _ in range(1 + sum(map(len, tables))))
        rows = list(zip(levels, *(entries[1:] for entries in chain(*tables)), strict=True))
        self._joins[self._depths[key]].append(
            _LookupJoin(key, {level: key_type} | dict.fromkeys(joined, value_type), rows)
        )
        is_unseen = f"({level} IS NULL AND {key} IS NOT NULL)"
        names, values = iter(joined), []
        for table in tables:
            cases = " ".join(f"WHEN {index} THEN {next(names)}" for index in range(len(table)))
            unseen = _build_array_sql((entries[0] for entries in table), value_type)
            values.append(f"IF({is_unseen}, {build_element_sql(unseen, version)}, CASE {version} {cases} END)")
        return values

    def build_reason_sql(self) -> str:
        """Return SQL for a row's reject reason, which is null if no step rejects the row."""
        cases = " ".join(f"WHEN {condition} THEN {format_literal(reason)}" for condition, reason in self.exclusions)
        return f"CASE {cases} END" if cases else "CAST(NULL AS STRING)"

    def apply_to(self, dataframe: DataFrame) -> DataFrame:
        """Return `dataframe` with the bound columns that this query's expressions refer to."""
        for depth in sorted(self._layers):
            dataframe = dataframe.selectExpr("*", *self._layers[depth])
            for key, types, rows in self._joins[depth]:
                table = create_small_table(dataframe.sparkSession, types, rows)
                dataframe = dataframe.join(table.hint("broadcast"), dataframe[key] == table[next(iter(types))], "left")
            for add_column in self._python_columns[depth]:
                dataframe = add_column(dataframe)
        return dataframe

    def wrap_select(self, sql: str) -> str:
        """Like `apply_to`, for the text of a SELECT. The query must have no Python column."""
        for depth in sorted(self._layers):
            sql = format_select(["*", *self._layers[depth]], f"(\n{sql}\n)")
            for key, types, rows in self._joins[depth]:
                table = f"({build_small_table_sql(types, rows)})"
                sql = f"SELECT * FROM (\n{sql}\n) LEFT JOIN {table} ON {key} = {next(iter(types))}"
        return sql

    def _allocate_name(self, depth: int) -> str:
        name = f"{INTERNAL_COLUMN_PREFIX}t{len(self._depths)}"
        self._depths[name] = depth
        return name
