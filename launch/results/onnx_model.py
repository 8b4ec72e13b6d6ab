"""The greedy policy as an ONNX model, with the SavedModel's names wherever ONNX allows them."""

from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from common.base.errors import ChorusError
from common.process import logs, runtime
from common.spaces import MASK, Spaces
from launch.results import onnx_check, serving

_OPSET = 17


def convert(module: tf.Module, described: Spaces) -> bytes:
    """From what `serving.build` returns. It refuses a model that would not act as `module` does."""
    if not module.weights:
        raise _refusal("a random policy has no network, and its draws cannot be converted")
    try:
        with logs.silenced_stderr(), runtime.paused_gc():
            model = _translate(module, described)
            # tf2onnx only logs an op that it cannot translate, and leaves it in the graph.
            left = {node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}
            content = model.SerializeToString()
            fault = (
                f"tf2onnx cannot convert {', '.join(sorted(left))}"
                if left
                else onnx_check.difference(content, module, described)
            )
    except Exception as error:
        fault = next((line for line in str(error).splitlines() if line.strip()), repr(error))
    if fault:
        raise _refusal(fault)
    return content


def _refusal(cause: str) -> ChorusError:
    return ChorusError(
        f"This policy cannot be written as ONNX: {cause.rstrip('.'):.300}. "
        "Leave out --onnx to get the SavedModel."
    )


def _translate(module: tf.Module, described: Spaces) -> onnx.ModelProto:
    traced = module.trace_for_onnx()
    signature = list(traced.structured_input_signature[0])

    def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        if described.mask_optional:  # It comes first, and its default has one row for all.
            shape = [tf.shape(inputs[1])[0], *described.mask.shape]
            inputs = (tf.broadcast_to(inputs[0], shape), *inputs[1:])
        names, outputs = [spec.name for spec in signature], traced(*inputs)
        return {serving.onnx_output(name, names): each for name, each in outputs.items()}

    function = tf.function(serve, autograph=False)
    model, _ = tf2onnx.convert.from_function(
        function, signature, _OPSET, custom_op_handlers={"BroadcastArgs": (_broadcast_args, [])}
    )
    for value in (*model.graph.input, *model.graph.output):
        optional = described.mask_optional and value.name == MASK
        value.type.tensor_type.shape.dim[0].dim_param = "batch_or_1" if optional else "batch"
    if described.mask_optional:  # An initializer with an input's name is that input's default.
        allowed = np.ones([1, *described.mask.shape], signature[0].dtype.as_numpy_dtype)
        model.graph.initializer.append(onnx.numpy_helper.from_array(allowed, MASK))
    return model


def _broadcast_args(graph: Any, node: Any, _name: str, _arguments: Any) -> None:
    """tf2onnx lacks this op, which the distributions of TF-Agents' own agents use.

    It gives the shape that two shapes broadcast to.
    """
    wide = {"to": onnx.TensorProto.INT64}
    first, second = (graph.make_node("Cast", [each], wide).output[0] for each in node.input)
    zeros = graph.make_node("ConstantOfShape", [first]).output[0]
    shape = graph.make_node("Shape", graph.make_node("Expand", [zeros, second]).output)
    node.type = "Cast"
    node.set_attr("to", graph.get_dtype(node.output[0]))
    graph.replace_inputs(node, shape.output)
