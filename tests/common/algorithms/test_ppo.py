import math

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp

from common import flows
from common.algorithms.ppo import agent as ppo
from common.models import distributions
from common.models.choices import Choices
from common.spaces import Box, Dict, MultiDiscrete, Spaces
from tests.support import experiments


@pytest.mark.parametrize(
    ("last_discount", "expected"),
    [
        # A truncation bootstraps from the final observation's 30: 2 + 15 - 20 = -3.
        (0.5, [1 + 0.5 * 20 - 10 + 0.25 * -3, -3, 0, 4 + 0.5 * 50 - 40]),
        (0.0, [1 + 0.5 * 20 - 10 + 0.25 * -18, -18, 0, 4 + 0.5 * 50 - 40]),
    ],
)
def test_advantages_stop_at_an_episodes_end(last_discount, expected):
    rows = [[1, 2, 0, 4], [0.5, last_discount, 0.5, 0.5], [1, 1, 0, 1], [10, 20, 30, 40, 50]]
    found = ppo.advantages(*(tf.constant([row], tf.float32) for row in rows), decay=0.5)
    assert found.numpy()[0].tolist() == expected


def test_the_objective_is_clipped_only_where_that_lowers_it():
    ratio, advantage = tf.constant([2, 2, 0.5, 0.5, 1.1]), tf.constant([1.0, -1, 1, -1, 1])
    np.testing.assert_allclose(
        ppo.clipped_objective(ratio, advantage, 0.2), [1.2, -2, 0.5, -0.8, 1.1]
    )


@pytest.mark.parametrize("one_network", [False, True])
def test_the_loss_of_a_rollout_matches_the_one_worked_by_hand(one_network):
    own = "algorithm={hidden_sizes = [], gamma = 0.5, gae_lambda = 1, rollout_steps = 2}"
    chosen = experiments.make(
        "Ring-v0",
        "ppo",
        own,
        "algorithm.batch_size=2",
        f"algorithm.shared_network={one_network}",
        "actor.num_envs=1",
    )
    table = np.array([[0, 0, 1], [0, math.log(3), 4], [0, 0, 2]])  # Two logits, and the value.
    apart = {"actor/dense_0/kernel": table[:, :2], "critic/dense_0/kernel": table[:, 2:]}
    weights = {"actor/dense_0/kernel": table} if one_network else apart
    trainer = experiments.trainer_with(chosen, weights | {"returns/variance": 1})
    # The second action had a chance of 0.5, and now has one of 0.75.
    columns = experiments.columns(trainer, 1, [0, 1, 2], 1, math.log(0.5), 0, 1, 2, 1)
    batch, is_step = trainer.agent.prepare(
        tf.nest.pack_sequence_as(flows.of(chosen).row_spec(), columns)
    )
    # The returns are 3.5 and 3, and the advantages 2.5 and -1. Both are standardised.
    np.testing.assert_allclose(batch["target"], [1, -1], rtol=1e-5)
    np.testing.assert_allclose(batch["advantage"], [1, -1.5], rtol=1e-5)
    entropy = (math.log(2) + math.log(4) - 0.75 * math.log(3)) / 2
    loss = trainer.agent.train(batch, is_step).loss
    assert loss.numpy() == pytest.approx(0.25 + 0.5 * 5**2 / 2 - 0.005 * entropy)


def test_the_gaussian_matches_tensorflow_probability():
    kind = distributions.Gaussian(Box((2,), "float32", (0, 0), (1, 1)), 0.3)
    mean = tf.constant([[0.2, -0.7]])
    draw, theirs = (
        kind.sample(mean, [1, 2]),
        tfp.distributions.MultivariateNormalDiag(mean, [0.3] * 2),
    )
    np.testing.assert_allclose(kind.log_prob(mean, draw), theirs.log_prob(draw), rtol=1e-5)
    np.testing.assert_allclose(kind.entropy(mean), theirs.entropy(), rtol=1e-5)


def test_a_mask_shares_the_probability_among_the_allowed_choices():
    observation = Dict({"action_mask": Box((5,), "int8")})
    choices = Choices(Spaces(observation, MultiDiscrete((2,), (3, 2), (0, 0))))
    # The second part's mask allows nothing, and so allows all.
    mask = {"action_mask": tf.constant([[1, 0, 1, 0, 0]] * 4000)}
    logits = choices.scores(tf.math.log([[1.0, 99, 3, 1, 1]] * 4000), mask)
    np.testing.assert_allclose(tf.exp(choices.log_prob(logits[:1], [[2, 1]])), 3 / 8, rtol=1e-5)
    np.testing.assert_allclose(choices.entropy(logits)[0], 0.5623 + 0.6931, atol=1e-4)
    drawn = choices.sample(logits, [1, 2]).numpy()
    np.testing.assert_allclose(np.bincount(drawn[:, 0]) / 4000, [0.25, 0, 0.75], atol=0.03)
    np.testing.assert_allclose(np.bincount(drawn[:, 1]) / 4000, [0.5, 0.5], atol=0.03)


@pytest.mark.parametrize(("step", "share"), [(0, 1), (50, 0.55), (100, 0.1), (900, 0.1)])
def test_the_rate_falls_to_a_tenth_and_stays_there(step, share):
    chosen = experiments.make("Ring-v0", "ppo", "algorithm.decay_updates=100")
    (adam,) = experiments.trainer_with(chosen, {"train_step": step}).agent.optimizers
    assert float(adam.learning_rate) == pytest.approx(1e-3 * share)


@pytest.mark.parametrize("lstm_size", [0, 8])
def test_by_default_the_rate_falls_as_the_budget_is_used(lstm_size):
    chosen = experiments.resolved("Ring-v0", "ppo", f"algorithm.lstm_size={lstm_size}")
    trainer = experiments.trainer_with(chosen, {})
    trainer.follow_schedules(env_steps=7, budget_used=0.5)
    assert float(trainer.agent.optimizers[0].learning_rate) == pytest.approx(1e-3 * 0.55)


def test_the_first_policy_favours_no_action():
    network, _ = experiments.make("CartPole-v1", "ppo").make_policies().network
    logits, _ = network(np.random.default_rng(0).normal(size=(100, 4)).astype(np.float32))
    np.testing.assert_allclose(tf.nn.softmax(logits), 0.5, atol=0.01)
