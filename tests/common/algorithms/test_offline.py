"""Losses worked by hand on linear networks, and one-step tasks whose logs mislead a clone."""

import math

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp

from common.config.experiment import Experiment
from common.models import actors
from common.spaces import Box, Dict, Discrete, Spaces, joined
from learner.training.trainer import Trainer
from tests.common.algorithms.test_dqn import ONLINE, TARGET
from tests.support import experiments

TINY = [
    "algorithm={hidden_sizes = [], batch_size = 1}",
    "algorithm.normalize_observations=false",
    "learner={updates_per_call = 1, xla = false}",
]
LOG_2 = math.log(2)
# The second twin is the first plus 1, and so the first is always the lower.
TWINS = {
    f"{name}/dense_0/kernel": np.stack([table, np.add(table, 1)], 1)
    for name, table in {"critics": ONLINE, "target_critics": TARGET}.items()
}
# A kernel weighs the observation and the scaled action: q = o + 2a and 2a; the targets are 4 and 6.
BOX_TWINS = {
    "critics/dense_0/kernel": [[[1], [0]], [[2], [2]]],
    "target_critics/dense_0/bias": [[4], [6]],
}


def tiny(name):
    """With the papers' plain losses."""
    values = ["gamma=0.5", "n_step=1", "normalize_rewards=false"] * (name != "bc")
    values += ["standardize_actions=false"] * (name in ("bc", "awr", "crr"))
    values += ["blend_cloning=false"] * (name in ("awr", "crr"))
    return [*TINY, *(f"algorithm.{each}" for each in values)]


def on_choices(name, weights, *assignments):
    """State 0, action 0, reward 2, state 1."""
    chosen = experiments.make("Ring-v0", name, "env.kwargs.states=2", *tiny(name), *assignments)
    trainer = experiments.trainer_with(chosen, weights)
    return trainer.train(experiments.columns(trainer, 1, [0, 1], 0, 1, 2, 1), 1)


def on_a_box(name, weights, *assignments):
    """At 0.5, the scaled action 0.5 pays 2 and leads to 1."""
    trainer = experiments.trainer_with(
        experiments.make("Reach-v0", name, *tiny(name), *assignments), weights
    )
    return trainer.train(experiments.columns(trainer, 1, [0.5, 1], 4.1, 1, 2, 1), 1)


def log_density(action):
    """Of a network of zeros: the tanh of a normal with the log-deviation -0.75."""
    return (
        tfp.bijectors.Tanh()(tfp.distributions.Normal(0.0, math.exp(-0.75)))
        .log_prob(action)
        .numpy()
    )


@pytest.fixture
def sure(monkeypatch):
    """Each normal draw is 0, and each uniform one 0.75."""
    monkeypatch.setattr(tf.random, "stateless_normal", lambda shape, *_, **__: tf.zeros(shape))
    monkeypatch.setattr(
        tf.random, "stateless_uniform", lambda shape, *_, **__: tf.fill(shape, 0.75)
    )


def test_a_mixtures_density_matches_tensorflow_probability():
    outputs = tf.random.stateless_normal([6, 3, 5], [0, 0])
    action = tf.tanh(tf.random.stateless_normal([6, 2], [0, 1]))
    each = tfp.distributions.MultivariateNormalDiag(
        outputs[..., 1:3], tf.exp(4.5 * tf.sigmoid(outputs[..., 3:]) - 3)
    )
    mixture = tfp.distributions.MixtureSameFamily(
        tfp.distributions.Categorical(outputs[..., 0]), each
    )
    expected = tfp.bijectors.Tanh()(mixture).log_prob(action)
    np.testing.assert_allclose(
        actors.SquashedGaussian(outputs).log_prob(action), expected, rtol=1e-3
    )


def test_bc_is_the_negative_log_likelihood():
    assert on_choices("bc", {"actor/dense_0/bias": [0, math.log(3)]})["loss"] == pytest.approx(
        2 * LOG_2
    )
    assert on_a_box("bc", {})["loss"] == pytest.approx(-log_density(0.5), rel=1e-5)


@pytest.mark.parametrize(("value", "weight"), [(1, math.exp(2)), (9, math.exp(-2))])
def test_awr_weighs_by_the_advantage(value, weight):
    weights = {"value/dense_0/bias": value, "target_value/dense_0/bias": 4}
    figures = on_choices("awr", weights, "algorithm.beta=0.5")
    assert figures["value_loss"] == pytest.approx((2 + 0.5 * 4 - value) ** 2)
    assert figures["actor_loss"] == pytest.approx(weight * LOG_2)


@pytest.mark.parametrize(
    ("own", "weight"),
    [
        ("weighting='binary'", 1),
        ("weighting='exp'", math.exp(0.5)),
        ("weighting='exp',beta=0.01", 20),
    ],
)
def test_crr_weighs_by_the_advantage_over_its_own_policy(own, weight):
    figures = on_choices("crr", TWINS, f"algorithm={{{own}}}")
    # The target is 2 + 0.5 * (8 + 4) / 2 = 5, and the advantage 1 - (1 + 0) / 2.
    assert figures["critic_loss"] == pytest.approx(4**2 + 3**2)
    assert figures["actor_loss"] == pytest.approx(weight * LOG_2)


def test_cql_adds_the_soft_maximum_less_the_logged_value():
    # The online twins pick action 1, so the target is 2 + 0.5 * 4.
    loss = (3**2 + 2**2) / 2 + 3 * 2 * (math.log(math.e + 1) - 1)
    assert on_choices("cql", TWINS, "algorithm.conservatism=3")["loss"] == pytest.approx(loss)


def test_cql_integrates_over_a_box_by_importance_sampling(sure):
    figures = on_a_box("cql", BOX_TWINS)
    # A third of the actions are 0.5 with the density 1/2, and the rest are the policy's 0.
    integral = (math.e / 0.5 + 2 / math.exp(log_density(0.0))) / 3
    assert figures["critic_loss"] == pytest.approx(
        (2.5**2 + 3**2) / 2 + 2 * (math.log(integral) - 1), rel=1e-5
    )
    assert figures["actor_loss"] == pytest.approx(log_density(0.0) - 0, rel=1e-5)


@pytest.mark.parametrize(("threshold", "target"), [(0.2, 4), (0.3, 6)])
def test_bcq_backs_up_only_choices_that_were_likely_enough(threshold, target):
    clone = {"behaviour/dense_0/bias": [math.log(4), 0]}  # Action 1 is a quarter as likely.
    figures = on_choices("bcq", TWINS | clone, f"algorithm.threshold={threshold}")
    assert figures["critic_loss"] == pytest.approx((target - 1) ** 2 + (target - 2) ** 2)
    assert figures["behaviour_loss"] == pytest.approx(-math.log(0.8))


def test_bcq_in_a_box_matches_its_three_losses(sure):
    own = {
        "encoder/dense_0/bias": [1, 1, 0, 0],
        "decoder/dense_0/bias": math.atanh(0.25),
        "mover/dense_0/bias": 50,
    }
    figures = on_a_box("bcq", BOX_TWINS | own)
    assert figures["behaviour_loss"] == pytest.approx((0.5 - 0.25) ** 2 + 0.5 * 0.5)
    target = 2 + 0.5 * (0.75 * 4 + 0.25 * 6)
    assert figures["critic_loss"] == pytest.approx((target - 1.5) ** 2 + (target - 1) ** 2)
    assert figures["actor_loss"] == pytest.approx(-(0.5 + 2 * (0.25 + 0.05)))


def test_fisher_brc_adds_the_behaviours_density_and_penalises_the_offsets_slope(sure):
    figures = on_a_box("fisher_brc", BOX_TWINS, "algorithm.reward_bonus=5")
    target = 7 + 0.5 * (4 + log_density(0.0))
    errors = [target - offset - log_density(0.5) for offset in (1.5, 1)]
    assert figures["critic_loss"] == pytest.approx(
        np.square(errors).sum() + 0.1 * (4 + 4), rel=1e-5
    )
    assert figures["behaviour_loss"] == pytest.approx(-log_density(0.5), rel=1e-5)
    assert figures["actor_loss"] == pytest.approx(0, abs=1e-5)  # Its density is the behaviour's.


def train(trainer, items):
    trainer.compile()
    for call in range(6):
        trainer.follow_schedules(0, call / 6)
        trainer.train(items, 100)


def trained(env, name, observation, action, reward, *more):
    own = "algorithm={hidden_sizes = [32], learning_rate = 0.01, batch_size = 64}"
    more += ("algorithm.n_step=1",) * (name != "bc")
    trainer = Trainer(
        experiments.make(
            env, name, own, "learner.updates_per_call=100", "replay.sequences_per_item=1", *more
        )
    )
    twice = [np.stack([each] * 2, 1) for each in (observation, action, reward)]
    train(trainer, experiments.columns(trainer, 0, twice[0], twice[1], 2, twice[2], 0))
    return trainer.policies.greedy


@pytest.mark.parametrize("name", ["bc", "awr", "bcq", "cql", "crr"])
def test_where_the_log_mostly_errs_only_the_clone_does(name):
    random = np.random.default_rng(0)
    cue = random.integers(3, size=6400)
    action = (cue + (random.random(6400) < 0.6)) % 3
    greedy = trained("Match-v0", name, cue, action, 5.0 * (action == cue))
    assert greedy(tf.range(3, dtype=tf.int64), None).numpy().tolist() == (
        [1, 2, 0] if name == "bc" else [0, 1, 2]
    )


@pytest.mark.parametrize("name", ["awr", "bcq", "cql", "crr", "fisher_brc"])
def test_from_random_actions_each_finds_the_best_one(name):
    random = np.random.default_rng(0)
    x, action = random.uniform(-1, 1, (6400, 1)), random.uniform(1.1, 5.1, (6400, 1))
    wide = ["algorithm.perturbation=0.5"] * (name == "bcq")  # Its proposals are near the mean.
    greedy = trained("Reach-v0", name, x, action, -5 * np.abs(action - 3 - x)[:, 0], *wide)
    found = greedy(tf.constant([[-0.8], [0.8]], tf.float64), None).numpy()[:, 0]
    assert found == pytest.approx([2.2, 3.8], abs=0.35)  # A clone would say 3.1 for both.


def test_a_clone_copies_corrections_that_are_tiny_beside_the_range_and_rare():
    random = np.random.default_rng(0)
    x = random.normal(size=(6400, 1)) * np.where(random.random((6400, 1)) < 0.05, 1, 0.05)
    greedy = trained("Reach-v0", "bc", x, 3.1 + 1e-3 * x, np.zeros(6400))
    actions = greedy(tf.constant([[-0.5], [0], [0.5]], tf.float64), None).numpy()[:, 0]
    assert (actions - 3.1) / 1e-3 == pytest.approx([-0.5, 0, 0.5], abs=0.05)


@pytest.mark.parametrize(("logged", "gap", "weight"), [(0, 5, 1), (1, 5, 0.02), (1, 0.05, 1)])
def test_a_critic_counts_only_if_the_logs_vary_and_it_sees_a_clear_gap(logged, gap, weight):
    """The clone picks action 0, and the critic rates the logged action lower by `gap`."""
    chosen = experiments.make("Ring-v0", "crr", "env.kwargs.states=2", *TINY, "algorithm.n_step=1")
    values = 100 - gap * (np.arange(2) == logged)
    trainer = experiments.trainer_with(chosen, {"critics/dense_0/bias": values})
    figures = trainer.train(experiments.columns(trainer, 1, [0, 1], logged, 1, 2, 1), 1)
    assert figures["actor_loss"] == pytest.approx(weight * LOG_2, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_reward_does_not_matter(unit):
    chosen = experiments.make("Ring-v0", "cql", "env.kwargs.states=2", *TINY)
    trainer = experiments.trainer_with(chosen, {})
    figures = trainer.train(experiments.columns(trainer, 1, [0, 1], 0, 1, 2 * unit, 1), 1)
    assert figures["loss"] == pytest.approx(1 + 2 * LOG_2)


def test_the_policy_stands_still_once_the_budget_is_used_up():
    trainer = experiments.trainer_with(experiments.make("Ring-v0", "bc", *TINY), {})
    moves = []
    for used in (1.0, 0.5):
        trainer.follow_schedules(0, used)
        trainer.train(experiments.columns(trainer, 1, [0, 1], 0, 1, 2, 1), 1)
        moves.append(trainer.state()["agent/actor/dense_0/bias"][0])
    assert moves == [0, pytest.approx(0.5e-3, rel=0.01)]


@pytest.mark.parametrize("name", ["bc", "awr", "crr"])
def test_mixed_actions_are_learnt_under_a_mask_from_a_dict(name):
    """Choice 1 wants the value 1 + cue, and pays more. The logs mostly take 0, with the value 9."""
    form = Dict({"choice": Discrete(3), "value": Box((), "float32", (0.0,), (10.0,))})
    seen = Dict({"action_mask": Box((3,), "float32"), "cue": Discrete(2)})
    small = "algorithm={hidden_sizes = [32], learning_rate = 0.01, batch_size = 64}"
    more = ["learner.updates_per_call=100", "replay.sequences_per_item=1"]
    more += ["algorithm.n_step=1"] * (name != "bc")
    config = experiments.make("Ring-v0", name, small, *more).config
    trainer = Trainer(Experiment(config, Spaces(seen, joined(form), nested_action=form), {}))
    random = np.random.default_rng(0)
    cue, choice = random.integers(2, size=6400), 1.0 * (random.random(6400) < 0.3)
    action = np.stack([choice, np.where(choice, 1 + cue, 9)], 1)
    mask, cue, action, reward = (
        np.stack([each] * 2, 1) for each in (np.ones((6400, 3)), cue, action, choice)
    )
    train(trainer, experiments.columns(trainer, 0, mask, cue, action, 2, reward, 0))
    masks = tf.constant([[1.0, 1, 1], [1, 1, 1], [0, 1, 1], [1, 0, 1]])
    observation = {"action_mask": masks, "cue": tf.constant([0, 1, 1, 1], tf.int64)}
    free = [[0, 9], [0, 9]] if name == "bc" else [[1, 1], [1, 2]]
    actions = trainer.policies.greedy(observation, None)
    np.testing.assert_allclose(actions[:2], free, atol=0.3)
    assert actions[2:, 0].numpy().tolist() == [1, 0]
