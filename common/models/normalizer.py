"""Running means and deviations, kept in variables so that they travel with the weights."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from common import spaces
from common.spaces import Box, Spaces

_CLIP = 10.0
_SMALLEST_VARIANCE = 1e-8
_LARGEST_COUNT = 2.0**24  # Beyond this float32 cannot count, and older data starts to fade.


class Moments:
    """Not a `tf.Module`: networks share it, and must not count its variables as their own."""

    def __init__(self, shape: Sequence[int], name: str, memory: float = _LARGEST_COUNT) -> None:
        self._memory = memory
        self.count = tf.Variable(0.0, trainable=False, name=f"{name}/count")
        self.mean = tf.Variable(tf.zeros(shape), trainable=False, name=f"{name}/mean")
        self.variance = tf.Variable(tf.ones(shape), trainable=False, name=f"{name}/variance")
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


class Normalizer:
    """Turns each Box of an observation into floats of about unit size."""

    def __init__(self, described: Spaces, *, running: bool) -> None:
        self._space = described.observation
        self._leaves = [leaf for _, leaf in spaces.leaves(self._space)]
        self._moments = {
            index: Moments(leaf.shape, f"normalizer_{index}")
            for index, (path, leaf) in enumerate(spaces.leaves(self._space))
            if running and isinstance(leaf, Box) and not leaf.image_axes and path != (spaces.MASK,)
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
            moments.update(tf.reshape(values[index], [-1, *self._leaves[index].shape]))
