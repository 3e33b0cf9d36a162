"""The recipe's `balance`."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from lakeprep.core.options import Options
from lakeprep.steps.neighbors import MAX_K


class Balance(Options):
    method: Literal["weights", "undersample", "oversample", "smote"]
    ratio: float = Field(1, gt=0, le=1)  # minimum ratio of a class's size to the largest class's
    k: int = Field(5, ge=1, le=MAX_K)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, data: Any) -> Any:
        return {"method": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _check_k_method(self) -> Self:
        if "k" in self.model_fields_set and self.method != "smote":
            raise ValueError('k goes only with method "smote"')
        return self

    def compute_target_counts(self, counts: list[int]) -> list[int]:
        """Return the target row count, or total weight, per class."""
        if self.method == "undersample":
            return [min(count, round(min(counts) / self.ratio)) for count in counts]
        return [max(count, round(max(counts) * self.ratio)) for count in counts]
