"""The recipe's `label`: a target that is aggregated from the events after each row's time."""

from typing import Literal, Self

from pydantic import model_validator

from lakeprep.core.options import Name, Options, Text
from lakeprep.recipe.joins import Aggregate, AsOf, Join, KeyPairs, ValueFunction
from lakeprep.recipe.times import Duration, Timestamp


class LabelJoin(Join):
    """A join whose window starts at the row's time."""


class Label(Options):
    name: Name
    source: Text
    by: KeyPairs
    as_of: AsOf
    horizon: Duration
    function: Literal["any", "none", ValueFunction]
    column: Name | None = None
    where: str | None = None
    complete_until: Timestamp | None = None  # default: the source's latest time

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.as_of.delay or self.as_of.available_at:
            raise ValueError(
                "a label counts late rows too, so remove as_of.delay and available_at. Set complete_until instead"
            )
        if self.function not in ("any", "none", "count") and not self.column:
            raise ValueError(f"{self.function} needs a column")
        return self

    def to_join(self) -> LabelJoin:
        function = "count" if self.function in ("any", "none") else self.function
        aggregate = Aggregate(function=function, column=self.column, where=self.where, window=self.horizon)
        return LabelJoin(source=self.source, by=self.by, as_of=self.as_of, aggregate={self.name: aggregate})
