"""The multiplier, against a policy whose answer to a price is known."""

import math
import statistics

import numpy as np
import pytest

from learner.costs import Multiplier, State
from tests.support import experiments


def limited(algorithm, limit, *more):
    own = "env.cost_key=spent", f"env.cost_limit={limit}", *more
    return Multiplier(experiments.make("Budget-v0", algorithm, *own).config, State(unit=1.0))


def settle(algorithm, limit, cost_at, lag):
    """The last costs of a policy that takes `lag` turns of 300 updates to answer a price."""
    multiplier, costs = limited(algorithm, limit), [cost_at(0.1)] * 2
    for turn in range(1, 200):
        multiplier.add_episodes(costs[-2], 1, 300 * turn)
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


def test_a_rare_cost_is_held_to_its_mean_and_not_to_its_median():
    def chance_of_a_crash(seed):
        multiplier, random, chances = limited("dqn", 0.05), np.random.default_rng(seed), []
        for turn in range(1, 2000):
            chances.append(0.4 / (1 + 4 * multiplier.price))
            multiplier.add_episodes(float(random.random() < chances[-1]), 1, 500 * turn)
        return statistics.mean(chances[1000:])

    assert statistics.mean(map(chance_of_a_crash, range(5))) == pytest.approx(0.05, rel=0.3)


def test_episodes_that_end_between_two_updates_all_count():
    multiplier = limited("ppo", 5)
    for cost, train_steps in [(1, 100), *[(50, 100)] * 20, (1, 200)]:
        multiplier.add_episodes(cost, 1, train_steps)
    assert multiplier.price > limited("ppo", 5).price


def test_where_no_episode_ends_the_limit_is_on_the_steps_that_are_scored():
    multiplier = limited("dqn", 1000, "eval.endless_steps=1000")
    for turn in range(1, 400):
        multiplier.add_steps(4 / (1 + 1.5 * multiplier.price), 100, 100 * turn)
    assert multiplier.price == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_the_swings_of_an_untrained_policy_do_not_leave_the_price_crawling(seed):
    multiplier, random, costs = limited("dqn", 10), np.random.default_rng(seed), []
    for turn in range(1, 150):
        whim = random.normal() * (0.5 * math.exp(-turn / 15) + 0.01)
        costs.append(40 * np.clip(1 - multiplier.price + whim, 0, 1))
        multiplier.add_episodes(random.binomial(40, costs[-1] / 40, 8).mean(), 8, 160 * turn)
    assert 9.5 < statistics.mean(costs[75:]) < 10.2
