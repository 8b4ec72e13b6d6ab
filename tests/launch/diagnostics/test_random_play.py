"""What a few random steps note about an environment."""

import gymnasium
import pytest

from launch.diagnostics import random_play
from tests.support import experiments, toy_envs


@pytest.mark.parametrize(("limit", "noted"), [(None, True), (500, False)])
def test_an_episode_that_did_not_end_is_noted_only_if_nothing_limits_it(limit, noted, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Long-v0", toy_envs.Ring, max_episode_steps=limit)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert ("endless" in one_step_of(spec.id).notes) == noted


def test_a_known_task_is_not_taken_for_endless():
    assert "endless" not in one_step_of("ALE/Pong-v5").notes


def test_an_environment_with_a_mask_method_is_played():
    assert "reward" in one_step_of("Doors-v0").notes


def one_step_of(env):
    found = random_play.play(experiments.make(env, "random"), 0)
    assert (found.steps, found.problems) == (1, [])
    return found
