import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from common.specs.step_types import FIRST, LAST, MID
from learner.input import transitions


def sequences(step_type, reward, discount):
    step_type = tf.constant(step_type, tf.int32)
    position = tf.broadcast_to(tf.range(step_type.shape[1]), step_type.shape)
    reward, discount = tf.constant(reward, tf.float32), tf.constant(discount, tf.float32)
    return Trajectory(step_type, position, position, (), step_type, reward, discount)


@pytest.mark.parametrize(
    ("step_type", "discount", "expected"),
    [
        ([FIRST, MID, MID, MID], [1, 1, 1, 1], (1 + 5 + 25, 0.25, 3, 1)),
        ([MID, MID, LAST, FIRST], [1, 0, 1, 1], (1 + 5, 0, 2, 1)),
        ([MID, MID, LAST, FIRST], [1, 1, 1, 1], (1 + 5, 0.5, 2, 1)),
        ([FIRST, LAST, FIRST, LAST], [1, 1, 1, 1], (1, 1, 1, 1)),
        ([MID, LAST, LAST, LAST], [1, 1, 0, 0], (1, 1, 1, 1)),
        ([LAST, FIRST, MID, MID], [1, 1, 1, 1], (0, 1, 0, 0)),
    ],
    ids=[
        "within",
        "terminated",
        "truncated",
        "one-step episodes",
        "stock padding",
        "between episodes",
    ],
)
def test_a_target_stops_at_its_episodes_end(step_type, discount, expected):
    (_, _, after), weights = transitions.n_step(
        sequences([step_type], [[1, 10, 100, 1000]], [discount]), 0.5
    )
    assert (after.reward[0], after.discount[0], after.observation[0], weights[0]) == expected


@pytest.mark.parametrize("n", [1, 2, 5])
def test_random_sequences_match_a_plain_loop(n):
    random, gamma = np.random.default_rng(n), 0.9
    types = random.choice([MID, LAST], (200, n + 1), p=[0.75, 0.25])
    rewards, discounts = (
        random.normal(size=types.shape),
        random.choice([0, 1], types.shape, p=[0.1, 0.9]),
    )
    (_, _, after), weights = transitions.n_step(sequences(types, rewards, discounts), gamma)
    for row in np.flatnonzero(types[:, 0] != LAST):
        k = min([n, *np.flatnonzero(types[row] == LAST)])
        target = 7.0  # Any value for the state that it bootstraps from.
        for t in reversed(range(k)):
            target = rewards[row, t] + gamma * discounts[row, t] * target
        assert float(after.reward[row] + gamma * after.discount[row] * 7) == pytest.approx(
            target, abs=1e-5
        )
        assert after.observation[row] == k
    assert weights.numpy().tolist() == (types[:, 0] != LAST).tolist()


def test_unpacking_keeps_every_sequence_whole():
    labels = np.arange(5 * 4).reshape(5, 1, 4) * 10 + np.arange(3).reshape(
        1, 3, 1
    )  # [item, time, P]
    field = tf.constant(labels)
    items = Trajectory(field, tf.stack([field, -field], -1), field, (), field, field, field)
    unpacked = transitions.unpack(items, 4)
    assert sorted(unpacked.reward.numpy().tolist()) == [
        [n, n + 1, n + 2] for n in range(0, 200, 10)
    ]
    np.testing.assert_array_equal(unpacked.observation[..., 1], -unpacked.reward)
