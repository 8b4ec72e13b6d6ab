"""Fisher-BRC (Kostrikov et al., 2021): a critic that stays near the logged behaviour.

It is that behaviour's log-density plus an offset, whose slope in the action is penalised.
The model of the behaviour trains beside the rest, where the paper trains it first.
"""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any

from common import algorithms
from common.algorithms import _offline as offline
from common.settings import setting
from common.spaces import Box, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings(offline.CriticSettings):
    fisher_weight: float = setting(
        0.1,
        "The weight of the gradient penalty, which keeps the policy near the logged behaviour.",
        at_least=0,
    )
    reward_bonus: float = setting(
        0.0, "A bonus that is added to each reward. The paper uses 5, which rewards staying alive."
    )
    components: int = setting(
        5,
        "How many Gaussians are mixed in the model of the logged behaviour.",
        at_least=1,
        at_most=64,
        fixed=True,
    )


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf

    from common.models.actors import Actor
    from common.models.critics import Critics

    actor, log_alpha = policies.network, tf.Variable(math.log(0.1), name="log_alpha")
    logged = Actor(
        settings, spaces, training.seed, "behaviour", policies.normalizer, settings.components
    )
    offsets, targets = (
        Critics(settings, spaces, training.seed, name, policies.normalizer)
        for name in ("critics", "target_critics")
    )

    def squared_slopes(observation: Any, action: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape(persistent=True, watch_accessed_variables=False) as tape:
            tape.watch(action)
            twins = tf.unstack(offsets(observation, action), axis=1)
        return sum(tf.reduce_sum(tape.gradient(twin, action) ** 2, axis=1) for twin in twins)

    def losses(batch: offline.Batch) -> dict[str, tf.Tensor]:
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


ALGORITHM = offline.algorithm(
    "fisher_brc",
    settings=Settings,
    values_actions=True,
    action_spaces=(Box,),
    make_policies=offline.actor_policies,
    make_agent=make_agent,
)
