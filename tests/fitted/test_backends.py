"""Every backend implements every operation, with equal results."""

from typing import get_args

import numpy as np
import pyarrow as pa
import pytest

from lakeprep.core.values import ColumnFormat
from lakeprep.fitted import operations as ops
from lakeprep.fitted.arithmetic import FUNCTION_NAMES
from lakeprep.fitted.backends.numpy import apply_operation
from lakeprep.fitted.backends.onnx_export.operations import translate_operation
from lakeprep.fitted.backends.spark_sql import FUNCTION_TEMPLATES, add_operation
from lakeprep.fitted.model import Fitted
from lakeprep.fitted.state import OutputColumn, State

OPERATION_CLASSES = get_args(get_args(ops.AnyOperation)[0])


@pytest.mark.parametrize("dispatcher", [apply_operation, add_operation, translate_operation])
def test_backend_has_function_for_every_operation(dispatcher):
    default_function = dispatcher.dispatch(ops.Operation)
    assert len(OPERATION_CLASSES) >= 22
    assert [cls for cls in OPERATION_CLASSES if dispatcher.dispatch(cls) is default_function] == []


def test_backends_have_every_arithmetic_function():
    assert FUNCTION_TEMPLATES.keys() == FUNCTION_NAMES
    assert all(isinstance(getattr(np, name), np.ufunc) for name in FUNCTION_NAMES)


@pytest.mark.parametrize(
    "operations",
    [
        [ops.Nullify(column="n", low=0)],
        [ops.FlagOutside(column="n", output="flag", low=0), ops.NullifyFlagged(column="n", flag="flag")],
    ],
)
def test_nullify_preserves_integers_above_2_to_the_53(spark, operations):
    values, expected = [2**60 + 1, -5, None, 3], [2**60 + 1, None, None, 3]
    outputs = [OutputColumn(name="n", column="n", type="integer", role="feature")]
    fitted = Fitted(
        State(run_id="test", inputs={"n": ColumnFormat(type="integer")}, operations=operations, outputs=outputs)
    )
    dataframe = spark.createDataFrame([(value,) for value in values], "n bigint")
    assert fitted.transform(pa.table({"n": values}))["n"].to_pylist() == expected
    assert [fitted.transform({"n": value})["n"] for value in values] == expected
    assert [row.n for row in fitted.transform(dataframe).collect()] == expected
