"""The unit in which the `normalized` recipes count rewards, whatever the task's own."""

import tensorflow as tf

from common.models import categorical

_MEMORY = 500.0  # Updates.
_DEVIATIONS = 2.0
_ROOM = 0.9  # The share of the atoms' range that the largest likely return takes.


def of_all_devices(*columns: tf.Tensor) -> list[tf.Tensor]:
    """The whole batch's, from this device's `[batch]` columns."""
    rows = tf.distribute.get_replica_context().all_gather(tf.stack(columns, 1), 0)
    return tf.unstack(rows, len(columns), axis=1)  # A collective gather forgets the shape.


class RewardScale:
    """Estimates the largest return that a policy is likely to meet, from sampled rewards alone.

    A reward that ends an episode comes once. Any other may come at every step, and is taken to be
    two deviations larger than usual. No value estimate goes in, so the scale cannot feed on itself.
    """

    def __init__(self, discount: float) -> None:
        """`discount` is that of one whole transition."""
        self._horizon = 1 / max(1 - discount, 1e-3)
        first = tf.VariableAggregation.ONLY_FIRST_REPLICA
        self.variables = self._updates, self._moments, self._peaks = [
            tf.Variable(tf.zeros(shape), False, name=f"reward_scale/{name}", aggregation=first)
            for name, shape in {"updates": (), "moments": (2,), "peaks": (2,)}.items()
        ]

    def __call__(self, reward: tf.Tensor, discount: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        """Takes in `[batch]` transitions, and returns their rewards in the new unit."""
        r, discount, weight = of_all_devices(reward, discount, weight)
        r *= tf.cast(weight > 0, tf.float32)
        ends = tf.cast(tf.equal(discount, 0), tf.float32)
        ongoing, last = r * (1 - ends), r * ends
        share = tf.math.divide_no_nan(weight, tf.reduce_sum(weight))
        new = tf.stack([tf.reduce_sum(share * ongoing), tf.reduce_sum(share * ongoing**2)])
        updates = tf.minimum(self._updates + 1, _MEMORY)
        moments = self._moments + (new - self._moments) / updates
        peaks = tf.maximum(self._peaks, [tf.reduce_max(tf.abs(each)) for each in (ongoing, last)])
        for variable, value in zip(self.variables, (updates, moments, peaks), strict=True):
            variable.assign(value)
        return tf.math.divide_no_nan(reward, self._unit(moments, peaks))

    def unit(self) -> tf.Tensor:
        return self._unit(self._moments, self._peaks)

    def _unit(self, moments: tf.Tensor, peaks: tf.Tensor) -> tf.Tensor:
        mean, square = moments[0], moments[1]
        high = tf.abs(mean) + _DEVIATIONS * tf.sqrt(tf.maximum(square - mean**2, 0.0))
        largest = tf.maximum(self._horizon * tf.minimum(high, peaks[0]), peaks[0]) + peaks[1]
        return largest / (_ROOM * categorical.LARGEST)
