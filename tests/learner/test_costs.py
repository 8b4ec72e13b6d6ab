"""The multiplier, against a policy whose answer to a price is known."""

import math
import statistics

import pytest

from learner.costs import Multiplier, State
from tests.support import experiments


def settle(algorithm, limit, cost_at, lag):
    """The last costs of a policy that takes `lag` turns of 300 updates to answer a price."""
    own = "env.cost_key=spent", f"env.cost_limit={limit}"
    multiplier = Multiplier(experiments.make("Budget-v0", algorithm, *own).config, State(unit=1.0))
    costs = [cost_at(0.1)] * 2
    for turn in range(1, 200):
        multiplier.add_episodes(costs[-2], 300 * turn)
        costs.append(costs[-1] + (cost_at(multiplier.price) - costs[-1]) / lag)
    return costs[-100:], multiplier.price


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("steepness", [0.5, 2, 8])
@pytest.mark.parametrize(("algorithm", "lag"), [("dqn", 1), ("dqn", 5), ("ppo", 5)])
def test_the_cost_settles_at_the_limit_however_steeply_it_answers(unit, steepness, algorithm, lag):
    costs, price = settle(algorithm, unit, lambda p: 4 * unit / (1 + 3 * (p / 2) ** steepness), lag)
    assert statistics.mean(abs(each / unit - 1) for each in costs) < 0.03
    assert price == pytest.approx(2, rel=0.1)


def test_a_limit_that_is_never_reached_costs_nothing():
    assert settle("dqn", 5, lambda _: 1.0, 1)[1] == 0


def test_a_limit_that_cannot_be_kept_leaves_the_price_finite():
    assert 100 < settle("dqn", 1, lambda _: 5.0, 1)[1] < math.inf
