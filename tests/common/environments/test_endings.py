import types

import gymnasium
import pytest

from common.assembly import layers, resolving
from common.environments import describe, endings
from common.environments.inspection import Inspection


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr(endings, "time", types.SimpleNamespace(monotonic=lambda: 0.0))


def played(env, step_seconds=0):
    before = Inspection("", describe.describe(env), None, False, {}, step_seconds=step_seconds)
    return endings.after_long_play(env, before)


class Cliff(gymnasium.Wrapper):
    """It terminates once, at its 1,500th step."""

    steps = 0

    def step(self, action):
        self.steps += 1
        seen, reward, _, truncated, info = self.env.step(action)
        return seen, reward, self.steps == 1500, truncated, info


class Broken(gymnasium.Wrapper):
    def step(self, action):
        raise OSError


@pytest.mark.parametrize(
    ("wrap", "step_seconds", "expected"),
    [
        (gymnasium.Wrapper, 0, False),
        (Cliff, 0, True),
        (Broken, 0, True),
        (gymnasium.Wrapper, 1, True),
    ],
)
def test_only_long_play_shows_that_nothing_terminates(wrap, step_seconds, expected):
    assert played(wrap(gymnasium.make("Pendulum-v1")), step_seconds).terminates == expected


@pytest.mark.parametrize(
    ("limit", "truncated_after", "has_ended"),
    [(300, 300, True), (1000, 1000, True), (1500, None, True), (5000, None, False)],
)
def test_long_play_meets_a_limit_that_no_id_declares(limit, truncated_after, has_ended):
    seen = played(gymnasium.make("Pendulum-v1", max_episode_steps=limit))
    assert (seen.truncated_after, seen.has_ended) == (truncated_after, has_ended)


@pytest.mark.parametrize(("repeat", "steps"), [(1, 1000), (2, 500), (3, 334)])
def test_dm_control_declares_the_length_of_its_episodes(repeat, steps):
    stated = layers.gather(
        env="dm_control:cheetah-run", assignments=[f"env.kwargs.action_repeat={repeat}"]
    )
    assert resolving.task_of(resolving.inspect(stated, 600)).episode_steps == steps
