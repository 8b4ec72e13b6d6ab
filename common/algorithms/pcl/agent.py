"""The policies and the update of `pcl`."""

import functools

import tensorflow as tf

from common.algorithms.pcl.config import Settings
from common.algorithms.shared import soft_actor, values
from common.algorithms.shared.descent import Batch
from common.algorithms.shared.soft_policy import SoftPolicy
from common.algorithms.training import Agent, Training
from common.models.policies import Policies
from common.spaces import Spaces


def _make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    pi = SoftPolicy(settings, spaces, policies.network)
    v = values.StateValue(settings, spaces, training.seed, policies.normalizer)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        log_pi = pi.log_density(batch.o_tm1, batch.a_tm1)
        q_tm1 = v(batch.o_tm1) + tf.stop_gradient(pi.alpha * log_pi)
        error = batch.target(v.target(batch.o_t)) - q_tm1
        return {
            "critic_loss": error**2,
            "actor_loss": -tf.stop_gradient(error) * log_pi,
            "alpha_loss": pi.alpha_loss(pi.sample(batch.o_tm1, batch.seed(0))[1]),
        }

    return pi.make_agent(losses, {"critic_loss": v.part}, training)


make_policies = soft_actor.make_policies
make_agent = functools.partial(soft_actor.with_images, _make_agent)
