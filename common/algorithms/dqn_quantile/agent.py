"""The policies and the update of DQN's `quantile` recipe."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from common.algorithms.dqn_quantile.config import Settings
from common.algorithms.shared import q_learning
from common.algorithms.shared.options import FINAL_RATE
from common.algorithms.training import Agent, Training
from common.models import categorical, dense, networks
from common.models.policies import Policies
from common.spaces import Spaces

QUANTILES = 16
_LARGEST_GAP = 1.0  # Or the values of actions that end a game would fall without a bound.


make_network = functools.partial(
    q_learning.make_network, each=(QUANTILES,), layers=dense.layer_normed
)


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    normalizer = networks.make_normalizer(settings, spaces)
    network = make_network(settings, spaces, seed, "q", normalizer)
    greedy = q_learning.greedy_in(spaces, lambda seen: tf.reduce_mean(network(seen)[0], 2))
    return q_learning.epsilon_greedy_policies(settings, spaces, network, normalizer, greedy)


def quantile_loss(wanted: tf.Tensor, z: tf.Tensor) -> tf.Tensor:
    """The `[batch]` quantile Huber loss of `z`, for draws `wanted`. Both are `[batch, n]`."""
    tau = (np.arange(z.shape[1], dtype=np.float32)[:, None] + 0.5) / z.shape[1]
    error = tf.stop_gradient(wanted)[:, None, :] - z[:, :, None]
    pull = tf.stop_gradient(tf.clip_by_value(error, -1, 1))
    huber = pull * (error - pull / 2)
    return tf.reduce_sum(tf.reduce_mean(tf.where(error < 0, 1 - tau, tau) * huber, 2), 1)


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    online = policies.network
    target = make_network(
        settings, spaces, training.seed, "target_q", policies.normalizer, trained=False
    )

    def loss(batch: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """Z(o_tm1, a_tm1) <- r_t - k * gap_tm1 + discount_t * Z'(o_t, the best a_t)"""
        (_, _, _, o_tm1), (a_tm1, _, _), (_, r_t, discount_t, o_t) = batch
        z_tm1, z_t = online(o_tm1, training=True)[0], target(o_t)[0]
        q_tm1 = tf.reduce_mean(z_tm1, 2)
        gap_tm1 = tf.minimum(q_learning.gap(spaces, q_tm1, o_tm1, a_tm1), _LARGEST_GAP)
        q_t = tf.reduce_mean(online(o_t)[0] if settings.double else z_t, 2)
        next_z = categorical.of_action(z_t, q_learning.best_action(spaces, q_t, o_t))
        shift = settings.reward_scale * r_t - settings.advantage_learning * gap_tm1
        wanted = shift[:, None] + settings.gamma * discount_t[:, None] * next_z
        taken = categorical.of_action(z_tm1, a_tm1)
        return quantile_loss(wanted, taken), tf.abs(tf.reduce_mean(wanted - taken, 1))

    rate = training.falling_rate(settings.learning_rate, FINAL_RATE, settings.decay_updates)
    return q_learning.descend(loss, "td_error", settings, online, target, training, rate)
