"""The policies and the update of `cql`."""

import functools
import math
from typing import Any

import tensorflow as tf

from common.algorithms.cql.config import Settings
from common.algorithms.shared import offline, q_learning, representations
from common.algorithms.shared.descent import Batch
from common.algorithms.training import Agent, Training
from common.models import networks
from common.models.critics import Critics
from common.models.policies import Policies, uniform
from common.spaces import Box, Spaces


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    if isinstance(spaces.action, Box):
        return offline.actor_policies(settings, spaces, seed)
    normalizer = networks.make_normalizer(settings, spaces)
    critics = Critics(settings, spaces, seed, "critics", normalizer)

    def best(observation: Any) -> tf.Tensor:
        return q_learning.best_action(
            spaces, tf.reduce_mean(critics.table(observation), 1), observation
        )

    return offline.greedy_policies(best, [critics], normalizer)


@representations.optional
def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    make = _make_soft_agent if isinstance(spaces.action, Box) else _make_q_agent
    return make(settings, spaces, policies, training)


def _make_q_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    (critics,) = policies.network
    targets = critics.make_targets(training.seed)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        v_t = tf.reduce_min(targets(batch.o_t, offline.greedy_action(policies, batch.o_t)), 1)
        table = critics.table(batch.o_tm1)
        q_tm1 = q_learning.value_of(table, batch.a_tm1[:, None])
        gap = tf.reduce_logsumexp(q_learning.allowed_values(spaces, table, batch.o_tm1), 2) - q_tm1
        return {"critic_loss": _conservative(settings, batch.td_loss(q_tm1, v_t), gap)}

    trains, pairs = {"critic_loss": [critics.network]}, [(critics.network, targets.network)]
    return offline.descend(losses, trains, pairs, settings, spaces, training)


def _make_soft_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    actor, log_alpha = policies.network, tf.Variable(math.log(0.1), name="log_alpha")
    critics = Critics(settings, spaces, training.seed, "critics", policies.normalizer)
    targets = critics.make_targets(training.seed)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        policy, count = actor(batch.o_tm1, training=True), settings.action_samples
        near, later = (
            policy.samples(count, batch.seed(0)),
            actor(batch.o_t).samples(count, batch.seed(1)),
        )
        anywhere = 2 * uniform(tf.shape(near[0]), batch.seed(2)) - 1
        flat = tf.zeros_like(near[1]) - anywhere.shape[2] * math.log(2)
        actions, log_density = (
            tf.stop_gradient(tf.concat(parts, 1))
            for parts in zip((anywhere, flat), near, later, strict=True)
        )
        q_tm1 = critics(batch.o_tm1, batch.a_tm1)
        # By importance sampling, the log of the integral of exp(q) over all actions.
        weighted = critics.of_many(batch.o_tm1, actions) - log_density[:, :, None]
        gap = tf.reduce_logsumexp(weighted, 1) - math.log(3 * count) - q_tm1
        v_t = tf.reduce_min(targets(batch.o_t, later[0][:, 0]), 1)
        soft = offline.soft_actor_losses(
            policy, functools.partial(critics, batch.o_tm1), log_alpha, batch.seed(3)
        )
        return {"critic_loss": _conservative(settings, batch.td_loss(q_tm1, v_t), gap), **soft}

    trains = {
        "critic_loss": [critics.network],
        "actor_loss": [actor.network],
        "alpha_loss": [log_alpha],
    }
    pairs = [(critics.network, targets.network)]
    return offline.descend(losses, trains, pairs, settings, spaces, training)


def _conservative(settings: Settings, td_loss: tf.Tensor, gap: tf.Tensor) -> tf.Tensor:
    """`gap` is `[batch, 2]`: each twin's soft maximum, less the logged action's value."""
    return 0.5 * td_loss + settings.conservatism * (gap[:, 0] + gap[:, 1])
