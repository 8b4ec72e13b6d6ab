"""The losses of `sac_v1`, `pcl`, `asac` and the variants of `sac` and `ddpg`, worked by hand."""

import math

import numpy as np
import pytest
from scipy import stats

from learner.training.trainer import Trainer
from tests.common.algorithms.test_offline import sure  # noqa: F401
from tests.learner.training import test_fused as fused
from tests.support import experiments

pytestmark = pytest.mark.usefixtures("sure")

# At the observation 0.5, the scaled action 0.5 pays 2 and leads to 1. Gamma is 0.5 and alpha 2. The
# policy is the tanh of a standard normal, and draws 0.
OWN, REPLAYED = stats.norm.logpdf(0), stats.norm.logpdf(math.atanh(0.5)) - math.log(1 - 0.5**2)
ALPHA = {"log_alpha": math.log(2)}
# A kernel weighs the observation and the action: 2.5 and 3 as replayed, 1.5 and 2 for the policy.
CRITICS = {"critic_1/dense_0/kernel": [[3], [2]], "critic_2/dense_0/kernel": [[4], [2]]}
TARGETS = {"target_critic_1/dense_0/bias": 6, "target_critic_2/dense_0/bias": 8}
VALUES = {"value/dense_0/bias": 1, "target_value/dense_0/bias": 4}
VARIANTS = [
    ("sac", "algorithm={cross_norm = true, path_consistency = true}"),
    ("ddpg", "algorithm.cross_norm=true"),
]


def on_a_box(name, weights, *assignments, action=4.1):
    tiny = "algorithm={hidden_sizes = [], batch_size = 1, gamma = 0.5}"
    chosen = experiments.make("Reach-v0", name, tiny, "learner.updates_per_call=1", *assignments)
    trainer = experiments.trainer_with(chosen, weights)
    return trainer.train(experiments.columns(trainer, 1, [0.5, 1], action, 1, 2, 1), 1)


def assert_figures(figures, **expected):
    assert {name: figures[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_sac_v1_bootstraps_from_the_states_value_and_fits_that_to_the_soft_value():
    assert_figures(
        on_a_box("sac_v1", ALPHA | CRITICS | VALUES),
        critic_loss=(4 - 2.5) ** 2 + (4 - 3) ** 2,
        value_loss=(1.5 - 2 * OWN - 1) ** 2,
        actor_loss=2 * OWN - 1.5,
        alpha_loss=math.log(2) * (1 - OWN),
    )


def test_pcl_trains_the_value_and_the_policy_on_one_error():
    error = 2 + 0.5 * 4 - (1 + 2 * REPLAYED)
    figures = on_a_box("pcl", ALPHA | VALUES)
    assert_figures(figures, critic_loss=error**2, actor_loss=-error * REPLAYED)


def test_asac_has_no_entropy_in_its_target_and_marks_down_its_own_actions():
    x = (2 + 0.5 * 6 - np.array([2.5, 3])) / 10
    assert_figures(
        on_a_box("asac", ALPHA | CRITICS | TARGETS, "algorithm.error_scale=10"),
        critic_loss=10 * np.sum(1 + x + x**2 / 2) + 1.5 + 2,
        actor_loss=2 * OWN - 1.5,
    )


def test_the_path_consistency_actor_follows_the_soft_advantage():
    target, v = 2 + 0.5 * (6 - 2 * OWN), 1.5 - 2 * OWN
    assert_figures(
        on_a_box("sac", ALPHA | CRITICS | TARGETS, "algorithm.path_consistency=true"),
        critic_loss=(target - 2.5) ** 2 + (target - 3) ** 2,
        actor_loss=-(2.5 - v - 2 * REPLAYED) * REPLAYED,
    )


@pytest.mark.parametrize(
    ("name", "critics", "entropy"),
    [("ddpg", ["critic"], 0), ("sac", ["critic_1", "critic_2"], -OWN)],
)
def test_cross_norm_standardises_both_ends_together_and_has_no_targets(name, critics, entropy):
    """One unit reads the observations 0.5 and 1, whose mean is 0.75 and deviation 0.25."""
    layers = {"0/kernel": [[1], [0]], "0/gain": 1, "0/bias": 3, "0/variance": 1, "1/kernel": 1}
    weights = {f"{each}/dense_{key}": value for each in critics for key, value in layers.items()}
    own = "algorithm={cross_norm = true, critic_hidden_sizes = [1]}"
    step = 0.25 / math.sqrt(0.25**2 + 1e-3)
    error = 2 + 0.5 * (3 + step + entropy) - (3 - step)
    assert_figures(on_a_box(name, weights, own), critic_loss=len(critics) * error**2)
    trainer = Trainer(experiments.make("Reach-v0", name, own))
    assert not [key for key in trainer.variables if "target" in key]
    assert all(each.beta_1 == 0 for each in trainer.agent.optimizers)


def test_pcl_stays_finite_on_a_bound_that_a_narrow_policy_has_left():
    figures = on_a_box("pcl", {"actor/dense_0/bias": [-5, -20]}, action=5.1)
    assert figures["critic_loss"] == pytest.approx(102**2)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "own"), VARIANTS)
def test_a_variant_updates_on_two_devices_as_on_one(name, own, monkeypatch):
    monkeypatch.undo()  # The noise is real here.
    chosen = fused.experiment(name, own)
    one, two = Trainer(chosen), fused.compiled(chosen, fused.two_devices())
    assert fused.train(chosen, two) == pytest.approx(fused.train(chosen, one), rel=1e-4)
    fused.assert_same_state(one, two, 1e-4)
