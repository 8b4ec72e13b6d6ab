"""Nested actions, and text in observations: from the environment to every kind of saved policy."""

import dm_env
import dm_env.specs
import numpy as np
import pytest
import tensorflow as tf
from tf_agents import trajectories

import chorus
from actor.policy import BatchPolicy
from common import spaces
from common.algorithms import catalogue
from common.base.errors import UsageError
from common.environments import factory
from common.models import distributions
from common.specs import actions
from launch.results import exported
from launch.results.stored_run import Chosen
from learner.publishing.saved_models import SavedModels
from learner.training.trainer import Trainer
from tests.support import experiments
from tests.support.task_envs import ACTIONS, Parts


def parts(kind, algorithm, *assignments):
    own = f"env.kwargs={{kind = '{kind}', masked = {str(kind == 'mixed').lower()}}}"
    return experiments.make("Parts-v0", algorithm, own, *assignments)


@pytest.mark.parametrize(
    ("kind", "default"), [("mixed", "ppo"), ("boxes", "sac"), ("choices", "ppo"), ("one", "dqn")]
)
def test_random_actions_fill_the_space_and_survive_an_import(kind, default):
    described = parts(kind, "random").spaces
    assert catalogue.default_name(described, offline=False) == default
    seen = {"action_mask": np.ones((200, 7))}
    flat = actions.sample(described, seen, 200, np.random.default_rng(0))
    own = actions.in_own_form(described, flat)
    assert all(map(ACTIONS[kind].contains, own))
    columns = [np.array(each) for each in zip(*map(spaces.flatten, own), strict=True)]
    counted = [
        each - np.reshape(leaf.starts, leaf.shape) if hasattr(leaf, "starts") else each
        for each, (_, leaf) in zip(columns, spaces.leaves(described.own_action), strict=True)
    ]
    np.testing.assert_equal(actions.joined(described, counted), flat)
    assert (np.ptp(flat, axis=0) > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "algorithm", "names"),
    [
        ("mixed", "actor_critic", ["action_pick_one", "action_rest_0", "action_rest_1"]),
        ("boxes", "sac", ["action_a", "action_b"]),
        ("choices", "ppo", ["action_0", "action_1"]),
        ("one", "dqn", ["action_only"]),
    ],
)
def test_every_saved_policy_acts_in_the_spaces_own_form(tmp_path, caplog, kind, algorithm, names):
    chosen = parts(kind, algorithm, "algorithm.hidden_sizes=[8]")
    greedy, weights = BatchPolicy(chosen, "evaluation", 1, 0), Trainer(chosen).weights()
    greedy.load(weights)
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 1, 0)
    stored = envs.reset([0]).observation
    envs.step(flat := greedy(stored))
    assert "failed" not in caplog.text
    expected = actions.in_own_form(chosen.spaces, flat)[0]

    written = exported.write(chosen, Chosen("latest", weights), tmp_path, tflite=True, onnx=True)
    assert list(written.outputs) == names
    policy, (seen, info) = chorus.load_policy(tmp_path), Parts(kind, masked=True).reset(seed=0)
    mask = info["action_mask"] if kind == "mixed" else None
    action = policy(seen, mask)
    assert ACTIONS[kind].contains(action)
    batch = policy.batch([seen] * 2, mask and [mask] * 2)
    for found in (action, tf.nest.map_structure(lambda each: each[1], batch)):
        tf.nest.map_structure(
            lambda *pair: np.testing.assert_allclose(*pair, 1e-5), found, expected
        )

    SavedModels(chosen).write_model("greedy_policy", tmp_path / "published")
    step = trajectories.restart(tf.nest.map_structure(tf.constant, stored), 1)
    published = tf.saved_model.load(str(tmp_path / "published"))
    tf.nest.assert_same_structure(published.action(step).action, expected)


def test_a_mixed_draws_probability_is_that_of_its_choices_times_that_of_its_values():
    kind = distributions.make(parts("mixed", "ppo").spaces, 1.0)
    parameters = kind.parameters(tf.zeros([1, 9]), {"action_mask": [[1, 0, 1, 1, 1, 1, 1]]})
    choices, values = np.log(8), np.log(2 * np.pi)
    log_prob = kind.log_prob(parameters, tf.constant([[2.0, 0, 1, 0, 2]]))
    np.testing.assert_allclose(log_prob, [-choices - values - 2], 1e-6)
    np.testing.assert_allclose(kind.entropy(parameters), [choices + values + 1], 1e-6)


def test_an_algorithm_for_boxes_refuses_choices_among_them():
    with pytest.raises(UsageError, match=r"sac cannot act in Dict\('pick one'.*--algorithm=ppo"):
        experiments.resolved("Parts-v0", "sac")


class Specified(dm_env.Environment):
    def observation_spec(self):
        return dm_env.specs.Array((), np.float32)

    def action_spec(self):
        turn = dm_env.specs.BoundedArray((1,), np.float64, -1, 1)
        return {"gear": dm_env.specs.DiscreteArray(3), "wheels": [turn, turn]}

    def reset(self):
        return dm_env.restart(np.float32(0))

    def step(self, action):
        tf.nest.map_structure(lambda s, a: s.validate(a), self.action_spec(), action)
        return dm_env.termination(1.0, np.float32(0))


def test_a_nested_spec_of_dm_env_gets_its_own_types():
    chorus.register_environment("Specified-v0", Specified)
    chosen = experiments.make("Specified-v0", "ppo")
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 1, 0)
    envs.reset()
    assert envs.step(np.float32([[2, 0.5, -0.5]])).reward == [1]


def test_ppo_trains_an_lstm_on_sequences_that_fill_its_rollouts():
    for rollout, unroll, batch in ((128, 16, 16), (125, 25, 11), (7, 7, 37)):
        given = f"algorithm={{lstm_size = 4, rollout_steps = {rollout}}}"
        own = experiments.resolved("Parts-v0", "ppo", given, "env.slow=false").config.algorithm
        assert (own.unroll_steps, own.batch_size) == (unroll, batch)
