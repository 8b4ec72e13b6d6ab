"""An action that the environment forbade is never taken: a mask is obeyed, or the run stops."""

import contextlib
import dataclasses

import gymnasium
import msgspec
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from common.assembly import layers, resolving
from common.base.errors import UsageError
from common.environments import factory
from common.specs import actions
from common.specs.step_types import LAST
from tests.support.experiments import resolved

ACTIONS = {"one": Discrete(3), "parts": MultiDiscrete([2, 2]), "bits": MultiBinary(3)}
BAD = {
    "missing": None,
    "no_flags": [],
    "short": [1],
    "empty": [0, 0, 0],
    "additive": [0, -1e9, 0],
    "empty_part": [1, 1, 0, 0],
    "two": [0, 1, 2],
    "good": [1, 0, 1],
}
LENGTH = 300  # Longer than the inspection.


class Gate(gymnasium.Env):
    """It allows everything, but at step `at` its mask is `bad`."""

    observation_space = Box(0, 1, (1,), np.float32)

    def __init__(self, bad, at, does="one", usually=True):
        self.action_space, self._bad, self._at = ACTIONS[does], BAD[bad], at
        self._usual = np.ones(4 if does == "parts" else 3) if usually else None

    def reset(self, *, seed=None, options=None):
        self._time = -1
        return self.step(None)[::4]

    def step(self, action):
        self._time += 1
        mask = self._bad if self._time == self._at else self._usual
        info = {} if mask is None else {"action_mask": np.array(mask, float)}
        return np.zeros(1, np.float32), 1.0, self._time == LENGTH, False, info


gymnasium.register("Gate-v0", Gate)


def gate(bad, at, more=""):
    return f"env.kwargs={{bad = '{bad}', at = {at}{', ' * bool(more)}{more}}}"


def play(chosen, *settings):
    """One episode, with other settings than those that were inspected. Returns its reward."""
    kwargs = layers.gather(assignments=settings)["env"]["kwargs"]
    env, random = dataclasses.replace(chosen.config.env, kwargs=kwargs), np.random.default_rng(0)
    with contextlib.closing(factory.make_batch(env, chosen.spaces, 1, 0)) as envs:
        steps = [envs.reset()]
        while steps[-1].step_type != LAST:
            steps.append(envs.step(actions.sample(chosen.spaces, steps[-1].observation, 1, random)))
    return sum(step.reward[0] for step in steps)


CASES = [
    ("missing", "", "no usable info"),
    ("no_flags", "", "no usable info"),
    ("short", "", "no usable info"),
    ("empty", "", "allows nothing"),
    ("additive", "", "negative number"),
    ("empty_part", "does = 'parts'", "in one part"),
    ("two", "does = 'bits'", r"np.stack\(\[mask != 1, mask != 0\]"),
]


@pytest.mark.usefixtures("unhurried")
@pytest.mark.parametrize(("bad", "more", "cause"), CASES)
def test_a_bad_mask_stops_the_run_whenever_it_comes_but_at_the_end(bad, more, cause):
    with pytest.raises(UsageError, match=cause):
        resolved("Gate-v0", "ppo", gate(bad, 5, more))
    chosen = resolved("Gate-v0", "ppo", gate(bad, -1, more))
    for at in (0, LENGTH - 1):
        with pytest.raises(UsageError, match=cause):
            play(chosen, gate(bad, at, more))
    assert play(chosen, gate(bad, LENGTH, more)) == LENGTH


@pytest.mark.parametrize("workers", [0, 1])
def test_a_mask_that_first_comes_late_stops_the_run(workers):
    late = gate("good", LENGTH - 1, "usually = false")
    chosen = resolved("Gate-v0", "dqn", late, f"env.workers={workers}")
    with pytest.raises(UsageError, match="began without one"):
        play(chosen, late)


def test_a_reset_without_a_mask_refuses_a_new_run_but_a_stored_one_goes_on():
    late = gate("missing", 0)
    with pytest.raises(UsageError, match="no action_mask at a reset"):
        resolved("Gate-v0", "dqn", late)
    chosen = resolved("Gate-v0", "dqn", gate("good", 0))
    stored = msgspec.structs.replace(chosen.spaces, mask_checked=False)
    data = layers.gather(env="Gate-v0", assignments=[late])
    assert resolving.inspect(data, 600, stored, resumes=True).spaces == stored
    assert play(dataclasses.replace(chosen, spaces=stored), late) == LENGTH


def test_the_named_conversion_gives_gymnasiums_meaning_to_a_mask_of_bits():
    chosen = resolved("Gate-v0", "ppo", gate("good", -1, "does = 'bits'"))
    mask = np.int8([0, 1, 2])
    flags = np.stack([mask != 1, mask != 0], axis=-1).ravel()
    parts = chosen.spaces.observation.spaces
    parts = parts | {"action_mask": msgspec.structs.replace(parts["action_mask"], shape=(6,))}
    described = msgspec.structs.replace(
        chosen.spaces, observation=type(chosen.spaces.observation)(parts)
    )
    ours = actions.sample(
        described, {"action_mask": np.tile(flags, (50, 1))}, 50, np.random.default_rng(0)
    )
    theirs = MultiBinary(3, seed=0)
    assert set(map(tuple, ours)) == {tuple(theirs.sample(mask)) for _ in range(50)}
