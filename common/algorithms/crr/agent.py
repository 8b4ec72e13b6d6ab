"""The policies and the update of `crr`."""

from typing import Any

import tensorflow as tf

from common.algorithms.crr.config import Settings
from common.algorithms.shared import offline, representations
from common.algorithms.shared.cloning import WeightedCloning, beyond_noise
from common.algorithms.shared.descent import Batch
from common.algorithms.training import Agent, Training
from common.models.critics import Critics
from common.models.policies import Policies
from common.spaces import Discrete, Spaces

make_policies = offline.actor_policies


@representations.optional
def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    actor = policies.network
    critics = Critics(settings, spaces, training.seed, "critics", policies.normalizer)
    targets = critics.make_targets(training.seed)
    cloning = WeightedCloning(settings, spaces, policies, training.seed)

    def mean_value(twins: Critics, observation: Any, policy: Any, seed: tf.Tensor) -> tf.Tensor:
        """Of the lower twin, under `policy`."""
        if isinstance(spaces.action, Discrete):
            return tf.reduce_sum(
                policy.probabilities() * tf.reduce_min(twins.table(observation), 1), 1
            )
        draws = [seed + [2 * each, 0] for each in range(settings.action_samples)]  # noqa: RUF005
        actions = tf.stack(list(map(policy.sample, draws)), 1)
        return tf.reduce_mean(tf.reduce_min(twins.of_many(observation, actions), 2), 1)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        policy = actor.in_training(batch.o_tm1, batch.a_tm1, batch.is_step)
        q_tm1 = critics(batch.o_tm1, batch.a_tm1)
        v_t = mean_value(targets, batch.o_t, actor(batch.o_t), batch.seed(0))
        advantage = tf.reduce_min(q_tm1, 1) - mean_value(
            critics, batch.o_tm1, policy, batch.seed(1)
        )
        if settings.weighting == "binary":
            weight = tf.cast(advantage > 0, tf.float32)
        else:
            weight = tf.minimum(tf.exp(advantage / settings.beta), settings.max_weight)
        if settings.blend_cloning:
            weight = 1 + beyond_noise(batch, advantage, q_tm1[:, 0]) * (weight - 1)
        return {"critic_loss": batch.td_loss(q_tm1, v_t), **cloning.losses(batch, policy, weight)}

    trains = {"critic_loss": [critics.network], **cloning.trains}
    pairs = [(critics.network, targets.network)]
    return offline.descend(losses, trains, pairs, settings, spaces, training)
