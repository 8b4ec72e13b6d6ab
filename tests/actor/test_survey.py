"""Scoring and recording meet the episodes of a plain loop, and play them to their ends."""

import contextlib
import dataclasses

import gymnasium
import numpy as np
import pytest

from actor import episodes, survey
from common.environments import factory
from common.wire.weights import Weights
from launch.episode_tools.recording import Recording
from launch.results import scoring
from tests.support import experiments


class Shop(gymnasium.Env):
    """The last step of an episode pays the number of its week. `moves_on` says what ends a week."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, moves_on="reset", steps=3, wage=0.0):
        self.moves_on, self.steps, self.wage = moves_on, steps, wage
        self.resets = self.ends = 0
        self.private = np.random.default_rng(42)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.week = {
            "reset": self.resets,
            "five resets": self.resets // 5,
            "ending": self.ends,
            "private generator": self.private.integers(99),
            "seed": self.np_random.integers(99),
            "global generator": np.random.randint(99),
            "nothing": 0,
        }[self.moves_on]
        self.resets, self.time = self.resets + 1, 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        over = self.time == self.steps
        self.ends += over
        return np.float32([0]), self.wage + over * float(self.week), over, False, {}


gymnasium.register("Shop-v0", Shop)
BY_HISTORY = ["reset", "five resets", "ending", "private generator"]


def shop(*settings, **kwargs):
    given = [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
    return experiments.make("Shop-v0", "random", *given, *settings)


def plain_loop(moves_on, count):
    env, returns = Shop(moves_on), []
    for _ in range(count):
        env.reset()
        returns.append(sum(env.step(0)[1] for _ in range(env.steps)))
    return returns


def recorded(chosen, count, present=()):
    with contextlib.closing(Recording(chosen, None, count, 0, explore=False)) as recording:
        return list(recording.play(present)), recording.cut


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("moves_on", BY_HISTORY)
def test_each_policy_is_scored_on_the_episodes_of_a_plain_loop(moves_on, copies):
    chosen = shop(f"actor.num_envs={copies}", moves_on=moves_on)
    weights = Weights([each.numpy() for each in chosen.make_policies().variables], 0)
    with contextlib.closing(scoring.Scorer(chosen, 11, 0)) as scorer:
        scores = [scorer.score(weights) for _ in range(2)]
    assert [each["returns"] for each in scores] == [plain_loop(moves_on, 11)] * 2
    assert scores[0]["std_return"] == np.std(plain_loop(moves_on, 11), ddof=1)


def test_a_recording_that_is_taken_up_again_goes_on_with_the_next_episodes():
    first, _ = recorded(shop(), 4)
    rest, _ = recorded(shop(), 9, {each.id for each in first})
    assert [each.steps["reward"].sum() for each in first + rest] == plain_loop("reset", 9)


@pytest.mark.parametrize("moves_on", ["seed", "global generator", "nothing"])
def test_copies_play_side_by_side_where_seeds_decide(moves_on):
    chosen = shop(moves_on=moves_on)
    assert survey.plan(chosen, chosen.config.env, 8).copies == 8


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(episodes, "_UNDECLARED", (10, 40))
    monkeypatch.setattr(survey, "_EPISODE_STEPS", 50)


def played_twice(chosen, settings):
    plan = survey.plan(chosen, settings, 2)
    with contextlib.closing(factory.make_batch(settings, chosen.spaces, plan.copies, 0)) as envs:
        acts = []

        def act(seen, _):
            acts.append(1)
            return np.zeros(len(seen), np.int64)

        both = [episodes.play(envs, act, 2, plan.limit) for _ in range(2)]
    assert (both[0].returns, both[0].cut) == (both[1].returns, both[1].cut)
    return both[0].returns, both[0].cut, len(acts)


@pytest.mark.parametrize(
    ("kwargs", "expected"),
    [
        ({"steps": 10}, ([10, 10], 0, 20)),
        ({"steps": 11}, ([11, 11], 0, 22)),
        ({"steps": 40}, ([40, 40], 0, 80)),
        ({"steps": 0, "max_episode_steps": 500}, ([500, 500], 0, 1000)),
        ({"steps": 0}, ([10, 10], 2, 40 + 10)),  # It is followed only once.
    ],
)
def test_only_an_episode_that_does_not_end_is_cut(small_limits, kwargs, expected):
    chosen = shop(moves_on="nothing", wage=1, **kwargs)
    assert played_twice(chosen, chosen.config.env) == expected


def test_a_limit_that_the_user_sets_holds():
    chosen = shop(
        "eval.max_episode_steps=7", moves_on="nothing", wage=1, max_episode_steps=9, steps=0
    )
    assert played_twice(chosen, chosen.config.env) == ([7, 7], 2, 14)


@pytest.mark.parametrize("declared", [{}, {"max_episode_steps": 8760}])
def test_a_slow_simulators_year_of_hours_is_scored_whole(declared):
    chosen = experiments.resolved("Shop-v0", "dqn", "env.slow=true")
    kwargs = {"moves_on": "nothing", "wage": 1, "steps": 0 if declared else 8760, **declared}
    settings = dataclasses.replace(chosen.config.env, kwargs=kwargs, workers=0)
    with contextlib.closing(factory.make_batch(settings, chosen.spaces, 1, 0)) as envs:
        limit = survey.plan(chosen, settings, 1).limit
        played = episodes.play(envs, lambda *_: np.zeros(1, np.int64), 1, limit)
    assert (played.returns, played.cut) == ([8760], 0)


@pytest.mark.parametrize(("steps", "length", "cut"), [(25, 25, 0), (0, 10, 3)])
def test_a_recording_has_whole_episodes_and_counts_any_others(small_limits, steps, length, cut):
    kept, counted = recorded(shop("actor.num_envs=2", moves_on="nothing", wage=1, steps=steps), 3)
    assert [(each.rows - 1, each.steps["reward"].sum()) for each in kept] == [(length, length)] * 3
    assert counted == cut
