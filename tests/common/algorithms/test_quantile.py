"""The `quantile` recipe of dqn, and the Atari games that get it by default."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from common import flows
from common.algorithms.dqn_quantile import agent as quantile
from common.assembly import layers, resolving, resuming
from common.base.errors import UsageError
from common.config import differences
from common.models.dense import LayerNormed
from common.spaces import MASK
from tests.support import experiments

PONG = "ALE/Pong-v5"
BY_HAND = (
    "algorithm={recipe='quantile', hidden_sizes=[], n_step=1, gamma=0.5, batch_size=1}",
    "algorithm={dueling=false, double=true, advantage_learning=0}",
    "learner={updates_per_call=1, xla=false}",
)


def test_its_loss_weighs_each_huber_error_by_the_quantile():
    wanted, z = tf.constant([[0.5, 4.0]]), tf.Variable([[0.0, 1.0]])
    with tf.GradientTape() as tape:
        loss = quantile.quantile_loss(wanted, z)
    # The quantiles are 1/4 and 3/4. The first errs by 0.5 and 4, and the second by -0.5 and 3.
    assert float(loss) == pytest.approx((0.125 + 3.5) / 8 + (0.125 + 3 * 2.5) / 8)
    assert tape.gradient(loss, z).numpy().tolist() == [[-(0.5 + 1) / 8, -(-0.5 + 3) / 8]]


def test_its_layer_is_keras_layer_norm_after_a_product():
    x, layer = np.float32(np.random.default_rng(0).normal(3, 2, (8, 5))), LayerNormed(4, "relu")
    found = layer(x)
    expected = tf.nn.relu(tf.keras.layers.LayerNormalization(epsilon=1e-6)(x @ layer.kernel))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def error_of(chosen, online, target, observation):
    """Of action 0, which pays 2. Each action has one value, for every quantile and observation."""
    biases = {"q/dense_0/bias": online, "target_q/dense_0/bias": target}
    trainer = experiments.trainer_with(
        chosen, {name: np.repeat(q, quantile.QUANTILES) for name, q in biases.items()}
    )
    zeros = [np.zeros(spec.shape) for spec in trainer.item_specs]
    rows = tf.nest.pack_sequence_as(flows.of(chosen).row_spec(), zeros)
    ones = np.ones_like(rows.reward)
    rows = rows._replace(reward=2 * ones, discount=ones, next_step_type=ones)
    rows = rows._replace(observation=observation(rows.observation))
    return trainer.train(experiments.columns(trainer, *tf.nest.flatten(rows)), 1)["td_error"]


@pytest.mark.parametrize(
    ("own", "online", "error"),
    [
        ("double=false", [1, 1.5], 5),  # 2 + 0.5 * 8 - 1
        ("double=true", [1, 1.5], 3),  # 2 + 0.5 * 4 - 1
        ("reward_scale=2", [1, 1.5], 5),
        ("advantage_learning=0.8", [1, 1.5], 2.6),  # 3 - 0.8 * 0.5
        ("advantage_learning=0.8", [1, 9], 2.2),  # The gap counts as 1 at most.
    ],
)
def test_a_target_matches_the_one_worked_by_hand(own, online, error):
    chosen = experiments.make("Ring-v0", "dqn", "env.kwargs.states=2", *BY_HAND, f"algorithm.{own}")
    assert error_of(chosen, online, [8, 4], lambda seen: seen) == pytest.approx(error)


def test_neither_the_gap_nor_the_target_counts_a_forbidden_action():
    own = ["env.kwargs.mask=observation", "algorithm={double=false, advantage_learning=0.8}"]
    chosen = experiments.make("Cue-v0", "dqn", *BY_HAND, *own)

    def masked(seen):
        return seen | {MASK: seen[MASK] + [1, 1, 0]}

    assert error_of(chosen, [1, 1.5, 9], [8, 4, 100], masked) == pytest.approx(5 - 0.8 * 0.5)


@pytest.fixture(scope="module")
def pong():
    return resolving.inspect(layers.gather(env=PONG), 600)


def fitted(found, *settings):
    return resolving.fit(layers.read(env=PONG, assignments=settings), found).config


def test_an_atari_id_learns_as_the_preset_does(pong):
    preset = resolving.fit(layers.read("atari_fast", env=PONG), pong).config
    sections = {key.partition(".")[0] for key in differences(fitted(pong), preset)}
    assert sections <= {"eval", "stop", "checkpoint", "publish", "metrics"}
    assert preset.env.kwargs == {"terminal_on_life_loss": True}  # The id picks sticky actions.


def test_a_busy_machine_does_not_make_a_game_a_slow_simulator(pong):
    assert fitted(dataclasses.replace(pong, step_seconds=0.01)) == fitted(pong)
    assert fitted(pong, "env.slow=true").env.workers == 8


@pytest.mark.parametrize("own", ["recipe=classic", "loss=huber", "lstm_size=8"])
def test_a_game_that_is_given_classic_settings_gets_none_of_its_defaults(pong, own):
    config = fitted(pong, f"algorithm.{own}")
    assert (config.algorithm.recipe, config.algorithm.convolutions) == ("classic", "nature")
    assert config.env.kwargs == {}


def test_its_defaults_give_way_to_the_users_settings_and_to_a_short_budget(pong):
    own = ["env.kwargs.terminal_on_life_loss=false", "actor.num_envs=3", "stop.env_steps=8000"]
    config = fitted(pong, *own, "replay.prioritized=true")
    assert config.env.kwargs == {"terminal_on_life_loss": False}
    assert (config.replay.min_size, config.actor.num_envs) == (1000, 3)


@pytest.mark.parametrize("first", [[], ["algorithm.recipe=classic"]])
def test_the_same_kwargs_resume_a_run_of_either_recipe(pong, first):
    kwargs = ["env.kwargs.noop_max=5"]
    stored = fitted(pong, *kwargs, *first)
    again = resuming.over_stored(layers.read(env=PONG, assignments=kwargs), stored)
    assert resolving.fit(layers.Layers(user=[again]), pong).config == stored


@pytest.mark.parametrize(
    ("own", "period", "tau"),
    [
        ("gamma=0.9", 2, 0.04),
        ("target_update_period=1000", 1000, 1),
        ("target_update_tau=1", 128, 1),
        ("target_update_tau=0.01", 2, 0.01),
    ],
)
def test_a_target_that_is_updated_rarely_is_copied_whole(pong, own, period, tau):
    algorithm = fitted(pong, f"algorithm.{own}").algorithm
    assert (algorithm.target_update_period, algorithm.target_update_tau) == (period, tau)


def test_the_presets_warm_up_follows_its_budget(pong):
    own = ["stop.env_steps=64000", "replay.samples_per_insert=16"]
    config = resolving.fit(layers.read("atari_fast", env=PONG, assignments=own), pong).config
    assert config.replay.min_size == 8000


def test_a_slow_simulator_gets_a_short_warm_up_and_more_samples():
    own = ["algorithm.recipe=quantile", "env.slow=true"]
    config = experiments.resolved("CartPole-v1", "dqn", *own).config
    assert (config.replay.min_size, config.replay.samples_per_insert) == (200, 16)
    assert config.actor.num_envs == 8


@pytest.mark.parametrize("kwargs", [[], ["env.kwargs.noop_max=5"]])
@pytest.mark.parametrize("first", [[], ["algorithm.recipe=classic"]])
def test_new_manifests_resume_a_run_of_either_recipe(pong, first, kwargs):
    stored, shipped = fitted(pong, *kwargs, *first), fitted(pong, *kwargs)
    given = experiments.as_a_pod_reads(shipped, layers.gather(env=PONG, assignments=kwargs))
    assert resolving.fit(given, pong).config == shipped
    resumed = layers.Layers(user=[resuming.over_stored(given, stored)])
    assert resolving.fit(resumed, pong).config == stored


@pytest.mark.parametrize(
    ("recipe", "key", "value"),
    [
        ("quantile", "loss", "huber"),
        ("quantile", "hold_steps", 3),
        ("classic", "advantage_learning", 0.5),
        ("classic", "decay_updates", 9),
    ],
)
def test_a_setting_that_the_recipe_lacks_is_refused(pong, recipe, key, value):
    with pytest.raises(UsageError, match=f"The {recipe} recipe of dqn has no algorithm.{key}"):
        fitted(pong, f"algorithm.recipe={recipe}", f"algorithm.{key}={value}")
