"""Steps that reduce numbers or text to a few dimensions."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator

from lakeprep.columns import ARITHMETIC, Column, Type
from lakeprep.core.options import Text
from lakeprep.errors import DataError, RecipeError
from lakeprep.fitted import operations as ops
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.structural import REPLACED_BY_PARTS
from lakeprep.fitted.terms import TextMethod, count_known_terms, list_terms, weight_terms
from lakeprep.stats.columns import Cardinality
from lakeprep.stats.relations import Products
from lakeprep.stats.request import Request
from lakeprep.stats.samples import Sample
from lakeprep.steps.base import Answers, ColumnStep, SelectingStep, Selection, Table
from lakeprep.steps.identifiers import is_free_text

_MAX_PCA_COLUMNS = 2_000
_TEXT_SAMPLE_ROWS, _MAX_TEXT_LENGTH = 20_000, 2_000  # of the texts that are fitted on
_WEIGHT_DECIMALS = 5  # more would only enlarge the fitted file


class PrincipalComponents(SelectingStep):
    name = "pca"
    accepts = ARITHMETIC
    adds_columns = True

    columns: Selection = "numeric"
    components: float = Field(0.95, gt=0, le=_MAX_PCA_COLUMNS)  # a count, or below 1 a fraction of the variance
    prefix: Text = "pc"
    keep: bool = False

    @field_validator("components")
    @classmethod
    def _check_components(cls, components: float) -> float:
        if components > 1 and components % 1:
            raise ValueError("expected a whole number, or a fraction below 1")
        return components

    def _build_request(self, table: Table) -> Products | None:
        names = tuple(column.name for column in self.select_columns(table))
        if len(names) > _MAX_PCA_COLUMNS:
            raise RecipeError(f"these are {len(names):,} columns, and the limit is {_MAX_PCA_COLUMNS:,}. Name fewer.")
        return Products(names) if names else None

    def needs(self, table: Table) -> Iterable[Request[Any]]:
        return list(filter(None, [self._build_request(table)]))

    def fit(self, table: Table, answers: Answers) -> Iterator[Operation]:
        if not (request := self._build_request(table)):
            return
        names, sums = list(request.columns), answers[request]
        if self.components > len(names):
            raise RecipeError(f"components is {self.components:g}, but there are only {len(names)} columns.")
        if not np.isfinite(products := sums.recenter_sums(sums.means).products).all():
            name = names[int(np.argmin(np.isfinite(products.diagonal())))]
            raise DataError(f'"{name}" has values too large to square. Limit them with valid_range or cap.')
        variances, axes = find_principal_axes(products)
        fractions = variances / (variances.sum() or 1)
        count = int(self.components) or min(
            int(fractions.cumsum().searchsorted(self.components, "right")) + 1, len(names)
        )
        yield ops.Project(
            using=names,
            centers=sums.means.tolist(),
            axes=axes[:, :count].T.tolist(),
            outputs=[table.new_name(f"{self.prefix}_{index}") for index in range(count)],
            variance_fractions=fractions[:count].tolist(),
        )
        replaced = [] if self.keep else [name for name in names if name not in table.identifiers]
        yield from (ops.Drop(column=name, reason=REPLACED_BY_PARTS) for name in replaced)


def find_principal_axes(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the descending variances, and the axes as columns. An axis without variance is arbitrary, so it is 0."""
    variances, axes = np.linalg.eigh(covariance)
    variances, axes = variances[::-1], _orient_axes(axes[:, ::-1])
    is_positive = variances > len(variances) * np.finfo(float).eps * variances[0]
    return variances * is_positive, axes * is_positive


def _orient_axes(axes: np.ndarray) -> np.ndarray:
    """An eigenvector's sign is arbitrary, so make each column's largest entry positive."""
    return axes * np.sign(axes[np.abs(axes).round(9).argmax(axis=0), range(axes.shape[1])])


class TextFeatures(ColumnStep):
    """A selector takes only the columns that contain free text."""

    name = "text"
    accepts = frozenset[Type]({"text"})
    adds_columns = True

    columns: Selection = "all"
    method: TextMethod = "tfidf"
    dimensions: int = Field(64, ge=1, le=512)
    max_terms: int = Field(8_000, ge=1, le=50_000)
    keep: bool = False

    def _build_request(self, column: Column, table: Table) -> Sample | None:
        if not self.get_named_columns():
            sketch = table.find_answer(Cardinality(column.name))
            if not sketch or not is_free_text(column.name, sketch):
                return None
        return Sample(_TEXT_SAMPLE_ROWS, (), (column.name,), table.row_count, _MAX_TEXT_LENGTH)

    def needs_for(self, column: Column, table: Table) -> Iterator[Request[Any]]:
        yield from [] if self.get_named_columns() else [Cardinality(column.name)]
        yield from filter(None, [self._build_request(column, table)])

    def fit_column(self, column: Column, table: Table, answers: Answers) -> Iterator[Operation]:
        if not (request := self._build_request(column, table)):
            return
        texts = answers[request].values[column.name].drop_null()
        terms, idf, vectors = self._build_vocabulary(texts)
        if len(terms):
            axes, variance_fraction = _decompose_vectors(vectors, self.dimensions)
            yield ops.ProjectText(
                column=column.name,
                method=self.method,
                terms=terms.to_pylist(),
                idf=idf.tolist(),
                axes=(axes.T.round(_WEIGHT_DECIMALS) + 0.0).tolist(),
                outputs=[table.new_name(f"{column.name}_{index}") for index in range(axes.shape[1])],
                variance_fraction=round(variance_fraction, _WEIGHT_DECIMALS),
            )
        else:
            table.notes.append(f'"{column.name}" has no term in two training rows, so text makes no feature of it.')
        if not self.keep and column.name not in table.identifiers:
            yield ops.Drop(column=column.name, reason=REPLACED_BY_PARTS if len(terms) else "no term repeats")

    def _build_vocabulary(self, texts: pa.Array) -> tuple[pa.Array, np.ndarray, Any]:
        """Return the most frequent terms that occur in two texts or more, their IDF, and the texts' vectors."""
        terms = list_terms(texts, self.method)
        counts = count_known_terms(texts, self.method, terms)
        text_counts = np.bincount(counts.indices, minlength=len(terms))
        kept = np.sort(
            np.argsort(-text_counts, kind="stable")[: min(self.max_terms, np.count_nonzero(text_counts > 1))]
        )
        idf = (np.log((1 + len(texts)) / (1 + text_counts[kept])) + 1).round(_WEIGHT_DECIMALS)
        return terms.take(kept), idf, weight_terms(counts[:, kept], idf)


def _decompose_vectors(vectors: Any, count: int) -> tuple[np.ndarray, float]:
    """Return up to `count` right singular vectors as columns, and the fraction of the squared length that they keep."""
    from sklearn.utils.extmath import randomized_svd

    _, singular_values, axes = randomized_svd(vectors, min(count, *vectors.shape), n_iter=4, random_state=0)
    is_used = singular_values > 1e-6 * singular_values[0]
    return _orient_axes(axes[is_used].T), float((singular_values**2).sum() / (vectors.data**2).sum())
