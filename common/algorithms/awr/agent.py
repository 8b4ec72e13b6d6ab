"""The policies and the update of `awr`."""

import tensorflow as tf

from common.algorithms.awr.config import Settings
from common.algorithms.shared import offline
from common.algorithms.training import Agent, Training
from common.base import seeds
from common.models import networks
from common.models.policies import Policies
from common.spaces import Spaces

make_policies = offline.actor_policies


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    actor, seed = policies.network, seeds.derive(training.seed, "value")
    value, target = (
        networks.Network(
            settings, spaces, policies.normalizer, 1, lambda v: v[:, 0], seed, name, trained=trained
        )
        for name, trained in (("value", True), ("target_value", False))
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
