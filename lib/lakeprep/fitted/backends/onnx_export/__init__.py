"""Exports a fitted state as an ONNX model."""

import json

import onnx
from onnx import ModelProto, helper

from lakeprep.columns import ARITHMETIC
from lakeprep.errors import RecipeError, format_list
from lakeprep.fitted import operations as ops
from lakeprep.fitted.backends.onnx_export.graph import Graph
from lakeprep.fitted.backends.onnx_export.operations import translate_operation
from lakeprep.fitted.backends.onnx_export.values import Frame
from lakeprep.fitted.state import State

_OUTPUT_NAME = "features"
_OPSETS = {"": 21, "ai.onnx.ml": 4}
_IR_VERSION = 10


def build_model(state: State) -> ModelProto:
    """`state` has only the features as outputs."""
    if not state.outputs or _OUTPUT_NAME in state.inputs:
        raise RecipeError(
            f'ONNX export needs a feature, and no input column named "{_OUTPUT_NAME}". Rename it with compute.'
        )
    frame = Frame(Graph(), {})
    for name, column_format in state.inputs.items():
        if column_format.type == "text":
            level_lists = (
                x.levels
                for x in state.operations
                if isinstance(x, ops.Lookup | ops.Indicators | ops.Allow) and x.column == name
            )
            texts = (level for levels in level_lists for level in levels if isinstance(level, str))
            frame.values[name] = frame.read_text(name, column_format, texts)
        else:
            frame.values[name] = frame.read_number(name, column_format)
    for operation in state.operations:
        translate_operation(operation, frame)
    if names := [output.name for output in state.outputs if output.type not in ARITHMETIC]:
        raise RecipeError(f"ONNX export needs numeric features. Encode or drop {format_list(names)}.")
    inputs = {name: column_format.type == "text" for name, column_format in state.inputs.items()}
    graph = frame.graph.build_proto(inputs, _OUTPUT_NAME, [frame.get_number(x.column) for x in state.outputs])
    opsets = [helper.make_opsetid(*item) for item in _OPSETS.items()]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="lakeprep")
    features = json.dumps([output.name for output in state.outputs])
    helper.set_model_props(model, {"lakeprep.run_id": state.run_id, "lakeprep.features": features})
    return model


def append_model(preparation: ModelProto, model: ModelProto) -> ModelProto:
    """Return one model that passes the features of `preparation` to `model`, and has the outputs of `model`."""
    inputs = [x for x in model.graph.input if x.name not in {tensor.name for tensor in model.graph.initializer}]
    feature_count = preparation.graph.output[0].type.tensor_type.shape.dim[1].dim_value
    if len(inputs) != 1 or [x.dim_value for x in inputs[0].type.tensor_type.shape.dim[1:]] not in (
        [feature_count],
        [0],
    ):
        raise RecipeError(f"model must have one input, of shape [N, {feature_count}].")
    has_core_opset = any(not opset.domain for opset in model.opset_import)
    model = onnx.version_converter.convert_version(model, _OPSETS[""]) if has_core_opset else model
    names = {value.name for value in (*preparation.graph.input, *preparation.graph.output)}
    has_clash = any(output.name in names for output in model.graph.output)
    model = onnx.compose.add_prefix(model, "model/", rename_outputs=has_clash)  # returns a copy
    model.ir_version = _IR_VERSION
    for opset in model.opset_import:  # the classical models of ai.onnx.ml 1 to 3 are valid in 4
        opset.version = _OPSETS.get(opset.domain, opset.version)
    element_type, name = inputs[0].type.tensor_type.elem_type, "model/features.cast"
    preparation.graph.node.append(helper.make_node("Cast", [_OUTPUT_NAME], [name], to=element_type))
    preparation.graph.output[0].CopyFrom(helper.make_tensor_value_info(name, element_type, ["N", feature_count]))
    return onnx.compose.merge_models(preparation, model, [(name, f"model/{inputs[0].name}")], producer_name="lakeprep")
