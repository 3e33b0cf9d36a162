"""Unsupervised categorical encoders."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import Field, model_validator

from lakeprep.columns import CATEGORICAL, DISCRETE, Column, Type, Value, format_level
from lakeprep.core.options import Name, Names, Options, Text, Texts
from lakeprep.errors import DataError, RecipeError, format_list
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.categorical import Hash, Indicators, Lookup
from lakeprep.stats.columns import MAX_LEVELS, Levels
from lakeprep.stats.request import Request
from lakeprep.steps.base import Answers, ColumnStep, Selection, Step, Table, parse_column_value, require_level_counts

MAX_INDICATORS = 500
_DEFAULT_MAX_INDICATORS = 200
HASH_REMEDY = "Use hash, which has no cardinality limit, or drop the column."


class Encoder(ColumnStep):
    accepts = DISCRETE

    columns: Selection = "categorical"


class FrequencyLimits(Options):
    min_frequency: float | None = Field(None, gt=0)  # a row count, or a fraction if below 1
    max_categories: int | None = Field(None, ge=2, le=MAX_INDICATORS)

    def select_frequent_levels(self, counts: dict[Value, int], row_count: int, has_pool: bool = True) -> list[Value]:
        """With `has_pool`, the level for all the others counts against `max_categories`."""
        min_count = self.min_frequency or 0
        min_count *= row_count if min_count < 1 else 1
        frequent = [level for level, count in counts.items() if count >= min_count]
        if self.max_categories and len(frequent) + (has_pool and len(frequent) < len(counts)) > self.max_categories:
            frequent = sorted(sorted(frequent, key=lambda level: -counts[level])[: self.max_categories - has_pool])
        return frequent


class OneHot(Encoder, FrequencyLimits):
    """Missing values get an indicator column if the training rows have any. Otherwise they stay missing."""

    name = "one_hot"
    adds_columns = True

    drop: Literal["first", "if_binary"] | None = None

    def _build_request(self, column: Column) -> Levels:
        return Levels(column.name, MAX_LEVELS if self.min_frequency or self.max_categories else _DEFAULT_MAX_INDICATORS)

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [self._build_request(column)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        request = self._build_request(column)
        remedy = "Set max_categories, or use frequency, target_encode or hash."
        result = answers[request]
        limit = request.limit
        counts = require_level_counts(result, column, limit, HASH_REMEDY if limit == MAX_LEVELS else remedy)
        frequent = self.select_frequent_levels(counts, result.count)
        if len(frequent) > MAX_INDICATORS:
            raise DataError(f'"{column.name}" would become {len(frequent):,} columns. {remedy}')
        has_other = len(frequent) < len(counts)
        names = [*map(format_level, frequent), *["other"] * has_other]
        dropped_count = int(len(names) > 1 and (self.drop == "first" or (self.drop == "if_binary" and len(names) == 2)))
        kept = names[dropped_count:]
        yield Indicators(
            column=column.name,
            outputs=[table.new_name(f"{column.name}_{name}") for name in kept + ["missing"] * bool(result.missing)],
            levels=frequent,
            slots=[index - dropped_count if index >= dropped_count else None for index in range(len(frequent))],
            unseen=len(kept) - 1 if has_other else None,
            missing=len(kept) if result.missing else None,
        )


class PoolRare(Encoder, FrequencyLimits):
    """Replaces rare and unseen levels with `value`. The result is text."""

    name = "pool_rare"

    max_categories: int | None = Field(None, ge=2, le=MAX_LEVELS)
    value: Text = Field("other", pattern=r"\S")

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [Levels(column.name)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        name, result = column.name, answers[Levels(column.name)]
        limits = self if self.min_frequency or self.max_categories else FrequencyLimits(min_frequency=0.01)
        levels = limits.select_frequent_levels(
            require_level_counts(result, column, MAX_LEVELS, HASH_REMEDY), result.count
        )
        texts: list[Value | None] = list(map(format_level, levels))
        yield Lookup(column=name, outputs=[name], type="text", levels=levels, tables=[texts], unseen=[self.value])


class Ordinal(Encoder):
    name = "ordinal"
    may_change_target = True

    order: Texts | None = Field(None, min_length=1)

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [Levels(column.name)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        levels = list(require_level_counts(answers[Levels(column.name)], column, MAX_LEVELS, HASH_REMEDY))
        if self.order:
            order = dict.fromkeys(parse_column_value(text, column) for text in self.order)
            if unlisted := [level for level in levels if level not in order]:
                redacted = (table.private_columns.redact_value(column.name, level) for level in unlisted)
                raise DataError(
                    f'"{column.name}" contains {format_list(redacted)}, which `order` omits. '
                    "Add them to `order`, or nullify them first with valid_range."
                )
            levels = list(order)
        elif column.name == table.target:
            levels = table.order_labels(column, levels)
        codes: list[Value | None] = list(range(len(levels)))
        yield Lookup(column=column.name, outputs=[column.name], type="code", levels=levels, tables=[codes], unseen=[-1])


class Frequency(Encoder):
    """Encodes a level as its fraction of the non-missing training rows."""

    name = "frequency"

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [Levels(column.name)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        result = answers[Levels(column.name)]
        counts = require_level_counts(result, column, MAX_LEVELS, HASH_REMEDY)
        fractions: list[Value | None] = [count / result.count for count in counts.values()]
        name, levels = column.name, list(counts)
        yield Lookup(column=name, outputs=[name], type="number", levels=levels, tables=[fractions], unseen=[0.0])


class HashBuckets(Encoder):
    name = "hash"
    accepts = frozenset[Type]({"text", "integer"})
    adds_columns = True

    buckets: int = Field(32, ge=2, le=2**31 - 1)
    one_hot: bool = False

    @model_validator(mode="after")
    def _check_bucket_count(self) -> "HashBuckets":
        if self.one_hot and self.buckets > MAX_INDICATORS:
            raise ValueError(f"one_hot takes at most {MAX_INDICATORS} buckets")
        return self

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        yield Hash(column=column.name, buckets=self.buckets)
        if self.one_hot:
            buckets = range(self.buckets)
            outputs = [table.new_name(f"{column.name}_{bucket}") for bucket in buckets]
            yield Indicators(column=column.name, outputs=outputs, levels=list(buckets), slots=list(buckets))


class Recode(ColumnStep):
    """Maps levels to numbers from `mapping` or a lookup `source`. Other levels map to `default`."""

    name = "recode"
    accepts = DISCRETE
    adds_columns = True

    mapping: dict[Text, float | None] | None = None
    source: str | None = None
    by: Name | None = None
    values: Names | None = Field(None, min_length=1)
    default: float | None = None

    @model_validator(mode="after")
    def _check_mapping_or_source(self) -> "Recode":
        if bool(self.mapping) == bool(self.source) or bool(self.source) != bool(self.values):
            raise ValueError("give mapping, or else source and values")
        return self

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        if self.source and self.values:
            rows = table.read_source(self.source, [self.by or column.name, *self.values])
            outputs = [table.new_name(f"{column.name}_{value}") for value in self.values]
        else:
            rows, outputs = list((self.mapping or {}).items()), [column.name]
        values_by_level: dict[Value, list[Any]] = {}
        for key, *values in (row for row in rows if row[0] is not None):
            level = parse_column_value(format_level(key), column)
            if level in values_by_level:
                redacted = table.private_columns.redact_value(column.name, level)
                raise DataError(f'the lookup contains "{redacted}" more than once. Keep one row for each value.')
            if any(isinstance(value, str) for value in values):
                raise RecipeError(f"the values to look up must be numbers, not {format_list(values)}.")
            values_by_level[level] = [None if value is None or value - value != 0 else float(value) for value in values]
        levels = sorted(values_by_level)
        yield Lookup(
            column=column.name,
            outputs=outputs,
            type="number",
            levels=levels,
            tables=[[values_by_level[level][index] for level in levels] for index in range(len(outputs))],
            unseen=[self.default] * len(outputs),
        )


class EncodeTarget(Step):
    """Added to every recipe: encodes a text or boolean target as integer codes."""

    name = "target"

    def _build_ordinal_step(self, table: Table) -> Ordinal:
        is_label = table.target and table.columns[table.target].type in CATEGORICAL
        return Ordinal(columns=[table.target] if table.target and is_label else [])

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        return self._build_ordinal_step(table).needs(table)

    def fit(self, table: Table, answers: Answers) -> Iterable[Operation]:
        return self._build_ordinal_step(table).fit(table, answers)
