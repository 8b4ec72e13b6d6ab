"""Estimates from logs of tasks whose returns can be worked out by hand."""

import numpy as np
import pytest

from common.archive import sampling
from common.archive.episode import Layout
from common.spaces import Box, Dict, Discrete, Spaces
from learner.estimation import fitted_q
from learner.estimation.logs import Logs
from tests.support import archives

CORRIDOR = Spaces(Discrete(5), Discrete(2))
LINE = Spaces(Box((1,), "float32"), Box((1,), "float32", (-1.0,), (1.0,)))


def corridor(count, forward_chance, limit=None):
    """Action 1 moves on and 0 stays. Each step costs 1, and the fourth move ends the episode."""
    random, episodes = np.random.default_rng(0), []
    for number in range(count):
        places, moves = [0], []
        while places[-1] < 4 and len(moves) != limit:
            moves.append(int(random.random() < forward_chance))
            places.append(places[-1] + moves[-1])
        ongoing = np.array(places[1:]) < 4
        episodes.append(
            Layout(CORRIDOR).build(str(number), [places], moves, -np.ones(len(moves)), ongoing)
        )
    return Logs(episodes, CORRIDOR, CORRIDOR)


def line_episodes(act, count=100, unit=1.0):
    """From near 1, an action moves a fifth of itself, and each of 10 steps costs the place."""
    random, episodes = np.random.default_rng(0), []
    for number in range(count):
        places, actions = [random.uniform(0.9, 1.1)], []
        for _ in range(10):
            actions.append([act(places[-1], random)])
            places.append(places[-1] + 0.2 * actions[-1][0])
        seen = unit * np.array(places)[:, None]
        episodes.append(
            Layout(LINE).build(str(number), [seen], actions, -seen[:-1, 0], np.ones(10))
        )
    return episodes


def line(act, unit=1.0):
    return Logs(line_episodes(act, unit=unit), LINE, LINE)


def always(logs, action):
    return np.full_like(logs.action, action)


def test_a_policy_that_never_hesitates_is_valued_exactly_from_logs_that_often_do():
    logs = corridor(50, 0.5)
    estimate = fitted_q.estimate(logs, always(logs, 1))
    assert [estimate.estimated_return, *estimate.interval] == pytest.approx([-4] * 3, abs=1e-3)
    assert estimate.logged_return == pytest.approx(-8, abs=1)
    assert (estimate.coverage, estimate.horizon) == (pytest.approx(1), None)


def test_the_time_limit_of_the_logs_ends_a_policy_that_would_never_end():
    logs = corridor(50, 0.5, limit=7)
    estimate = fitted_q.estimate(logs, always(logs, 0))
    assert (estimate.estimated_return, estimate.horizon) == (pytest.approx(-7), 7)


def test_without_a_time_limit_such_a_policy_needs_one_to_be_given():
    logs = corridor(50, 0.5)
    estimate = fitted_q.estimate(logs, always(logs, 0))
    assert estimate.estimated_return is None and "--horizon" in estimate.reason
    limited = fitted_q.estimate(logs, always(logs, 0), horizon=30)
    assert limited.estimated_return == pytest.approx(-30)


def test_a_choice_that_was_never_logged_gets_no_number():
    logs = corridor(20, 1.0)
    estimate = fitted_q.estimate(logs, always(logs, 0))
    assert (estimate.estimated_return, estimate.interval, estimate.coverage) == (None, None, 0)


@pytest.mark.parametrize("unit", [1.0, 1e-6, 1e6])
def test_continuous_steps_are_joined_into_episodes_that_were_never_logged(unit):
    logs = line(lambda _, random: random.uniform(-1, 1), unit=unit)
    estimate = fitted_q.estimate(logs, always(logs, -0.3))
    truth = -(10 - 0.06 * 45) * unit
    assert estimate.estimated_return == pytest.approx(truth, rel=0.03)
    assert estimate.logged_return < estimate.interval[0] < truth < estimate.interval[1]


@pytest.mark.parametrize("glitch", [np.nan, 1e20])
def test_one_wild_observation_changes_little(glitch):
    episodes = line_episodes(lambda _, random: random.uniform(-1, 1), count=200)
    episodes[0].steps["observation"][5] = glitch
    logs = Logs(episodes, LINE, LINE)
    estimate = fitted_q.estimate(logs, always(logs, -0.3))
    assert estimate.estimated_return == pytest.approx(-7.3, rel=0.03)


def test_a_controllers_logs_judge_itself_and_not_its_opposite():
    logs = line(lambda place, _: -0.8 * place)
    itself = fitted_q.estimate(logs, -0.8 * logs.observation)
    assert itself.estimated_return == pytest.approx(logs.returns.mean(), rel=1e-3)
    opposite = fitted_q.estimate(logs, 0.8 * logs.observation)
    assert opposite.estimated_return is None and opposite.coverage < 0.1


def test_a_few_episodes_or_images_give_no_number():
    logs = corridor(4, 0.5)
    assert "at least 5" in fitted_q.estimate(logs, logs.action).reason
    assert "images" in fitted_q.obstacle(
        Spaces(Box((8, 8, 1), "uint8"), Discrete(2)), remembers=False
    )


def test_a_large_archive_is_sampled_from_all_its_files_and_the_same_each_time(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(sampling, "_MOST_STEPS", 200)
    for reward in (0, 1):
        episodes = [
            Layout(CORRIDOR).build(f"{reward} {n}", [[0] * 6], [0] * 5, [reward] * 5, [1] * 5)
            for n in range(100)
        ]
        archive = archives.write(tmp_path, CORRIDOR, episodes)
    sample = sampling.sample(archive)
    assert sample.returns.mean() == 2.5 and len(sample.episodes) == 40
    assert 10 < sum(each.id[0] == "1" for each in sample.episodes) < 30
    again, held_out = sampling.for_a_run(archive, 0.1)
    assert held_out == 4 and [e.id for e in again] == [e.id for e in sample.episodes]


def test_a_policy_that_takes_a_mask_is_judged_from_logs_of_a_dict_that_lack_it():
    seen = Dict({"cue": Discrete(2), "noise": Box((2,), "float32")})
    recorded = Spaces(seen, Discrete(2))
    masked = Dict({"action_mask": Box((2,), "float32"), "observation": seen})
    taken = Spaces(masked, Discrete(2), mask_in_info=True, mask_optional=True)
    random = np.random.default_rng(0)
    episodes = [
        Layout(recorded).build(str(n), [[cue] * 2, random.normal(size=(2, 2))], a, [a == cue], [0])
        for n, (cue, a) in enumerate(random.integers(2, size=(1000, 2)))
    ]
    logs = Logs(episodes, recorded, taken)
    assert logs.observation["action_mask"].all()
    estimate = fitted_q.estimate(logs, logs.observation["observation"]["cue"])
    assert estimate.estimated_return == pytest.approx(1, abs=0.05)
