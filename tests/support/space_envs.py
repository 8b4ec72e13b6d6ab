"""A small task for each kind of space. Each shows one of three cues, and pays for its answer."""

import fcntl
import time

import gymnasium
import numpy as np
from gymnasium import spaces


def _picture(cue, shape, channel_axis, bright=255):
    image = np.zeros(np.delete(shape, channel_axis), np.uint8)
    image[cue * len(image) // 3 : (cue + 1) * len(image) // 3] = bright
    return np.repeat(np.expand_dims(image, channel_axis), shape[channel_axis], channel_axis)


OBSERVATIONS = {
    "discrete": (spaces.Discrete(3, start=-4), lambda cue: cue - 4),
    "vast": (spaces.Discrete(5000), lambda cue: 1000 * cue),
    "scalar": (spaces.Box(0, 2, ()), float),
    "large": (spaces.Box(0, 60_000, (2, 2), np.uint16), lambda cue: [[5000 + cue, 0], [0, 0]]),
    "fractions": (spaces.Box(0, 1, (1,), np.int32), lambda cue: np.array([0.1 + cue / 3])),
    "channels_last": (
        spaces.Box(0, 255, (12, 10, 3), np.uint8),
        lambda c: _picture(c, (12, 10, 3), 2),
    ),
    "channels_first": (
        spaces.Box(0, 1, (1, 40, 40), np.uint8),
        lambda c: _picture(c, (1, 40, 40), 0, 1),
    ),
    "multi_discrete": (spaces.MultiDiscrete([2, 3], start=[5, 1]), lambda cue: [5, cue + 1]),
    "multi_binary": (spaces.MultiBinary(3), lambda cue: np.arange(3) == cue),
    "tuple": (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), lambda cue: (1, cue)),
    "dict": (
        spaces.Dict(a=spaces.Box(0, 1, (2,)), Inner=spaces.Dict({"cue/é": spaces.Discrete(3)})),
        lambda cue: {"Inner": {"cue/é": cue}, "a": np.ones(2)},
    ),
}
# Each with the right answer to a cue.
ACTIONS = {
    "discrete": (spaces.Discrete(3, start=7), lambda cue: cue + 7),
    "multi_discrete": (spaces.MultiDiscrete([3, 2], start=[-1, 0]), lambda cue: [cue - 1, cue % 2]),
    "multi_binary": (spaces.MultiBinary([1, 3]), lambda cue: [np.arange(3) == cue]),
    "box": (spaces.Box(10, 14, (2, 1), np.float64), lambda cue: [[11 + cue], [13 - cue]]),
    "whole": (spaces.Box(-2, 2, (), np.int8), lambda cue: cue - 1),
}


class Cue(gymnasium.Env):
    """A mask forbids one of the wrong answers.
    A forbidden action, or one outside the space, raises.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, sees="discrete", does="discrete", mask=None, bonus=0.0, render_mode=None):
        self.observation_space, self._show = OBSERVATIONS[sees]
        self.action_space, self._answer = ACTIONS[does]
        self._mask, self._bonus = mask, bonus
        if mask == "observation":
            parts = {"seen": self.observation_space, "action_mask": spaces.MultiBinary(3)}
            self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._t = 0
        return self._next()

    def _next(self):
        self._cue = int(self.np_random.integers(3))
        observation, info = self._show(self._cue), {}
        if self._mask:
            self._allowed = np.arange(3) != (self._cue + self.np_random.integers(1, 3)) % 3
            others = [1, 1] * (np.size(self.action_space.start) - 1)
            mask = {"action_mask": np.array([*self._allowed, *others], np.int8)}
            if self._mask == "observation":
                return {"seen": observation} | mask, info
            info = mask
        return observation, info

    def step(self, action):
        assert self.action_space.contains(action), action
        if self._mask:
            first = np.ravel(action)[0] - np.ravel(self.action_space.start)[0]
            assert self._allowed[first], "a forbidden action"
        error = np.abs(np.subtract(action, self._answer(self._cue), dtype=float)).max()
        self._t += 1
        observation, info = self._next()
        info |= {"right": error < 0.5, "note": "text"}
        return observation, max(0.0, 1 - error) + self._bonus, self._t == 2, False, info

    def render(self):
        return _picture(self._cue, (12, 12, 3), 2) // (1 + self._t)


class Licensed(Cue):
    """Slow, and only one copy at a time may have each worker index."""

    def __init__(self, worker_index, folder):
        super().__init__()
        self._licence = open(f"{folder}/{worker_index}", "w")  # noqa: SIM115
        fcntl.flock(self._licence, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def step(self, action):
        time.sleep(0.01)
        return super().step(action)


for toy in (Cue, Licensed):
    if f"{toy.__name__}-v0" not in gymnasium.registry:
        gymnasium.register(f"{toy.__name__}-v0", toy, reward_threshold=1.8)
