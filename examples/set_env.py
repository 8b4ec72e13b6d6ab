"""A task whose observation is a set, and whose action picks one of its items."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Sequence

MOST_JOBS = 40


class Jobs(gymnasium.Env):
    """Pick the next job for one machine. Each has a duration, a fine an hour, and hours left."""

    observation_space = Sequence(Box(-np.inf, np.inf, (3,), np.float32), stack=True)
    action_space = Discrete(MOST_JOBS)

    def __init__(self, fewest: int = 5, most: int = 20) -> None:
        self._counts = fewest, most + 1

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        count = self.np_random.integers(*self._counts)
        self._jobs = self.np_random.uniform([1, 1, 0], [9, 9, 4 * count], (count, 3))
        return self._jobs.astype(np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        duration = self._jobs[action, 0]
        self._jobs[:, 2] -= duration
        fines = self._jobs[:, 1] @ np.clip(-self._jobs[:, 2], 0, duration)
        self._jobs = np.delete(self._jobs, action, axis=0)
        return self._jobs.astype(np.float32), -fines, not len(self._jobs), False, {}

    def action_masks(self) -> np.ndarray:
        return np.arange(MOST_JOBS) < len(self._jobs)


gymnasium.register("Jobs-v0", Jobs)
