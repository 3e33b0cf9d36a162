"""Counts missing inputs and target classes in the pass that transforms the rows, so they cost no scan."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakeprep.columns import CATEGORICAL, INTERNAL_COLUMN_PREFIX, NUMERIC, format_level
from lakeprep.core.values import ColumnFormat
from lakeprep.engine.streams import Batches, Change, Changes

_MAX_LABEL_CLASSES, _MAX_NUMERIC_CLASSES = 1_000, 20
# The counts are stored in `Changes` under this step name.
_STEP_NAME = INTERNAL_COLUMN_PREFIX + "inputs"
_ROW_COUNT, _TOO_MANY_CLASSES = Change(_STEP_NAME, "", "rows"), Change(_STEP_NAME, "", "too many classes")


@dataclass(frozen=True)
class InputCounts:
    missing_fractions: dict[str, float]
    class_counts: dict[str, int] | None  # None unless the target holds classes


@dataclass(frozen=True)
class InputCounter:
    inputs: dict[str, ColumnFormat]
    target: str | None

    @property
    def _max_class_count(self) -> int:
        type_ = self.inputs[self.target].type if self.target else None
        return _MAX_LABEL_CLASSES if type_ in CATEGORICAL else _MAX_NUMERIC_CLASSES * (type_ in NUMERIC)

    def count_batches(self, batches: Batches, changes: Changes) -> Iterator[pa.RecordBatch]:
        """Pass `batches` through, and add their counts to `changes`."""
        classes: set[str] = set()
        for batch in batches:
            changes[_ROW_COUNT] += len(batch)
            arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name, column_format in self.inputs.items():
                missing_count = arrays[name].null_count
                if column_format.type == "number":
                    missing_count = np.count_nonzero(np.isnan(arrays[name].to_numpy()))
                changes[Change(_STEP_NAME, name, "missing")] += int(missing_count)
            if self.target and self._max_class_count and not changes[_TOO_MANY_CLASSES]:
                self._count_classes(arrays[self.target], classes, changes)
            yield batch

    def _count_classes(self, target: pa.Array, classes: set[str], changes: Changes) -> None:
        values, counts = (array[: self._max_class_count + 1] for array in pc.value_counts(target).flatten())
        for value, count in zip(values.to_pylist(), counts.to_pylist(), strict=True):
            classes.add(format_level(value))
            changes[Change(_STEP_NAME, format_level(value), "class")] += count
            is_fractional = isinstance(value, float) and not value.is_integer()
            changes[_TOO_MANY_CLASSES] += is_fractional or len(classes) > self._max_class_count

    def pop_counts(self, changes: Changes) -> InputCounts:
        """Remove the counts of all tasks from `changes`, and return them."""
        counts = Changes({key: changes.pop(key) for key in list(changes) if key.step == _STEP_NAME})
        row_count = max(counts[_ROW_COUNT], 1)
        fractions = {name: counts[Change(_STEP_NAME, name, "missing")] / row_count for name in self.inputs}
        classes = {key.column: count for key, count in sorted(counts.items()) if key.kind == "class"}
        has_classes = 0 < len(classes) <= self._max_class_count and not counts[_TOO_MANY_CLASSES]
        return InputCounts(fractions, classes if has_classes else None)
