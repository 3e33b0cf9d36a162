"""Runs exported ONNX models."""

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa


def convert_column(column):
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return np.array(column.fill_null("").to_pylist(), object)
    if pa.types.is_temporal(column.type):
        return (column.cast(pa.timestamp("us")).to_numpy() - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    return column.cast(pa.float64(), safe=False).to_numpy()


def run_onnx(model, rows):
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {entry.name: convert_column(rows[entry.name]) for entry in session.get_inputs()})
