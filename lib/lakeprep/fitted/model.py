"""The public `Fitted` transformer."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from lakeprep.columns import ARITHMETIC, NUMERIC, Value
from lakeprep.engine.sql import quote_name
from lakeprep.engine.types import DataFrame
from lakeprep.errors import DataError, RecipeError, format_list, require_extra
from lakeprep.fitted.backends import in_memory
from lakeprep.fitted.backends.spark_sql import build_query, select_outputs
from lakeprep.fitted.backends.sql_export import build_select
from lakeprep.fitted.cross_fitting import compute_out_of_fold
from lakeprep.fitted.nested_values import convert_nested_values
from lakeprep.fitted.operations.base import Operation
from lakeprep.fitted.operations.categorical import Lookup
from lakeprep.fitted.operations.missing import FillFrom
from lakeprep.fitted.operations.numeric import find_inverse_scaling
from lakeprep.fitted.state import State

if TYPE_CHECKING:
    import pandas as pd
    from onnx import ModelProto


class Fitted:
    """Transforms new rows exactly as the run did. It is also a scikit-learn transformer."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._feature_state = state.select_outputs([output for output in state.outputs if output.role == "feature"])

    @property
    def run_id(self) -> str:
        return self.state.run_id

    @property
    def features(self) -> list[str]:
        """The feature columns, in order."""
        return [output.name for output in self._feature_state.outputs]

    @property
    def inputs(self) -> list[str]:
        """The columns that `transform` needs."""
        return list(self._feature_state.inputs)

    @property
    def target(self) -> str | None:
        return next((output.name for output in self.state.outputs if output.role == "target"), None)

    @property
    def labels(self) -> list[Value] | None:
        """The target's original values in the order of their codes, if it was encoded."""
        return next((x.levels for x in self._get_target_operations() if isinstance(x, Lookup)), None)

    def transform(self, rows: Any, keep: bool | None = None) -> Any:
        """Transform a dict or a Spark, pandas, Polars or Arrow table, and return the same type.

        `keep` adds the key and target columns that `rows` has. It defaults to True for Spark, whose rows are
        unordered, and otherwise to False, so that the result can be passed directly to a model.
        """
        if isinstance(rows, Mapping):
            return in_memory.transform_record(self.select_state(rows, bool(keep)), rows)
        if _is_in_memory(rows):
            return self._transform_in_memory(rows, bool(keep), in_memory.transform_table)
        if hasattr(type(rows), "sparkSession"):
            state = self.select_state(rows.columns, keep is not False)
            query = build_query(rows, state.inputs, state.operations)
            return query.apply_to(rows).selectExpr(*select_outputs(query, state.outputs))
        raise TypeError(f"transform takes a dict or a pandas, Polars, Arrow or Spark table, not {type(rows).__name__}.")

    def _transform_in_memory(
        self, rows: Any, keep: bool, transform_table: Callable[[State, pa.Table], pa.Table]
    ) -> Any:
        if isinstance(rows, pa.Table | pa.RecordBatch):
            table = transform_table(self.select_state(rows.schema.names, keep), pa.table(rows))
            if isinstance(rows, pa.Table):
                return table
            return pa.RecordBatch.from_arrays([column.combine_chunks() for column in table.columns], table.column_names)
        state = self.select_state(rows.columns, keep)
        if _is_polars(rows):
            import polars

            return polars.from_arrow(transform_table(state, rows[list(state.inputs)].to_arrow()), rechunk=False)
        table = pa.table({name: _convert_series(rows[name], state, name) for name in state.inputs})
        dataframe = transform_table(state, table).to_pandas()
        dataframe.index = rows.index
        return dataframe

    def select_state(self, column_names: Any, keep: bool) -> State:
        """Return the state of the features and, if `keep` is true, of the other outputs in `column_names`."""
        if missing_names := [name for name in self._feature_state.inputs if name not in column_names]:
            raise DataError(f"Missing input columns: {format_list(missing_names)}. Add them; their values may be null.")
        if not keep:
            return self._feature_state
        outputs = [x for x in self.state.outputs if x.role == "feature" or x.column in column_names]
        return self.state.select_outputs(outputs)

    def decode_target(self, predictions: Any) -> np.ndarray:
        """Return `predictions` in the target's original labels or units. Bin indices stay as they are."""
        values, labels = np.asarray(predictions), self.labels
        scale, center = find_inverse_scaling(self._get_target_operations())
        values = values if (scale, center) == (1, 0) else values * scale + center
        if labels is None:
            return values
        if not np.isin(values, range(len(labels))).all():
            raise DataError(f"Predictions must be codes from 0 to {len(labels) - 1}.")
        return np.array(labels)[values.astype(int)]

    def with_vector(self, prepared: DataFrame, column: str = "features") -> DataFrame:
        """Return `prepared` with a Spark ML feature vector in `column`. Missing values become NaN."""
        from pyspark.ml.functions import array_to_vector
        from pyspark.sql import functions as F

        if names := [x.name for x in self._feature_state.outputs if x.type not in ARITHMETIC]:
            raise RecipeError(f"with_vector requires numeric features. Encode or drop {format_list(names)}.")
        values = ", ".join(f"coalesce(double({quote_name(name)}), double('nan'))" for name in self.features)
        return prepared.withColumn(column, array_to_vector(F.expr(f"array({values})")))

    def describe(self) -> pd.DataFrame:
        """Return the fitted parameters, one per row."""
        import pandas as pd

        operations = self.state.operations
        filled_columns = {x.helper: x.column for x in operations if isinstance(x, FillFrom)}

        def get_column_label(operation: Operation) -> str:
            written = operation.writes or getattr(operation, "columns", [])
            label = getattr(operation, "column", None) or ", ".join(written)
            return filled_columns.get(written[0], label) if written else label

        rows: list[tuple[str, str, str, str, Any]] = [
            (operation.step, get_column_label(operation), operation.op, name, value)
            for operation in operations
            for name, value in operation.get_parameters().items()
        ]
        rows += [("output", x.column, "rename", "name", x.name) for x in self.state.outputs if x.name != x.column]
        return pd.DataFrame(rows, columns=["step", "column", "operation", "name", "value"])

    def to_json(self) -> str:
        return self.state.model_dump_json(exclude_none=True)

    def to_onnx(self, model: ModelProto | None = None) -> ModelProto:
        """Return an ONNX model with one input for each of `inputs`, and the output `features`.

        `model` is an ONNX model of the features. The result then includes it, and has its outputs.
        """
        require_extra("onnx")
        from lakeprep.fitted.backends.onnx_export import append_model, build_model

        preparation = build_model(self._feature_state)
        return preparation if model is None else append_model(preparation, model)

    def to_sql(self, table: str, keep: bool = True) -> str:
        """Return one Spark SQL SELECT of the features of `table`. `keep` adds its key and group columns."""
        outputs = [x for x in self.state.outputs if x.role == "feature" or (keep and x.is_identifier)]
        return build_select(self.state.select_outputs(outputs), table)

    def _get_target_operations(self) -> list[Operation]:
        return list(self.state.select_outputs([x for x in self.state.outputs if x.role == "target"]).operations)

    def __repr__(self) -> str:
        return f"Fitted(run_id={self.run_id!r}, features={len(self.features)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_json, (self.to_json(),)

    # scikit-learn's transformer protocol. The values come from the run, so fitting changes nothing.

    def fit(self, X: Any = None, y: Any = None) -> Fitted:
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Like `transform`, but `target_encode` computes out-of-fold values from the labels `y`."""
        encoder = next((x for x in self._feature_state.operations if x.uses_target), None)
        if not encoder:
            return self.transform(X)
        if y is None or not _is_in_memory(X):
            raise RecipeError(
                f"fit_transform needs a pandas, Polars or Arrow X and its labels y, so that {encoder.step} can encode "
                "each row out of fold. For rows that are not training rows, call transform."
            )
        compute = partial(compute_out_of_fold, self.state, y)
        return self._transform_in_memory(X, False, partial(in_memory.transform_slice, compute=compute))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.features, dtype=object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def set_output(self, *, transform: str | None = None) -> Fitted:
        return self

    def __sklearn_clone__(self) -> Fitted:
        return Fitted(self.state)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        input_tags = InputTags(allow_nan=True, string=True, categorical=True)
        return Tags(None, TargetTags(required=False), TransformerTags(), requires_fit=False, input_tags=input_tags)


def from_json(text: str | bytes) -> Fitted:
    return Fitted(State.from_json(text))


def _is_in_memory(rows: Any) -> bool:
    # Inspect the type: a Spark Connect DataFrame returns a column for any attribute name.
    is_pandas = hasattr(type(rows), "iloc") and hasattr(type(rows), "columns")
    return is_pandas or _is_polars(rows) or isinstance(rows, pa.Table | pa.RecordBatch)


def _is_polars(rows: Any) -> bool:
    return isinstance(rows, getattr(sys.modules.get("polars"), "DataFrame", ()))


def _convert_series(series: pd.Series, state: State, name: str) -> pa.Array:
    expected_type = state.inputs[name].type
    if expected_type == "other" and any(name in operation.reads for operation in state.operations):
        return convert_nested_values(name, series)
    if expected_type in NUMERIC and series.dtype == np.float64:
        return pa.array(series.to_numpy())  # zero-copy: NaN already means missing
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException:  # numbers mixed with null tokens such as "?"
        return pa.array(series.astype(str).where(series.notna()), from_pandas=True)
