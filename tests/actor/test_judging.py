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
