"""The stored form of a fitted recipe: versioned, strict JSON."""

import json
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from lakeprep.columns import Column, Type, Value
from lakeprep.core.values import ColumnFormat
from lakeprep.errors import RecipeError
from lakeprep.fitted.operations import AnyOperation
from lakeprep.fitted.operations.base import InPlaceOperation, Operation
from lakeprep.fitted.operations.structural import REPLACED_BY_PARTS, Drop, RowFilter

FORMAT_VERSION = 1


class OutputColumn(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # in the published table
    column: str  # in `State.inputs` and `State.operations`
    type: Type
    role: Literal["key", "group", "target", "feature"]

    @property
    def is_identifier(self) -> bool:
        """Identifiers are copied from the input, unaffected by steps."""
        return self.role in ("key", "group")


class BaselineHistogram(BaseModel):
    """Distribution of an input's training values. Without `edges` or `levels`, it has only their count."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    edges: tuple[float, ...] | None = None  # inclusive upper bounds
    levels: tuple[Value, ...] | None = None  # by descending frequency
    counts: tuple[int, ...]  # one per edge or level, then one for the remaining values
    missing: int


class State(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = FORMAT_VERSION
    run_id: str
    inputs: dict[str, ColumnFormat]
    operations: list[AnyOperation]
    outputs: list[OutputColumn]
    baseline: dict[str, BaselineHistogram] | None = None  # drift reference for each feature input

    @classmethod
    def from_json(cls, text: str | bytes) -> "State":
        try:
            content = json.loads(text)
            version = content.get("format") if isinstance(content, dict) else None
            if version != FORMAT_VERSION:
                raise RecipeError(
                    f"The fitted values have format {version!r}, but this lakeprep reads format {FORMAT_VERSION}. "
                    "Pass a fitted.json, or upgrade lakeprep to the version that wrote it."
                )
            return cls.model_validate(content)
        except (ValidationError, json.JSONDecodeError, UnicodeDecodeError) as error:
            raise RecipeError(f"Cannot parse the fitted values: {error}") from None

    def find_origins(self) -> dict[str, str]:
        """Map each column to its input. A column computed from several columns maps to itself."""
        origins = {name: name for name in self.inputs}
        for operation in self.operations:
            for name in operation.writes:
                origins.setdefault(name, origins[operation.reads[0]] if len(operation.reads) == 1 else name)
        return origins

    def select_outputs(self, outputs: list[OutputColumn]) -> "State":
        """Return a copy with only the inputs and operations that `outputs` depend on."""
        required, operations = find_dependencies((x.column for x in outputs if not x.is_identifier), self.operations)
        required.update(output.column for output in outputs if output.is_identifier)
        inputs = {name: column_format for name, column_format in self.inputs.items() if name in required}
        return self.model_copy(update={"inputs": inputs, "operations": operations, "outputs": outputs})

    def get_required_inputs(self) -> dict[str, ColumnFormat]:
        """Return the inputs that the features and the target depend on."""
        return self.select_outputs([output for output in self.outputs if not output.is_identifier]).inputs

    def get_dropped_inputs(self) -> set[str]:
        drops = (operation for operation in self.operations if isinstance(operation, Drop))
        return {drop.column for drop in drops if drop.reason != REPLACED_BY_PARTS} & self.inputs.keys()

    def get_used_inputs(self) -> dict[str, ColumnFormat]:
        """Return the inputs that an operation reads, or that are non-identifier outputs."""
        used = {name for operation in self.operations for name in operation.reads}
        used.update(output.column for output in self.outputs if not output.is_identifier)
        return {name: column_format for name, column_format in self.inputs.items() if name in used}


def find_dependencies(columns: Iterable[str], operations: Sequence[Operation]) -> tuple[set[str], list[Operation]]:
    """Return the inputs and the operations that `columns` depend on."""
    required, used = set(columns), []
    for operation in reversed(operations):
        if operation.reads and not required.isdisjoint(operation.writes):
            required.difference_update(operation.writes)
            required.update(operation.reads)
            used.append(operation)
    return required, used[::-1]


def remove_dead_operations(operations: Sequence[Operation]) -> list[Operation]:
    """Remove in-place operations on a column that is dropped unread. They would store its values needlessly."""
    dead_columns: set[str] = set()
    live_operations = []
    for operation in reversed(operations):
        is_in_place = isinstance(operation, InPlaceOperation) and operation.reads == operation.writes
        if isinstance(operation, Drop):
            dead_columns.add(operation.column)
        elif isinstance(operation, RowFilter):  # it reads columns inside a run, without declaring them
            dead_columns.clear()
        elif is_in_place and dead_columns.issuperset(operation.writes):
            continue
        else:
            dead_columns.difference_update(operation.reads, operation.writes)
        live_operations.append(operation)
    return live_operations[::-1]


def infer_schema(inputs: dict[str, ColumnFormat], operations: Iterable[Operation]) -> dict[str, Column]:
    columns = {name: Column(name, column_format.type) for name, column_format in inputs.items()}
    for operation in operations:
        operation.update_schema(columns)
    return columns
