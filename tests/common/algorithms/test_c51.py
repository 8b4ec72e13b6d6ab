import numpy as np
import pytest
import tensorflow as tf

from common.base.errors import UsageError
from common.models import categorical
from learner.training.trainer import Trainer
from tests.common.algorithms.test_dqn import ROWS, TINY
from tests.support import experiments


def test_mass_goes_to_the_two_nearest_atoms_and_stays_within_the_support():
    returns, p = (
        tf.constant([[-5.0, 0.5, 2.0], [3.0, 9.0, 4.0]]),
        tf.constant([[0.2, 0.4, 0.4]] * 2),
    )
    projected = categorical.project(returns, p, tf.constant([0.0, 2.0, 4.0]))
    np.testing.assert_allclose(projected, [[0.5, 0.5, 0], [0, 0.1, 0.9]], atol=1e-6)


@pytest.mark.parametrize(
    ("double", "wanted"),
    [
        (True, [0, 1, 0]),  # The online network picks action 0, which returns 0: 2 + 0.5 * 0.
        (False, [0, 0, 1]),  # The target picks action 1, which returns 4: 2 + 0.5 * 4.
    ],
)
def test_a_weighted_update_and_its_priority_match_those_worked_by_hand(double, wanted):
    support = "algorithm={atoms = 3, min_return = 0, max_return = 4}"
    own = [support, f"algorithm.double={double}", "replay.prioritized=true", "learner.xla=false"]
    trainer = Trainer(experiments.make("Ring-v0", "c51", *TINY, *own))
    state = {name: np.zeros_like(value) for name, value in trainer.state().items()}
    state["agent/q/dense_0/kernel"][1] = [0, 0, 50, 50, 0, 0]  # [action, atom] of state 1.
    state["agent/target_q/dense_0/kernel"][1] = [50, 0, 0, 0, 0, 50]
    trainer.restore(state)
    items = [tf.constant([values], dtype) for dtype, values in ROWS]
    figures, errors = trainer.train_with_errors(trainer.stage(items, tf.constant([0.5])), 1)
    assert figures["loss"] == pytest.approx(0.5 * np.log(3))
    assert errors == pytest.approx([np.log(3)])
    moved = trainer.state()["agent/q/dense_0/kernel"][0]
    np.testing.assert_allclose(moved[:3], 0.1 * 0.5 * (np.array(wanted) - 1 / 3), atol=1e-6)
    assert not moved[3:].any()


def test_an_empty_support_is_refused():
    with pytest.raises(UsageError, match=r"must be below algorithm\.max_return"):
        experiments.make("Ring-v0", "c51", "algorithm.min_return=100")
