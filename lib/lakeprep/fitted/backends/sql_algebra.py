"""Evaluates `fitted.formulas` as Spark SQL."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lakeprep.engine.sql import build_bucket_sql, build_choice_sql, format_literal
from lakeprep.fitted.backends.sql_query import Query
from lakeprep.fitted.formulas import Algebra, Number, Symbol

_FUNCTIONS = {"log": "ln", "maximum": "greatest", "minimum": "least", "where": "IF"}
_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "greater": ">"}
_MAX_INLINE_LENGTH = 160  # characters; a formula may use a value many times


@dataclass(frozen=True)
class SqlAlgebra(Algebra):
    query: Query

    def wrap_sql(self, sql: str) -> Symbol:
        return Symbol(self, self.query.bind_expression(sql) if len(sql) > _MAX_INLINE_LENGTH else f"({sql})")

    def call_function(self, name: str, *arguments: Number | float) -> Number:
        texts = [x.text if isinstance(x, Symbol) else format_literal(float(x)) for x in arguments]
        if name in _OPERATORS:
            return self.wrap_sql(f" {_OPERATORS[name]} ".join(texts))
        return self.wrap_sql(f"{_FUNCTIONS.get(name, name)}({', '.join(texts)})")

    def count_smaller(self, edges: np.ndarray, number: Number) -> Any:
        return self.query.bind_expression(build_bucket_sql(self.query.bind_expression(number.text), edges.tolist()))

    def take_values(self, table: np.ndarray, index: Any) -> Number:
        return self.wrap_sql(build_choice_sql(table.tolist(), index))
