"""Running means and deviations that an update itself keeps, on any number of devices."""

import tensorflow as tf

from common.models import dense

_LARGEST_COUNT = 2.0**24  # Beyond this float32 cannot count, and older data starts to fade.


class BatchMoments:
    """Not a `tf.Module`, so that no network counts its variables as its own."""

    def __init__(self, size: int, name: str) -> None:
        first = tf.VariableAggregation.ONLY_FIRST_REPLICA
        self.variables = self._count, self.mean, self.variance = tuple(
            tf.Variable(tf.zeros(shape), False, name=f"{name}/{part}", aggregation=first)
            for part, shape in (("count", ()), ("mean", [size]), ("variance", [size]))
        )

    def update(self, values: tf.Tensor, is_step: tf.Tensor) -> None:
        """Takes in those of this device's `[batch, size]` values that belong to a step."""
        replica = tf.distribute.get_replica_context()
        rows = replica.all_reduce("SUM", tf.reduce_sum(is_step))
        weights = tf.math.divide_no_nan(is_step, rows)[:, None]
        mean = replica.all_reduce("SUM", dense.column_sums(weights * values))
        variance = replica.all_reduce("SUM", dense.column_sums(weights * (values - mean) ** 2))
        count = self._count + rows
        share, shift = tf.math.divide_no_nan(rows, count), mean - self.mean
        self.variance.assign((1 - share) * (self.variance + share * shift**2) + share * variance)
        self.mean.assign(self.mean + share * shift)
        self._count.assign(tf.minimum(count, _LARGEST_COUNT))
