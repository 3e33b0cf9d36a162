"""Operations that map many values to a few dimensions."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from lakeprep.columns import Column
from lakeprep.fitted.operations.base import Columns, InPlaceOperation, Operation
from lakeprep.fitted.terms import TextMethod, count_known_terms, weight_terms


class Project(Operation):
    """Multiplies the centered columns by a matrix. A missing value contributes 0."""

    op: Literal["project"] = "project"
    using: list[str]
    centers: list[float]
    axes: list[list[float]]  # for each output, a weight for each of `using`
    outputs: list[str]
    variance_fractions: list[float]

    @property
    def reads(self) -> list[str]:
        return self.using

    @property
    def writes(self) -> list[str]:
        return self.outputs

    def update_schema(self, columns: Columns) -> None:
        columns.update({name: Column(name, "number", True) for name in self.outputs})

    @cached_property
    def matrix(self) -> np.ndarray:
        return np.array(self.axes)

    def get_parameters(self) -> dict[str, Any]:
        variances = {f"variance fraction of {x}": y for x, y in zip(self.outputs, self.variance_fractions, strict=True)}
        weights = {f"weights of {name}": axis for name, axis in zip(self.outputs, self.axes, strict=True)}
        return variances | {"using": self.using, "centers": self.centers} | weights


class ProjectText(InPlaceOperation):
    """Multiplies a text's TF-IDF vector by a matrix. A missing text, or one without known terms, gives zeros."""

    op: Literal["project_text"] = "project_text"
    method: TextMethod
    terms: list[str]
    idf: list[float]
    axes: list[list[float]]  # for each output, a weight for each term
    outputs: list[str]
    variance_fraction: float

    @property
    def writes(self) -> list[str]:
        return self.outputs

    def update_schema(self, columns: Columns) -> None:
        columns.update({name: Column(name, "number", True) for name in self.outputs})

    @cached_property
    def _arrays(self) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        return pa.array(self.terms, pa.string()), np.array(self.idf), np.array(self.axes).T.copy()

    def compute_matrix(self, texts: pa.Array) -> np.ndarray:
        """Return one row of outputs for each of `texts`."""
        terms, idf, matrix = self._arrays
        return np.asarray(weight_terms(count_known_terms(texts, self.method, terms), idf) @ matrix)

    def get_parameters(self) -> dict[str, Any]:
        sizes = {"term count": len(self.terms), "dimensions": len(self.outputs)}
        return {"method": self.method, **sizes, "variance fraction": self.variance_fraction}
