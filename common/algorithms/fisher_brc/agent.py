"""The policies and the update of `fisher_brc`."""

import math
from typing import Any

import tensorflow as tf

from common.algorithms.fisher_brc.config import Settings
from common.algorithms.shared import offline
from common.algorithms.shared.descent import Batch
from common.algorithms.training import Agent, Training
from common.models.actors import Actor
from common.models.critics import Critics
from common.models.policies import Policies
from common.spaces import Spaces

make_policies = offline.actor_policies


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    actor, log_alpha = policies.network, tf.Variable(math.log(0.1), name="log_alpha")
    logged = Actor(
        settings, spaces, training.seed, "behaviour", policies.normalizer, settings.components
    )
    offsets = Critics(settings, spaces, training.seed, "critics", policies.normalizer)
    targets = offsets.make_targets(training.seed)

    def squared_slopes(observation: Any, action: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(action)
            twins = tf.unstack(offsets(observation, action), axis=1)
        return sum(tf.reduce_sum(tape.gradient(twin, action) ** 2, axis=1) for twin in twins)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        policy, mu = actor(batch.o_tm1, training=True), logged(batch.o_tm1, training=True)

        def q(action: tf.Tensor) -> tf.Tensor:
            return offsets(batch.o_tm1, action) + mu.log_prob(action)[:, None]

        a_t = actor(batch.o_t).sample(batch.seed(0))
        v_t = tf.reduce_min(targets(batch.o_t, a_t), 1) + logged(batch.o_t).log_prob(a_t)
        td_loss = batch._replace(r_t=batch.r_t + settings.reward_bonus).td_loss(q(batch.a_tm1), v_t)
        slopes = squared_slopes(batch.o_tm1, tf.stop_gradient(policy.sample(batch.seed(1))))
        return {
            "behaviour_loss": -mu.log_prob(batch.a_tm1),
            "critic_loss": td_loss + settings.fisher_weight * slopes,
            **offline.soft_actor_losses(policy, q, log_alpha, batch.seed(2)),
        }

    trains = {
        "behaviour_loss": [logged.network],
        "critic_loss": [offsets.network],
        "actor_loss": [actor.network],
        "alpha_loss": [log_alpha],
    }
    pairs = [(offsets.network, targets.network)]
    return offline.descend(losses, trains, pairs, settings, spaces, training)
