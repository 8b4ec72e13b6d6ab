"""How many steps in replay pay a reward of each size, judged from the batches that are sampled."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

_BINS, _GROWTH = 128, 2**0.5  # From one to the next.
_SAMPLES_A_STEP = 16.0  # The counts follow this many samples of each step in replay.
_RECURRING = 1.5  # Steps. The count of a single one comes out near 1.


def shared_variable(name: str, value: np.ndarray | float = 0.0) -> tf.Variable:
    """Every device gives it the same value, from the whole batch."""
    first = tf.VariableAggregation.ONLY_FIRST_REPLICA
    return tf.Variable(np.float32(value), False, name=f"reward_scale/{name}", aggregation=first)


class Sizes(NamedTuple):
    """Each is rounded up to its bin's edge, and is 0 if there is no such reward."""

    median: tf.Tensor  # Of those that are not 0.
    gain: tf.Tensor  # The largest that is reached at more than one step.
    penalty: tf.Tensor  # The same, for negative rewards.


class RewardSizes:
    def __init__(self) -> None:
        self._anchor = shared_variable("anchor")  # The bins lie around it, so no unit is special.
        self._samples = shared_variable("samples")
        self._counts = shared_variable("counts", np.zeros((2, _BINS)))  # Of gains and penalties.
        self.variables = [self._anchor, self._samples, self._counts]

    def __call__(
        self, reward: tf.Tensor, weight: tf.Tensor, steps: tf.Tensor, n: tf.Tensor
    ) -> Sizes:
        """Takes in `[batch]` sums of `n` rewards, sampled from a replay of so many `steps`."""
        weight = tf.math.divide_no_nan(weight, tf.reduce_sum(weight))
        paid = weight * tf.cast(tf.not_equal(reward, 0), tf.float32)
        logs = tf.math.log(tf.where(paid > 0, tf.abs(reward), 1.0))
        usual = tf.exp(tf.math.divide_no_nan(tf.reduce_sum(paid * logs), tf.reduce_sum(paid)))
        anchor = tf.where(self._anchor > 0, self._anchor, usual * tf.sign(tf.reduce_sum(paid)))
        place = (logs - tf.math.log(tf.maximum(anchor, 1e-37))) / np.log(_GROWTH)
        bins = tf.cast(tf.clip_by_value(tf.round(place) + _BINS // 2, 0, _BINS - 1), tf.int32)
        bins += _BINS * tf.cast(reward < 0, tf.int32)
        seen = tf.reshape(tf.math.unsorted_segment_sum(paid, bins, 2 * _BINS), [2, _BINS])

        batch = reward.shape[0]
        samples = tf.minimum(self._samples + batch, tf.maximum(_SAMPLES_A_STEP * steps, batch))
        counts = self._counts + (seen * steps / n - self._counts) * batch / samples
        for variable, value in zip(self.variables, (anchor, samples, counts), strict=True):
            variable.assign(value)

        at_least = counts @ np.tril(np.ones((_BINS, _BINS), np.float32))
        either = tf.reduce_sum(at_least, 0)
        reached = tf.concat([[either > either[0] / 2], at_least > _RECURRING], 0)
        edges = _GROWTH ** (np.arange(_BINS, dtype=np.float32) - _BINS // 2 + 0.5) * anchor
        edges = tf.concat([edges[:-1], [tf.maximum(edges[-1], 1e21)]], 0)  # The last holds any.
        return Sizes(*tf.unstack(tf.reduce_max(tf.where(reached, edges, 0.0), 1)))
