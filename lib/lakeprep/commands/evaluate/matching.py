"""Joins published rows with their predictions, and counts the unmatched rows of both."""

from __future__ import annotations

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, RESERVED_NAMES
from lakeprep.core.values import ColumnFormat, IdentifierRole
from lakeprep.engine.dataframes import IS_KEPT_SQL, add_columns, aggregate_rows
from lakeprep.engine.keys import build_any_missing_sql, build_key_text_sql, build_null_normalization_sql
from lakeprep.engine.sql import collect_aggregates, format_literal, quote_name
from lakeprep.engine.types import DataFrame, SparkSession
from lakeprep.errors import DataError, RecipeError, format_list, require_columns
from lakeprep.fitted.model import Fitted, from_json
from lakeprep.fitted.state import OutputColumn
from lakeprep.pipeline.integration.single_source import SourceHandle, open_source
from lakeprep.recipe.sources import Source
from lakeprep.sources.text.names import normalize_name
from lakeprep.storage.output import Store
from lakeprep.storage.run_records import RunRecord

KEY_COLUMN, LABEL_COLUMN, PREDICTION_COLUMN = (INTERNAL_COLUMN_PREFIX + x for x in ("key", "label", "prediction"))
_UNMATCHED_KINDS = ("other_splits", "unknown", "without_key")  # predictions that are not scored
_COUNT_NAMES = ("scored", "missing", *_UNMATCHED_KINDS, "repeats")


@dataclass(frozen=True)
class PublishedRun:
    record: RunRecord
    fitted: Fitted
    table: DataFrame
    target: OutputColumn

    @classmethod
    def from_store(cls, store: Store, location: str, run_id: str | None) -> PublishedRun:
        record, table = store.read_retained_run(run_id)
        fitted = from_json(record.fitted or "")
        target = next((output for output in fitted.state.outputs if output.role == "target"), None)
        if not target:
            raise RecipeError(f"The recipe of {location} has no target, so there is nothing to score.")
        if "is_synthetic" in table.columns:  # rows that balancing generated
            table = table.where("NOT is_synthetic")
        return cls(record, fitted, table, target)

    @property
    def splits(self) -> list[str]:
        return list(self.record.parsed_summary["splits"])

    @property
    def key(self) -> list[OutputColumn]:
        return [output for output in self.fitted.state.outputs if output.role == "key"]

    def open_keyed_source(self, source: Source, spark: SparkSession, path: str) -> AbstractContextManager[SourceHandle]:
        """Open `source` with the run's key types: the text 1.10 stays text, and a long integer such as 7.0 is exact."""
        text_names = {normalize_name(name): name for x in self.key if x.type == "text" for name in (x.name, x.column)}
        formats = dict.fromkeys(text_names.values(), ColumnFormat(type="text"))
        integers = (output for output in self.key if output.type == "integer")
        roles: dict[str, IdentifierRole] = {name: "key" for x in integers for name in (x.name, x.column)}
        return open_source(source, spark, None, formats, config_path=path, identifiers=roles)

    def find_key_columns(self, dataframe: DataFrame, config_path: str) -> list[str]:
        """Return the key columns of `dataframe`, which may have their published or their original names."""
        return [_find_column(output, dataframe, config_path) for output in self.key]


def _find_column(output: OutputColumn, dataframe: DataFrame, config_path: str) -> str:
    names = {normalize_name(name): name for name in dataframe.columns}
    match = names.get(normalize_name(output.name)) or names.get(normalize_name(output.column))
    if not match:
        user_columns = (name for name in dataframe.columns if not name.startswith(INTERNAL_COLUMN_PREFIX))
        require_columns(config_path, [output.name], user_columns)
    return str(match)


def build_key_sql(names: list[str], dataframe: DataFrame) -> str:
    """Return SQL for a text key that is equal for 7, 7.0 and "7", and null if any of `names` is missing."""
    types = dict(dataframe.dtypes)
    parts = ", ".join(build_key_text_sql(name, types) for name in names)
    text = f"to_json(array({parts}))" if len(names) > 1 else parts  # Spark joins on arrays slowly
    return f"IF({build_any_missing_sql(names, types)}, NULL, {text}) AS {KEY_COLUMN}"


def match_predictions(
    published: PublishedRun, handle: SourceHandle, split: str, column: str | None
) -> tuple[DataFrame, dict[str, int]]:
    """Return the label and prediction of the predicted rows of `split`, and a row count for each of `_COUNT_NAMES`."""
    rows = handle.dataframe.where(IS_KEPT_SQL)
    prediction_sql = build_null_normalization_sql(_find_prediction_column(published, handle, column), dict(rows.dtypes))
    if not published.key:
        return _match_without_key(published, rows, prediction_sql, split)
    key_sql = build_key_sql(published.find_key_columns(rows, "predictions"), rows)
    predictions = rows.selectExpr(key_sql, f"{prediction_sql} AS prediction", "1 AS n")
    labels = published.table.selectExpr(
        build_key_sql([output.name for output in published.key], published.table),
        f"{quote_name(published.target.name)} AS {LABEL_COLUMN}",
        f"split = {format_literal(split)} AS in_split",
    )
    # Keys outside `split` become null and are aggregated together, so the staged table is small.
    cases = f"WHEN {KEY_COLUMN} IS NULL THEN 'without_key' WHEN in_split IS NULL THEN 'unknown'"
    expressions = {"unmatched": f"CASE {cases} WHEN NOT in_split THEN 'other_splits' END"}
    expressions |= {name: f"IF(in_split, {name}, NULL)" for name in (KEY_COLUMN, LABEL_COLUMN)}
    joined = add_columns(labels.join(predictions, KEY_COLUMN, "full"), expressions)
    aggregates = ["sum(n) AS n", f"min(prediction) AS {PREDICTION_COLUMN}", "max(prediction) AS max_prediction"]
    staged = handle.context.scratch.stage_dataframe(
        aggregate_rows(joined, [KEY_COLUMN, LABEL_COLUMN, "unmatched"], aggregates)
    )
    is_scored = f"unmatched IS NULL AND {PREDICTION_COLUMN} IS NOT NULL"
    has_conflict = f"unmatched IS NULL AND {PREDICTION_COLUMN} != max_prediction"
    aggregates = [
        f"count_if({has_conflict})",
        f"min(IF({has_conflict}, {KEY_COLUMN}, NULL))",
        f"count_if({is_scored})",
        f"count_if(unmatched IS NULL AND {PREDICTION_COLUMN} IS NULL)",
        *(f"sum(IF(unmatched = '{kind}', n, 0))" for kind in _UNMATCHED_KINDS),
        "sum(IF(unmatched IS NULL, n - 1, 0))",
    ]
    conflict_count, example, *counts = collect_aggregates(staged, aggregates)
    if conflict_count:
        example = json.loads(example) if len(published.key) > 1 else [example]
        raise DataError(
            f"predictions: {conflict_count:,} keys have predictions that differ, such as {format_list(example)}. "
            "Keep one per key; the option where can select one model or day."
        )
    pairs = staged.where(is_scored).select(KEY_COLUMN, LABEL_COLUMN, PREDICTION_COLUMN)
    return pairs, {name: count or 0 for name, count in zip(_COUNT_NAMES, counts, strict=True)}


def _match_without_key(
    published: PublishedRun, rows: DataFrame, prediction_sql: str, split: str
) -> tuple[DataFrame, dict[str, int]]:
    """Without a join key, `rows` must contain the published target column."""
    target = published.target.name
    if target not in rows.columns:
        raise RecipeError(
            "The recipe has no key to match predictions by. Add one and run it again, or keep the published "
            f'column "{target}" in the predictions.'
        )
    in_split = f"split <=> {format_literal(split)}" if "split" in rows.columns else "true"
    is_scored = f"{in_split} AND {PREDICTION_COLUMN} IS NOT NULL AND {LABEL_COLUMN} IS NOT NULL"
    label_sql = build_null_normalization_sql(target, dict(rows.dtypes))
    pairs = rows.selectExpr("*", f"{label_sql} AS {LABEL_COLUMN}", f"{prediction_sql} AS {PREDICTION_COLUMN}")
    scored_count, other_count = collect_aggregates(pairs, [f"count_if({is_scored})", f"count_if(NOT {in_split})"])
    row_count = published.table.where(f"split = {format_literal(split)}").count()
    if scored_count > row_count:
        raise DataError(
            f'predictions: the table has {scored_count:,} predictions, but "{split}" has only {row_count:,} rows. '
            'Provide one per row, or include the published column "split".'
        )
    counts = {"scored": scored_count, "missing": row_count - scored_count, "other_splits": other_count}
    return pairs.where(is_scored), dict.fromkeys(_COUNT_NAMES, 0) | counts


def _find_prediction_column(published: PublishedRun, handle: SourceHandle, column: str | None) -> str:
    if not column:
        state = published.fitted.state
        reserved = set(map(normalize_name, (*RESERVED_NAMES, *state.inputs, *(x.name for x in state.outputs))))
        candidates = [name for name in handle.inputs if normalize_name(name) not in reserved]
        default_names = [name for name in candidates if normalize_name(name) == "prediction"]
        if len(default_names or candidates) != 1:
            raise RecipeError(
                'predictions: specify the prediction column with --column, or name it "prediction". '
                f"The table has {format_list(handle.inputs, 10)}."
            )
        (column,) = default_names or candidates
    require_columns("predictions", [column], handle.inputs)
    if handle.inputs[column].type in ("other", "date", "timestamp"):
        raise DataError(f'predictions: "{column}" must contain one number or label per row. Change --column.')
    return column
