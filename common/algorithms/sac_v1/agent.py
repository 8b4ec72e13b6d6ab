"""The policies and the update of `sac_v1`."""

import functools

import tensorflow as tf

from common.algorithms.sac_v1.config import Settings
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
    q = values.ActionValues(settings, spaces, training.seed, policies.normalizer, values.TWINS)
    v = values.StateValue(settings, spaces, training.seed, policies.normalizer)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        q_tm1 = q(batch.o_tm1, batch.a_tm1, training=True)
        a, log_pi = pi.sample(batch.o_tm1, batch.seed(0), training=True)
        soft_value = q.lowest(batch.o_tm1, a) - pi.alpha * log_pi
        return {
            "critic_loss": batch.td_loss(q_tm1, v.target(batch.o_t)),
            "value_loss": (tf.stop_gradient(soft_value) - v(batch.o_tm1)) ** 2,
            "actor_loss": -soft_value,
            "alpha_loss": pi.alpha_loss(log_pi),
        }

    return pi.make_agent(losses, {"critic_loss": q.part, "value_loss": v.part}, training)


make_policies = soft_actor.make_policies
make_agent = functools.partial(soft_actor.with_images, _make_agent)
