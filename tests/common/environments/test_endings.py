import gymnasium
import pytest

from common.environments import describe, endings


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
def test_only_long_play_shows_that_nothing_terminates(monkeypatch, wrap, step_seconds, expected):
    monkeypatch.setattr(endings.time, "monotonic", lambda: 0.0)
    env = gymnasium.make("Pendulum-v1")
    assert endings.may_terminate(wrap(env), describe.describe(env), step_seconds) == expected
