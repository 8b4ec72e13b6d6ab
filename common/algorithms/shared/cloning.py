"""Cloning with more weight on the logged actions that a critic favours."""

from typing import Any

import tensorflow as tf

from common.algorithms.shared import offline
from common.models.actors import Actor
from common.models.policies import Policies
from common.spaces import Spaces

_MOST_TRUST = 0.98  # So that the policy never loses a situation whose every action is rated low.


class WeightedCloning:
    """Where logs try one action in each situation, a critic cannot tell what another would do.

    Its weights are then noise, and spoil the copy of a good policy. So with `blend_cloning` a plain
    clone trains beside the policy, and the weights count only as far as that fails to fit the logs.
    """

    def __init__(self, settings: Any, spaces: Spaces, policies: Policies, seed: int) -> None:
        self._clone, self.trains = None, {"actor_loss": [policies.network.network]}
        if settings.blend_cloning:
            scaled = settings.standardize_actions
            self._clone = Actor(
                settings, spaces, seed, "behaviour", policies.normalizer, standardized=scaled
            )
            self.trains["behaviour_loss"] = [self._clone.network, *self._clone.statistics]

    def losses(self, batch: offline.Batch, policy: Any, weight: tf.Tensor) -> dict[str, tf.Tensor]:
        """For `trains`. `weight` is that of each of the batch's actions."""
        losses = {}
        if self._clone is not None:
            clone = self._clone.in_training(batch.o_tm1, batch.a_tm1, batch.is_step)
            losses["behaviour_loss"] = clone.cloning_loss(batch.a_tm1)
            sums = tf.reduce_sum([clone.misfit(batch.a_tm1) * batch.is_step, batch.is_step], 1)
            sums = tf.distribute.get_replica_context().all_reduce("SUM", sums)
            trust = tf.minimum(tf.math.divide_no_nan(sums[0], sums[1]) ** 2, _MOST_TRUST)
            weight = 1 + trust * (weight - 1)
        return losses | {"actor_loss": tf.stop_gradient(weight) * policy.cloning_loss(batch.a_tm1)}
