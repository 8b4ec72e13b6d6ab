"""Running means and deviations, kept in variables so that they travel with the weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from common.models import dense

_SMALLEST_VARIANCE = 1e-8
_LARGEST_COUNT = 2.0**24  # Beyond this float32 cannot count, and older data starts to fade.
# A wild value is this many times further from the middle than is usual among the rows, or than
# the running deviation.
_WILD_AMONG_ROWS, _WILD_DEVIATIONS = 100.0, 1e4
_WILD_SHARE, _WILD_ROWS = 0.02, 8  # One step is sampled several times while replay is small.


class Moments:
    """Not a `tf.Module`: networks share it, and must not count its variables as their own."""

    def __init__(
        self, shape: Sequence[int], name: str, memory: float = _LARGEST_COUNT, variance: float = 1.0
    ) -> None:
        """The `variance` stands until the first update."""
        self._memory = memory
        self.count = tf.Variable(0.0, trainable=False, name=f"{name}/count")
        self.mean = tf.Variable(tf.zeros(shape), trainable=False, name=f"{name}/mean")
        self.variance = tf.Variable(tf.fill(shape, variance), False, name=f"{name}/variance")
        self.variables: tuple = (self.count, self.mean, self.variance)

    def update(self, values: tf.Tensor) -> None:
        """Takes in `[batch, ...]` values, by Chan's rule for merging two sets."""
        values, rows = tf.cast(values, tf.float32), values.shape[0]
        # Around one of them, so that a constant has no variance at all.
        offsets = values - values[0]
        mean = _sums(offsets) / rows
        variance = _sums(tf.square((offsets - mean) * rows**-0.5))
        count = self.count + rows
        share, shift = rows / count, values[0] + mean - self.mean
        self.variance.assign((1 - share) * (self.variance + share * shift**2) + share * variance)
        self.mean.assign(self.mean + share * shift)
        self.count.assign(tf.minimum(count, self._memory))

    def update_without_wild(self, values: tf.Tensor) -> None:
        """One wild value would otherwise flatten its element for the rest of the run.

        Values that equal the middle one say nothing of the scale, so a signal that is nearly
        always zero is not wild in any unit.
        """
        values, rows = tf.cast(values, tf.float32), values.shape[0]
        centre = middle(values)
        distance = tf.abs(values - centre)
        moved = distance > 0
        logs = _sums(tf.math.log(tf.where(moved, distance, 1.0)))
        usual = tf.exp(logs / tf.maximum(_sums(tf.cast(moved, tf.float32)), 1.0))
        known = (self.count > 0) & (self.variance > 0)
        running = tf.where(known, _WILD_DEVIATIONS * tf.sqrt(self.variance), np.inf)
        far = distance > tf.minimum(_WILD_AMONG_ROWS * usual, running)
        most = min(_WILD_SHARE * rows + _WILD_ROWS, rows / 4)
        few = _sums(tf.cast(far, tf.float32)) <= most
        self.update(tf.where(far & few, centre, values))

    def deviation(self) -> tf.Tensor:
        return tf.sqrt(self.variance + _SMALLEST_VARIANCE)

    def standardize(self, values: tf.Tensor) -> tf.Tensor:
        return (values - self.mean) / self.deviation()


class AtAnyScale(Moments):
    """For values that may be tiny: only what float32 cannot resolve counts as no deviation."""

    def deviation(self) -> tf.Tensor:
        return tf.sqrt(self.variance + (1e-6 * self.mean) ** 2 + 1e-30)


def _sums(values: tf.Tensor) -> tf.Tensor:
    """Over the first axis."""
    return tf.reshape(
        dense.column_sums(tf.reshape(values, [values.shape[0], -1])), values.shape[1:]
    )


def middle(values: tf.Tensor) -> tf.Tensor:
    """Tukey's median of three medians, over nine of the rows. Sorting them all would be slow."""

    def median(a: Any, b: Any, c: Any) -> tf.Tensor:
        return tf.maximum(tf.minimum(a, b), tf.minimum(tf.maximum(a, b), c))

    nine = tf.gather(values, np.linspace(0, values.shape[0] - 1, 9).astype(np.int32))
    return median(*tf.unstack(median(*tf.split(nine, 3))))
