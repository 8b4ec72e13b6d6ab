"""Advantage-weighted regression (Peng et al., 2019): cloning that favours what turned out well.

Its return is n steps and then the value, where the paper has TD(lambda).
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from common import algorithms
from common.algorithms import _offline as offline
from common.base import seeds
from common.settings import setting
from common.spaces import Box, Discrete, MultiDiscrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings(offline.CriticSettings):
    beta: float = setting(
        0.3,
        "The temperature of the advantage weights, in units of the advantage's root mean square. "
        "Lower values favour the best actions more.",
        above=0,
    )
    max_weight: float = setting(20.0, "The limit on a logged action's weight.", above=0)


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf

    from common.models import networks

    actor, seed = policies.network, seeds.derive(training.seed, "value")
    value, target = (
        networks.Network(settings, spaces, policies.normalizer, 1, lambda v: v[:, 0], seed, name)
        for name in ("value", "target_value")
    )

    def losses(batch: offline.Batch) -> dict[str, tf.Tensor]:
        wanted = batch.r_t + batch.discount_t * target(batch.o_t)[0]
        advantage = wanted - value(batch.o_tm1, training=True)[0]
        fixed = tf.stop_gradient(advantage)
        power = tf.distribute.get_replica_context().all_reduce("MEAN", tf.reduce_mean(fixed**2))
        weight = tf.minimum(
            tf.exp(fixed / tf.sqrt(power + 1e-16) / settings.beta), settings.max_weight
        )
        log_prob = actor(batch.o_tm1, training=True).log_prob(batch.a_tm1)
        return {"value_loss": advantage**2, "actor_loss": -weight * log_prob}

    trains = {"value_loss": [value], "actor_loss": [actor.network]}
    return offline.descend(losses, trains, [(value, target)], settings, spaces, training)


ALGORITHM = offline.algorithm(
    "awr",
    n_step=5,
    settings=Settings,
    action_spaces=(Discrete, MultiDiscrete, Box),
    make_policies=offline.actor_policies,
    make_agent=make_agent,
)
