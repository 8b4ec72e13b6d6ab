"""Conservative Q-learning (Kumar et al., 2020): values of actions that were not logged are lowered.

It is CQL(H) with a fixed weight, on Q-learning for choices and on SAC for a Box.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from typing import TYPE_CHECKING, Any

from common import algorithms
from common.algorithms import _offline as offline
from common.algorithms import _q_learning as q_learning
from common.settings import setting
from common.spaces import Box, Discrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings(offline.CriticSettings):
    conservatism: float = setting(
        1.0,
        "The weight of the penalty on the values of actions that were not logged (alpha in the "
        "paper).",
        at_least=0,
    )
    action_samples: int = setting(
        4,
        "How many Box actions the penalty samples from each of three sources: uniform, the policy "
        "at this state, and the policy at the next.",
        at_least=1,
        at_most=256,
    )


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    import tensorflow as tf

    from common.models import networks
    from common.models.critics import Critics

    if isinstance(spaces.action, Box):
        return offline.actor_policies(settings, spaces, seed)
    normalizer = networks.make_normalizer(settings, spaces)
    critics = Critics(settings, spaces, seed, "critics", normalizer)

    def best(observation: Any) -> tf.Tensor:
        return q_learning.best_action(
            spaces, tf.reduce_mean(critics.table(observation), 1), observation
        )

    return offline.greedy_policies(best, [critics], normalizer)


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    make = _make_soft_agent if isinstance(spaces.action, Box) else _make_q_agent
    return make(settings, spaces, policies, training)


def _make_q_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf

    from common.models.critics import Critics

    (critics,) = policies.network
    targets = Critics(settings, spaces, training.seed, "target_critics", policies.normalizer)

    def losses(batch: offline.Batch) -> dict[str, tf.Tensor]:
        v_t = tf.reduce_min(targets(batch.o_t, offline.greedy_action(policies, batch.o_t)), 1)
        table = critics.table(batch.o_tm1)
        q_tm1 = q_learning.value_of(table, batch.a_tm1[:, None])
        gap = tf.reduce_logsumexp(q_learning.allowed_values(spaces, table, batch.o_tm1), 2) - q_tm1
        return {"critic_loss": _conservative(settings, batch.td_loss(q_tm1, v_t), gap)}

    trains, pairs = {"critic_loss": [critics.network]}, [(critics.network, targets.network)]
    return offline.descend(losses, trains, pairs, settings, spaces, training)


def _make_soft_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf

    from common.models.critics import Critics
    from common.models.policies import uniform

    actor, log_alpha = policies.network, tf.Variable(math.log(0.1), name="log_alpha")
    critics, targets = (
        Critics(settings, spaces, training.seed, name, policies.normalizer)
        for name in ("critics", "target_critics")
    )

    def losses(batch: offline.Batch) -> dict[str, tf.Tensor]:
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


ALGORITHM = offline.algorithm(
    "cql",
    settings=Settings,
    values_actions=True,
    action_spaces=(Discrete, Box),
    make_policies=make_policies,
    make_agent=make_agent,
)
