import itertools
import time

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import chorus
from common.assembly import layers, resolving
from common.base.errors import UsageError
from common.environments import factory, probe

VECTOR, TWO = spaces.Box(0, 1, (2,)), spaces.Discrete(2)


def resolve(
    observation_space=VECTOR, action_space=TWO, returns=(0, 0), info=None, algorithm=None, **methods
):
    def step(self, action):
        return returns, np.array([1]), np.False_, 0, info or {}

    members = {"reset": lambda self, seed=None, options=None: (returns, info or {}), "step": step}
    spaced = {"observation_space": observation_space, "action_space": action_space}
    chorus.register_environment("Odd-v0", type("Odd", (gymnasium.Env,), members | spaced | methods))
    return resolving.resolve(layers.read(env="Odd-v0", algorithm=algorithm), {}, 60)


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"returns": np.zeros(3)}, r"shape \(3,\), but its space is Box\(\(2,\)"),
        ({"returns": "hello"}, "not an array of numbers"),
        ({"observation_space": spaces.Dict(a=TWO), "returns": {"b": 0}}, r"\['a'\] is missing"),
        ({"observation_space": TWO, "returns": 2}, r"is 2, which is not in Discrete\(2\)"),
        ({"observation_space": spaces.Dict(a=spaces.Text(3))}, r"\['a'\] is missing, or .*Text"),
        ({"observation_space": spaces.Dict()}, "at least one part"),
        ({"action_space": spaces.Tuple([TWO, spaces.Text(3)])}, r"action\[1\] space is a Text"),
        ({"action_space": spaces.Box(0, np.inf, (1,))}, "unbounded.*finite bounds"),
        ({"action_space": spaces.Box(-np.inf, np.inf, (1,), np.int32)}, "unbounded"),
        ({"action_space": spaces.MultiBinary(2), "algorithm": "dqn"}, "MultiBinary.*=ppo"),
        ({"info": {"action_mask": [1, 1, 0]}}, "needs one array of 2 flags"),
        ({"reset": lambda self, seed=None, options=None: np.zeros(2)}, r"\(observation, info\)"),
        ({"reset": lambda self: None}, r"reset\(self, \*, seed"),
        ({"step": lambda self, action: (np.zeros(2), 0, False, {})}, "old four values"),
    ],
)
def test_what_cannot_work_is_refused_with_the_way_out(odd, words):
    with pytest.raises(UsageError, match=words):
        resolve(**odd)


@pytest.mark.parametrize(
    ("space", "returns"),
    [
        (spaces.Box(0, 9, (2,), np.int32), [0.25, 2**40 + 1]),
        (spaces.Box(0, 255, (8, 8), np.uint8), np.full((8, 8), 300.5)),
        (spaces.Box(0, 1, (1,), np.float16), 1e6),
        (spaces.Box(0, 1, (2,), np.bool_), (True, 3)),
        (spaces.Discrete(3), np.array([2.0])),
    ],
)
def test_loosely_typed_observations_are_kept_exactly(space, returns):
    chosen = resolve(space, returns=returns)
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 1, 0)
    for step in (envs.reset(), envs.step(np.zeros(1, np.int64))):
        assert step.observation.ravel().tolist() == np.ravel(returns).tolist()
    assert step.reward.tolist() == [1]


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def held_up(pause, steps):
    counter = itertools.count(1)

    def step(self, action):
        if next(counter) in steps:
            pause()
        return (0, 0), 0, True, False, {}

    return step


def test_a_slow_first_step_does_not_make_a_slow_simulator():
    assert resolve(step=held_up(lambda: time.sleep(0.5), [1])).config.env.slow is False


@pytest.mark.parametrize("steps", [[1], [1, 2]])
def test_steps_that_compile_do_not_make_a_slow_simulator(monkeypatch, steps):
    monkeypatch.setattr(probe, "_LONGEST_STAGE_SECONDS", 2)
    step = held_up(lambda: compute(3 / len(steps)), steps)
    assert resolve(step=step).config.env.slow is False


@pytest.mark.parametrize("pause", [compute, time.sleep])
def test_a_step_that_never_ends_makes_a_slow_simulator(monkeypatch, pause):
    monkeypatch.setattr(probe, "_LONGEST_STAGE_SECONDS", 0.3)
    monkeypatch.setattr(probe, "_LONGEST_BUSY_SECONDS", 1)
    assert resolve(step=held_up(lambda: pause(600), [1])).config.env.slow is True


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((84, 84, 4), (0, 1)),
        ((4, 84, 84), (1, 2)),
        ((8, 8, 12), (0, 1)),
        ((3, 210, 160), (1, 2)),
        ((4, 9, 9, 3), (1, 2)),
        ((9, 9), (0, 1)),
        ((7, 7, 3), None),
    ],
)
def test_an_image_is_known_in_either_channel_order(shape, axes):
    chosen = resolve(spaces.Box(0, 255, shape, np.uint8), returns=np.zeros(shape))
    assert chosen.spaces.observation.image_axes == axes
