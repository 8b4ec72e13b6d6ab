"""The policies and the update of `asac`."""

import functools

import tensorflow as tf

from common.algorithms.asac.config import Settings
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
    q = values.WithTargets(settings, spaces, training.seed, policies.normalizer, values.TWINS)

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        # The critics' loss must not reach a shared encoder through the policy.
        seen = tf.nest.map_structure(tf.stop_gradient, batch.o_tm1)
        a, log_pi = pi.sample(seen, batch.seed(0), training=True)
        q_tm1, q_t = q.now_and_next(batch, pi.sample(batch.o_t, batch.seed(1))[0])
        q_pi = q(batch.o_tm1, a)
        x = (batch.target(q_t)[:, None] - q_tm1) / settings.error_scale
        exp_x = 1 + x + x**2 / 2  # To second order.
        return {
            "critic_loss": tf.reduce_sum(settings.error_scale * exp_x + q_pi, axis=1),
            "actor_loss": pi.alpha * log_pi - tf.reduce_min(q_pi, axis=1),
            "alpha_loss": pi.alpha_loss(log_pi),
        }

    return pi.make_agent(losses, {"critic_loss": q.part}, training, momentum=False)


make_policies = soft_actor.make_policies
make_agent = functools.partial(soft_actor.with_images, _make_agent)
