import math
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from common import flows
from common.algorithms.actor_critic import agent as actor_critic
from common.models import returns
from tests.support import experiments


@pytest.mark.parametrize(
    ("ratio", "is_step", "targets", "advantages"),
    [
        # With no lag, the n-step returns: 1 + 0.5 * (1 + 0.5 * (2 + 0.5 * 4)).
        ([1, 1, 1], [1, 1, 1], [2.5, 3, 4], [1.5, 1, 1]),
        # The TD errors are 1, 0.5 and 1; rho is 1.5, 0.5 and 1; c is 1, 0.5 and 1.
        ([2, 0.5, 1], [1, 1, 1], [2.75, 2.5, 4], [1.875, 0.5, 1]),
        # The middle row is a truncated episode's last: the first bootstraps from it, and no more.
        ([2, 0.5, 1], [1, 0, 1], [2.5, 2, 4], [1.5, 0, 1]),
    ],
)
def test_v_trace_matches_the_values_worked_by_hand(ratio, is_step, targets, advantages):
    settings = actor_critic.Settings(gamma=0.5, rho_clip=1.5, c_clip=1, trace_lambda=1)
    steps = SimpleNamespace(reward=tf.constant([[1.0, 1, 2]]), discount=tf.ones([1, 3]))
    is_step, value, ratio = (tf.constant([x], tf.float32) for x in (is_step, [1, 2, 3, 4], ratio))
    target, advantage = actor_critic.v_trace(settings, steps, is_step, value, ratio)
    np.testing.assert_allclose(target[0], targets)
    np.testing.assert_allclose((advantage * is_step)[0], advantages)


def test_the_loss_of_a_stale_step_matches_the_one_worked_by_hand():
    own = "algorithm={hidden_sizes = [], gamma = 0.5, batch_size = 1, rollout_steps = 1}"
    chosen = experiments.make("Ring-v0", "actor_critic", own, "actor.num_envs=1")
    values = [[0, 0, 1], [0, 0, 4], [0, 0, 0]]  # For each state: two logits, and the value.
    trainer = experiments.trainer_with(
        chosen, {"actor_critic/dense_0/kernel": values, "returns/variance": 1}
    )
    # The actor was sure of its action, which now has a chance of 0.5. The TD error is 2 + 2 - 1.
    columns = experiments.columns(trainer, 1, [0, 1], 0, 0, 0, 1, 2, 1)
    rollouts = tf.nest.pack_sequence_as(flows.of(chosen).row_spec(), columns)
    info = trainer.agent.train(rollouts, tf.ones(1))
    assert info.extra["value_loss"].numpy() == pytest.approx(0.5 * 1.5**2)
    assert info.loss.numpy() == pytest.approx((1.5 - 0.01) * math.log(2) + 0.5 * 0.5 * 1.5**2)
    assert np.sign(trainer.state()["agent/actor_critic/dense_0/bias"]).tolist() == [1, -1, 1]


def test_a_new_scale_of_returns_changes_neither_the_values_nor_the_policy():
    scale, layer = returns.make_scale(), tf.keras.layers.Dense(3, bias_initializer="ones")
    features = tf.random.stateless_normal([4, 2], [0, 0])
    before = layer(features)
    for targets in ([100.0, 300.0], [-5000.0, 0.0]):
        returns.rescale(scale, tf.constant(targets), layer)
        after = layer(features)
        np.testing.assert_array_equal(after[:, :2], before[:, :2])
        np.testing.assert_allclose(
            after[:, 2] * scale.deviation() + scale.mean, before[:, 2], atol=1e-3
        )
    assert scale.mean.numpy() == -1150
