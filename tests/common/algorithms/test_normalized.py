"""The `normalized` recipes of sac and dqn."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from actor.policy import BatchPolicy
from actor.warm_up import WarmUp
from common import flows
from common.algorithms.dqn import heads
from common.base.errors import UsageError
from common.config import migrations
from common.models import categorical, normalized
from common.models.reward_scale import RewardScale
from common.spaces import MASK, Box, Discrete, Spaces
from common.specs.rows import Step
from common.specs.step_types import FIRST, MID
from learner.training.trainer import Trainer
from tests.learner.training.test_fused import K, compiled, experiment, some_items
from tests.support import experiments

RECIPE = "algorithm.recipe=normalized"


def test_a_layer_and_its_gradients_are_those_of_keras_batch_norm():
    x = tf.constant(np.random.default_rng(0).normal(3, 2, (32, 5)), tf.float32)
    layer = normalized.Layer(4, np.random.default_rng(1), "own", last=False, tracks=True)
    stock = tf.keras.layers.BatchNormalization()
    with tf.GradientTape(persistent=True) as tape:
        found = layer(x, training=True)
        expected = tf.nn.relu(stock(x @ layer.kernel, training=True))
        losses = [tf.reduce_sum(each**2 * x[:, :4]) for each in (found, expected)]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    ours = tape.gradient(losses[0], [layer.kernel, layer.gain, layer.bias])
    theirs = tape.gradient(losses[1], [layer.kernel, stock.gamma, stock.beta])
    np.testing.assert_allclose(*(np.vstack(each) for each in (ours, theirs)), 1e-3, 1e-2)
    np.testing.assert_allclose(layer(x), tf.nn.relu(stock(x @ layer.kernel)), atol=1e-4)


@pytest.mark.parametrize("factor", [0.0, 1e-12, 0.3, 0.97, 1.0])
def test_the_quick_projection_is_the_plain_one(factor):
    random = np.random.default_rng(0)
    shift = np.concatenate([random.normal(0, 3, 200), [0, 0.2, -5, 5, 1e6, -1e6]])
    p = tf.nn.softmax(random.normal(0, 4, (len(shift), categorical.ATOMS)).astype(np.float32))
    inputs = p, tf.constant(shift, tf.float32), tf.fill([len(shift)], factor)
    quick, plain = (categorical.moved(*inputs, on_cpu=each) for each in (True, False))
    np.testing.assert_allclose(quick, plain, atol=5e-5)


@pytest.mark.parametrize(
    ("rewards", "discounts", "largest_return"),
    [
        ([-2, -2, -2, -2], [1, 1, 1, 1], 20),  # For ever, at a discount of 0.9.
        ([0, 0, 0, 7], [1, 1, 1, 0], 7),  # A prize that ends the episode.
        ([0, 0, 0, 0], [1, 1, 1, 1], 0),
    ],
)
def test_the_largest_return_fits_within_the_atoms(rewards, discounts, largest_return):
    scale = RewardScale(0.9, 1, tf.Variable(1000.0))
    scaled = scale(*(tf.constant(each, tf.float32) for each in (rewards, discounts, [1] * 4)))
    assert 4.5 * float(scale.unit()) == pytest.approx(largest_return, rel=1e-3)
    assert np.isfinite(scaled).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dqn+normalized", "sac+normalized"])
def test_updates_ignore_the_unit_of_rewards_and_keep_each_units_weights_at_length_1(name):
    chosen = experiment(name)
    trainer = compiled(chosen)
    fresh, row, weights = trainer.state(), flows.of(chosen).row_spec(), []
    for unit in (1e-6, 1.0, 1e4):
        rows = tf.nest.pack_sequence_as(row, some_items(chosen, trainer))
        trainer.restore(fresh)
        trainer.train(trainer.stage(tf.nest.flatten(rows._replace(reward=unit * rows.reward))), K)
        kernels = {key: value for key, value in trainer.state().items() if key.endswith("kernel")}
        weights.append(np.concatenate([each.ravel() for each in kernels.values()]))
    np.testing.assert_allclose(weights[0], weights[1], atol=1e-4)
    np.testing.assert_allclose(weights[2], weights[1], atol=1e-4)
    for key, kernel in kernels.items():
        assert not np.array_equal(kernel, fresh[key])
        assert "target" in key or np.linalg.norm(kernel, axis=0) == pytest.approx(1, abs=1e-5)


def test_sac_holds_its_noise_for_k_steps_with_a_chance_of_1_over_k_squared():
    chosen = experiments.make("Pendulum-v1", "sac", RECIPE, "algorithm.hold_steps=2")
    policy = BatchPolicy(chosen, "collect", 4000, 0)
    policy.load(Trainer(chosen).weights())
    observation, start = np.ones((4000, 3), np.float32), np.full(4000, FIRST)
    first, second, anew = policy(observation), policy(observation), policy(observation, start)
    assert np.mean(first == second) == pytest.approx(0.25 / 1.25, abs=0.03)
    assert np.mean(second == anew) < 0.03


def test_dqn_holds_random_actions_on_a_share_epsilon_of_steps_and_obeys_a_mask():
    own = [RECIPE, "algorithm.epsilon_start=0.3", "env.kwargs.mask=observation"]
    chosen = experiments.make("Cue-v0", "dqn", *own)
    weights, size = Trainer(chosen).weights(), 500
    collect, greedy = (BatchPolicy(chosen, kind, size, 0) for kind in ("collect", "evaluation"))
    collect.load(weights), greedy.load(weights)
    seen = tf.nest.map_structure(
        lambda leaf: np.ones((size, *leaf.shape), leaf.stored_dtype),
        dict(chosen.spaces.observation.spaces),
    )
    odd = np.stack([collect(seen) != greedy(seen) for _ in range(100)])[20:]
    assert odd.mean() == pytest.approx(0.3 * 2 / 3, abs=0.02)
    again = (odd[1:] & odd[:-1]).sum(0) / np.maximum(odd[:-1].sum(0), 1)
    # Half the episodes hold their actions. In the others, the chance stays at 0.2.
    assert np.quantile(again, 0.25) < 0.25 < 0.45 < np.quantile(again, 0.85)
    seen[MASK][:, :2] = 0
    assert set(collect(seen)) == {2}


def test_half_of_the_episodes_of_dqn_lose_patience_until_their_next_reward():
    own = [RECIPE, "algorithm.patience_steps=10", "algorithm.epsilon_end=0"]
    chosen, size = experiments.make("CartPole-v1", "dqn", *own), 2000
    trainer, seen, paid = Trainer(chosen), np.zeros((size, 4), np.float32), np.ones(size)
    trainer.follow_schedules(10**6, 1)
    next(each for each in trainer.policies.variables if "unrewarded" in each.name).assign(0)
    policy = BatchPolicy(chosen, "collect", size, 0)
    policy.load(trainer.weights())

    def actions(steps, reward):
        return np.stack([policy.with_info(seen, None, reward)[0] for _ in range(steps)])

    greedy = actions(1, paid)[0]
    assert (actions(30, -paid) == greedy).all()
    odd = actions(50, 0 * paid) != greedy
    assert not odd[:10].any()
    assert odd.any(0).mean() == pytest.approx(0.5, abs=0.04)
    # One of two random actions is the greedy one.
    assert odd[15:, odd.any(0)].mean() == pytest.approx(0.9 / 2, abs=0.02)
    assert (actions(1, paid) == greedy).all()


@pytest.mark.parametrize(("longest", "repeats"), [(1, 0), (2, 1 / 4)])
def test_the_warm_up_holds_actions_but_never_into_a_new_episode(longest, repeats):
    spaces = Spaces(Discrete(2), Box((1,), "float32", (0.0,), (1.0,)))
    warm_up = WarmUp(spaces, 100, longest, 0)
    mid, first = (Step(np.full(100, kind), *[None] * 4) for kind in (MID, FIRST))
    drawn = np.stack([warm_up(mid) for _ in range(200)])
    assert np.mean(drawn[1:] == drawn[:-1]) == pytest.approx(repeats, abs=0.02)
    assert not (warm_up(first) == drawn[-1]).any()


@pytest.mark.slow
def test_dqn_keeps_epsilon_up_until_rewards_differ():
    chosen = experiment("dqn+normalized", "algorithm.epsilon_end=0")
    trainer, policy = compiled(chosen), BatchPolicy(chosen, "collect", 200, 0)
    rows = tf.nest.pack_sequence_as(flows.of(chosen).row_spec(), some_items(chosen, trainer))
    ones, same = tf.ones_like(rows.reward), np.zeros((200, 4), np.float32)
    trainer.follow_schedules(10**6, 1)
    # A cost at each step, with time limits; then with real endings too; then as before.
    for discount, actions in [(ones, 2), (tf.round(rows.discount), 1), (ones, 1)]:
        seen = rows._replace(reward=-3 * ones, discount=discount)
        trainer.train(trainer.stage(tf.nest.flatten(seen)), K)
        policy.load(trainer.weights())
        assert len(set(policy(same, np.full(200, FIRST)))) == actions


@pytest.mark.slow
def test_ppos_updates_ignore_the_unit_of_rewards():
    chosen = experiment("ppo")
    trainer = compiled(chosen)
    fresh, row, weights = trainer.state(), flows.of(chosen).row_spec(), []
    for unit in (1e-9, 1.0, 1e6):
        rows = tf.nest.pack_sequence_as(row, some_items(chosen, trainer))
        trainer.restore(fresh)
        for _ in range(2):
            scaled = rows._replace(reward=unit * rows.reward)
            trainer.train(trainer.stage(tf.nest.flatten(scaled)), K)
        kernels = [value for key, value in trainer.state().items() if key.endswith("kernel")]
        weights.append(np.concatenate([each.ravel() for each in kernels]))
    np.testing.assert_allclose(weights[0], weights[1], atol=1e-4)
    np.testing.assert_allclose(weights[2], weights[1], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dqn+normalized", "ppo"])
def test_a_new_run_takes_the_weights_of_another_but_not_its_unit_of_reward(name):
    chosen = experiment(name)
    trainer = compiled(chosen)
    rows = tf.nest.pack_sequence_as(flows.of(chosen).row_spec(), some_items(chosen, trainer))
    fresh, ends = trainer.state(), []
    for unit in (1.0, 1e6):
        trainer.restore(fresh)
        trainer.train(trainer.stage(tf.nest.flatten(rows._replace(reward=unit * rows.reward))), K)
        source = trainer.state()
        trainer.restore(fresh)
        trainer.adopt_networks(source)
        trainer.train(trainer.stage(tf.nest.flatten(rows)), K)
        ends.append(trainer.state())
    for key, value in ends[0].items():
        np.testing.assert_allclose(ends[1][key], value, 1e-2, 1e-3, err_msg=key)


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.0, 0.5])
def test_advantage_learning_widens_a_gap_by_1_over_1_minus_its_share(share):
    own = [f"algorithm.advantage_learning={share}", "algorithm.target_update_tau=0.2"]
    own += ["algorithm.learning_rate=0.01", "algorithm.n_step=1", "replay.sequences_per_item=1"]
    chosen = experiment("dqn+normalized", *own)
    trainer = compiled(chosen)
    rows = tf.nest.pack_sequence_as(flows.of(chosen).row_spec(), some_items(chosen, trainer))
    # Each step ends its episode, and pays 1 for action 0 and 1.5 for action 1.
    paid = 1 + 0.5 * tf.cast(rows.action, tf.float32)
    rows = rows._replace(reward=paid, discount=0 * paid, step_type=0 * rows.step_type)
    staged = trainer.stage(tf.nest.flatten(rows))
    for _ in range(1200 // K):
        unit = trainer.train(staged, K)["reward_unit"]
    logits, _ = trainer.policies.network(rows.observation[:, 0])
    q, taken = unit * categorical.mean(logits, categorical.support()).numpy(), rows.action[:, 0]
    found = [np.median(q[taken == action, action]) for action in (0, 1)]
    assert found == pytest.approx([1.5 - 0.5 / (1 - share), 1.5], abs=0.1)


def test_an_lstm_cannot_go_with_random_shifts():
    with pytest.raises(UsageError, match="stack frames in place of the LSTM"):
        experiments.make("Pendulum-v1", "sac", RECIPE, "algorithm={lstm_size=4, random_shift=2}")


@pytest.mark.slow
def test_actions_that_share_a_distribution_each_get_the_mean_of_their_own_returns():
    """Of 40 actions, number k pays 1 with a chance of k / 40, and the episode ends."""
    own = [RECIPE, "algorithm={shared_distribution = true, n_step = 1, hidden_sizes = [16]}"]
    chosen = experiments.make("CartPole-v1", "dqn", *own, "algorithm.batch_size=1024")
    chosen = dataclasses.replace(chosen, spaces=Spaces(Discrete(2), Discrete(40)))
    trainer, random = compiled(chosen), np.random.default_rng(0)
    shape = trainer.item_specs[0].shape
    for call in range(150):
        action = random.integers(40, size=shape)
        paid = random.random(shape) < action / 40
        seen, none = random.integers(2, size=shape), np.zeros(shape)
        trainer.follow_schedules(10**6, call / 100)
        figures = trainer.train(
            experiments.columns(trainer, none, seen, action, none, paid, none), 16
        )
    outputs, _ = trainer.policies.network(tf.zeros(40, tf.int64))
    logits = heads.make(chosen.config.algorithm, chosen.spaces).logits(outputs, tf.range(40))
    values = heads.value(logits) * figures["reward_unit"]
    np.testing.assert_allclose(values, np.arange(40) / 40, atol=0.08)


@pytest.mark.slow
@pytest.mark.parametrize(("updates", "span"), [(5, 1), (50, 5), (10**6, 1000)])
def test_the_greedy_policy_of_sac_averages_the_last_tenth_of_its_updates(updates, span):
    trainer = Trainer(chosen := experiment("sac+normalized"))
    state = trainer.state()
    (step,) = (name for name in state if name.endswith("train_step"))
    trainer.restore(state | {step: np.int64(updates - 1)})
    policies = trainer.policies
    before = [each.numpy() + 1 for each in policies.average.variables]
    for variable, value in zip(policies.average.variables, before, strict=True):
        variable.assign(value)
    trainer.train(some_items(chosen, trainer), 1)
    pairs = zip(policies.average.variables, policies.network.variables, strict=True)
    for old, (average, latest) in zip(before, pairs, strict=True):
        np.testing.assert_allclose(average, old + (latest - old) / span, atol=1e-5)
    seen = tf.ones([1, *chosen.spaces.observation.shape])
    mean, _ = policies.average(seen)[0]
    np.testing.assert_allclose(policies.greedy(seen, None), 2 * np.tanh(mean), rtol=1e-5)


def test_a_stored_sac_keeps_its_networks():
    stored = {"format": 4, "algorithm": {"name": "sac", "recipe": "normalized"}}
    kept = migrations.of_run(stored)["algorithm"]
    names = "activation", "skip_inputs", "average_updates"
    assert [kept[name] for name in names] == ["relu", False, 0]
