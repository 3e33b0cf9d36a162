"""The recipe's `joins`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from lakeprep.core.options import Name, Names, Options, Text, coerce_to_list
from lakeprep.recipe.times import Duration, OptionalDuration, Timestamp


def _parse_key_pairs(by: Any) -> Any:
    if not isinstance(by := coerce_to_list(by), list):
        return by
    return {left: right for key in by for left, right in (key.items() if isinstance(key, dict) else [[key] * 2])}


KeyPairs = Annotated[dict[Name, Name], BeforeValidator(_parse_key_pairs), Field(min_length=1)]


class AsOf(Options):
    """Matches only source rows whose `right` timestamp is before the row's `left` timestamp, or before `at`."""

    right: Name
    left: Name | None = None
    at: Timestamp | None = None
    inclusive: bool = False
    available_at: Name | None = None  # arrival timestamp; a source row cannot match before it
    delay: OptionalDuration = None  # a source row arrives this long after its `right` timestamp

    @model_validator(mode="after")
    def _check_left_or_at(self) -> Self:
        if (self.left is None) == (self.at is None):
            raise ValueError("give left (a column) or at (a fixed time)")
        return self


ValueFunction = Literal["count", "count_distinct", "sum", "mean", "stddev", "min", "max", "latest"]
RecencyFunction = Literal["days_since_last", "days_since_first"]
RECENCY_FUNCTIONS = get_args(RecencyFunction)


class Aggregate(Options):
    function: Literal[ValueFunction, RecencyFunction]
    column: Name | None = None
    where: str | None = None
    window: Duration | None = None
    offset: OptionalDuration = None  # moves the window's end back from the row's time
    order_by: Name | None = None  # for latest, in a join without as_of

    @model_validator(mode="after")
    def _check_column(self) -> Self:
        if self.function not in ("count", *RECENCY_FUNCTIONS) and not self.column:
            raise ValueError(f"{self.function} needs a column")
        return self


def _expand_window_lists(aggregates: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield one aggregate per window of a list, named like spend_7_days."""
    for name, options in aggregates.items():
        windows = options.get("window") if isinstance(options, dict) else None
        if not isinstance(windows, list) or not windows:
            yield name, options
            continue
        for window in windows:
            yield "_".join([str(name), *re.findall(r"\d+|[a-z]+", str(window).lower())]), options | {"window": window}


class Join(Options):
    source: Text
    by: KeyPairs
    how: Literal["left", "inner"] = "left"
    cardinality: Literal["many_to_one", "one_to_one"] = "many_to_one"
    columns: Names | None = None
    as_of: AsOf | None = None
    aggregate: dict[Text, Aggregate] = {}
    include_future: bool = False  # allows `aggregate` without `as_of` under a time split

    @model_validator(mode="before")
    @classmethod
    def _expand_aggregates(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(data.get("aggregate"), dict):
            return data
        pairs = list(_expand_window_lists(data["aggregate"]))
        if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
            raise ValueError(f'two aggregates are called "{repeated[0]}". Rename one, or remove the repeated window')
        return data | {"aggregate": dict(pairs)}

    @model_validator(mode="after")
    def _check_aggregates(self) -> Self:
        if self.aggregate and self.columns:
            raise ValueError("give columns or aggregate, not both")
        for name, spec in self.aggregate.items():
            if spec.window and not self.as_of:
                raise ValueError(f'the window of "{name}" needs as_of, which sets the end of the window')
            if (spec.offset or spec.function in RECENCY_FUNCTIONS) and not self.as_of:
                raise ValueError(f'"{name}" needs as_of, which sets the time that it counts back from')
            if spec.function == "latest" and bool(self.as_of) == bool(spec.order_by):
                raise ValueError(f'"{name}" needs either order_by or the join\'s as_of, to order the rows')
        return self
