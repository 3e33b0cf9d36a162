"""Exports a fitted state as one Spark SQL SELECT."""

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, SQL_TYPES, Type
from lakeprep.engine.sql import build_finite_sql, quote_name, split_table_name
from lakeprep.errors import RecipeError
from lakeprep.fitted import operations as ops
from lakeprep.fitted.backends.spark_inputs import convert_to_utc
from lakeprep.fitted.backends.spark_sql import build_typed_query
from lakeprep.fitted.backends.sql_query import format_select
from lakeprep.fitted.operations.neighbors import NeighborOperation
from lakeprep.fitted.state import State


def build_select(state: State, table: str) -> str:
    if not (table_parts := split_table_name(table)):
        raise RecipeError("table is empty. Give the name of the input table, such as shop.orders.")
    for operation in state.operations:
        if isinstance(operation, ops.ProjectText | NeighborOperation):
            raise operation.build_export_error("it needs Python, not only SQL")
    inputs = state.get_used_inputs()
    # As a decimal, a column is checked for fractions, whatever its numeric type.
    types = {name: "decimal" if x.type == "integer" else SQL_TYPES.get(x.type, "struct") for name, x in inputs.items()}
    query = build_typed_query(types, inputs, state.operations, None)
    columns = [f"{_build_cast_sql(name, inputs[name].type)} AS {quote_name(name)}" for name in inputs]
    outputs = []
    for index, output in enumerate(state.outputs):
        copy = f"{INTERNAL_COLUMN_PREFIX}id{index}"
        columns += [f"{quote_name(output.column)} AS {copy}"] * output.is_identifier
        outputs.append(
            f"{copy if output.is_identifier else query.get_final_sql(output.column)} AS {quote_name(output.name)}"
        )
    source = format_select(columns, ".".join(map(quote_name, table_parts)))
    return format_select(outputs, f"(\n{query.wrap_select(source)}\n)")


def _build_cast_sql(name: str, type_: Type) -> str:
    """The table's types are unknown when the text is written."""
    column = quote_name(name)
    if type_ == "timestamp":  # a cast would read a date or a timestamp_ntz in the session's time zone
        return f"IF(typeof({column}) = 'timestamp', timestamp({column}), {convert_to_utc(column, 'timestamp_ntz')})"
    if type_ == "integer":
        return f"IF({build_finite_sql(f'double({column})')} IS NULL, NULL, {column})"
    return column if type_ == "other" else f"CAST({column} AS {SQL_TYPES[type_]})"
