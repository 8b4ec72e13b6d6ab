"""Whole runs of evaluations, on returns whose true mean is known."""

import functools
import math

import numpy as np
import pytest

from actor.episodes import Episodes
from actor.judging import Judge
from common.assembly import layers
from common.config import reading
from common.wire.messages import Evaluation
from learner.progress import Progress


def wins(rate):
    return (
        lambda random, count: 1.0 * (random.random(count) < rate),
        rate,
        math.sqrt(rate - rate**2),
    )


# A way to draw returns, their mean and their deviation.
RETURNS = {
    "normal": (lambda random, count: random.normal(size=count), 0, 1),
    "long upper tail": (lambda random, count: random.lognormal(size=count), 1.649, 2.161),
    "long lower tail": (lambda random, count: -random.exponential(size=count), -1, 1),
    # At 0.8, half a deviation above the mean is a perfect score.
    **{f"wins {rate}": wins(rate) for rate in (0.002, 0.02, 0.2, 0.5, 0.7999)},
}


@functools.cache
def config(episodes, goal):
    settings = [f"eval.episodes={episodes}", f"stop.eval_return={goal}"]
    return reading.from_data(layers.gather(env="A-v0", algorithm="ppo", assignments=settings))


def run(draw, episodes, goal, seed, evaluations=200, evaluators=1):
    """The run's progress, its evaluations and its episodes. Evaluators all play at once."""
    random, rule, progress, played = (
        np.random.default_rng(seed),
        config(episodes, goal),
        Progress(),
        [],
    )
    judges = [Judge(rule) for _ in range(evaluators)]

    def play():
        played.append(episodes)
        return Episodes(draw(random, episodes).tolist())

    def score(some):
        return Evaluation(sum(some.returns) / len(some.returns), 0, len(some.returns), 0, 0, 0)

    for done in range(evaluators, evaluations + 1, evaluators):  # noqa: B007
        standing = functools.partial(progress.standing, rule.eval, evaluators)
        for each in [judge.evaluate(play, score, standing) for judge in judges]:
            progress.add_evaluation(each, rule)
        if progress.stop_reason(rule.stop) == "eval_return":
            break
    return progress, done, sum(played)


@pytest.mark.parametrize(("episodes", "evaluators"), [(1, 1), (4, 8), (10, 1), (100, 1)])
@pytest.mark.parametrize("kind", RETURNS)
def test_a_goal_half_a_deviation_too_high_is_met_in_at_most_one_run_of_20(
    kind, episodes, evaluators
):
    draw, mean, deviation = RETURNS[kind]
    goal = mean + deviation / 2
    runs = [run(draw, episodes, goal, seed, evaluators=evaluators)[0] for seed in range(20)]
    assert sum(each.best.meets(goal) for each in runs) <= 1


@pytest.mark.parametrize("episodes", [1, 10, 32])
@pytest.mark.parametrize("kind", ["normal", "long lower tail", "wins 0.5"])
def test_a_policy_at_the_goal_or_above_it_soon_ends_the_run(kind, episodes):
    draw, mean, deviation = RETURNS[kind]
    at, above = (
        [run(draw, episodes, goal, seed)[1] for seed in range(40)]
        for goal in (mean, mean - deviation / 2)
    )
    assert np.median(at) <= 6 and max(at) < 60
    assert np.median(above) == 1 and max(above) <= 12


@pytest.mark.parametrize("goal", [475, 500])
def test_a_perfect_policy_ends_the_run_after_20_more_episodes(goal):
    progress, evaluations, episodes = run(lambda _, count: np.full(count, 500.0), 20, goal, 0)
    assert (progress.best.mean_return, evaluations, episodes) == (500, 1, 40)


def test_a_mean_that_rounding_lifts_to_the_goal_does_not_hold_the_trial_open():
    goal = float(np.mean([0.1] * 3))
    assert goal > 0.1
    assert run(lambda _, count: np.full(count, 0.1), 3, goal, 0, evaluations=1)[2] < 100


@pytest.mark.parametrize("goal", ["none", 0.5])
def test_the_reported_score_has_no_luck_in_it(goal):
    runs = [run(RETURNS["normal"][0], 10, goal, seed, evaluations=50)[0] for seed in range(200)]
    assert np.mean([each.best.first.mean_return for each in runs]) > 0.6
    # Three standard errors of the mean of 2,000 returns.
    assert abs(np.mean([each.best.mean_return for each in runs])) < 0.067


def best_cost(draw, true_costs, limit, *, steps=40, goal="none", seed=0):
    """The true cost of the best of some policies, which earn what they cost, and all episodes."""
    settings = ["env.cost_key=c", "env.info_keys=sum:c", f"env.cost_limit={limit}"]
    settings += [f"stop.eval_return={goal}"]
    rule = reading.from_data(layers.gather(env="A-v0", algorithm="ppo", assignments=settings))
    random, progress, judge, counts = np.random.default_rng(seed), Progress(), Judge(rule), []

    def play(cost):
        counts.append(32)
        costs = draw(random, cost, 32) * 1.0
        return Episodes(costs.tolist(), [steps] * 32, list(costs[:, None]))

    def score(number, some):
        mean = np.mean(some.returns)
        return Evaluation(mean, 0, len(some.returns), number, 0, 0, over_limit=mean > limit)

    for number, cost in enumerate(true_costs):
        parts = (play, cost), (score, number), (progress.standing, rule.eval)
        progress.add_evaluation(judge.evaluate(*(functools.partial(*p) for p in parts)), rule)
    return progress.best and true_costs[progress.best.train_steps], sum(counts)


def offers(random, cost, count):
    return random.binomial(40, cost / 40, count)


def crashes(random, cost, count):
    return random.random(count) < cost


@pytest.mark.parametrize("goal", ["none", 9.5])
def test_luck_does_not_make_a_policy_over_its_cost_limit_the_best(goal):
    wavering = np.random.default_rng(0).uniform(8.5, 11, (100, 50))
    kept = [best_cost(offers, each, 10, goal=goal, seed=n)[0] for n, each in enumerate(wavering)]
    assert max(kept) < 10.4 and np.mean(np.array(kept) > 10.2) <= 0.05
    assert np.median(kept) > 9.5


def test_a_few_episodes_without_a_rare_cost_do_not_show_that_its_limit_is_kept():
    kept = [best_cost(crashes, [0.5, 0.04], 0.01, seed=seed)[0] for seed in range(200)]
    assert kept == [None] * 200
    assert best_cost(crashes, [0.5, 0.0], 0.01)[0] == 0


def test_a_cost_that_is_clearly_within_its_limit_takes_no_further_episodes():
    assert best_cost(offers, [5], 10) == (5, 64)
    assert best_cost(lambda _, cost, count: np.full(count, cost), [10], 10) == (10, 64)


@pytest.mark.parametrize(("steps", "episodes"), [(1, 2016), (40, 512), (1000, 32)])
def test_a_limit_that_no_number_of_episodes_could_prove_takes_a_bounded_number(steps, episodes):
    assert best_cost(crashes, [0.5, 0.0], 0, steps=steps) == (0, 64 + episodes)
