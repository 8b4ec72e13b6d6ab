"""The policies and the update of `awr`."""

import tensorflow as tf

from common.algorithms.awr.config import Settings
from common.algorithms.shared import offline, representations
from common.algorithms.shared.cloning import WeightedCloning
from common.algorithms.shared.descent import Batch
from common.algorithms.training import Agent, Training
from common.base import seeds
from common.models import networks
from common.models.policies import Policies
from common.spaces import Spaces

make_policies = offline.actor_policies


@representations.optional
def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    actor, seed = policies.network, seeds.derive(training.seed, "value")
    value, target = (
        networks.Network(
            settings, spaces, policies.normalizer, 1, lambda v: v[:, 0], seed, name, trained=trained
        )
        for name, trained in (("value", True), ("target_value", False))
    )
    cloning = WeightedCloning(settings, spaces, policies, training.seed)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        wanted = batch.r_t + batch.discount_t * target(batch.o_t)[0]
        advantage = wanted - value(batch.o_tm1, training=True)[0]
        fixed = tf.stop_gradient(advantage)
        power = tf.distribute.get_replica_context().all_reduce("MEAN", tf.reduce_mean(fixed**2))
        weight = tf.exp(fixed / tf.sqrt(power + 1e-16) / settings.beta)
        weight = tf.minimum(weight, settings.max_weight)
        policy = actor.in_training(batch.o_tm1, batch.a_tm1, batch.is_step)
        return {"value_loss": advantage**2, **cloning.losses(batch, policy, weight)}

    trains = {"value_loss": [value], **cloning.trains}
    return offline.descend(losses, trains, [(value, target)], settings, spaces, training)
