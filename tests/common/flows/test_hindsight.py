import contextlib

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import Trajectory

import chorus
from common import flows
from common.base.errors import UsageError
from common.environments import factory
from common.flows.flow import NO_FILL
from common.flows.parts.relabelling import Recent
from common.specs import actions
from learner.input import transitions
from tests.support import experiments
from tests.support.task_envs import BitFlip


class Walk(gymnasium.Env):
    """Each step goes 1 further, from a random multiple of 100. The goal is out of reach.

    It falls at the fifth step of half its episodes, which `compute_reward` knows nothing of.
    """

    action_space = gymnasium.spaces.Discrete(2)
    observation_space = gymnasium.spaces.Dict(
        dict.fromkeys(["achieved_goal", "desired_goal"], gymnasium.spaces.Box(-1, 1e6, (1,)))
    )

    def __init__(self, fault=None):
        self._fault = fault

    def _see(self):
        return {"achieved_goal": np.float32([self._at]), "desired_goal": np.float32([-1])}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._at = 100 * self.np_random.integers(1000)
        return self._see(), {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -min(abs(achieved_goal - desired_goal)[0], 9)

    def step(self, action):
        self._at += 1
        falls = self._at % 200 == 5
        reward = -9 - 50 * falls
        if self._fault and self.np_random.random() < 0.05:
            reward = {"nan": np.nan}[self._fault]
        return self._see(), reward, falls, self._at % 100 == 5, {}


def relabelled(env, *assignments, steps=80):
    """Those transitions that the learner would give a weight."""
    chosen = experiments.resolved(env, "dqn", "actor.num_envs=4", *assignments)
    wrap, random = flows.of(chosen).wrap, np.random.default_rng(0)
    recent, sequences = Recent(chosen, 200), []
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 4, 0, wrap=wrap)
    with contextlib.closing(envs):
        step = envs.reset()
        for _ in range(steps):
            action = actions.sample(chosen.spaces, None, 4, random)
            recent.add(step, action, step := envs.step(action), {})
            rows = [Trajectory(*row) for row in recent.relabelled(step.notes)]
            sequences.append(tf.nest.map_structure(lambda *each: np.stack(each, 1), *rows))
    joined = tf.nest.map_structure(lambda *each: tf.concat(each, 0), *sequences)
    made, weight = transitions.n_step(joined, 0.5)
    assert len(weight) == 4 * 4 * steps
    return tf.nest.map_structure(lambda each: each.numpy()[weight > 0], made)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_relabelled_step_has_the_environments_reward_and_termination(workers):
    own = ["env.kwargs={bits = 4, toll = 0.25}", f"env.workers={workers}"]
    before, (action, _, _), after = relabelled("BitFlip-v0", *own, steps=250)  # Past the window.
    assert len(action) == 4 * 4 * 250
    now, goal = after.observation["achieved_goal"], after.observation["desired_goal"]
    np.testing.assert_equal(before.observation["desired_goal"], goal)
    np.testing.assert_equal(before.observation["achieved_goal"] ^ now, np.eye(4)[action])
    met = (now == goal).all(1)
    assert 0.2 < met.mean() < 0.8
    np.testing.assert_equal(after.reward, met - 1 - 0.25 * (action == 0))
    np.testing.assert_equal(after.discount, ~met)


@pytest.mark.parametrize("fault", [None, "nan", "raise"])
def test_n_steps_share_a_later_goal_of_their_episode_and_keep_what_no_goal_changes(fault):
    chorus.register_environment("Walk-v0", lambda: Walk(fault))
    before, _, after = relabelled("Walk-v0", "algorithm.n_step=3")
    start, goal = (before.observation[key][:, 0] for key in ("achieved_goal", "desired_goal"))
    assert len(start) > 100 and (start // 100 == goal // 100).all()
    assert set(goal - start) == {1, 2, 3, 4, 5}
    steps = np.minimum(goal - start, 3)
    np.testing.assert_equal(after.observation["achieved_goal"][:, 0], start + steps)
    fell = (start + steps) % 200 == 5
    distances = sum(0.5**t * np.maximum(goal - start - 1 - t, 0) for t in range(3))
    assert fell.any()
    np.testing.assert_allclose(after.reward, -distances - 50 * fell * 0.5 ** (steps - 1))
    np.testing.assert_allclose(after.discount, ~fell * 0.5 ** (steps - 1))


def test_the_limiter_and_the_count_of_steps_leave_relabelled_sequences_out():
    own = ["replay={min_size = 64, samples_per_insert = 10, sequences_per_item = 2}"]
    flow = flows.of(experiments.resolved("BitFlip-v0", "dqn", *own))
    limiter = flow.rate_limiter(NO_FILL)
    assert (limiter._samples_per_insert, limiter._min_size_to_sample) == (2, 160)
    assert 5 * flow.steps_per_item == 2


def test_only_off_policy_runs_relabel_and_all_log_their_success():
    for algorithm, goals in (("dqn", 4), ("ppo", 0)):
        config = experiments.resolved("BitFlip-v0", algorithm).config
        assert (config.replay.hindsight_goals, config.env.info_keys) == (goals, ("is_success",))
    with pytest.raises(UsageError, match="Only an off-policy run"):
        experiments.resolved("BitFlip-v0", "ppo", "replay.hindsight_goals=2")
    with pytest.raises(UsageError, match="needs an observation with achieved_goal"):
        experiments.resolved("CartPole-v1", "dqn", "replay.hindsight_goals=2")


class Abstract(Walk):
    def compute_reward(self, *_):
        raise NotImplementedError


class Bare(Walk):
    compute_reward = None


@pytest.mark.parametrize(
    ("make", "goals", "phrase"),
    [
        (Abstract, 0, "since trying that raised NotImplementedError."),
        (Bare, 0, "since it has no compute_reward"),
        (lambda: gymnasium.wrappers.TransformReward(BitFlip(), abs), 4, "Its rewards differ"),
    ],
)
def test_goals_that_cannot_be_trusted_get_a_warning(said, make, goals, phrase):
    chorus.register_environment("Doubtful-v0", make)
    assert experiments.resolved("Doubtful-v0", "dqn").config.replay.hindsight_goals == goals
    assert phrase in said()
