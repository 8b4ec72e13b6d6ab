"""Environments that Chorus's own interpreter cannot import."""

import collections
import ctypes
import enum
import os
import time

import numpy as np
from gymnasium import spaces
from numpy import strings  # NumPy 2 added it.

import chorus


class Mood(enum.IntEnum):
    GOOD = 3


class Guess:
    """It is no gymnasium.Env. It pays for naming the number shown, and fails as it is told to."""

    observation_space, action_space = spaces.Box(0, 2, (1,), np.float32), spaces.Discrete(3)

    def __init__(self, fault=None, given=None, worker_index=None):
        self._fault, self._given, self._index = fault, given, worker_index

    def reset(self, seed=None):
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self._number = self._random.integers(3)
        return np.float32([self._number]), {}

    def step(self, action):
        if self._fault and action == 2:
            {"crash": ctypes.string_at, "raise": [].pop, "hang": lambda _: time.sleep(9999)}[
                self._fault
            ](0)
        info = {
            "given": str(strings.upper(repr(self._given))),
            "pid": os.getpid(),
            "index": self._index,
            "odd": collections.OrderedDict(mood=Mood.GOOD, flag=np.True_, thing=self),
        }
        reward = np.float32(action == self._number)
        return self.reset()[0], reward, np.False_, False, info

    def render(self):
        return np.full((4, 4, 3), 100 * self._number, np.uint8)


chorus.register_environment("Numpy2-v0", Guess, max_episode_steps=4, reward_threshold=4)
