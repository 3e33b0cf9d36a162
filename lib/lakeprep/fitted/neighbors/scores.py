"""Outlier scores against reference rows."""

from functools import cached_property

import numpy as np

from lakeprep.fitted.neighbors.search import Index

_REACHABILITY_EPSILON = 1e-10  # the same as in scikit-learn


class MeanDistance:
    def __init__(self, reference: np.ndarray, k: int) -> None:
        self.index, self.k = Index(reference), k

    def compute_scores(self, queries: np.ndarray) -> np.ndarray:
        return self.index.find_nearest_excluding_self(queries, self.k)[0].mean(axis=1)


class LocalOutlierFactor(MeanDistance):
    def compute_scores(self, queries: np.ndarray) -> np.ndarray:
        distances, row_indices = self.index.find_nearest_excluding_self(queries, self.k)
        radii, densities = self._radii_and_densities
        points = self.index.point_indices[row_indices]
        return densities[points].mean(axis=1) / _compute_density(distances, radii[points])

    @cached_property
    def _radii_and_densities(self) -> tuple[np.ndarray, np.ndarray]:
        """The k-distance and local reachability density of each distinct point."""
        index = self.index
        distances, row_indices = index.find_nearest_excluding_self(index.points, self.k)
        radii = distances[:, -1]
        if 1 < len(index.points) < len(index.point_indices):
            # Duplicate rows would have radius 0, which makes the scores of nearby rows unbounded.
            # Without duplicates, this lower bound is below every radius.
            middle = (min(self.k, len(index.points) - 1) + 1) // 2
            radii = np.maximum(radii, index.find_nearest_points(index.points, middle + 1)[0][:, -1])
        return radii, _compute_density(distances, radii[index.point_indices[row_indices]])


def _compute_density(distances: np.ndarray, radii: np.ndarray) -> np.ndarray:
    return 1 / (np.maximum(distances, radii).mean(axis=1) + _REACHABILITY_EPSILON)


SCORERS = {"knn": MeanDistance, "lof": LocalOutlierFactor}
