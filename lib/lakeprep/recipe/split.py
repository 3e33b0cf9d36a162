"""The recipe's `split`."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from lakeprep.core.options import Name, Names, Options, Text, coerce_to_list
from lakeprep.recipe.times import Duration, Timestamp
from lakeprep.steps.numeric import Edges


def _check_directory_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,63}(?<![ .])", name):
        raise ValueError(f'"{name}" cannot name a split. Use letters, digits, spaces and . _ -')
    return name


SplitName = Annotated[Text, AfterValidator(_check_directory_name)]


class Stratum(Options):
    column: Name
    edges: Edges | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        return {"column": data} if isinstance(data, str) else data


class Split(Options):
    method: Literal["ledger", "hash", "time"] = "ledger"
    fractions: dict[SplitName, Annotated[float, Field(ge=0, le=1)]] = Field(
        {"train": 0.8, "validation": 0.1, "test": 0.1}, min_length=1, max_length=50
    )
    stratify: Annotated[list[Stratum], BeforeValidator(coerce_to_list)] = []
    group: Names = []
    salt: Text = ""
    folds: int | None = Field(None, ge=2, le=50)
    train: SplitName | None = None  # the training split, if it is neither "train" nor the first

    column: Name | None = None
    cutoffs: dict[SplitName, Timestamp] = {}  # start timestamp of every split after train
    gap: Duration | None = None

    @model_validator(mode="after")
    def _check_method_options(self) -> Self:
        set_options = self.model_fields_set
        if self.method == "time":
            if not self.column or not self.cutoffs or "fractions" in set_options or (self.group and not self.folds):
                raise ValueError('method "time" takes column and cutoffs, but no fractions, and group only with folds')
            if self.train_name in self.cutoffs or len(set(self.cutoffs.values())) < len(self.cutoffs):
                raise ValueError("cutoffs needs a distinct timestamp for every split after train, and none for train")
        elif set_options & {"column", "cutoffs", "gap"}:
            raise ValueError('column, cutoffs and gap go only with method "time"')
        elif not math.isclose(total := sum(self.fractions.values()), 1, abs_tol=1e-6):
            raise ValueError(f"the fractions add up to {total:g}, not 1")
        elif not self.fractions.get(self.train_name):
            raise ValueError(f'"{self.train_name}" is the training split, so it needs a fraction above 0')
        if self.method == "hash" and self.stratify:
            raise ValueError('method "hash" cannot stratify, since it keeps no ledger. Remove one of them')
        return self

    @property
    def train_name(self) -> str:
        named_train = (name for name in self.fractions if name.lower() in ("train", "training"))
        return self.train or next(named_train, next(iter(self.fractions)))

    @property
    def names(self) -> list[str]:
        """The training split, then the others in recipe or chronological order."""
        others = sorted(self.cutoffs, key=self.cutoffs.__getitem__) or self.fractions
        return list(dict.fromkeys([self.train_name, *others]))

    @property
    def normalized_fractions(self) -> dict[str, float]:
        """The fractions in hash range order, which is independent of recipe order."""
        total = math.fsum(self.fractions.values())
        return {name: self.fractions[name] / total for name in [self.train_name, *sorted(self.names[1:])]}
