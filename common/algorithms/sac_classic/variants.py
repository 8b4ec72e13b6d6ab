"""The update with cross-normalisation or a path-consistency actor, which TF-Agents lacks."""

import math
from typing import Any

import tensorflow as tf

from common.algorithms.sac_classic.config import Settings
from common.algorithms.shared import values
from common.algorithms.shared.descent import Batch
from common.algorithms.shared.soft_policy import SoftPolicy
from common.algorithms.training import Agent, Training
from common.models.critics import repeated
from common.models.policies import Policies
from common.spaces import Spaces

_VALUE_SAMPLES = 4


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    pi = SoftPolicy(settings, spaces, policies.network)
    kind = values.CrossNormalized if settings.cross_norm else values.WithTargets
    q: Any = kind(settings, spaces, training.seed, policies.normalizer, values.TWINS)

    def climbing(batch: Batch) -> dict[str, tf.Tensor]:
        a, log_pi = pi.sample(batch.o_tm1, batch.seed(0), training=True)
        loss = pi.alpha * log_pi - q.lowest(batch.o_tm1, a)
        return {"actor_loss": loss, "alpha_loss": pi.alpha_loss(log_pi)}

    def consistent(batch: Batch) -> dict[str, tf.Tensor]:
        """V = alpha * log of the integral of exp(Q / alpha), by sampling from the policy."""
        o = repeated(batch.o_tm1, _VALUE_SAMPLES)
        a, log_pi = pi.sample(o, batch.seed(0))
        terms = tf.reshape(q.lowest(o, a) / pi.alpha - log_pi, [-1, _VALUE_SAMPLES])
        v = pi.alpha * (tf.reduce_logsumexp(terms, axis=1) - math.log(_VALUE_SAMPLES))
        log_pi_tm1 = pi.log_density(batch.o_tm1, batch.a_tm1)
        error = q.lowest(batch.o_tm1, batch.a_tm1) - v - pi.alpha * log_pi_tm1
        return {
            "actor_loss": -tf.stop_gradient(error) * log_pi_tm1,
            "alpha_loss": pi.alpha_loss(log_pi[::_VALUE_SAMPLES]),
        }

    def losses(batch: Batch) -> dict[str, tf.Tensor]:
        a_t, log_pi_t = pi.sample(batch.o_t, batch.seed(1))
        q_tm1, q_t = q.now_and_next(batch, a_t)
        of_policy = consistent(batch) if settings.path_consistency else climbing(batch)
        return {"critic_loss": batch.td_loss(q_tm1, q_t - pi.alpha * log_pi_t), **of_policy}

    return pi.make_agent(
        losses, {"critic_loss": q.part}, training, momentum=not settings.cross_norm
    )
