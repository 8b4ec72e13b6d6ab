"""Small environments with known answers, and ones that misbehave on purpose."""

import os
import signal
import time

import gymnasium
import numpy as np
import setproctitle
from gymnasium import spaces


class Ring(gymnasium.Env):
    """States 0, 1, ... in a ring; leaving state s pays s + 1, whatever the action."""

    def __init__(self, states=3, steps=3, terminates=True):
        self.observation_space, self.action_space = spaces.Discrete(states), spaces.Discrete(2)
        self._states, self._steps, self._terminates = states, steps, terminates

    def reset(self, *, seed=None, options=None):
        self._t = 0
        return 0, {}

    def step(self, action):
        reward = self._t % self._states + 1
        self._t += 1
        over = self._t == self._steps
        return (
            self._t % self._states,
            reward,
            over and self._terminates,
            over and not self._terminates,
            {},
        )


class Match(gymnasium.Env):
    """One step, which pays 1 for the action that names the observation."""

    observation_space = spaces.Discrete(3, start=5)
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._target = int(self.np_random.integers(3))
        return self._target + 5, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 5, float(action + 1 == self._target), True, False, {}


class Reach(gymnasium.Env):
    """One step, which costs the action's distance from 3 + the observation."""

    observation_space = spaces.Box(-1, 1, (1,), np.float64)
    action_space = spaces.Box(1.1, 5.1, (1,), np.float64)

    def __init__(self, fixed=None):
        self._range = (-1, 1) if fixed is None else (fixed, fixed)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._x = self.np_random.uniform(*self._range, 1)
        return self._x, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self._x, -abs(action[0] - 3 - self._x[0]), True, False, {}


class Recall(gymnasium.Env):
    """Shows one of four cues, then blanks. The fourth step pays 1 for the action that names it."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._t = int(self.np_random.integers(4)), 0
        return self._cue, {}

    def step(self, action):
        self._t += 1
        return 4, float(self._t == 4 and action == self._cue), self._t == 4, False, {}


class Numbered(gymnasium.Env):
    """Observes (a random episode id, the step number) in one reused buffer.

    With `journal`, each step also adds a byte to that file. With `fault`, that happens at step
    `fault_at` of a share `fault_rate` of the episodes.
    """

    observation_space = spaces.Box(0, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(
        self, journal=None, fault=None, fault_at=2, fault_rate=1.0, delay=0, signal=9, close_delay=0
    ):
        looked_at = setproctitle.getproctitle() in ("chorus-probe", "chorus-check")
        self._journal, self._delay, self._signal = not looked_at and journal, delay, signal
        self._close_delay = close_delay
        self._fault, self._fault_at, self._fault_rate = fault, fault_at, fault_rate
        self._buffer = np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._doomed = self._fault and self.np_random.random() < self._fault_rate
        if self._doomed and self._fault == "reset":
            raise RuntimeError("the simulator will not start")
        self._length = self.np_random.integers(1, 9)
        if self._doomed:
            self._length = max(self._length, self._fault_at + 1)
        self._buffer[:] = self.np_random.integers(2**24), 0
        return self._buffer, {}

    def step(self, action):
        time.sleep(self._delay) if self._delay else None
        self._buffer[1] += 1
        reward = float(self._buffer[1])
        if self._doomed and self._buffer[1] == self._fault_at:
            reward = self._misbehave(reward)
        if self._journal:
            with open(self._journal, "ab") as file:
                file.write(b".")
        over, even = self._buffer[1] >= self._length, self._buffer[0] % 2 == 0
        return self._buffer, reward, over and even, over and not even, {}

    def close(self):
        time.sleep(self._close_delay)

    def _misbehave(self, reward):
        if self._fault == "raise":
            raise RuntimeError("the simulator fell over")
        if self._fault == "hang":
            signal.pthread_sigmask(
                signal.SIG_BLOCK, signal.valid_signals()
            )  # Deaf, like native code.
            time.sleep(3600)
        if self._fault == "exit":
            os._exit(1)
        if self._fault == "crash":
            signal.signal(signal.SIGSEGV, signal.SIG_DFL)
            os.kill(os.getpid(), self._signal)
        if self._fault == "nan_observation":
            self._buffer[0] = np.nan
        return {"nan_reward": np.nan, "inf_reward": np.inf, "huge_reward": 1e300}.get(
            self._fault, reward
        )


class Spaced(gymnasium.Env):
    """Has spaces that Chorus does not take, or that are very large."""

    def __init__(self, kind):
        self.observation_space, self.action_space = spaces.Discrete(2), spaces.Discrete(2)
        if kind == "unbounded":
            self.action_space = spaces.Box(-np.inf, np.inf, (1,))
        elif kind == "text":
            self.action_space = spaces.Text(5)
        elif kind == "vast":
            self.action_space = spaces.Discrete(10**12)
        elif kind == "deep":
            self.observation_space = spaces.Box(0, 1, (1,) * 12)
        elif kind == "images":
            self.observation_space = spaces.Box(0, 255, (1000, 1000, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        return np.zeros(self.observation_space.shape, self.observation_space.dtype), {}

    def step(self, action):
        return self.reset()[0], 0.0, True, False, {}


class Paced(gymnasium.Wrapper):
    """CartPole at a pace that leaves the cores to other tests, while a run only has to go on."""

    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1", disable_env_checker=True))

    def step(self, action):
        time.sleep(0.002)
        return self.env.step(action)


if "Paced-v0" not in gymnasium.registry:
    gymnasium.register("Paced-v0", lambda: Paced())

for toy in (Ring, Match, Reach, Recall, Numbered, Spaced):
    if f"{toy.__name__}-v0" not in gymnasium.registry:
        gymnasium.register(f"{toy.__name__}-v0", toy)
