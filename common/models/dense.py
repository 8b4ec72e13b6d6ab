"""A dense layer whose arithmetic suits XLA on a CPU. Its weights and results are Keras's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

_NARROWEST = 4
# It makes the usual first weights those of He et al. (2015). Without it each layer passes on a
# sixth of its input's variance, and a faint signal is lost.
HE_GAIN = 6**0.5


class Dense(tf.keras.layers.Dense):
    """XLA's CPU back end gives two things slow scalar loops, and this layer avoids both.

    One is a product with a side below 4, such as a critic's last layer: zeros widen that. The other
    is a sum over the batch, which is a bias's gradient: that becomes a product with ones.
    """

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if not (_under_xla() and "CPU" in self.kernel.device and inputs.shape.rank == 2):
            return super().call(inputs)
        more_in, more_out = (max(0, _NARROWEST - side) for side in self.kernel.shape)
        wide = tf.matmul(_widen(inputs, 0, more_in), _widen(self.kernel, more_in, more_out))
        outputs = _add_bias(wide, _widen(self.bias, more_out))
        return self.activation(outputs[:, : self.units] if more_out else outputs)


def he(initializers: dict[str, Any]) -> dict[str, Any]:
    usual = initializers["kernel_initializer"]
    return {
        "kernel_initializer": lambda shape, dtype=None: usual(shape) * np.float32(HE_GAIN),
        "bias_initializer": "zeros",
    }


def product(rows: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    more_in, more_out = (max(0, _NARROWEST - side) for side in kernel.shape)
    if not (_under_xla() and (more_in or more_out)):
        return tf.matmul(rows, kernel)
    return tf.matmul(_widen(rows, 0, more_in), _widen(kernel, more_in, more_out))[
        :, : kernel.shape[1]
    ]


def column_sums(rows: tf.Tensor) -> tf.Tensor:
    """With a single row of ones, XLA would turn the product back into a scalar loop."""
    if tf.executing_eagerly():
        return tf.reduce_sum(rows, 0)
    ones = tf.ones([_NARROWEST, rows.shape[0] or tf.shape(rows)[0]], rows.dtype)
    return tf.matmul(ones, rows)[0]


def _under_xla() -> bool:
    return tf.__internal__.get_enclosing_xla_context() is not None


def _widen(values: tf.Tensor, *more: int) -> tf.Tensor:
    return tf.pad(values, [[0, n] for n in more]) if any(more) else tf.convert_to_tensor(values)


@tf.custom_gradient
def _add_bias(rows: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    return rows + bias, lambda upstream: (upstream, column_sums(upstream))
