"""Converts decimal columns that are encoded as categories to a type that keeps their values distinct."""

from dataclasses import replace

from lakeprep.engine.dataframes import add_columns
from lakeprep.engine.sql import collect_aggregates, quote_name
from lakeprep.sources.reader_types import ReadRequest, ReadResult


def convert_decimal_categories(request: ReadRequest, result: ReadResult) -> ReadResult:
    """Steps compute in doubles. Values that a double would round become integers or, failing that, text."""
    spark_types = {
        name: spark_type
        for name, spark_type in result.dataframe.dtypes
        if spark_type.startswith("decimal")
        and request.identifiers.get(name, "key") != "key"
        and name not in request.source.types
    }
    if not spark_types:
        return result
    checks = [
        f"try_cast({value} AS {spark_type}) <=> {quote_name(name)}"
        for name, spark_type in spark_types.items()
        for value in (f"string(double({quote_name(name)}))", f"try_cast({quote_name(name)} AS bigint)")
    ]
    rows = result.dataframe.selectExpr(*(f"{check} AS c{index}" for index, check in enumerate(checks)))
    results = collect_aggregates(rows, [f"bool_and({name})" for name in rows.columns])
    expressions, formats = {}, dict(result.column_formats)
    for name, fits_double, fits_integer in zip(spark_types, results[::2], results[1::2], strict=True):
        if fits_double is False:
            expressions[name] = f"{'bigint' if fits_integer else 'string'}({quote_name(name)})"
            update = {"type": "integer"} if fits_integer else {"type": "text", "from_numbers": True}
            formats[name] = formats[name].model_copy(update=update)
    return replace(result, dataframe=add_columns(result.dataframe, expressions), column_formats=formats)
