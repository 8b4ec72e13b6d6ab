"""Running an ONNX model beside the TensorFlow function that it was made from."""

import os
from typing import Any

import numpy as np
import tensorflow as tf

from common.models import specs
from common.spaces import MASK, Box, Items, Leaf, Spaces, Text
from launch.results import serving

_ROWS = 64
# The two runtimes round differently, which may tip the choice between two nearly equal actions.
_MOST_TIPPED = 2
_TOLERANCE = 1e-3  # Of a Box action's range, and of a state, whose size is about 1.


def difference(content: bytes, module: tf.Module, described: Spaces) -> str:
    """How the model's outputs differ from `module.serve`'s on random inputs, or an empty string."""
    inputs = random_inputs(described, module.state_size, _ROWS)
    expected = module.serve(*map(tf.constant, inputs.values()))
    names = [serving.onnx_output(name, inputs) for name in expected]
    actions = {name: leaf for name, (_, leaf) in specs.named_actions(described).items()}
    outputs = _session(content).run(names, inputs)
    for (name, tensor), actual in zip(expected.items(), outputs, strict=True):
        wanted = tensor.numpy()
        if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
            return f"its {name} would have another type or shape"
        slack = _TOLERANCE if name == serving.STATE else _slack(actions[name])
        close = np.isclose(actual.astype(float), wanted.astype(float), rtol=0, atol=slack)
        if (wrong := np.sum(~close.reshape(_ROWS, -1).all(axis=1))) > _MOST_TIPPED:
            return f"its {name} would differ from TensorFlow's for {wrong} of {_ROWS} random inputs"
    return ""


def random_inputs(described: Spaces, state_size: int, rows: int) -> dict[str, np.ndarray]:
    """A batch for `module.serve`, by name and in its order. It is the same at every call."""
    random, inputs = np.random.default_rng(0), {}
    for (name, spec), (_, leaf) in zip(
        serving.input_specs(described).items(), described.policy_leaves, strict=True
    ):
        shape = (rows, *leaf.shape)
        values: np.ndarray
        if name == MASK:
            values = random.integers(2, size=shape)
        elif not isinstance(leaf, Box):
            counts, starts = (np.reshape(each, leaf.shape) for each in (leaf.counts, leaf.starts))
            values = starts + random.integers(counts, size=shape)
        elif isinstance(leaf, Items):  # Its flags must be 0 or 1.
            values = random.integers(2, size=shape)
        elif isinstance(leaf, Text):
            values = random.integers(256, size=shape) * (random.random(shape) < 0.1)
        elif spec.dtype.is_floating:
            values = random.normal(0, leaf.peak, shape)
        else:
            values = random.uniform(0, leaf.peak, shape).round()
        inputs[name] = values.astype(spec.dtype.as_numpy_dtype)
    if state_size:
        inputs[serving.STATE] = random.uniform(-1, 1, (rows, state_size)).astype(np.float32)
    return inputs


def _slack(action: Leaf) -> Any:
    if not isinstance(action, Box):
        return 0
    low, high = action.bounds()
    return _TOLERANCE * high - _TOLERANCE * low


def _session(content: bytes) -> Any:
    # Otherwise onnxruntime reports its use to its makers over the network.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
