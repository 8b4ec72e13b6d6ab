import math

import numpy as np
import pytest
import tensorflow as tf

from common.algorithms.isl import agent as isl
from tests.support import experiments


def trade_off(q, bound, allowed=None, kappa=1.0):
    allowed = tf.constant([allowed or [True] * len(q)])
    chances, value = isl.trade_off(
        *(tf.constant([x], tf.float32) for x in (q, bound)), allowed, kappa
    )
    return chances[0].numpy(), value[0].numpy()


def objective(chances, q, bound, kappa):
    """The paper's: the mean value, less kappa times the divergence of the mixed error from the
    widest. Action a's error is uniform within bound[a] of 0.
    """
    order = np.argsort(bound)
    density = np.cumsum((chances / bound)[..., order[::-1]], axis=-1)[..., ::-1]
    widths = np.diff(bound[order], prepend=0)
    divergence = (widths * density * np.log(np.maximum(density * bound.max(), 1e-300))).sum(-1)
    return chances @ q - kappa * divergence


@pytest.mark.parametrize("seed", range(12))
def test_no_policy_beats_the_closed_form_and_its_value_is_the_objectives(seed):
    random = np.random.default_rng(seed)
    q, bound, kappa = random.normal(size=5), random.uniform(0.1, 3, 5), random.uniform(0.2, 3)
    q -= seed % 2 * bound  # Then more than one action is worth taking.
    bound[: seed % 3] = bound[2]
    chances, value = trade_off(q, bound, kappa=kappa)
    assert chances.min() >= 0 and chances.sum() == pytest.approx(1)
    assert objective(chances, q, bound, kappa) == pytest.approx(value, abs=1e-4)
    share = random.uniform(size=(5000, 1)) ** 4
    others = (1 - share) * chances + share * random.dirichlet([0.3] * 5, 5000)
    assert objective(others, q, bound, kappa).max() < value + 1e-4


@pytest.mark.parametrize(
    ("q", "bound", "allowed", "chances", "value"),
    [
        ([1, 0], [1, 2], None, [math.tanh(1), 1 - math.tanh(1)], math.log(math.cosh(1))),
        ([0, 1], [1, 2], None, [0, 1], 1),  # Better, and less known.
        ([1, 0], [2, 2], None, [1, 0], 1),  # Equally known: plain Q-learning.
        ([1, 0, 9], [1, 2, 9], [True, True, False], [0.7616, 0.2384, 0], math.log(math.cosh(1))),
        ([1e4, 0], [1e-12, 100], None, [1, 0], 1e4 + math.log(1e-14)),
    ],
)
def test_the_trade_off_matches_cases_worked_by_hand(q, bound, allowed, chances, value):
    found = trade_off(q, bound, allowed)
    assert (found[0], found[1]) == (
        pytest.approx(chances, abs=1e-4),
        pytest.approx(value, rel=1e-5),
    )


def test_the_three_losses_match_those_worked_by_hand():
    own = "algorithm={hidden_sizes = [], gamma = 0.5, batch_size = 1, max_bound = 4, eta1 = 0.75}"
    chosen = experiments.make(
        "Ring-v0", "isl", "env.kwargs.states=2", own, "learner={updates_per_call = 1, xla = false}"
    )
    weights = {
        "q/dense_0/bias": 1,
        "rho/dense_0/bias": -2,
        "target_q/dense_0/bias": [1, 0],
        "target_bound/dense_0/bias": [[-math.log(3)], [0]],  # Bounds of 1 and 2. The online are 2.
    }
    trainer = experiments.trainer_with(chosen, weights)
    figures = trainer.train(experiments.columns(trainer, 1, [0, 1], 0, 1, 2, 1), 1)
    delta = 2 + 0.5 * math.log(math.cosh(1)) - 1
    assert figures["value_loss"] == pytest.approx(0.9 * delta**2 / 2 + 0.1 * -2 * delta, rel=1e-5)
    assert figures["rho_loss"] == pytest.approx((delta + 2) ** 2 / 2, rel=1e-5)
    wanted = 0.25 * delta + 0.75 * 2 + 0.5 * 2
    assert figures["bound_loss"] == pytest.approx((wanted - 2) ** 2 / 2, rel=1e-5)
