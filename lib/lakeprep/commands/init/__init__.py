"""Profiles a source and generates a commented recipe for it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from lakeprep.columns import KEY_HASH_COLUMN, NUMERIC
from lakeprep.commands.init.leakage import measure_label_agreement
from lakeprep.commands.init.read_options import InferredOptions, infer_read_options
from lakeprep.commands.init.recipe_writer import format_recipe
from lakeprep.commands.init.source_profile import SourceProfile, SourceRows, profile_source
from lakeprep.commands.init.text_values import find_null_tokens
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.dataframes import IS_KEPT_SQL, add_columns
from lakeprep.engine.keys import build_key_hash_sql
from lakeprep.engine.sql import collect_aggregates, join_balanced, quote_name
from lakeprep.engine.types import DataFrame, SparkSession
from lakeprep.errors import DataError, RecipeError, require_columns, suggest_name
from lakeprep.execution.batch_source import BatchSource
from lakeprep.execution.duplicate_hashes import find_duplicate_hashes
from lakeprep.fitted.backends.spark_sql import build_query
from lakeprep.pipeline.integration.single_source import SourceHandle, open_source, parse_source
from lakeprep.recipe.secrets import Secrets
from lakeprep.recipe.sources import Source
from lakeprep.session import get_session
from lakeprep.steps.presets import PRESETS


def init(
    rows: Any,
    target: str | None = None,
    spark: SparkSession | None = None,
    options: Mapping[str, Any] | None = None,
    preset: str = "numeric",
) -> str:
    """Return a recipe as YAML text. `rows` is any recipe source, and `options` are additional source options."""
    if preset not in PRESETS:
        raise RecipeError(f'There is no preset "{preset}". {suggest_name(preset, PRESETS)}')
    source, spark = parse_source(rows, options), spark or get_session()
    inferred, profile, secrets = _inspect_source(source, spark, target, frozenset())
    if unused := inferred.invalid_columns & profile.dropped.keys():  # dropped columns reject no rows in a run
        inferred, profile, secrets = _inspect_source(source, spark, target, frozenset(unused))
    return format_recipe(inferred, profile, preset, secrets)


def _inspect_source(
    source: Source, spark: SparkSession, target: str | None, unused: frozenset[str]
) -> tuple[InferredOptions, SourceProfile, Secrets]:
    with infer_read_options(source, spark, unused) as (inferred, handle):
        require_columns("target", [target] if target else [], handle.inputs)
        dataframe = handle.dataframe.where(IS_KEPT_SQL)
        if not (row_count := dataframe.count()):
            raise DataError("input: the source has no rows. Check its path and options.")
        rows = _build_source_rows(handle, dataframe, handle.inputs, row_count)
        null_tokens = find_null_tokens(rows, partial(_has_other_numeric_null_token, inferred.source, handle))
        inferred.add_null_tokens(null_tokens)
        inputs = {
            name: column_format.model_copy(update={"null_values": (*column_format.null_values, *null_tokens.missing)})
            for name, column_format in handle.inputs.items()
        }
        if target:
            target_sql = build_query(dataframe, inputs, is_train_sql="true").get_final_sql(target)
            dataframe = dataframe.where(f"{target_sql} IS NOT NULL")
            if not (row_count := dataframe.count()):
                raise DataError(f'target: "{target}" is missing in every row. Choose another column.')
        rows = _build_source_rows(handle, dataframe, inputs, row_count)
        profile = profile_source(rows, target, inferred.source.key, inferred.invalid_columns | unused)
        return inferred, profile, handle.secrets


def _has_other_numeric_null_token(source: Source, handle: SourceHandle) -> bool:
    """Whether numeric columns have nulls, none written as NA. Only the source read as text shows that."""
    names = [name for name in handle.inputs if handle.inputs[name].type in NUMERIC and name not in source.compute]
    if not names or not collect_aggregates(handle.dataframe, [_build_row_count_sql(names, "IS NULL")])[0]:
        return False
    as_text = {"types": source.types | dict.fromkeys(names, "text"), "max_misfits": 1, "compute": {}}
    unfiltered: dict[str, Any] = {"where": None, "columns": None, "key": [], "dedupe": None}
    with open_source(source.model_copy(update=as_text | unfiltered), handle.context.engine.spark) as raw:
        return not collect_aggregates(raw.dataframe, [_build_row_count_sql(names, "= 'NA'")])[0]


def _build_row_count_sql(names: list[str], condition: str) -> str:
    return f"count_if({IS_KEPT_SQL} AND {join_balanced([f'{quote_name(name)} {condition}' for name in names], 'OR')})"


def _build_source_rows(
    handle: SourceHandle, dataframe: DataFrame, inputs: dict[str, ColumnFormat], row_count: int
) -> SourceRows:
    def count_distinct(names: list[str]) -> int:
        return dataframe.selectExpr(build_key_hash_sql(names, dict(dataframe.dtypes), "")).distinct().count()

    def is_unique(name: str) -> bool:
        return not find_duplicate_hashes(dataframe, f"xxhash64({quote_name(name)})", row_count).take(1)

    hashed = add_columns(dataframe, {KEY_HASH_COLUMN: "xxhash64(monotonically_increasing_id())"})
    measure_agreement = partial(measure_label_agreement, dataframe, inputs)
    batches = BatchSource(handle.context, hashed, inputs, handle.projection)
    return SourceRows(inputs, row_count, batches.compute_statistics, count_distinct, is_unique, measure_agreement)
