"""A learnt factor for each of a network's inputs, so that useless ones fade.

Adam moves every weight by about the learning rate, whatever its use. The weights of a useless input
therefore wander, and add noise to every unit. One factor for all of them has a far clearer gradient
than any of them has, and shrinks that noise with them.
"""

import tensorflow as tf

from common.models import dense

_PACE = 10.0  # A factor's logarithm moves this many times as fast as a weight.
_LOGARITHMS = (-4.0, 2.0)  # No input is lost for good, since it may matter later in the run.


class Gates(tf.keras.layers.Layer):
    def __init__(self) -> None:
        super().__init__(name="gates", dtype="float32")

    def build(self, shape: tf.TensorShape) -> None:
        self.levels = self.add_weight(
            "levels", [shape[-1]], initializer="zeros", constraint=_within_bounds
        )

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs * dense.spread(tf.exp(_PACE * self.levels), inputs)


def _within_bounds(levels: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(levels, *(bound / _PACE for bound in _LOGARITHMS))
