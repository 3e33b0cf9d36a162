"""Operations that compare a row with reference rows. Spark runs their NumPy form, on Arrow batches."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from lakeprep.columns import INTERNAL_COLUMN_PREFIX, Column, Type, Value
from lakeprep.fitted.neighbors.donors import Donors
from lakeprep.fitted.neighbors.scores import SCORERS, MeanDistance
from lakeprep.fitted.operations.base import Columns, Operation

_MAX_Z_SCORE = 1e100  # squares of larger values could overflow


class NeighborOperation(Operation):
    using: list[str]
    centers: list[float]
    scales: list[float]
    k: int
    reference: list[list[float | None]]  # for each of `using`, the values of the reference rows

    def _standardize_rows(self, matrix: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return ((matrix - self.centers) / self.scales).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)

    @cached_property
    def reference_rows(self) -> np.ndarray:
        return np.array(self.reference, dtype=float).T

    @abstractmethod
    def compute_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """Return one row of results for each row of `matrix`."""

    @property
    def result_column(self) -> str:
        """The column in which a job materializes the results, so that the search runs once."""
        return f"{INTERNAL_COLUMN_PREFIX}found_{self.writes[0].encode().hex()}"

    def get_parameters(self) -> dict[str, Any]:
        centers = {f"center of {name}": center for name, center in zip(self.using, self.centers, strict=True)}
        scales = {f"scale of {name}": scale for name, scale in zip(self.using, self.scales, strict=True)}
        return {"k": self.k, "reference rows": len(self.reference[0])} | centers | scales


class NeighborScore(NeighborOperation):
    """A missing value is replaced by its column's center."""

    op: Literal["neighbor_score"] = "neighbor_score"
    method: Literal["knn", "lof"]
    output: str

    @property
    def reads(self) -> list[str]:
        return self.using

    @property
    def writes(self) -> list[str]:
        return [self.output]

    def update_schema(self, columns: Columns) -> None:
        columns[self.output] = Column(self.output, "number", True, (0, None))

    @cached_property
    def _scorer(self) -> MeanDistance:
        return SCORERS[self.method](np.nan_to_num(self._standardize_rows(self.reference_rows)), self.k)

    def compute_matrix(self, matrix: np.ndarray) -> np.ndarray:
        return self._scorer.compute_scores(np.nan_to_num(self._standardize_rows(matrix)))[:, None]


class ImputationTarget(BaseModel):
    """The imputation parameters of one column."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    column: str
    output: str
    type: Type
    levels: list[Value] | None = None  # if set, `values` and `fallback` are indices into this list
    values: list[float | None] | None = None  # of the reference rows, unless `reference` has them
    fallback: float  # for a row that shares no column with any donor


class KnnImpute(NeighborOperation):
    """Writes helper columns with the neighbours' mean or mode, for the rows where the column is missing."""

    op: Literal["neighbor_guess"] = "neighbor_guess"
    guesses: list[ImputationTarget]

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys([*self.using, *(target.column for target in self.guesses)]))

    @property
    def writes(self) -> list[str]:
        return [target.output for target in self.guesses]

    def update_schema(self, columns: Columns) -> None:
        columns.update({target.output: Column(target.output, target.type, True) for target in self.guesses})

    @cached_property
    def _donors(self) -> dict[str, Donors]:
        """Populated lazily, since most columns have no missing values."""
        return {}

    def _impute_column(self, target: ImputationTarget, rows: np.ndarray) -> np.ndarray:
        other_indices = [index for index, name in enumerate(self.using) if name != target.column]
        if target.column not in self._donors:
            values = np.array(target.values or self.reference[self.using.index(target.column)], dtype=float)
            reference = self._standardize_rows(self.reference_rows)[:, other_indices]
            self._donors[target.column] = Donors(reference, values, self.k, target.levels is not None)
        return np.nan_to_num(self._donors[target.column].impute_values(rows[:, other_indices]), nan=target.fallback)

    def compute_matrix(self, matrix: np.ndarray) -> np.ndarray:
        """`matrix` has the columns of `using`, then one missing-value mask for each of `guesses`."""
        rows, is_needed = self._standardize_rows(matrix[:, : len(self.using)]), matrix[:, len(self.using) :] > 0
        results = np.tile([target.fallback for target in self.guesses], (len(matrix), 1))
        for index in np.flatnonzero(is_needed.any(axis=0)):
            results[is_needed[:, index], index] = self._impute_column(self.guesses[index], rows[is_needed[:, index]])
        return results
