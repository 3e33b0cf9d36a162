"""The interface of a statistics request."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lakeprep.fitted.operations.base import Operation


@dataclass(frozen=True)
class Chunk:
    """A batch of training rows on an executor."""

    numbers: dict[str, np.ndarray]  # float64, NaN for missing
    values: dict[str, pa.Array]  # in the column's original type

    def stack_columns(self, names: tuple[str, ...]) -> np.ndarray:
        """Return a matrix with one row per column in `names`."""
        return np.array([self.numbers[name] for name in names])


class Request[Result](ABC):
    """A hashable request for a statistic of the training rows. Partial results merge in any order."""

    @property
    def numbers(self) -> tuple[str, ...]:
        """The columns to transfer as float64."""
        return ()

    @property
    def values(self) -> tuple[str, ...]:
        """The columns to transfer in their original type."""
        return ()

    @abstractmethod
    def compute_partial(self, chunk: Chunk) -> Result: ...

    @abstractmethod
    def merge_results(self, left: Result, right: Result) -> Result: ...

    def finalize_result(self, result: Result) -> Result:
        """Compact the merged `result` before it is sent to the driver."""
        return result

    def get_superset_request(self) -> "Request[Any] | None":
        """Return a more expensive request whose cached result also satisfies this one."""
        return None

    def get_follow_up(self, result: Result) -> "Request[Result] | None":
        """Return a further request if `result` is not accurate enough."""
        return None

    def refine_result(self, result: Result, follow_up_result: Result) -> Result:
        return follow_up_result

    def propagate_result(self, operation: Operation, result: Result) -> Result | None:
        """Return `result` updated for `operation`, or None if that requires another pass."""
        return None
