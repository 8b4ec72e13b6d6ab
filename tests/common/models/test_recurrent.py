import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from actor.policy import BatchPolicy
from common.environments import factory
from common.specs.rows import Row
from common.specs.step_types import FIRST, LAST
from learner.training.trainer import Trainer
from tests.support import experiments

SMALL = "algorithm={lstm_size = 3, hidden_sizes = [], normalize_observations = false}"


def steps_within_an_episode(observation):
    ones = tf.ones(observation.shape[:2], tf.int32)
    state = {"state": tf.zeros([*ones.shape, 6])}
    return Trajectory(ones, observation, (), state, ones, (), ())


@pytest.fixture
def network():
    return Trainer(experiments.make("CartPole-v1", "dqn", SMALL)).policies.network


def test_within_an_episode_it_is_kerass_lstm(network):
    observation = tf.random.stateless_normal([2, 5, 4], [0, 0])
    stock = tf.keras.layers.LSTM(3, return_sequences=True)
    stock.build(observation.shape)
    kernel, bias = network.torso.get_weights()
    stock.set_weights([kernel, network.feedback.kernel.numpy(), bias + np.repeat([0, 1, 0, 0], 3)])
    outputs = network.unroll(steps_within_an_episode(observation))
    np.testing.assert_allclose(outputs, network.last(stock(observation)), atol=1e-6)


def test_the_burn_in_sets_the_state_and_gets_no_gradient(network):
    observation = tf.random.stateless_normal([2, 5, 4], [0, 0])
    with tf.GradientTape() as tape:
        tape.watch(observation)
        outputs = network.unroll(steps_within_an_episode(observation), burn_in=2)
    whole = network.unroll(steps_within_an_episode(observation))
    np.testing.assert_allclose(outputs, whole[:, 2:], atol=1e-6)
    reached = tape.gradient(outputs, observation).numpy().any(axis=(0, 2))
    assert reached.tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("fault_at", [1, 3])
def test_the_learner_retraces_the_actors_states_across_ends_and_failures(fault_at):
    faults = f"env.kwargs={{fault = 'raise', fault_at = {fault_at}, fault_rate = 0.3}}"
    chosen = experiments.make("Numbered-v0", "dqn", SMALL, faults)
    # In this order: a graph built later would make Keras disown the eager layers.
    policy, trainer = BatchPolicy(chosen, "collect", 4, 0), Trainer(chosen)
    network = trainer.policies.network
    network.torso.dense[0].kernel[0].assign(tf.zeros(12))  # An episode's id would saturate it.
    policy.load(trainer.weights())
    envs, rows = factory.make_batch(chosen.config.env, chosen.spaces, 4, 0), []
    step = envs.reset()
    for _ in range(30):
        action, info = policy.with_info(step.observation, step.step_type)
        first = step.step_type == FIRST
        assert not info["state"][first].any() and info["state"][~first].all()
        rows.append(Trajectory(*Row.between(step, action, step := envs.step(action), info)))
    rows = tf.nest.map_structure(lambda *each: tf.stack(each, 1), *rows[3:])
    assert np.sum(rows.step_type == LAST) > np.sum(rows.next_step_type == LAST) + 3  # Failures.
    acted = [
        network.step(rows.observation[:, t], rows.policy_info["state"][:, t])[0] for t in range(27)
    ]
    np.testing.assert_allclose(network.unroll(rows), tf.stack(acted, 1), atol=1e-5)

    stored = rows.policy_info["state"].numpy()
    stale = stored.copy()
    stale[:, 1:] *= 0.5  # Where an episode begins, it stays 0.
    outputs, fresh = network.refreshed(rows._replace(policy_info={"state": tf.constant(stale)}))
    np.testing.assert_allclose(fresh.policy_info["state"], stored, atol=1e-5)
    np.testing.assert_allclose(outputs, tf.stack(acted, 1), atol=1e-5)
