"""Environments with the habits of real users' code. Each docstring has the right result."""

import ctypes
import os
import random
import subprocess
import time
from pathlib import Path

import gym
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

STEPS = 5
_DICE, _COIN = np.random.default_rng(), random.Random()
_ENGINE = {"ticks": 0}


class Plain(gymnasium.Env):
    observation_space, action_space = Box(-1, 1, (2,), np.float32), Discrete(3)

    def look(self):
        return np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        return self.look(), 1.0, False, False, {}


# The declared space, and the middle and the spread of what is in it.
SCALES = {
    "quotes": (Box(-np.inf, np.inf, (8, 12, 4), np.float32), 9000, 20),
    "depth": (Box(0, np.inf, (96, 96, 2), np.float32), 3000, 900),
    "tiles": (Box(0, 255, (12, 12), np.uint8), 2, 2),
    "few_bytes": (Box(0, 255, (6,), np.uint8), 2, 2),
    "counts": (Box(0, 2**31, (3,), np.int64), 50_000, 9000),
    "strain": (Box(-1, 1, (3,), np.float64), 0, 1e-7),
    "wide": (Box(-1, 1, (100_000,), np.float32), 0, 1),
}


class Measured(Plain):
    """Its observations reach a network at about unit size."""

    def __init__(self, kind):
        self.observation_space, self._middle, self._spread = SCALES[kind]

    def look(self):
        space = self.observation_space
        noise = self.np_random.uniform(-1, 1, space.shape)
        return (self._middle + self._spread * noise).astype(space.dtype)


class Dice(Plain):
    """No two processes see the same observation."""

    def look(self):
        return np.float32([_DICE.random(), _COIN.random()])


class Lottery(Plain):
    """Its prize follows from the seed, however long the policy made earlier episodes."""

    def reset(self, *, seed=None, options=None):
        self._prize = np.random.rand() + random.random() + _DICE.random()
        return super().reset(seed=seed)

    def step(self, action):
        over = action == 0 or np.random.rand() < 0.3
        return self.look(), self._prize * over, bool(over), False, {}


class Engine(Plain):
    """One for each process. Every episode returns 12."""

    def reset(self, *, seed=None, options=None):
        _ENGINE["ticks"] = 0
        return super().reset(seed=seed)

    def step(self, action):
        _ENGINE["ticks"] += 1
        return self.look(), 1.0, _ENGINE["ticks"] >= 12, False, {}


class IndexedEngine(Engine):
    def __init__(self, worker_index=0):
        pass


class Licensed(Plain):
    """Each copy gives its file back, and none leaves its subprocess."""

    def __init__(self, seconds):
        self._seconds, self._licence = seconds, Path(f"licence-{os.getpid()}-{id(self)}")
        self._licence.touch()
        subprocess.Popen(["sleep", "1000"])

    def close(self):
        time.sleep(self._seconds)
        self._licence.unlink()


class Doors(Plain):
    """Only the locked door pays, so a masked policy earns 0."""

    def __init__(self, by="method"):
        self._by, self._open = by, np.ones(3, bool)
        if by == "method":
            self.action_masks = lambda: self._open

    def reset(self, *, seed=None, options=None):
        self._open = np.ones(3, bool)
        return super().reset(seed=seed)

    def step(self, action):
        reward, self._open = float(not self._open[action]), self.np_random.permutation(3) > 0
        info = {"action_mask": self._open} if self._by == "late" else {}
        return self.look(), reward, False, False, info


class Dropping(Plain):
    """Every whole episode returns `STEPS`."""

    def __init__(self, rate):
        self._rate = rate

    def step(self, action):
        if self.np_random.random() < self._rate:
            raise ConnectionError("the line has dropped")
        return super().step(action)


class Unsteady(Plain):
    """After `after` steps in a process whose name begins with `within`, it hangs or crashes."""

    steps = 0

    def __init__(self, fault, after, within):
        self._fault, self._after, self._within = fault, after, within

    def step(self, action):
        Unsteady.steps += Path("/proc/self/cmdline").read_text().startswith(self._within)
        if self._fault == "print":
            print("-" * 20_000)
        elif Unsteady.steps > self._after:
            ctypes.string_at(0) if self._fault == "crash" else time.sleep(10_000)
        return super().step(action)


class NewStyleGym(gym.Env):
    observation_space, action_space = gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self._steps = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self._steps += 1
        return np.zeros(2, np.float32), 1.0, False, self._steps == 3, {}


class Smoothed(gymnasium.ObservationWrapper):
    """Running figures under names that tell nothing."""

    level = 0.0

    def observation(self, observation):
        self.level += 0.001 * (float(observation[0]) + 1 - self.level)
        return observation - np.float32(self.level)


class Scenarios(gymnasium.ObservationWrapper):
    """Each episode has the next of three levels, whatever its seed."""

    level = 0

    def reset(self, **options):
        self.level = (self.level + 1) % 3
        return super().reset(**options)

    def observation(self, observation):
        return observation + np.float32(self.level / 3)


class Restless(Plain):
    """It truncates each episode at once, and shows the start of the next."""

    def step(self, action):
        return self.reset()[0], 1.0, False, True, {}


def gauge(wrapper):
    wrapped = {
        "observation": gymnasium.wrappers.NormalizeObservation,
        "reward": gymnasium.wrappers.NormalizeReward,
        "own": Smoothed,
        "scenarios": Scenarios,
        "none": gymnasium.Wrapper,
    }[wrapper](Plain())
    return gymnasium.wrappers.RecordEpisodeStatistics(wrapped)


for each in (Plain, Measured, Dice, Licensed, Doors, Dropping, Unsteady, Restless):
    gymnasium.register(f"{each.__name__}-v0", each, max_episode_steps=STEPS)
for each in (Lottery, Engine, IndexedEngine):
    gymnasium.register(f"{each.__name__}-v0", each)
gymnasium.register("Gauge-v0", gauge, max_episode_steps=STEPS)
gym.register("NewStyleGym-v0", entry_point=NewStyleGym)
