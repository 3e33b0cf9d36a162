"""Joins each scored row with its source values, which the published table does not contain."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from lakeprep.analysis.report.table_profile import ProfileRequest
from lakeprep.columns import INTERNAL_COLUMN_PREFIX
from lakeprep.commands.evaluate.matching import KEY_COLUMN, PublishedRun, build_key_sql
from lakeprep.commands.raw_rows import pin_source_versions
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.dataframes import IS_KEPT_SQL
from lakeprep.engine.sql import collect_aggregates, quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError, RecipeError, require_columns
from lakeprep.execution.batch_source import BatchSource
from lakeprep.execution.context import RunContext
from lakeprep.fitted.state import infer_schema
from lakeprep.pipeline.integration.input_table import build_input_table
from lakeprep.pipeline.integration.single_source import SourceHandle, parse_source
from lakeprep.pipeline.integration.source_set import read_sources
from lakeprep.recipe.reader import read_recipe
from lakeprep.recipe.schema import ROW_RULES, Recipe

_MAX_SLICE_COLUMNS = 100
_IS_MATCHED_COLUMN = INTERNAL_COLUMN_PREFIX + "is_matched"
_INPUT_KEYS = ("sources", "timezone", *(name for name in ROW_RULES if name != "split"))
_REMEDY = "Pass a table with the key and the columns to slice by, with --rows."


def join_raw_values(
    stack: ExitStack, published: PublishedRun, pairs: DataFrame, by: list[str], predictions: SourceHandle, rows: Any
) -> tuple[DataFrame, dict[str, ColumnFormat], int]:
    """Return `pairs` with the `by` columns, the formats of those columns, and the count of unmatched pairs."""
    context = predictions.context
    if not published.key:
        if rows is not None:
            raise RecipeError("The recipe has no key to match --rows by. Put their columns in the predictions.")
        inputs = _select_slice_columns(published, by, predictions.inputs, "by (without a key, of the predictions)")
        return pairs, _remove_private_columns(context, published, by, pairs, inputs), 0

    def join_originals(dataframe: DataFrame, inputs: dict[str, ColumnFormat]) -> DataFrame:
        key = build_key_sql(published.find_key_columns(dataframe, "rows"), dataframe)
        columns = [key, f"true AS {_IS_MATCHED_COLUMN}", *map(quote_name, inputs)]
        originals = dataframe.where(IS_KEPT_SQL).selectExpr(*columns)
        return context.scratch.stage_dataframe(pairs.join(originals, KEY_COLUMN, "left"))

    if rows is None:
        recipe = _read_recorded_recipe(published)
        stack.enter_context(recipe.secrets.redact_errors())
        with _suggest_rows_option():
            input_table = build_input_table(read_sources(context, recipe, published.record))
        inputs = _select_slice_columns(published, by, input_table.inputs, "by")
        with _suggest_rows_option():  # a vacuumed file raises only when it is read
            joined = join_originals(input_table.dataframe, inputs)
    else:
        handle = stack.enter_context(published.open_keyed_source(parse_source(rows), context.engine.spark, "rows"))
        inputs = _select_slice_columns(published, by, handle.inputs, "by")
        joined = join_originals(handle.dataframe, inputs)
    aggregates = [f"count(*) - count(DISTINCT {KEY_COLUMN})", f"count_if({_IS_MATCHED_COLUMN} IS NULL)"]
    duplicate_count, unmatched_count = collect_aggregates(joined, aggregates)
    if duplicate_count:
        raise DataError(f"rows: {duplicate_count:,} rows have a duplicate key. Keep one row per key.")
    return joined, _remove_private_columns(context, published, by, joined, inputs), unmatched_count


@contextmanager
def _suggest_rows_option() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        is_lakeprep_error = isinstance(error, RecipeError | DataError)
        cause = str(error) if is_lakeprep_error else str(error).strip().partition("\n")[0]
        error_class = type(error) if is_lakeprep_error else DataError
        raise error_class(f"The run's sources cannot be read as the run read them: {cause}\n{_REMEDY}") from None


def _is_all_columns(by: list[str], published: PublishedRun) -> bool:
    return by == ["all"] and "all" not in published.fitted.state.inputs


def _remove_private_columns(
    context: RunContext, published: PublishedRun, by: list[str], pairs: DataFrame, inputs: dict[str, ColumnFormat]
) -> dict[str, ColumnFormat]:
    """For `--by all`, remove the columns whose values the report would redact."""
    if not _is_all_columns(by, published):
        return inputs
    state, report = published.fitted.state, json.loads(published.record.recipe).get("report")
    hidden = {*state.get_dropped_inputs(), *(report.get("hide", []) if isinstance(report, dict) else [])}
    inputs = {name: column_format for name, column_format in inputs.items() if name not in hidden}
    identifiers = frozenset(output.column for output in state.outputs if output.is_identifier) & inputs.keys()
    profile_request = ProfileRequest(infer_schema(inputs, ()), None, frozenset(identifiers))
    requests = list(profile_request.request_privacy_statistics())
    results = BatchSource(context, pairs, inputs).compute_statistics([], requests)
    hidden = set(profile_request.attach_results(dict(zip(requests, results, strict=True))).hidden)
    return {name: column_format for name, column_format in inputs.items() if name not in hidden}


def _select_slice_columns(
    published: PublishedRun, by: list[str], inputs: dict[str, ColumnFormat], config_path: str
) -> dict[str, ColumnFormat]:
    if _is_all_columns(by, published):
        by = [name for name in published.fitted.inputs if name in inputs and inputs[name].type != "other"]
    require_columns(config_path, by, inputs)
    if len(by) > _MAX_SLICE_COLUMNS:
        raise RecipeError(f"by: {len(by):,} columns exceed the limit of {_MAX_SLICE_COLUMNS}. Name fewer.")
    if nested := [name for name in by if inputs[name].type == "other"]:
        raise RecipeError(f'by: "{nested[0]}" contains lists, maps or records, which cannot be sliced.')
    return {name: inputs[name] for name in by}


def _read_recorded_recipe(published: PublishedRun) -> Recipe:
    """Return the input sections of the run's recipe, with Delta sources at the versions that the run read."""
    recorded = {key: value for key, value in json.loads(published.record.recipe).items() if key in _INPUT_KEYS}
    for name, source in recorded["sources"].items():
        for part in source.get("stack") or [source]:
            if "***" in json.dumps(part.get("jdbc")):
                raise RecipeError(f'The run\'s record contains no password for "{name}". {_REMEDY}')
            if not any(part.get(origin) for origin in ("path", "table", "query", "jdbc", "stack")):
                raise RecipeError(f'The run\'s source "{name}" was a DataFrame. {_REMEDY}')
    for part in (recorded, *recorded["sources"].values()):
        if part.get("key"):  # the run has passed the check for differing rows, if its release had one
            part["dedupe"] = part.get("dedupe") or {}
    return pin_source_versions(read_recipe(recorded | {"output": "/unused"}), published.record.parsed_summary)
