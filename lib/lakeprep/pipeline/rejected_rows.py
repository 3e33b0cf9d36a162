"""Stores rejected rows, without the values of dropped and hidden columns."""

from lakeprep.columns import RAW_VALUE_COLUMN, REJECT_REASON_COLUMN
from lakeprep.engine.dataframes import IS_STORED_SQL, UNSTORED_REASONS, get_user_columns
from lakeprep.engine.sql import format_literals, quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.pipeline.integration.input_table import InputTable
from lakeprep.pipeline.integration.source_set import Sources
from lakeprep.pipeline.row_counts import RejectedRows
from lakeprep.sources.text.parse_errors import format_parse_reason
from lakeprep.storage.output import Store


def store_rejected_rows(
    store: Store,
    run_id: str,
    rejections: list[RejectedRows],
    sources: Sources,
    input_table: InputTable,
    private: set[str],
) -> None:
    private = private - set(sources.recipe.key)
    redacted = [
        (rows.source, _redact_rows(rows, sources, input_table, private)) for rows in rejections if rows.has_stored_rows
    ]
    store.append_rejected_rows(redacted, run_id)


def _redact_rows(rows: RejectedRows, sources: Sources, input_table: InputTable, private: set[str]) -> DataFrame:
    """Return `rows` without the `private` columns, which are given by their names after the joins."""
    source, dataframe = rows.source, rows.dataframe
    names = get_user_columns(dataframe)
    if source != sources.recipe.base_source:
        private = _find_private_source_columns(source, names, sources, input_table, private)
    elif input_table.deferred:
        stored_count = sum(count for reason, count in rows.counts.items() if reason not in UNSTORED_REASONS)
        dataframe = input_table.deferred.restore_subset(dataframe.where(IS_STORED_SQL), stored_count)
    public = [name for name in names if name not in private]
    formats, raw_value_sql = sources.read_results[source].column_formats, RAW_VALUE_COLUMN
    if formats.keys() - set(public):  # RAW_VALUE_COLUMN holds one column's raw value, or a whole line
        reasons = [format_parse_reason(name, formats[name]) for name in public if name in formats]
        raw_value_sql = f"IF({REJECT_REASON_COLUMN} IN ({format_literals(['', *reasons])}), {RAW_VALUE_COLUMN}, NULL)"
    return dataframe.selectExpr(
        *map(quote_name, public), REJECT_REASON_COLUMN, f"{raw_value_sql} AS {RAW_VALUE_COLUMN}"
    )


def _find_private_source_columns(
    source: str, names: list[str], sources: Sources, input_table: InputTable, private: set[str]
) -> set[str]:
    """Return the private columns of `source`: all except those that a join uses and the recipe keeps."""
    recipe = sources.recipe
    joins = [pair for pair in zip(recipe.all_joins, input_table.joins, strict=True) if pair[0].source == source]
    if not joins:
        return private
    is_public = dict.fromkeys(recipe.sources[source].key, True)
    for spec, join in joins:
        inputs = [aggregate.column for aggregate in spec.aggregate.values()] + [spec.as_of and spec.as_of.right]
        is_public |= {name: name not in private for name in inputs if name}
        is_public |= {original: name not in private for name, original in join.copied_columns.items()}
        is_public |= {right: left not in private for left, right in spec.by.items()}
    return {name for name in names if not is_public.get(name)}
