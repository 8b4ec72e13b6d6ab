"""The unit in which the `normalized` recipes count rewards, whatever the task's own."""

import numpy as np
import tensorflow as tf

from common.models import categorical
from common.models.reward_sizes import RewardSizes, shared_variable

_MEMORY = 500.0  # Updates.
_DEVIATIONS = 2.0
_ROOM = 0.9  # The share of the atoms' range that the largest likely return takes.
# A penalty of this many times the largest ordinary return would drown it. It then stays huge down
# to the second figure, so that the unit does not jump to and fro.
_HUGE, _STILL_HUGE = 4.0, 2.0
_MOST_WEIGHT = 1000.0
# The unit widens while more than this share of states have a value below this one.
_DOOMED_SHARE, _DOOMED = 0.01, -3.0
_WIDENING, _NARROWING = 0.02, 0.005  # At most, in one update.


def of_all_devices(*columns: tf.Tensor) -> list[tf.Tensor]:
    """The whole batch's, from this device's `[batch]` columns."""
    replica = tf.distribute.get_replica_context()
    rows = replica.all_gather(tf.stack(columns, 1), 0)
    rows.set_shape([replica.num_replicas_in_sync * columns[0].shape[0], len(columns)])
    return tf.unstack(rows, axis=1)


class RewardScale:
    """Estimates the largest return that a policy is likely to meet, from sampled rewards.

    A reward that ends an episode comes once. Any other may come at every step, and is taken to be
    two deviations larger than usual. Two kinds of reward do not set the unit:

    - One that is larger than a whole ordinary return, and that only one step in replay has. That
      is no evidence of how often it comes, so it counts as such a return until it comes again.
    - A huge penalty. It lies far below the lowest atom, and `weights` makes up for that.
    """

    def __init__(self, gamma: float, n_step: int, replay_steps: tf.Variable) -> None:
        self._horizon, self._n_step = 1 / max(1 - gamma**n_step, 1e-3), float(n_step)
        self._replay_steps, self._sizes = replay_steps, RewardSizes()
        self._updates = shared_variable("updates")
        self._moments = shared_variable("moments", np.zeros(2))
        self._peaks = shared_variable("peaks", np.zeros(2))
        # The return that the atoms keep for huge penalties, or 0 if there are none.
        self._reserve = shared_variable("reserve")
        self._single = shared_variable("single")  # 1 while the transitions span one step.
        self.variables = [self._updates, self._moments, self._peaks, self._reserve, self._single]
        self.variables += self._sizes.variables

    def __call__(self, reward: tf.Tensor, discount: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        """Takes in `[batch]` transitions, and returns their rewards in the new unit."""
        r, discount, weight = of_all_devices(reward, discount, weight)
        n = tf.where(self._single > 0, 1.0, self._n_step)
        sizes = self._sizes(r, weight, self._replay_steps, n)
        horizon = self._horizon * self._n_step / n
        gain, penalty = (tf.maximum(each, horizon * sizes.median) for each in sizes[1:])
        ordinary = horizon * tf.maximum(sizes.median, sizes.gain)
        huge = penalty > ordinary * tf.where(self._reserve > 0, _STILL_HUGE, _HUGE)
        reserve = tf.where(huge, tf.clip_by_value(self._reserve, ordinary, penalty), 0.0)
        deepest = tf.where(huge, ordinary, penalty)

        weight *= tf.cast((r >= -deepest) & (r <= gain), tf.float32)
        r *= tf.cast(weight > 0, tf.float32)
        ends = tf.cast(tf.equal(discount, 0), tf.float32)
        ongoing, last = r * (1 - ends) * self._n_step / n, r * ends
        share = tf.math.divide_no_nan(weight, tf.reduce_sum(weight))
        new = tf.stack([tf.reduce_sum(share * ongoing), tf.reduce_sum(share * ongoing**2)])
        updates = tf.minimum(self._updates + 1, _MEMORY)
        moments = self._moments + (new - self._moments) / updates
        largest = tf.maximum(deepest, gain) * tf.stack([self._n_step / n, 1.0])
        peaks = tf.where(self._peaks > largest, 0.0, self._peaks)  # It no longer counts.
        peaks = tf.maximum(peaks, [tf.reduce_max(tf.abs(each)) for each in (ongoing, last)])
        for variable, value in zip(
            self.variables, (updates, moments, peaks, reserve), strict=False
        ):
            variable.assign(value)
        reward = tf.clip_by_value(reward, -penalty, gain)
        return tf.math.divide_no_nan(reward, self._unit(moments, peaks, reserve))

    def single_steps(self) -> tf.Tensor:
        """Whether the next transitions are to span one step, which it then takes them to do.

        In a sum of several rewards, the huge penalties of exploration would drown the rest.
        """
        self._single.assign(tf.sign(self._reserve))
        return self._reserve > 0

    def weights(
        self, q: tf.Tensor, reward: tf.Tensor, later: tf.Tensor, projected: tf.Tensor
    ) -> tf.Tensor:
        """For each of `[batch]` losses, so that a value `q` settles at the mean of its targets.

        A target is `reward + later`. One below the lowest atom is `projected` onto that, and weighs
        as many times more as its error was larger. A value near the lowest atom needs no more of
        that: its action will not be chosen. But if a state has no better action, earlier states
        would take it too lightly, so the unit widens, at most until it holds the whole penalty.
        """
        (doomed,) = of_all_devices(tf.cast(later < _DOOMED, tf.float32))
        excess = tf.reduce_mean(doomed) / _DOOMED_SHARE - 1
        change = tf.clip_by_value(_WIDENING * excess, -_NARROWING, _WIDENING)
        active = tf.sign(self._reserve)
        self._reserve.assign(self._reserve * tf.exp(change))
        lost = tf.nn.relu(projected - reward - later) / tf.maximum(q - projected, 0.5)
        matters = tf.clip_by_value(q + _ROOM * categorical.LARGEST, 0, 1)
        return tf.stop_gradient(1 + active * matters * tf.minimum(lost, _MOST_WEIGHT))

    def unit(self) -> tf.Tensor:
        return self._unit(self._moments, self._peaks, self._reserve)

    def _unit(self, moments: tf.Tensor, peaks: tf.Tensor, reserve: tf.Tensor) -> tf.Tensor:
        mean, square = moments[0], moments[1]
        high = tf.abs(mean) + _DEVIATIONS * tf.sqrt(tf.maximum(square - mean**2, 0.0))
        largest = tf.maximum(self._horizon * tf.minimum(high, peaks[0]), peaks[0]) + peaks[1]
        return (largest + reserve) / (_ROOM * categorical.LARGEST)
