"""Cloning with more weight on the logged actions that a critic favours."""

from typing import Any

import tensorflow as tf

from common.algorithms.shared.descent import Batch
from common.models.actors import Actor
from common.models.policies import Policies
from common.spaces import Spaces

_MOST_TRUST = 0.98  # So that the policy never loses a situation whose every action is rated low.
_RIPPLE, _CLEAR = 0.001, 0.003  # Advantages, as shares of the values.


class WeightedCloning:
    """Where logs try one action in each situation, a critic cannot tell what another would do.

    Its weights are then noise, and spoil the copy of a good policy. So with `blend_cloning` a plain
    clone trains beside the policy, and the weights count only as far as that fails to fit the logs.
    """

    def __init__(self, settings: Any, spaces: Spaces, policies: Policies, seed: int) -> None:
        self._actor, self._clone = policies.network, None
        self.trains = {"actor_loss": [self._actor.network]}
        if settings.blend_cloning:
            scaled = settings.standardize_actions
            self._clone = Actor(
                settings, spaces, seed, "behaviour", policies.normalizer, standardized=scaled
            )
            self.trains["behaviour_loss"] = [self._clone.network, *self._clone.statistics]

    def losses(self, batch: Batch, policy: Any, weight: tf.Tensor) -> dict[str, tf.Tensor]:
        """For `trains`. `weight` is that of each of the batch's actions."""
        losses = {}
        if self._clone is not None:
            clone = self._clone.in_training(batch.o_tm1, batch.a_tm1, batch.is_step)
            losses["behaviour_loss"] = clone.cloning_loss(batch.a_tm1)
            trust = tf.minimum(_mean(clone.misfit(batch.a_tm1), batch) ** 2, _MOST_TRUST)
            weight = 1 + trust * (weight - 1)
        copying = tf.stop_gradient(weight) * policy.cloning_loss(batch.a_tm1)
        return losses | {"actor_loss": copying + self._actor.roughness()}


def beyond_noise(batch: Batch, advantage: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """From 0 to 1: how far a critic's advantages exceed the ripples of any fitted network.

    If no logged episode ever went wrong, the ripples are all that there is, however the logs vary.
    """
    share = tf.sqrt(tf.math.divide_no_nan(_mean(advantage**2, batch), _mean(value**2, batch)))
    return tf.clip_by_value((share - _RIPPLE) / (_CLEAR - _RIPPLE), 0, 1)


def _mean(values: tf.Tensor, batch: Batch) -> tf.Tensor:
    """Over the steps of all devices."""
    sums = tf.reduce_sum([tf.stop_gradient(values) * batch.is_step, batch.is_step], 1)
    sums = tf.distribute.get_replica_context().all_reduce("SUM", sums)
    return tf.math.divide_no_nan(sums[0], sums[1])
