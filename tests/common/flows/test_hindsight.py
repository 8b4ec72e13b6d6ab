import contextlib
import types

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import Trajectory

import chorus
from common import config as configs
from common import flows
from common.assembly import layers, resuming
from common.base.errors import UsageError
from common.environments import factory, goals
from common.flows.flow import NO_FILL
from common.flows.parts.relabelling import Recent
from common.portable.goals import CHECK
from common.specs import actions
from common.specs.step_types import FIRST, LAST
from common.wire import messages
from learner.input import transitions
from replay_server import checkpoints as replay_checkpoints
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
    recent, audit, sequences = Recent(chosen, 200), goals.Audit(), []
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 4, 0, wrap=wrap)
    with contextlib.closing(envs):
        step = envs.reset()
        for _ in range(steps):
            action = actions.sample(chosen.spaces, None, 4, random)
            recent.add(step, action, step := envs.step(action), {})
            audit.add(step.notes[CHECK])
            rows = [Trajectory(*r) for r in recent.relabelled(audit.evidence, may_assume=True)]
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
def test_n_steps_share_a_later_goal_of_their_episode_unless_they_end_in_a_fall(fault):
    chorus.register_environment("Walk-v0", lambda: Walk(fault))
    before, _, after = relabelled("Walk-v0", "algorithm.n_step=3")
    start, goal = (before.observation[key][:, 0] for key in ("achieved_goal", "desired_goal"))
    end, real = after.observation["achieved_goal"][:, 0], goal == -1
    steps, fell = end - start, end % 200 == 5
    assert (~real).sum() > 100 and (start // 100 == goal // 100)[~real].all()
    assert set((goal - start)[~real]) == {1, 2, 3, 4, 5}
    np.testing.assert_equal(steps[~real], np.minimum(goal - start, 3)[~real])
    np.testing.assert_equal(real, fell)
    distances = (np.minimum(abs(goal - start - 1 - t), 9) * (t < steps) / 2**t for t in range(3))
    assert fell.any()
    np.testing.assert_allclose(after.reward, -sum(distances) - 50 * fell * 0.5 ** (steps - 1))
    np.testing.assert_allclose(after.discount, ~fell * 0.5 ** (steps - 1))


def test_the_limiter_and_the_count_of_steps_leave_relabelled_sequences_out():
    own = ["replay={min_size = 64, samples_per_insert = 10, sequences_per_item = 2}"]
    flow = flows.of(experiments.resolved("BitFlip-v0", "dqn", *own))
    limiter = flow.rate_limiter(NO_FILL)
    assert (limiter._samples_per_insert, limiter._min_size_to_sample) == (2, 160)
    assert 5 * flow.steps_per_item == 2


def test_only_off_policy_runs_relabel_and_all_log_their_success():
    for algorithm, count in (("dqn", 4), ("ppo", 0)):
        config = experiments.resolved("BitFlip-v0", algorithm).config
        assert (config.replay.hindsight_goals, config.env.info_keys) == (count, ("is_success",))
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
    ("make", "phrase"),
    [
        (Abstract, "since trying that raised NotImplementedError."),
        (Bare, "since it has no compute_reward"),
        (lambda: gymnasium.wrappers.TransformReward(BitFlip(), abs), "did not pay what"),
    ],
)
def test_goals_that_cannot_be_trusted_are_not_relabelled(said, make, phrase):
    chorus.register_environment("Doubtful-v0", make)
    assert experiments.resolved("Doubtful-v0", "dqn").config.replay.hindsight_goals == 0
    assert phrase in said()
    with pytest.raises(UsageError, match=phrase):
        experiments.resolved("Doubtful-v0", "dqn", "replay.hindsight_goals=4")


def test_a_stored_run_resumes_without_hindsight_if_its_goals_cannot_be_trusted():
    chorus.register_environment("Doubtful-v0", BitFlip)
    stored = experiments.resolved("Doubtful-v0", "dqn")
    chorus.register_environment(
        "Doubtful-v0", lambda: gymnasium.wrappers.TransformReward(BitFlip(), abs)
    )
    resumed = resuming.resolve(layers.read(env="Doubtful-v0"), stored, {}, 600)
    assert configs.differences(stored.config, resumed.config) == {"replay.hindsight_goals": (4, 0)}


@pytest.mark.parametrize(
    ("checked", "resumed_goals", "kept"), [(True, 4, 5), (True, 0, 1), (False, 4, 1)]
)
def test_relabelled_items_are_restored_only_while_they_can_be_retracted(
    tmp_path, monkeypatch, checked, resumed_goals, kept
):
    def experiment(goals):
        own = f"replay={{hindsight_goals = {goals}, samples_per_insert = 'none', min_size = 1}}"
        return experiments.make("BitFlip-v0", "dqn", own, "actor.num_envs=4", "algorithm.n_step=1")

    def checkpoints(chosen, name):
        (tmp_path / name).mkdir()
        return replay_checkpoints.ReplayCheckpoints(tmp_path, tmp_path / name, chosen)

    chosen = experiment(4)
    saver, flow = checkpoints(chosen, "first"), flows.of(chosen)
    if not checked:  # As a release wrote it.
        owner = replay_checkpoints._Owner
        monkeypatch.setattr(replay_checkpoints, "_Owner", lambda *fields, **_: owner(*fields))
    with experiments.serving(chosen, tmp_path, saver.checkpointer) as connection:
        report = messages.Report("", 0, "collect")
        link = types.SimpleNamespace(connection=connection, state=None, report=report)
        link.report_now, writer = lambda: None, flow.writer(link)
        envs = factory.make_batch(chosen.config.env, chosen.spaces, 4, 0, wrap=flow.wrap)
        step, action = envs.reset(), np.zeros(4, chosen.spaces.action.stored_dtype)
        for _ in range(31):
            assert writer.has_room(60)
            writer.write(step, action, step := envs.step(action), {}, 0)
        assert writer.flush(60) and saver.save(connection.client, "")
    monkeypatch.undo()
    resumed = experiment(resumed_goals)
    loader = checkpoints(resumed, "second")
    assert loader.stage_newest().items * resumed.config.replay.sequences_per_item == kept * 4 * 30
    with experiments.serving(resumed, tmp_path, loader.checkpointer) as connection:
        items = [
            tf.nest.pack_sequence_as(flow.row_spec(), each)
            for each in experiments.all_items(connection)
        ]
    marked = [(i.step_type[-1] == LAST) & (i.next_step_type[-1] != FIRST) for i in items]
    assert np.any(marked) == (kept == 5)
