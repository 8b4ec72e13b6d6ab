"""The policies and the update of `soft_q`."""

from typing import Any

import tensorflow as tf

from common.algorithms.shared import q_learning
from common.algorithms.training import Agent, Training
from common.models import networks
from common.models.policies import Policies
from common.spaces import Spaces

from .config import Settings


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    normalizer = networks.make_normalizer(settings, spaces)
    q = q_learning.make_network(settings, spaces, seed, "q", normalizer)
    greedy = q_learning.greedy_in(spaces, lambda observation: q(observation)[0])
    return q_learning.epsilon_greedy_policies(settings, spaces, q, normalizer, greedy)


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    online, heat = policies.network, settings.temperature
    target = q_learning.make_network(
        settings, spaces, training.seed, "target_q", policies.normalizer, trained=False
    )

    def loss(transition: Any) -> tuple[tf.Tensor, tf.Tensor]:
        before, taken, after = transition
        q_t = q_learning.allowed_values(spaces, target(after.observation)[0], after.observation)
        v_t = heat * tf.reduce_logsumexp(q_t / heat, axis=1)
        wanted = settings.reward_scale * after.reward + settings.gamma * after.discount * v_t
        error = wanted - q_learning.value_of(online(before.observation)[0], taken.action)
        return error**2, tf.abs(error)

    return q_learning.descend(loss, "td_error", settings, online, target, training)
