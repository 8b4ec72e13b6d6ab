"""The policies and the update of `crr`."""

from typing import Any

import tensorflow as tf

from common.algorithms.crr.config import Settings
from common.algorithms.shared import offline
from common.algorithms.training import Agent, Training
from common.models.critics import Critics
from common.models.policies import Policies
from common.spaces import Discrete, Spaces

make_policies = offline.actor_policies


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    actor = policies.network
    critics = Critics(settings, spaces, training.seed, "critics", policies.normalizer)
    targets = critics.make_targets(training.seed)

    def mean_value(twins: Critics, observation: Any, policy: Any, seed: tf.Tensor) -> tf.Tensor:
        """Of the lower twin, under `policy`."""
        if isinstance(spaces.action, Discrete):
            return tf.reduce_sum(
                policy.probabilities() * tf.reduce_min(twins.table(observation), 1), 1
            )
        actions, _ = policy.samples(settings.action_samples, seed)
        return tf.reduce_mean(tf.reduce_min(twins.of_many(observation, actions), 2), 1)

    def losses(batch: offline.Batch) -> dict[str, tf.Tensor]:
        policy, q_tm1 = actor(batch.o_tm1, training=True), critics(batch.o_tm1, batch.a_tm1)
        v_t = mean_value(targets, batch.o_t, actor(batch.o_t), batch.seed(0))
        advantage = tf.reduce_min(q_tm1, 1) - mean_value(
            critics, batch.o_tm1, policy, batch.seed(1)
        )
        if settings.weighting == "binary":
            weight = tf.cast(advantage > 0, tf.float32)
        else:
            weight = tf.minimum(tf.exp(advantage / settings.beta), settings.max_weight)
        return {
            "critic_loss": batch.td_loss(q_tm1, v_t),
            "actor_loss": -tf.stop_gradient(weight) * policy.log_prob(batch.a_tm1),
        }

    trains = {"critic_loss": [critics.network], "actor_loss": [actor.network]}
    pairs = [(critics.network, targets.network)]
    return offline.descend(losses, trains, pairs, settings, spaces, training)
