"""An environment with passwords among its arguments, which it repeats whenever it fails."""

import hashlib
import warnings

import gymnasium
import numpy as np


class Vault(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, password, login, digest, fault=""):
        self._words, self._fault, self._steps = f"{password!r} and {login}", fault, 0
        if hashlib.sha256(login["tokens"][0].encode()).hexdigest() != digest:
            raise ValueError(f"No entry for {self._words}")
        warnings.warn(f"Entering with {self._words}", stacklevel=1)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._steps += 1
        if self._steps == 20 or self._fault:
            raise ConnectionError(f"Lost the session of {self._words}")
        return np.zeros(1, np.float32), float(action), self._steps % 3 == 0, False, {}


gymnasium.register("Vault-v0", Vault)
