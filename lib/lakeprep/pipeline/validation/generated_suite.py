"""Generates the expectations that a recipe implies for its output, with the metrics that they require."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from lakeprep.columns import Column, Value
from lakeprep.pipeline.validation.metrics import (
    NonNullCountMetric,
    NotInSetMetric,
    NullCountMetric,
    OutOfRangeMetric,
    RowCountMetric,
    RowFilterSpec,
)
from lakeprep.recipe.split import Split

_TOLERANCE = 1e-9
GENERATED_SUITE_NAME = "lakeprep"
_ARGUMENT_NAMES = ("column", "column_list", "value", "value_set", "min_value", "max_value")
# Placeholder for the number of rows with a duplicate key, which cannot be counted per batch.
DUPLICATE_KEY_METRIC = RowCountMetric(column="the key")


@dataclass(frozen=True)
class ExpectationSpec:
    type: str
    kwargs: dict[str, Any]
    where: RowFilterSpec = ()  # row condition
    remedy: str = ""

    @property
    def columns(self) -> list[str]:
        return [self.kwargs["column"]] if "column" in self.kwargs else self.kwargs.get("column_list", [])

    @property
    def metrics(self) -> dict[str, RowCountMetric]:
        """The counts that decide this expectation, by their names in Great Expectations."""
        where, kwargs, column = self.where, self.kwargs, next(iter(self.columns), "")
        metrics = {"table.row_count": RowCountMetric(where)}
        if "column_list" in kwargs:  # synthetic rows have no key
            metrics["compound_columns.unique.filtered_row_count"] = NonNullCountMetric(where, column)
            return metrics | {"compound_columns.unique.unexpected_count": DUPLICATE_KEY_METRIC}
        invalid: dict[str, RowCountMetric] = {"nonnull": NullCountMetric(where, column)} if column else {}
        match self.type.removeprefix("expect_column_values_to_be_"):
            case "unique":
                invalid["unique"] = DUPLICATE_KEY_METRIC
            case "null":
                invalid["null"] = NonNullCountMetric(where, column)
            case "between":
                invalid["between"] = OutOfRangeMetric(where, column, kwargs.get("min_value"), kwargs.get("max_value"))
            case "in_set":
                invalid["in_set"] = NotInSetMetric(where, column, tuple(kwargs["value_set"]))
        return metrics | {f"column_values.{kind}.unexpected_count": metric for kind, metric in invalid.items()}


def parse_expectation_spec(stored: dict[str, Any]) -> ExpectationSpec:
    """Rebuild the spec of an expectation in a stored generated suite."""
    kwargs = {name: value for name, value in stored["kwargs"].items() if name in _ARGUMENT_NAMES}
    meta = stored.get("meta") or {}
    return ExpectationSpec(stored["type"], kwargs, tuple(meta.get("where", {}).items()), meta.get("remedy", ""))


@dataclass(frozen=True)
class OutputSpec:
    columns: dict[str, Column]  # by published name
    key: list[str]
    target: str | None
    split: Split
    row_count: int
    class_counts: dict[Value, int] = field(default_factory=dict)  # of the training rows, after balancing

    @property
    def real_row_filter(self) -> RowFilterSpec:
        return (("is_synthetic", False),) if "is_synthetic" in self.columns else ()


def build_split_filter(name: str) -> RowFilterSpec:
    return (("split", name),)


def generate_expectations(output: OutputSpec) -> Iterator[ExpectationSpec]:
    yield _expect_row_count(output.row_count, (), "Rows were lost or added. Did a source change during the run?")
    for name in output.split.names:
        if output.split.fractions.get(name) != 0:
            where, remedy = build_split_filter(name), "Provide more rows, or change split.fractions or split.cutoffs."
            yield ExpectationSpec("expect_table_row_count_to_be_between", {"min_value": 1}, where, remedy)
    yield from _generate_column_specs("split", Column("split", "text", True, levels=tuple(output.split.names)), output)
    if len(output.key) == 1:
        yield ExpectationSpec("expect_column_values_to_be_unique", {"column": output.key[0]})
    elif output.key:
        yield ExpectationSpec("expect_compound_columns_to_be_unique", {"column_list": output.key})
    for name, column in output.columns.items():
        yield from _generate_column_specs(name, column, output)
    yield from _generate_balance_specs(output)


def _expect_row_count(count: int, where: RowFilterSpec, remedy: str = "") -> ExpectationSpec:
    return ExpectationSpec("expect_table_row_count_to_equal", {"value": count}, where, remedy)


def _generate_balance_specs(output: OutputSpec) -> Iterator[ExpectationSpec]:
    train, *other_splits = output.split.names
    for value, count in output.class_counts.items():
        yield _expect_row_count(count, (*build_split_filter(train), (output.target or "", value)))
    if output.real_row_filter:
        synthetic: RowFilterSpec = (("is_synthetic", True),)
        yield from (_expect_row_count(0, build_split_filter(name) + synthetic) for name in other_splits)
        yield from (ExpectationSpec("expect_column_values_to_be_null", {"column": x}, synthetic) for x in output.key)


def _generate_column_specs(name: str, column: Column, output: OutputSpec) -> Iterator[ExpectationSpec]:
    def build_spec(type_: str, kwargs: dict[str, Any], where: RowFilterSpec = ()) -> ExpectationSpec:
        return ExpectationSpec(f"expect_column_values_to_{type_}", {"column": name, **kwargs}, where)

    def build_range_spec(low: float | None, high: float | None, where: RowFilterSpec = ()) -> ExpectationSpec:
        if column.type == "number":  # NaN and the infinities lie outside any finite bounds
            low = -sys.float_info.max if low is None else low - _TOLERANCE * max(1, abs(low))
            high = sys.float_info.max if high is None else high + _TOLERANCE * max(1, abs(high))
        return build_spec("be_between", {"min_value": low, "max_value": high}, where)

    if column.complete:
        yield build_spec("not_be_null", {}, output.real_row_filter if name in output.key else ())
    low, high = column.bounds or (None, None)
    if name == output.target and column.type == "code":
        remedy = "A class of the target is not in train. Stratify by the target."
        yield replace(build_range_spec(0, high), remedy=remedy)
    elif column.type == "number" or (low, high) != (None, None):
        yield build_range_spec(low, high)
    if column.train_bounds:
        yield build_range_spec(*column.train_bounds, build_split_filter(output.split.names[0]))
    if column.levels:
        yield build_spec("be_in_set", {"value_set": list(column.levels)})
