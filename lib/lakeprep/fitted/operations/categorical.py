"""Operations on categories. A missing value stays missing, so it is never mistaken for an unseen one."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import Field, model_validator

from lakeprep.columns import CATEGORICAL, Column, Type, Value
from lakeprep.fitted.operations.base import Columns, InPlaceOperation

DEFAULT_SMOOTHING = 20.0


class LevelOperation(InPlaceOperation):
    """Maps the `levels` of a column to the columns in `outputs`."""

    levels: list[Value]
    outputs: list[str]

    @property
    def writes(self) -> list[str]:
        return list(dict.fromkeys([*self.outputs, self.column]))

    @cached_property
    def level_indices(self) -> dict[Any, int]:
        """Index of each level. `len(levels)` is for unseen values, and the next index for missing ones."""
        return {level: index for index, level in enumerate(self.levels)} | {None: len(self.levels) + 1}


class Lookup(LevelOperation):
    op: Literal["lookup"] = "lookup"
    type: Type
    tables: list[list[Value | None]]  # for each output, a value for each level
    unseen: list[Value | None]
    is_helper: bool = False  # keeps the column, and gives `unseen` for its missing values too
    smoothing: float | None = None  # set if the tables are means of the target
    # One out-of-fold lookup per fold, for training rows. Only the run that fitted them uses them.
    held_out: list["Lookup"] = Field(default=[], exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _migrate_target_encoding(cls, data: Any) -> Any:
        """In files without `smoothing`, only the step label identifies a target encoding."""
        is_target_encoding = isinstance(data, dict) and data.get("step", "").endswith("target_encode)")
        return {"smoothing": DEFAULT_SMOOTHING} | data if is_target_encoding else data

    @property
    def writes(self) -> list[str]:
        return self.outputs if self.is_helper else super().writes

    @property
    def uses_target(self) -> bool:
        return self.smoothing is not None

    @property
    def is_cross_fitted(self) -> bool:
        return bool(self.held_out)

    def update_schema(self, columns: Columns) -> None:
        is_input_complete = self.is_helper or columns[self.column].complete
        if not self.is_helper and self.column not in self.outputs:
            del columns[self.column]
        for index, name in enumerate(self.outputs):
            values: set[Any] = {x for lookup in (self, *self.held_out) for x in lookup._get_output_values(index)}
            complete = is_input_complete and None not in values
            values.discard(None)
            if self.type in CATEGORICAL:
                columns[name] = Column(name, self.type, complete, levels=tuple(sorted(values)))
            else:
                columns[name] = Column(name, self.type, complete, (min(values), max(values)) if values else None)

    def _get_output_values(self, index: int) -> list[Value | None]:
        return [*self.tables[index], self.unseen[index]]

    @cached_property
    def values_by_index(self) -> list[list[Value | None]]:
        return [[*self._get_output_values(i), x if self.is_helper else None] for i, x in enumerate(self.unseen)]

    @cached_property
    def numbers_by_index(self) -> np.ndarray:
        return np.array(self.values_by_index, dtype=float)

    @cached_property
    def numbers_by_fold(self) -> np.ndarray:
        return np.hstack([lookup.numbers_by_index for lookup in (self, *self.held_out)])

    def get_parameters(self) -> dict[str, Any]:
        names = [*map(repr, self.levels), "unseen"]
        return {
            name if len(self.outputs) == 1 else f"{output} of {name}": value
            for index, output in enumerate(self.outputs)
            for name, value in zip(names, self._get_output_values(index), strict=True)
        }


class Indicators(LevelOperation):
    """One flag per output. Several levels may map to one flag, and a level may map to none."""

    op: Literal["indicators"] = "indicators"
    slots: list[int | None]  # for each level, the output that it sets
    unseen: int | None = None  # the output that every other level sets
    missing: int | None = None  # the output that a missing value sets; without one, all of them are missing

    def update_schema(self, columns: Columns) -> None:
        complete = columns.pop(self.column).complete or self.missing is not None
        columns.update({name: Column(name, "flag", complete, (0, 1)) for name in self.outputs})

    @cached_property
    def flags_by_index(self) -> np.ndarray:
        slots = np.array([*self.slots, self.unseen, self.missing], dtype=float)
        flags = (np.arange(len(self.outputs))[:, None] == slots).astype(float)
        if self.missing is None:
            flags[:, -1] = np.nan
        return flags

    def get_parameters(self) -> dict[str, Any]:
        slots = dict(zip(map(repr, self.levels), self.slots, strict=True))
        slots |= {x: slot for x, slot in [("other", self.unseen), ("missing", self.missing)] if slot is not None}
        return {name: None if slot is None else self.outputs[slot] for name, slot in slots.items()}


class Hash(InPlaceOperation):
    """CRC-32 of the value's UTF-8 text, which Spark and Python both have built in."""

    op: Literal["hash"] = "hash"
    buckets: int

    def update_schema(self, columns: Columns) -> None:
        columns[self.column] = Column(self.column, "code", columns[self.column].complete, (0, self.buckets - 1))


class Allow(InPlaceOperation):
    """Replaces values that are not in `levels` with null."""

    op: Literal["allow"] = "allow"
    levels: list[Value]

    def update_schema(self, columns: Columns) -> None:
        columns[self.column] = Column(self.column, columns[self.column].type, levels=tuple(self.levels))
