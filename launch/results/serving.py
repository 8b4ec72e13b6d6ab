"""The greedy policy as a plain TensorFlow function, in the environment's own terms."""

import contextlib
from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf

from common import spaces
from common.config.experiment import Experiment
from common.models import specs
from common.models.policies import Behaviour, Situation
from common.process import runtime
from common.spaces import Box, Leaf, Spaces
from common.wire.weights import Weights

STATE, DEFAULT, MASKED, UNMASKED = "state", "serving_default", "masked", "unmasked"
SEED = "seed"


def onnx_output(name: str, inputs: Collection[str]) -> str:
    """In an ONNX graph a name stands for one value, so an output cannot share one with an input."""
    return f"next_{name}" if name in inputs else name


def input_specs(described: Spaces, state_size: int = 0) -> dict[str, tf.TensorSpec]:
    def dtype(leaf: Leaf) -> Any:
        return leaf.stored_dtype if isinstance(leaf, Box) and leaf.loose else leaf.dtype

    named = zip(
        specs.observation_names(described), spaces.leaves(described.observation), strict=True
    )
    state = {STATE: tf.TensorSpec((None, state_size), name=STATE)} if state_size else {}
    return {
        name: tf.TensorSpec((None, *leaf.shape), dtype(leaf), name)
        for name, (path, leaf) in named
        if path not in described.critic_paths
    } | state


def build(experiment: Experiment, weights: Weights, *, sampling: bool = False) -> tf.Module:
    """A module whose `serve` takes `input_specs` by name, and returns the action's leaves.

    If its `state_size` is not 0, it also takes and returns `state`. If the mask is optional, its
    `serve_unmasked` takes the other inputs, and allows every action. With `sampling` it explores,
    with fresh noise at each step, and takes a `seed` last.
    """
    described, policies = experiment.spaces, experiment.make_policies()
    weights.assign_to(policies.variables)
    leaves = [leaf for _, leaf in described.policy_leaves]
    way = Behaviour.of(policies.collect if sampling else policies.greedy)
    signature = list(input_specs(described, way.state_size).values())
    if sampling:
        signature.append(tf.TensorSpec((2,), tf.int32, SEED))

    def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        stored, rows = map(_as_stored, leaves, inputs), tf.shape(inputs[0])[0]
        observation = spaces.pack(
            described.observation,
            (
                tf.zeros([rows, *leaf.shape], leaf.stored_dtype)
                if path in described.critic_paths
                else next(stored)
                for path, leaf in spaces.leaves(described.observation)
            ),
        )
        # Only a policy without weights is random when it is greedy.
        seed = tf.zeros(2) if policies.variables else tf.random.uniform([2], 0, 2**24)
        seed = inputs[-1] if sampling else tf.cast(seed, tf.int32)
        decision = way(Situation(observation, seed, inputs[len(leaves)] if way.state_size else ()))
        state = {STATE: decision.state} if way.state_size else {}
        named, values = (
            specs.named_actions(described),
            specs.action_leaves(described, decision.action),
        )
        each = zip(named.items(), values, strict=True)
        return {name: _for_environment(leaf, value) for (name, (_, leaf)), value in each} | state

    def serve_unmasked(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        shape = [tf.shape(inputs[0])[0], *described.mask.shape]
        return serve(tf.ones(shape, signature[0].dtype), *inputs)  # The mask comes first.

    def traced(function: Any, inputs: list[tf.TensorSpec]) -> Any:
        plain = tf.function(tf.autograph.experimental.do_not_convert(function), autograph=False)
        with runtime.paused_gc():
            return plain.get_concrete_function(*inputs)

    module = tf.Module()
    module.weights, module.state_size = list(policies.variables), way.state_size
    with policies.normalizer.without_float64() if policies.normalizer else contextlib.nullcontext():
        module.serve = traced(serve, signature)
        if described.mask_optional:
            module.serve_unmasked = traced(serve_unmasked, signature[1:])
    module.trace_for_onnx = lambda: traced(serve, signature)  # It has float64, but no bitcast.
    return module


def signatures(module: tf.Module, described: Spaces) -> dict[str, Any]:
    """The default obeys any mask, since it is the only one that TFLite gets."""
    if not described.mask_optional:
        return {DEFAULT: module.serve}
    return {DEFAULT: module.serve, MASKED: module.serve, UNMASKED: module.serve_unmasked}


def _as_stored(leaf: Leaf, value: tf.Tensor) -> tf.Tensor:
    value = tf.cast(value, leaf.stored_dtype)
    return value if isinstance(leaf, Box) else value - np.reshape(leaf.starts, leaf.shape)


def _for_environment(space: Leaf, action: tf.Tensor) -> tf.Tensor:
    """As `actions.for_environment` does it in NumPy."""
    if not isinstance(space, Box):
        return tf.cast(
            tf.cast(action, tf.int64) + np.reshape(space.starts, space.shape), space.dtype
        )
    low, high = (np.reshape(side, space.shape) for side in (space.low, space.high))
    if np.dtype(space.dtype).kind != "f":
        action = tf.round(action)
    # The nearest float32 bounds within the real ones, since TFLite cannot clip a float64.
    low32, high32 = space.bounds()
    low32 = np.where(low32 < low, np.nextafter(low32, np.float32(np.inf)), low32)
    high32 = np.where(high32 > high, np.nextafter(high32, np.float32(-np.inf)), high32)
    if (low32 > high32).any():  # No float32 lies between them.
        return tf.cast(tf.clip_by_value(tf.cast(action, tf.float64), low, high), space.dtype)
    return tf.cast(tf.maximum(tf.minimum(action, high32), low32), space.dtype)
