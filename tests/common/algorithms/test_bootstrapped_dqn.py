import numpy as np
import pytest

from actor.policy import BatchPolicy
from common.specs.step_types import FIRST, MID
from tests.common.algorithms.test_dqn import ONLINE, TARGET, TINY
from tests.support import experiments

ZEROS, PRIOR = np.zeros((2, 2)), [[1, 0], [0, 2]]


def make(*assignments, **tables):
    """Each table is `[member][state][action]`."""
    own = ["algorithm.members=2", "learner.xla=false", *assignments]
    chosen = experiments.make("Ring-v0", "bootstrapped_dqn", *TINY, *own)
    weights = {f"{name}/dense_0/kernel": np.stack(each, 1) for name, each in tables.items()}
    return chosen, experiments.trainer_with(chosen, weights)


@pytest.mark.parametrize(
    ("left_out", "loss", "moves"), [([0, 0], 14.5, [0.5, 0.2]), ([1, 0], 2, [0, 0.2])]
)
def test_each_member_learns_its_own_target_through_its_prior_unless_masked(left_out, loss, moves):
    _, trainer = make(q=[ONLINE, ZEROS], target_q=[TARGET, ZEROS], prior=[ZEROS, PRIOR])
    before = trainer.state()
    # The errors are 2 + 0.5 * 8 - 1 = 5, and 2 + 0.5 * (3 * 2) - 3 * 1 = 2.
    figures = trainer.train(experiments.columns(trainer, 1, [0, 1], 0, [left_out] * 2, 1, 2, 1), 1)
    moved = {name: value - before[name] for name, value in trainer.state().items()}
    assert figures["loss"] == pytest.approx(loss)
    assert moved["agent/q/dense_0/kernel"][0, :, 0] == pytest.approx(moves)
    assert not any(value.any() for name, value in moved.items() if "prior" in name)


def test_one_member_acts_for_an_episode_and_the_mean_is_evaluated():
    likes_0, likes_1 = [[1, 0]] * 2, [[0, 2]] * 2
    chosen, trainer = make("algorithm.mask_probability=0.8", prior=[likes_0, likes_1])
    collect, greedy = (BatchPolicy(chosen, kind, 2000, 0) for kind in ("collect", "evaluation"))
    seen = np.zeros(2000, np.int64)
    for policy in (collect, greedy):
        policy.load(trainer.weights())
    first, info = collect.with_info(seen)
    assert (first.mean(), info["left_out"].mean()) == pytest.approx((0.5, 0.2), abs=0.04)
    same = collect(seen, np.repeat([MID, FIRST], 1000)) == first
    assert same[:1000].all() and same[1000:].mean() == pytest.approx(0.5, abs=0.06)
    assert greedy(seen).all()
