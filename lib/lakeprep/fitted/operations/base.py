"""The base classes of operations."""

from abc import abstractmethod
from typing import Any

from pydantic import BaseModel, ConfigDict

from lakeprep.columns import Column
from lakeprep.errors import RecipeError, format_list

Columns = dict[str, Column]


class Operation(BaseModel):
    """A row-wise transformation with its fitted parameters. `fitted.backends` executes it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    op: str
    step: str = ""  # label of the recipe step that created it

    @property
    @abstractmethod
    def reads(self) -> list[str]: ...

    @property
    @abstractmethod
    def writes(self) -> list[str]: ...

    @property
    def uses_target(self) -> bool:
        """Whether its stored values contain the training rows' labels."""
        return False

    @property
    def is_cross_fitted(self) -> bool:
        """Whether training rows get out-of-fold values, which exclude their own labels."""
        return False

    @abstractmethod
    def update_schema(self, columns: Columns) -> None:
        """Update `columns` to the schema after this operation."""

    def build_export_error(self, reason: str) -> RecipeError:
        return RecipeError(
            f"{self.step} cannot be exported for {format_list(self.reads)}: {reason}. "
            "Replace the step, or serve the recipe with Python or MLflow."
        )

    def get_parameters(self) -> dict[str, Any]:
        """Return the values that `Fitted.describe` lists."""
        return self.model_dump(exclude={"op", "step", "column", "columns", "helper"}, exclude_none=True)


class InPlaceOperation(Operation):
    column: str

    @property
    def reads(self) -> list[str]:
        return [self.column]

    @property
    def writes(self) -> list[str]:
        return [self.column]


class NewColumnOperation(InPlaceOperation):
    """Reads `column` and writes `output`."""

    output: str

    @property
    def writes(self) -> list[str]:
        return [self.output]
