"""The unit of reward of the `normalized` recipes, beside rewards that are huge."""

import numpy as np
import pytest
import tensorflow as tf

from common.models import categorical
from common.models.reward_scale import RewardScale

STEPS, GAMMA = 1000, 0.9
ORDINARY = 10 / 4.5  # A reward of 1 for ever is worth 10.


def make():
    scale = RewardScale(GAMMA, 1, tf.Variable(float(STEPS)))
    return scale, tf.function(
        lambda *batch: (scale.single_steps(), scale(*batch))[1], autograph=False
    )


def sample(call, huge, updates=300):
    """From a replay whose steps pay 1 or -1, but for the `huge` ones, which end an episode."""
    random = np.random.default_rng(0)
    rewards = np.float32([*huge, *random.choice([-1, 1], STEPS - len(huge))])
    for rows in random.integers(STEPS, size=(updates, 128)):
        call(rewards[rows], np.float32(rows >= len(huge)), np.ones(128, np.float32))


@pytest.mark.parametrize("huge", [-1e4, 1e4, -300, 1e18])
def test_a_reward_that_came_once_does_not_set_the_unit(huge):
    scale, call = make()
    sample(call, [huge])
    assert float(scale.unit()) == pytest.approx(ORDINARY, rel=0.02) and not scale.single_steps()


def test_a_prize_that_comes_again_sets_the_unit_until_it_has_left_replay():
    scale, call = make()
    sample(call, [1e4] * 3)
    assert 4.5 * float(scale.unit()) == pytest.approx(1e4 + 10, rel=1e-3)
    sample(call, [])
    assert float(scale.unit()) == pytest.approx(ORDINARY, rel=0.02)


def settled_value(scale, chance, penalty):
    """That of an action which pays 1 or else the penalty, and ends the episode."""
    reward = tf.constant([1, penalty], tf.float32) / (unit := float(scale.unit()))
    projected, chances = tf.maximum(reward, -categorical.LARGEST), np.array([1 - chance, chance])
    q = 0.0
    for _ in range(100):
        weights = chances * scale.weights(tf.fill([2], q), reward, tf.zeros(2), projected)
        q += 0.2 * (float(np.average(projected, weights=weights)) - q)
    return q * unit


@pytest.mark.parametrize("chance", [5e-5, 2e-4, 1e-3])
def test_a_huge_penalty_has_its_true_weight_and_leaves_small_rewards_their_room(chance):
    scale, call = make()
    sample(call, [-1e4] * 20)
    assert float(scale.unit()) < 3 * ORDINARY and scale.single_steps()
    expected = 1 - chance - 1e4 * chance
    assert settled_value(scale, chance, -1e4) == pytest.approx(expected, abs=0.01)


def test_the_unit_widens_to_the_whole_penalty_where_no_action_avoids_it():
    scale, call = make()
    sample(call, [-1e4] * 20)
    lowest = tf.fill([2], -categorical.LARGEST)
    for _ in range(400):
        scale.weights(lowest, 0 * lowest, lowest, lowest)
    sample(call, [-1e4] * 20, updates=1)
    assert 1e4 <= 4.5 * float(scale.unit()) < 1.5e4
