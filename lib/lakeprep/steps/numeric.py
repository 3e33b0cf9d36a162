"""Steps that rescale, combine or bin numbers."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, TypeAdapter, field_validator, model_validator

from lakeprep.columns import ARITHMETIC, DATETIME, Column
from lakeprep.core.options import Name, Texts, TimeZone
from lakeprep.errors import DataError, RecipeError
from lakeprep.fitted import arithmetic
from lakeprep.fitted import operations as ops
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.derived import PART_BOUNDS, Part
from lakeprep.fitted.operations.structural import REPLACED_BY_PARTS
from lakeprep.stats.columns import Moments, Numbers
from lakeprep.stats.distribution import Distribution, is_rounding_noise
from lakeprep.stats.request import Request
from lakeprep.steps.base import Answers, ColumnStep, SelectingStep, Selection, Step, Table


def _check_increasing(edges: list[float]) -> list[float]:
    if any(low >= high for low, high in pairwise(edges)):
        raise ValueError("edges must be strictly increasing")
    return edges


Edges = Annotated[list[float], Field(min_length=1, max_length=1000), AfterValidator(_check_increasing)]


def format_interval_names(edges: list[float]) -> list[str]:
    """Return names for the bins around `edges`, with the minimum precision that keeps them distinct."""
    digits = next(n for n in range(4, 18) if len({f"{edge:.{n}g}" for edge in edges}) == len(edges))
    texts = [np.format_float_positional(float(f"{edge:.{digits}g}"), trim="-") for edge in edges]
    if not texts:
        return ["all"]
    return [f"up to {texts[0]}", *(f"{low} to {high}" for low, high in pairwise(texts)), f"over {texts[-1]}"]


class Scale(ColumnStep):
    name = "scale"
    accepts = ARITHMETIC
    may_change_target = True

    columns: Selection = "numeric"
    method: Literal["standard", "minmax", "robust"] = "standard"

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [self._build_request(column)]

    def _build_request(self, column: Column) -> Request[Distribution]:
        return Numbers(column.name) if self.method == "robust" else Moments(column.name)

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        distribution = answers[self._build_request(column)]
        if distribution.is_constant:
            center, scale = distribution.min if distribution.count else 0.0, 1.0
        elif self.method == "standard":
            center, scale = distribution.mean, distribution.deviation
        elif self.method == "minmax":
            center, scale = distribution.min, distribution.max - distribution.min
        else:
            low, center, high = map(distribution.quantile, (0.25, 0.5, 0.75))
            scale = 0.0 if is_rounding_noise(low, high) else high - low
        if not np.isfinite([center, scale]).all():
            raise DataError(f'"{column.name}" has values too large to scale. Limit them with valid_range or cap.')
        is_minmax = self.method == "minmax"
        yield ops.Affine(column=column.name, center=center, scale=scale or 1, fits_train_in_unit=is_minmax)


class Normalize(SelectingStep):
    name = "normalize"
    accepts = ARITHMETIC

    columns: Selection = "numeric"
    norm: Literal["l1", "l2", "max"] = "l2"

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        if names := [column.name for column in self.select_columns(table)]:
            yield ops.Normalize(columns=names, norm=self.norm)


class Derive(Step):
    name = "derive"
    adds_columns = True

    output: Name = Field(alias="name")
    expression: str = Field(max_length=2000)

    @field_validator("expression")
    @classmethod
    def _check_expression(cls, expression: str) -> str:
        arithmetic.parse_expression(expression)
        return expression

    def get_named_columns(self) -> list[str]:
        return arithmetic.find_columns(arithmetic.parse_expression(self.expression))

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        table.select_predictors(self.get_named_columns())
        if self.output == table.target or self.output in table.identifiers:
            raise RecipeError(f'"{self.output}" is the target, a key or a group column. Choose another name.')
        yield ops.Derive(output=self.output, expression=self.expression)


class DateParts(ColumnStep):
    name = "date_parts"
    accepts = DATETIME
    adds_columns = True

    columns: Selection = "datetime"
    parts: list[Part] | None = Field(None, min_length=1)
    timezone: TimeZone = "UTC"
    keep: bool = False
    cyclical: bool = False

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        has_time = column.type == "timestamp"
        timezone = self.timezone if has_time else None
        default_parts: list[Part] = ["year", "month", "day", "day_of_week", "hour"]
        for part in dict.fromkeys(self.parts or (default_parts if has_time else default_parts[:-1])):
            output = table.new_name(f"{column.name}_{part}")
            yield ops.DatePart(column=column.name, output=output, part=part, timezone=timezone)
            if self.cyclical and part in PART_BOUNDS and part != "is_weekend":
                yield _build_cycle_lookup(output, *PART_BOUNDS[part], table)
        if not self.keep:
            yield ops.Drop(column=column.name, reason=REPLACED_BY_PARTS)


def _build_cycle_lookup(name: str, first: int, last: int, table: Table) -> Operation:
    """Replace the column `name`, with values from `first` to `last`, by its sine and cosine."""
    levels = np.arange(first, last + 1)
    angles = 2 * np.pi * levels / len(levels)
    tables = (np.array([np.sin(angles), np.cos(angles)]).round(15) + 0.0).tolist()
    outputs = [table.new_name(f"{name}_{function}") for function in ("sin", "cos")]
    return ops.Lookup(
        column=name, outputs=outputs, type="number", levels=levels.tolist(), tables=tables, unseen=[0.0] * 2
    )


class Discretize(ColumnStep):
    name = "discretize"
    accepts = ARITHMETIC - {"boolean"}

    columns: Selection = "numeric"
    method: Literal["quantile", "uniform", "edges"] | None = None
    bins: int = Field(5, ge=2, le=1000)
    edges: Edges | None = None
    labels: bool | Texts = False

    @field_validator("labels", mode="before")
    @classmethod
    def _parse_labels_flag(cls, labels: Any) -> Any:
        """Parse a single string as a boolean, since a label list needs at least two entries."""
        return TypeAdapter(bool).validate_python(labels) if isinstance(labels, str) else labels

    @model_validator(mode="after")
    def _check_method_options(self) -> "Discretize":
        if self.method and (self.method == "edges") != bool(self.edges):
            raise ValueError('edges and method "edges" go together')
        if self.edges and "bins" in self.model_fields_set:
            raise ValueError("give bins or edges, not both")
        bins = len(self.edges) + 1 if self.edges else self.bins
        if isinstance(self.labels, list) and not len(set(self.labels)) == len(self.labels) == bins:
            raise ValueError(f"{bins} bins need {bins} different labels")
        return self

    def is_target_allowed(self) -> bool:
        return not self.labels

    def needs_for(self, column: Column, table: Table) -> Iterable[Request[Any]]:
        return [] if self.edges else [Numbers(column.name)]

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        edges = self.edges or self._compute_edges(answers[Numbers(column.name)])
        yield ops.Bucket(column=column.name, edges=edges)
        if self.labels:
            labels = format_interval_names(edges) if self.labels is True else self.labels
            if len(labels) != len(edges) + 1:
                raise DataError(
                    f'"{column.name}" has too many tied values: it yields only {len(edges) + 1} bins, '
                    f"not {len(labels)}. Give edges, or use `labels: true`."
                )
            yield ops.Lookup(
                column=column.name,
                outputs=[column.name],
                type="text",
                levels=list(range(len(labels))),
                tables=[list(labels)],
                unseen=[labels[0]],
            )

    def _compute_edges(self, distribution: Distribution) -> list[float]:
        if distribution.is_constant:
            return []
        if self.method == "uniform":
            return np.unique(np.linspace(distribution.min, distribution.max, self.bins + 1)[1:-1]).tolist()
        # An edge at the maximum would leave the last bin empty, so it moves to the preceding value.
        second_largest = float(distribution.highs[distribution.highs < distribution.max].max(initial=distribution.min))
        edges = (distribution.quantile(index / self.bins) for index in range(1, self.bins))
        return sorted({second_largest if edge == distribution.max else edge for edge in edges})
