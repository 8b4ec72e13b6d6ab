"""The policies and the update of `bc`."""

import tensorflow as tf

from common.algorithms.bc.config import Settings
from common.algorithms.shared import offline, representations
from common.algorithms.shared.descent import Batch
from common.algorithms.training import Agent, Training
from common.models.policies import Policies
from common.spaces import Spaces

make_policies = offline.actor_policies


@representations.optional
def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    actor = policies.network

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        policy = actor.in_training(batch.o_tm1, batch.a_tm1, batch.is_step)
        return {"actor_loss": policy.cloning_loss(batch.a_tm1) + actor.roughness()}

    return offline.descend(losses, {"actor_loss": [actor.network]}, [], settings, spaces, training)
