"""Dense layers, with arithmetic that suits XLA on a CPU."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

_NARROWEST = 4
# It makes the usual first weights those of He et al. (2015). Without it each layer passes on a
# sixth of its input's variance, and a faint signal is lost.
HE_GAIN = 6**0.5


class Dense(tf.keras.layers.Dense):
    """XLA's CPU back end gives two things slow scalar loops, and this layer avoids both.

    One is a product with a side up to 4, such as a critic's last layer, which `product` handles.
    The other is a sum over the batch, which is a bias's gradient: that becomes a product with ones.
    """

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if not (under_xla() and "CPU" in self.kernel.device and inputs.shape.rank == 2):
            return super().call(inputs)
        bias = tf.convert_to_tensor(self.bias)
        return self.activation(_add_bias(product(inputs, self.kernel), bias))


class LayerNormed(tf.keras.layers.Dense):
    """It has layer norm (Ba et al., 2016) before its bias, and no gain."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        x = tf.matmul(inputs, self.kernel)
        x -= tf.reduce_mean(x, 1, keepdims=True)
        x *= tf.math.rsqrt(tf.reduce_mean(x * x, 1, keepdims=True) + 1e-6)
        return self.activation(x + self.bias)


class Place(NamedTuple):
    """Where a layer goes in its network, and what its first weights are drawn from."""

    size: int
    name: str
    first: bool
    last: bool
    random: np.random.Generator
    initializers: dict[str, Any]

    @property
    def options(self) -> dict[str, str]:
        """Keras's. The last layer is linear, and float32 whatever the precision."""
        return {"name": self.name} | ({"dtype": "float32"} if self.last else {"activation": "relu"})


Layers = Callable[[Place], tf.keras.layers.Layer]  # An algorithm's kind of layer.


def plain(place: Place) -> tf.keras.layers.Layer:
    return Dense(place.size, **place.options, **place.initializers)


def layer_normed(place: Place) -> tf.keras.layers.Layer:
    if place.last:
        return plain(place)
    return LayerNormed(place.size, **place.options, **initializers(place.random))


def side_by_side(members: int) -> Layers:
    """Separate layers for each member, on shared features. They give `[batch, members, outputs]`.

    Biases start at 0, so that members differ by observation.
    """

    def layer(place: Place) -> tf.keras.layers.Layer:
        def kernel(shape: Sequence[int], dtype: Any = None) -> np.ndarray:
            fan_in = shape[0 if place.first else 1]
            return place.random.normal(0, fan_in**-0.5, tuple(shape)).astype(np.float32)

        return tf.keras.layers.EinsumDense(
            "bi,imo->bmo" if place.first else "bmi,mio->bmo",
            (members, place.size),
            bias_axes="mo",
            kernel_initializer=kernel,
            **place.options,
        )

    return layer


def initializers(random: np.random.Generator) -> dict[str, Any]:
    """A Keras layer's arguments for initial weights that follow `random`."""

    def kernel(shape: Sequence[int], dtype: Any = None) -> np.ndarray:
        # Scaled by fan-in alone, so that a narrow last layer starts with small outputs.
        values = random.uniform(-1, 1, tuple(shape)) / np.sqrt(math.prod(shape[:-1]))
        return values.astype(np.float32)

    def bias(shape: Sequence[int], dtype: Any = None) -> np.ndarray:
        return random.uniform(-0.1, 0.1, tuple(shape)).astype(np.float32)

    return {"kernel_initializer": kernel, "bias_initializer": bias}


def he(seeded: dict[str, Any]) -> dict[str, Any]:
    usual = seeded["kernel_initializer"]
    return {
        "kernel_initializer": lambda shape, dtype=None: usual(shape) * np.float32(HE_GAIN),
        "bias_initializer": "zeros",
    }


def product(rows: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    if under_xla() and min(kernel.shape) <= _NARROWEST:
        return _narrow_product(rows, tf.convert_to_tensor(kernel))
    return tf.matmul(rows, kernel)


@tf.custom_gradient
def _narrow_product(rows: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        by_kernel = tf.matmul(_widened(rows), _widened(upstream), transpose_a=True)
        inputs, outputs = kernel.shape
        return _times(upstream, tf.transpose(kernel)), by_kernel[:inputs, :outputs]

    return _times(rows, kernel), gradients


def _times(rows: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A short sum is written out, and XLA joins it to the next op. Few outputs get more zeros."""
    inputs, outputs = kernel.shape
    if inputs > _NARROWEST:
        return tf.matmul(rows, _widened(kernel))[:, :outputs]
    return tf.add_n([rows[:, each, None] * kernel[each] for each in range(inputs)])


def column_sums(rows: tf.Tensor) -> tf.Tensor:
    """With a single row of ones, XLA would turn the product back into a scalar loop."""
    if tf.executing_eagerly():
        return tf.reduce_sum(rows, 0)
    ones = tf.ones([_NARROWEST, rows.shape[0] or tf.shape(rows)[0]], rows.dtype)
    return tf.matmul(ones, _widened(rows))[0, : rows.shape[1]]


def spread(row: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """A row for each of `like`'s. Its gradient is `column_sums`."""
    if like.shape[0] is None:  # An exported policy, which needs no gradient.
        return tf.convert_to_tensor(row)

    @tf.custom_gradient
    def repeated(row: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        return tf.broadcast_to(row, like.shape), column_sums

    return repeated(tf.convert_to_tensor(row))


def under_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def _widened(rows: tf.Tensor) -> tf.Tensor:
    return tf.pad(rows, [[0, 0], [0, max(0, _NARROWEST - rows.shape[1])]])


@tf.custom_gradient
def _add_bias(rows: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    return rows + bias, lambda upstream: (upstream, column_sums(upstream))
