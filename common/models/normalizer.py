"""Running means and deviations, kept in variables so that they travel with the weights."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from common import spaces
from common.models import images
from common.spaces import Box, Spaces

_CLIP = 10.0
_SMALLEST_VARIANCE = 1e-8
_LARGEST_RATIO = 100.0  # Of a value that the figures take in, to those of its element in a call.
_LARGEST_COUNT = 2.0**24  # Beyond this float32 cannot count, and older data starts to fade.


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
        self.variables = (self.count, self.mean, self.variance)

    def update(self, values: tf.Tensor) -> None:
        """Takes in `[batch, ...]` values, by Chan's rule for merging two sets."""
        mean, variance = tf.nn.moments(tf.cast(values, tf.float32), [0])
        count = self.count + values.shape[0]
        share, shift = values.shape[0] / count, mean - self.mean
        self.variance.assign((1 - share) * (self.variance + share * shift**2) + share * variance)
        self.mean.assign(self.mean + share * shift)
        self.count.assign(tf.minimum(count, self._memory))

    def deviation(self) -> tf.Tensor:
        return tf.sqrt(self.variance + _SMALLEST_VARIANCE)

    def standardize(self, values: tf.Tensor) -> tf.Tensor:
        return (values - self.mean) / self.deviation()


class AtAnyScale(Moments):
    """For values that may be tiny: only what float32 cannot resolve counts as no deviation."""

    def deviation(self) -> tf.Tensor:
        return tf.sqrt(self.variance + (1e-6 * self.mean) ** 2 + 1e-30)


class Normalizer:
    """Turns each Box of an observation into floats of about unit size."""

    def __init__(self, described: Spaces, *, running: bool) -> None:
        self._space = described.observation
        self._leaves = [leaf for _, leaf in spaces.leaves(self._space)]
        self._moments = {
            index: (AtAnyScale if leaf.unscaled else Moments)(_shape(leaf), f"normalizer_{index}")
            for index, (path, leaf) in enumerate(spaces.leaves(self._space))
            if running and isinstance(leaf, Box) and path != (spaces.MASK,)
            if leaf.unscaled or not leaf.image_axes
        }
        self.variables = tuple(v for each in self._moments.values() for v in each.variables)

    def __call__(self, observation: Any) -> Any:
        values = tf.nest.flatten(observation)
        for index, leaf in enumerate(self._leaves):
            if isinstance(leaf, Box):
                value = tf.cast(values[index], tf.float32)
                if index in self._moments:
                    value = tf.clip_by_value(self._moments[index].standardize(value), -_CLIP, _CLIP)
                elif leaf.peak != 1:
                    value /= leaf.peak
                values[index] = value
        return spaces.pack(self._space, values)

    def spec(self, raw: Any) -> Any:
        """Of what a call returns."""
        each = zip(tf.nest.flatten(raw), self._leaves, strict=True)
        floats = [
            tf.TensorSpec(s.shape, name=s.name) if isinstance(leaf, Box) else s for s, leaf in each
        ]
        return spaces.pack(self._space, floats)

    def update(self, observation: Any) -> None:
        """`observation`'s leaves may have any outer axes."""
        values = tf.nest.flatten(observation)
        for index, moments in self._moments.items():
            leaf: Any = self._leaves[index]
            rows = tf.reshape(tf.cast(values[index], tf.float32), [-1, *leaf.shape])
            if leaf.image_axes:
                rows = tf.reshape(images.channels_last(leaf, rows), [-1, *_shape(leaf)])
            moments.update(_without_outliers(rows))


def _shape(leaf: Box) -> list[int]:
    """Of the figures: an image has them for each channel."""
    return [1 if axis in (leaf.image_axes or ()) else size for axis, size in enumerate(leaf.shape)]


def _without_outliers(rows: tf.Tensor) -> tf.Tensor:
    """One wild value would otherwise flatten its element for the rest of the run."""
    usual = tf.exp(tf.reduce_mean(tf.math.log(tf.maximum(tf.abs(rows), 1.0)), 0))
    return tf.maximum(tf.minimum(rows, _LARGEST_RATIO * usual), -_LARGEST_RATIO * usual)
