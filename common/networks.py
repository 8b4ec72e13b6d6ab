"""The building blocks of the algorithms' networks."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents import networks

from common.spaces import Discrete, Space


@contextlib.contextmanager
def precision(*, mixed: bool) -> Iterator[None]:
    """Layers made inside compute in bfloat16 if `mixed`. Their weights stay float32.

    bfloat16 has float32's range, so it needs none of the loss scaling that the agents lack.
    """
    tf.keras.mixed_precision.set_global_policy("mixed_bfloat16" if mixed else "float32")
    try:
        yield
    finally:
        tf.keras.mixed_precision.set_global_policy("float32")


def encode(space: Space, value: tf.Tensor) -> tf.Tensor:
    """`[batch, ...]` values as `[batch, features]` floats. Actions are scaled to [-1, 1]."""
    if isinstance(space, Discrete):
        return tf.one_hot(value, space.n)
    value = tf.cast(value, tf.float32)
    if space.low:
        low, high = space.bounds()
        value = (value - (high + low) / 2) / np.where(high > low, (high - low) / 2, np.float32(1))
    elif space.dtype == "uint8":
        value = value / 255
    return tf.reshape(value, [-1, space.size])


class Mlp(networks.Network):
    """`head(layers(features(input)))`, with ReLU between the dense layers."""

    def __init__(
        self,
        input_spec: Any,
        features: Callable[[Any], tf.Tensor],
        sizes: Sequence[int],
        head: Callable[[tf.Tensor], Any],
        seed: int,
        name: str,
    ) -> None:
        super().__init__(input_tensor_spec=input_spec, name=name)
        self._features, self._head = features, head
        random = np.random.default_rng(seed)

        def initial_kernel(shape: Sequence[int], dtype: Any = None) -> np.ndarray:
            # Scaled by fan-in alone, so that a narrow last layer starts with small outputs.
            return (random.uniform(-1, 1, tuple(shape)) / np.sqrt(shape[0])).astype(np.float32)

        def initial_bias(shape: Sequence[int], dtype: Any = None) -> np.ndarray:
            return random.uniform(-0.1, 0.1, tuple(shape)).astype(np.float32)

        self.dense = [
            tf.keras.layers.Dense(
                size,
                activation="relu" if index < len(sizes) - 1 else None,
                dtype=None if index < len(sizes) - 1 else "float32",  # Whatever the precision.
                kernel_initializer=initial_kernel,
                bias_initializer=initial_bias,
                name=f"dense_{index}",
            )
            for index, size in enumerate(sizes)
        ]
        self.create_variables()

    def call(self, inputs: Any, step_type: Any = None, network_state: Any = ()) -> tuple[Any, Any]:
        hidden = self._features(inputs)
        for layer in self.dense:
            hidden = layer(hidden)
        return self._head(hidden), network_state
