"""Translates operations to Spark SQL, for the lazy `Fitted.transform` and for row filters."""

import json
from collections.abc import Iterable
from functools import singledispatch

from lakeprep.columns import KEY_HASH_COLUMN, SQL_TYPES
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.dataframes import build_floor_div_sql
from lakeprep.engine.sql import (
    build_bucket_sql,
    build_element_sql,
    build_finite_sql,
    format_literal,
    format_literals,
    join_balanced,
    quote_name,
)
from lakeprep.engine.types import DataFrame
from lakeprep.fitted import arithmetic
from lakeprep.fitted import operations as ops
from lakeprep.fitted.backends.spark_inputs import build_input_sql, convert_to_utc
from lakeprep.fitted.backends.sql_algebra import SqlAlgebra
from lakeprep.fitted.backends.sql_query import Query
from lakeprep.fitted.formulas import evaluate_formula
from lakeprep.fitted.nested_values import ITEM_PADDING, build_separator_pattern
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.nested import PathPart
from lakeprep.fitted.operations.numeric import RangeOperation
from lakeprep.fitted.state import OutputColumn, infer_schema

FUNCTION_TEMPLATES = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "IF({1} = 0, NULL, {0} / {1})",
    "power": "power({}, {})",
    "less": "double({} < {})",
    "less_equal": "double({} <= {})",
    "greater": "double({} > {})",
    "greater_equal": "double({} >= {})",
    "equal": "double({} = {})",
    "not_equal": "double({} != {})",
    "log": "ln({})",
    **{name: name + "({})" for name in ("negative", "abs", "sqrt", "log1p", "exp")},
}
_DATE_PART_TEMPLATES = {
    **{name: name + "({day})" for name in ("year", "quarter", "month", "day")},
    "week": "weekofyear({day})",
    "day_of_year": "dayofyear({day})",
    "day_of_week": "pmod(unix_date({day}) + 3, 7)",
    "hour": "pmod({second}, 86400) DIV 3600",
    "minute": "pmod({second}, 3600) DIV 60",
    "is_weekend": "pmod(unix_date({day}) + 3, 7) >= 5",
}


def build_query(
    dataframe: DataFrame,
    inputs: dict[str, ColumnFormat],
    operations: Iterable[Operation] = (),
    is_train_sql: str | None = None,
) -> Query:
    """Return the expressions for `inputs` after `operations`. `is_train_sql` is None outside a run."""
    return build_typed_query(dict(dataframe.dtypes), inputs, operations, is_train_sql)


def build_typed_query(
    types: dict[str, str], inputs: dict[str, ColumnFormat], operations: Iterable[Operation], is_train_sql: str | None
) -> Query:
    expressions = {name: build_input_sql(name, types[name], inputs[name], bool(is_train_sql)) for name in inputs}
    query = Query(expressions, infer_schema(inputs, ()), is_train_sql)
    for operation in operations:
        add_operation(operation, query)
        operation.update_schema(query.columns)
    return query


def select_outputs(query: Query, outputs: list[OutputColumn]) -> list[str]:
    return [
        f"{quote_name(x.column) if x.is_identifier else query.get_final_sql(x.column)} AS {quote_name(x.name)}"
        for x in outputs
    ]


@singledispatch
def add_operation(operation: Operation, query: Query) -> None:
    """Update `query` with the outputs of `operation`."""
    raise NotImplementedError(f"The Spark SQL backend has no function for {type(operation).__name__}.")


@add_operation.register
def _add_drop(operation: ops.Drop, query: Query) -> None:
    """Callers select only the output columns."""


@add_operation.register
def _add_exclude_outside(operation: ops.ExcludeOutside, query: Query) -> None:
    if query.is_train_sql:
        condition = f"{query.is_train_sql} AND {_build_outside_sql(operation, query)}"
        query.exclusions.append((condition, f"outlier in {operation.column}"))


@add_operation.register
def _add_exclude_incomplete(operation: ops.ExcludeIncomplete, query: Query) -> None:
    if query.is_train_sql:
        missing_count = join_balanced([f"int({query[name]} IS NULL)" for name in operation.columns], "+")
        query.exclusions.append((f"{missing_count} > {operation.most_missing}", operation.reason))


@add_operation.register
def _add_fill(operation: ops.Fill, query: Query) -> None:
    type_ = operation.get_output_type(query.columns[operation.column])
    value = query.get_number_sql(operation.column) if type_ == "number" else query[operation.column]
    cast = SQL_TYPES[type_] if type_ in ("flag", "code") else ""
    query[operation.column] = f"coalesce({value}, {cast}({format_literal(operation.value)}))"


@add_operation.register
def _add_fill_from(operation: ops.FillFrom, query: Query) -> None:
    value = f"CAST({query[operation.column]} AS {SQL_TYPES[query.columns[operation.helper].type]})"
    query[operation.column] = f"coalesce({value}, {query.get_final_sql(operation.helper)})"


@add_operation.register
def _add_flag_missing(operation: ops.FlagMissing, query: Query) -> None:
    query[operation.output] = f"tinyint({query[operation.column]} IS NULL)"


@add_operation.register
def _add_nullify_flagged(operation: ops.NullifyFlagged, query: Query) -> None:
    query[operation.column] = f"IF({query[operation.flag]} = 1, NULL, {query[operation.column]})"


@add_operation.register
def _add_nullify(operation: ops.Nullify, query: Query) -> None:
    query[operation.column] = f"IF({_build_outside_sql(operation, query)}, NULL, {query[operation.column]})"


@add_operation.register
def _add_clip(operation: ops.Clip, query: Query) -> None:
    number = query.get_number_sql(operation.column)
    clipped = f"least(greatest({number}, {format_literal(operation.low)}), {format_literal(operation.high)})"
    # `least` and `greatest` skip nulls: correct for an absent limit, but it would fill a missing value.
    is_complete = query.columns[operation.column].complete
    query[operation.column] = clipped if is_complete else f"IF({number} IS NULL, NULL, {clipped})"


@add_operation.register
def _add_flag_outside(operation: ops.FlagOutside, query: Query) -> None:
    query[operation.output] = f"tinyint(coalesce({_build_outside_sql(operation, query)}, false))"


@add_operation.register
def _add_affine(operation: ops.Affine, query: Query) -> None:
    centered = f"({query.get_number_sql(operation.column)} - {format_literal(operation.center)})"
    query[operation.column] = f"{centered} / {format_literal(operation.scale)}"


@add_operation.register
def _add_bucket(operation: ops.Bucket, query: Query) -> None:
    number = query.bind_expression(query.get_number_sql(operation.column))
    query[operation.column] = build_bucket_sql(number, operation.edges)


@add_operation.register
def _add_normalize(operation: ops.Normalize, query: Query) -> None:
    values = [query.bind_expression(query.get_number_sql(name)) for name in operation.columns]
    magnitudes = [f"coalesce(abs({value}), 0D)" for value in values]
    norms = {
        "l1": join_balanced(magnitudes, "+"),
        "l2": f"sqrt({join_balanced([f'{magnitude} * {magnitude}' for magnitude in magnitudes], '+')})",
        "max": f"greatest(0D, {', '.join(magnitudes)})",
    }
    norm = query.bind_expression(norms[operation.norm])
    for name, value in zip(operation.columns, values, strict=True):
        query[name] = f"{value} / IF({norm} > 0, {norm}, 1D)"


@add_operation.register
def _add_linear(operation: ops.Linear, query: Query) -> None:
    query[operation.output] = (
        f"{_build_weighted_sum_sql(operation.terms, query)} + {format_literal(operation.intercept)}"
    )


@add_operation.register
def _add_lookup(operation: ops.Lookup, query: Query) -> None:
    versions, version = [operation], "0"
    if operation.held_out and query.is_train_sql:
        versions += operation.held_out
        fold = f"int(pmod({KEY_HASH_COLUMN}, {len(operation.held_out)}))"
        version = query.bind_expression(f"IF({query.is_train_sql}, {fold} + 1, 0)")
    tables = [[[x.unseen[i], *x.tables[i]] for x in versions] for i in range(len(operation.outputs))]
    values = query.build_lookup_sql(operation.column, operation.levels, tables, operation.type, version)
    for name, value, unseen in zip(operation.outputs, values, operation.unseen, strict=True):
        fallback = f"CAST({format_literal(unseen)} AS {SQL_TYPES[operation.type]})"
        query[name] = f"coalesce({value}, {fallback})" if operation.is_helper else value


@add_operation.register
def _add_indicators(operation: ops.Indicators, query: Query) -> None:
    slots = [-1 if slot is None else slot for slot in (operation.unseen, *operation.slots)]
    (slot_sql,) = query.build_lookup_sql(operation.column, operation.levels, [[slots]], "code")
    if operation.missing is not None:
        slot_sql = f"coalesce({slot_sql}, {operation.missing})"
    for index, name in enumerate(operation.outputs):
        query[name] = f"tinyint({query.bind_expression(slot_sql)} = {index})"


@add_operation.register
def _add_hash(operation: ops.Hash, query: Query) -> None:
    value = query[operation.column]
    text = value if query.columns[operation.column].type == "text" else f"string(bigint({value}))"
    query[operation.column] = f"int(crc32(binary({text})) % {operation.buckets})"


@add_operation.register
def _add_allow(operation: ops.Allow, query: Query) -> None:
    value = query[operation.column]
    query[operation.column] = f"IF({value} IN ({format_literals(operation.levels)}), {value}, NULL)"


@add_operation.register
def _add_date_part(operation: ops.DatePart, query: Query) -> None:
    day = query[operation.column]
    second = f"(unix_date({day}) * 86400L)"
    if operation.timezone:  # epoch arithmetic is independent of the session's time zone
        local_time = f"unix_micros(from_utc_timestamp({day}, {format_literal(operation.timezone)}))"
        second = query.bind_expression(build_floor_div_sql(query.bind_expression(local_time), 1_000_000))
        day = f"date_from_unix_date(int({build_floor_div_sql(second, 86_400)}))"
    value = _DATE_PART_TEMPLATES[operation.part].format(day=day, second=second)
    query[operation.output] = f"{'tinyint' if operation.part == 'is_weekend' else 'bigint'}({value})"


@add_operation.register
def _add_derive(operation: ops.Derive, query: Query) -> None:
    def translate_node(node: arithmetic.Node) -> str:
        if not isinstance(node, arithmetic.Call):
            return query.get_number_sql(node) if isinstance(node, str) else format_literal(node)
        arguments = map(translate_node, node.arguments)
        return build_finite_sql(query.bind_expression(FUNCTION_TEMPLATES[node.function].format(*arguments)))

    query[operation.output] = translate_node(arithmetic.parse_expression(operation.expression))


@add_operation.register
def _add_neighbor_score(operation: ops.NeighborScore, query: Query) -> None:
    operation.compute_matrix(operation.reference_rows[:1])  # builds the index once, instead of in every task
    inputs = [query.get_number_sql(name) for name in operation.using]
    (query[operation.output],) = query.add_numpy_columns(inputs, 1, operation.compute_matrix, operation.result_column)


@add_operation.register
def _add_knn_impute(operation: ops.KnnImpute, query: Query) -> None:
    inputs = [query.get_number_sql(name) for name in operation.using]
    inputs += [f"double({query[target.column]} IS NULL)" for target in operation.guesses]
    results = query.add_numpy_columns(inputs, len(operation.guesses), operation.compute_matrix, operation.result_column)
    for target, result in zip(operation.guesses, results, strict=True):
        # One JSON literal: a literal for each of thousands of levels slows planning.
        levels = f"from_json({format_literal(json.dumps(target.levels))}, 'array<{SQL_TYPES[target.type]}>')"
        query[target.output] = result if target.levels is None else build_element_sql(levels, result)


@add_operation.register
def _add_formula(operation: ops.Formula, query: Query) -> None:
    algebra, numbers = SqlAlgebra(query), {x: query.bind_expression(query.get_number_sql(x)) for x in operation.reads}
    outputs = evaluate_formula(operation, algebra, {name: algebra.wrap_sql(sql) for name, sql in numbers.items()})
    has_missing_input = " OR ".join(f"{sql} IS NULL" for sql in numbers.values())
    for name, output in zip(operation.writes, outputs, strict=True):
        query[name] = f"IF({has_missing_input}, NULL, {output.text})"


@add_operation.register
def _add_project(operation: ops.Project, query: Query) -> None:
    for name, axis in zip(operation.outputs, operation.axes, strict=True):
        query[name] = _build_weighted_sum_sql(zip(operation.using, operation.centers, axis, strict=True), query)


@add_operation.register
def _add_project_text(operation: ops.ProjectText, query: Query) -> None:
    results = query.add_python_columns(query[operation.column], len(operation.outputs), operation.compute_matrix)
    for name, result in zip(operation.outputs, results, strict=True):
        query[name] = result


@add_operation.register
def _add_extract(operation: ops.Extract, query: Query) -> None:
    value = _build_path_sql(query[operation.column], operation.path)
    if operation.type == "number":
        value = build_finite_sql(f"double({value})")
    elif operation.type == "text":
        value = f"IF(trim({value}) = '', NULL, {value})"
    value = convert_to_utc(value, "timestamp_ntz") if operation.is_naive else value
    query[operation.output] = f"CAST({value} AS {SQL_TYPES[operation.type]})"


@add_operation.register
def _add_contains(operation: ops.Contains, query: Query) -> None:
    items = _build_path_sql(query[operation.column], operation.path)
    if operation.separators:  # the padding around a separator belongs to it
        padding, separator = f"{build_separator_pattern(ITEM_PADDING)}*", build_separator_pattern(operation.separators)
        trimmed = f"btrim({items}, {format_literal(ITEM_PADDING)})"
        items = f"split({trimmed}, {format_literal(padding + separator + padding)})"
    for name, level in zip(operation.outputs, operation.levels, strict=True):
        query[name] = f"tinyint(array_contains({query.bind_expression(items)}, {format_literal(level)}) <=> true)"


def _build_path_sql(value: str, path: list[PathPart]) -> str:
    for kind, part in path:
        if kind == "field":
            value = f"{value}.{quote_name(str(part))}"
        elif kind == "key":  # `try_element_at` does not cast a key to the map's type
            value = f"get(map_values(map_filter({value}, (key, _) -> key = {format_literal(part)})), 0)"
        else:
            value = f"array_size({value})" if kind == "length" else build_element_sql(value, str(part))
    return value


def _build_weighted_sum_sql(terms: Iterable[tuple[str, float, float]], query: Query) -> str:
    """`terms` has the column, center and weight of each term. A missing value contributes 0."""
    products = (
        f"coalesce({query.bind_expression(query.get_number_sql(name))} - {format_literal(center)}, 0D)"
        f" * {format_literal(weight)}"
        for name, center, weight in terms
    )
    return join_balanced(list(products), "+")


def _build_outside_sql(operation: RangeOperation, query: Query) -> str:
    number, limits = query.get_number_sql(operation.column), {"<": operation.low, ">": operation.high}
    conditions = [f"{number} {sign} {format_literal(limit)}" for sign, limit in limits.items() if limit is not None]
    return f"({' OR '.join(conditions) or 'false'})"
