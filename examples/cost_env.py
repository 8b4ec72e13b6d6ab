"""A task with a cost. Train it with --set env.cost_key=litres --set env.cost_limit=5"""

from typing import Any

import gymnasium
import numpy as np


class Sailing(gymnasium.Env):
    """A litre of fuel goes further in a good current. On 5 litres, the best trip is 10.4 miles."""

    observation_space = gymnasium.spaces.Box(0.5, 1.5, (1,), np.float32)
    action_space = gymnasium.spaces.Box(0, 1, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._next_current(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        miles, litres = float(self._current * action[0]), float(action[0] ** 2)
        return self._next_current(), miles, False, False, {"litres": litres}

    def _next_current(self) -> np.ndarray:
        self._current = self.np_random.uniform(0.5, 1.5)
        return np.array([self._current], np.float32)


gymnasium.register("Sailing-v0", Sailing, max_episode_steps=20)
