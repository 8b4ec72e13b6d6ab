"""Critic-regularised regression (Wang et al., 2020): cloning what the critic finds better.

Its critics are twins of single values, where the paper has one of distributions.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Literal

from common import algorithms
from common.algorithms import _offline as offline
from common.settings import setting
from common.spaces import Box, Discrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings(offline.CriticSettings):
    weighting: Literal["binary", "exp"] = setting(
        "binary",
        "`binary` copies only logged actions with a positive advantage. `exp` copies all of them, "
        "weighted by the exponential of the advantage.",
    )
    beta: float = setting(1.0, "The temperature of the `exp` weights.", above=0)
    max_weight: float = setting(20.0, "The limit on an `exp` weight.", above=0)
    action_samples: int = setting(
        4, "How many Box actions are sampled to estimate a state's value.", at_least=1, at_most=256
    )


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf

    from common.models.critics import Critics

    actor = policies.network
    critics, targets = (
        Critics(settings, spaces, training.seed, name, policies.normalizer)
        for name in ("critics", "target_critics")
    )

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


ALGORITHM = offline.algorithm(
    "crr",
    settings=Settings,
    values_actions=True,
    action_spaces=(Discrete, Box),
    make_policies=offline.actor_policies,
    make_agent=make_agent,
)
