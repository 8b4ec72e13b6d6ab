"""The layers of the `normalized` recipes, after XQC (Palenicek et al., 2025).

Batch norm keeps each unit's output at one scale, and each unit's weights are put back to length 1
after every update. The learning rate then means the same throughout a run.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from common.models import dense

_MEMORY = 100.0  # Updates, for the running mean and variance.
_EPSILON = 1e-3


class Layer(tf.keras.layers.Layer):
    """A dense layer with batch norm and an activation, or with only a bias if it is the `last`."""

    def __init__(
        self,
        units: int,
        random: np.random.Generator,
        name: str,
        *,
        last: bool,
        tracks: bool,
        smooth: bool = False,
    ) -> None:
        """It `tracks` its batches' figures, unless it is only ever called in training mode."""
        super().__init__(name=name, autocast=False, **({"dtype": "float32"} if last else {}))
        self._units, self._random, self._last, self._tracks = units, random, last, tracks
        self._activate = _silu if smooth else tf.nn.relu

    def build(self, shape: tf.TensorShape) -> None:
        values = self._random.normal(size=(shape[-1], self._units)).astype(np.float32)
        self.kernel = self._add("kernel", values / np.linalg.norm(values, axis=0), constraint=_unit)
        zeros = np.zeros(self._units, np.float32)
        self.bias = self._add("bias", zeros)
        if not self._last:
            running = {"trainable": False, "aggregation": tf.VariableAggregation.ONLY_FIRST_REPLICA}
            self.gain = self._add("gain", zeros + 1)
            self.mean = self._add("mean", zeros, **running)
            self.variance = self._add("variance", zeros + 1, **running)

    def _add(self, name: str, value: np.ndarray, **options: Any) -> tf.Variable:
        return self.add_weight(
            name,
            value.shape,
            initializer=lambda *_, **__: value,
            experimental_autocast=False,
            **options,
        )

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        cast = (tf.cast(each, self.compute_dtype) for each in (inputs, self.kernel))
        x = tf.cast(dense.product(*cast), tf.float32)
        if self._last:
            return x + dense.spread(self.bias, x)
        mean, variance = self._figures(x) if training else (self.mean, self.variance)
        scale = self.gain * tf.math.rsqrt(variance + _EPSILON)
        return self._activate(
            x * dense.spread(scale, x) + dense.spread(self.bias - mean * scale, x)
        )

    def _figures(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Of the whole batch, over all devices."""
        moments = [_column_sums(each) / x.shape[0] for each in (x, x * x)]
        mean, square = tf.distribute.get_replica_context().all_reduce("MEAN", moments)
        variance = tf.maximum(square - mean**2, 0.0)
        for running, new in ((self.mean, mean), (self.variance, variance)) if self._tracks else ():
            running.assign_add((new - running) / _MEMORY)
        return mean, variance


def layers(*, tracks: bool, smooth: bool = False) -> dense.Layers:
    return lambda place: Layer(
        place.size, place.random, place.name, last=place.last, tracks=tracks, smooth=smooth
    )


def _silu(x: tf.Tensor) -> tf.Tensor:
    """x * sigmoid(x), in the form that XLA computes fastest."""
    return x * (0.5 + 0.5 * tf.tanh(0.5 * x))


def _unit(kernel: tf.Tensor) -> tf.Tensor:
    return kernel * tf.math.rsqrt(_column_sums(kernel * kernel) + 1e-12)


# XLA's CPU back end sums over a first axis slowly. Its gradient is `dense.spread`.
@tf.custom_gradient
def _column_sums(rows: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    return dense.column_sums(rows), lambda upstream: tf.broadcast_to(upstream, tf.shape(rows))


def together(first: Any, second: Any) -> Any:
    """Two batches as one, so that batch norm treats them alike."""
    return tf.nest.map_structure(lambda *each: tf.concat(each, 0), first, second)
