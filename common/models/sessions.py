"""Runs a graph in a session, on the calling thread.

For a small network that takes a seventh of the time of a `tf.function` call, nearly all of which is
dispatch. XLA would add half a second at the start and gain nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.framework import convert_to_constants


def start(*, rewrites: bool = True) -> Any:
    """A session of the default graph."""
    options = tf.compat.v1.ConfigProto(
        device_count={"GPU": 0}, inter_op_parallelism_threads=-1, intra_op_parallelism_threads=1
    )
    options.graph_options.rewrite_options.disable_meta_optimizer = not rewrites
    return tf.compat.v1.Session(config=options)


def function(session: Any, inputs: Sequence[tf.Tensor], **outputs: list[str]) -> Callable[..., Any]:
    """It takes an array for each input. `outputs` name tensors to `fetch`, or ops as a `target`."""
    # The public make_callable falls back to Session.run as soon as there are inputs.
    options = config_pb2.CallableOptions(feed=[each.name for each in inputs], **outputs)
    return session._make_callable_from_options(options)


def frozen(traced: Any) -> Callable[..., dict[str, np.ndarray]]:
    """A concrete function with its present weights. It takes arrays, and names its outputs."""
    constant = convert_to_constants.convert_variables_to_constants_v2(traced)
    with tf.Graph().as_default():
        tf.import_graph_def(constant.graph.as_graph_def(), name="")
        # Grappler would add up constants in another order, and lose the digits of a large origin.
        session = start(rewrites=False)
        run = function(session, constant.inputs, fetch=[each.name for each in constant.outputs])
    names = sorted(traced.structured_outputs)
    return lambda *inputs: dict(zip(names, run(*inputs), strict=True))
