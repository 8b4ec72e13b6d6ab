import gymnasium
import numpy as np
import pytest

import chorus
from common.models import sessions
from common.wire.weights import Weights
from launch.results import serving
from tests.learner.input import test_stacks  # noqa: F401
from tests.support import experiments


def untrained(env, algorithm, *assignments):
    chosen = experiments.make(env, algorithm, "algorithm.hidden_sizes=[8]", *assignments)
    random, values = np.random.default_rng(0), []
    for each in chosen.make_policies().variables:
        drawn = random.normal(0, 0.5, each.shape).astype(each.dtype.name)
        values.append(np.abs(drawn) if "variance" in each.name else drawn)
    weights = Weights(values, 0)

    def make(sampling=True):
        module = serving.build(chosen, weights, sampling=sampling)
        return sessions.frozen(module.serve), module.state_size

    serve, size = make(sampling=False)
    return chorus.Policy(serve, chosen.spaces, 0, size, make)


def test_a_batch_gives_the_actions_of_single_calls_in_either_layout():
    policy = untrained("Cue-v0", "dqn", "env.kwargs={sees = 'dict', mask = 'info'}")
    envs = gymnasium.make_vec("Cue-v0", 12, "sync", sees="dict", mask="info")
    stacked, info = envs.reset(seed=0)
    rows = list(gymnasium.vector.utils.iterate(envs.observation_space, stacked))
    masks = info["action_mask"]
    singly = [policy(row, mask) for row, mask in zip(rows, masks, strict=True)]
    assert len(set(singly)) > 1
    assert (
        policy.batch(stacked, masks).tolist() == policy.batch(rows, list(masks)).tolist() == singly
    )
    assert policy.batch(tuple(rows), tuple(masks)).tolist() == singly
    sampled = policy.batch(stacked, masks, deterministic=False)
    assert masks[np.arange(12), sampled - 7].all()
    with pytest.raises(chorus.ChorusError, match="12 observations, but 2 action_masks"):
        policy.batch(rows, masks[:2])
    with pytest.raises(chorus.ChorusError, match="not in Discrete"):
        policy({**rows[0], "Inner": {"cue/é": 3}}, masks[0])


def test_a_recurrent_policy_keeps_a_memory_for_each_place_in_a_batch():
    policy = untrained("Pendulum-v1", "actor_critic", "algorithm.lstm_size=4")
    first, second = np.float32([[1, 0, 2], [0, 1, -3]])
    fresh = policy(second)
    policy.reset()
    policy(first)
    remembering = policy(second)
    assert abs(fresh - remembering) > 1e-3
    policy.batch([first, first])
    found = policy.batch(np.stack([second, second]), episode_starts=[True, False])
    assert found == pytest.approx(np.stack([fresh, remembering]), abs=1e-5)
    with pytest.raises(chorus.ChorusError, match="Call reset"):
        policy.batch([first])


def test_samples_vary_follow_a_seed_and_stay_in_bounds_and_a_nan_is_refused():
    policy, observations = untrained("Pendulum-v1", "sac"), np.zeros((200, 3), np.float32)
    samples = []
    for seed in (1, 1, 2):
        policy.reset(seed)
        samples.append(policy.batch(observations, deterministic=False))
    assert np.array_equal(*samples[:2]) and not np.array_equal(*samples[1:])
    assert samples[0].std() > 0.05 and np.abs(samples[0]).max() <= 2
    assert np.median(samples[0]) == pytest.approx(policy(observations[0])[0], abs=0.3)
    for value in (np.nan, np.inf, 1e300):
        with pytest.raises(chorus.ChorusError, match="holds a NaN"):
            policy([0, value, 0])
    with pytest.raises(chorus.ChorusError, match="has the shape"):
        policy.batch(observations[0])


@pytest.mark.parametrize("value", [0.7, 300, -1])
def test_what_an_image_of_bytes_cannot_hold_is_refused(value):
    policy = untrained("Stacked-v0", "dqn")
    assert policy(np.full((4, 8, 8, 2), 7.0)) == policy(np.full((4, 8, 8, 2), 7, np.uint8))
    with pytest.raises(chorus.ChorusError, match="fractions or large values"):
        policy(np.full((4, 8, 8, 2), value))


def test_a_mask_that_a_policy_cannot_apply_is_refused():
    with pytest.raises(chorus.ChorusError, match="cannot obey this one"):
        untrained("CartPole-v1", "dqn")(np.zeros(4), [0, 1])
