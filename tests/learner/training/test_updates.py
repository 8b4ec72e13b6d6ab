"""What every update must get right, whatever the user's network and data."""

import re

import numpy as np
import pytest
import tensorflow as tf

from common import settings
from common.algorithms import catalogue
from common.base import registry
from common.config import SECTIONS
from common.models import networks, optimizers
from common.models.normalizer import Normalizer
from common.specs.step_types import LAST, MID
from learner.training import trainer as trainers
from learner.training.trainer import Trainer
from tests.learner.training.test_fused import K, experiment, some_items
from tests.support.experiments import resolved


@pytest.mark.parametrize("name", ["sac", "td3", "ddpg"])
def test_without_hidden_layers_a_critic_still_bends_with_the_action(said, name):
    chosen = resolved("Pendulum-v1", name, "algorithm.hidden_sizes=[]", "env.slow=false")
    (critic,), _ = networks.make_critics(
        chosen.config.algorithm, chosen.spaces, 0, ["critic"], None
    )
    low, middle, high = critic((tf.ones([3, 3]), tf.constant([[-2.0], [0.0], [2.0]])))[0].numpy()
    assert abs(low + high - 2 * middle) > 1e-3 and "critic_hidden_sizes" in said()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sac", "ppo", "actor_critic", "td3", "crr"])
def test_a_policys_batch_norm_follows_the_data(name, monkeypatch):
    monkeypatch.setitem(registry.networks, "mine", lambda _: tf.keras.layers.BatchNormalization())
    chosen = experiment(name, "algorithm.network=mine", "algorithm.normalize_observations=false")
    trainer = Trainer(chosen)
    trainer.train(trainer.stage(some_items(chosen, trainer)), K)
    (mean,) = [each for each in trainer.policies.variables if "moving_mean" in each.name]
    assert (mean.numpy() > 0.002).all()


@pytest.mark.parametrize(("globally", "step"), [(True, [0.6, 0.8]), (False, [1, 1])])
def test_a_gradient_is_clipped_as_one_or_by_variable(globally, step):
    variables = [tf.Variable(0.0), tf.Variable(0.0)]
    optimizer = optimizers.make("sgd", 1.0, 1.0, globally=globally)
    optimizer.apply_gradients(zip([tf.constant(-3.0), tf.constant(-4.0)], variables, strict=True))
    assert [each.numpy() for each in variables] == pytest.approx(step)


def test_only_ppo_clips_globally():
    clips = {
        name: Trainer(experiment(name)).agent.optimizers[0] for name in ("ppo", "actor_critic")
    }
    assert (clips["ppo"].global_clipnorm, clips["ppo"].clipnorm) == (0.05, None)
    assert (clips["actor_critic"].global_clipnorm, clips["actor_critic"].clipnorm) == (None, 0.05)


@pytest.mark.parametrize(("column", "value"), [(1, 3e38), (1, -1e8), (1, np.nan), (4, 1e15)])
def test_an_extreme_value_in_replay_is_left_out(said, column, value):
    chosen = experiment("dqn", "algorithm.normalize_observations=false")
    trainer = Trainer(chosen)
    items = [np.array(each) for each in some_items(chosen, trainer)]
    items[0][...], items[column][2, 1, 3] = MID, value
    staged = trainer.stage(list(map(tf.constant, items)))
    assert np.argwhere(staged[0].numpy() == LAST).tolist() == [[2, 0, 3], [2, 1, 3]]
    assert trainer.train(staged, K)["loss"] < 10 and "left out of training" in said()


def test_values_that_are_all_large_stay():
    chosen = experiment("dqn", "algorithm.normalize_observations=false")
    trainer = Trainer(chosen)
    items = some_items(chosen, trainer)
    items[1] = 1e7 * (1 + items[1])
    assert all(map(np.array_equal, trainer.stage(items), items))


def test_one_wild_value_does_not_flatten_a_normaliser():
    normalizer = Normalizer(experiment("dqn").spaces, running=True)
    rows = np.random.default_rng(0).normal(size=(8192, 4)).astype(np.float32)
    normalizer.update(np.concatenate([rows, np.full((1, 4), 1e15, np.float32)]))
    assert 0.4 < normalizer(rows).numpy().std() < 1.1


@pytest.mark.parametrize("name", [name for name in catalogue.names() if name != "random"])
def test_advice_names_only_settings_that_the_algorithm_has(name):
    config = experiment(name).config
    named = re.findall(
        r"(\w+)\.(\w+)", f"{trainers.steadier(config.algorithm)} {config.call_settings}"
    )
    assert named and all(part in SECTIONS for part, _ in named)
    assert all(key in settings.fields(getattr(config, part)) for part, key in named)
    assert ("updates_per_call" in config.call_settings) != config.algorithm.on_policy
