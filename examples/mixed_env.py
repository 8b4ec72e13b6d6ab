"""Mixed actions: chorus train --imports=mixed_env.py --env=Climate-v0 --root_dir=run"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class Climate(gymnasium.Env):
    """Keep a room at 20 degrees. The mode is cool (-1), off (0) or heat (1), and power costs."""

    observation_space = spaces.Box(-50, 90, (1,))
    action_space = spaces.Dict(mode=spaces.Discrete(3, start=-1), power=spaces.Box(0, 5, ()))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._degrees = self.np_random.uniform(10, 30)
        return np.array([self._degrees], np.float32), {}

    def step(self, action: dict) -> tuple[np.ndarray, float, bool, bool, dict]:
        change = action["mode"] * float(action["power"])
        self._degrees += change + self.np_random.normal(0, 0.3)
        cost = abs(self._degrees - 20) + 0.1 * abs(change)
        return np.array([self._degrees], np.float32), -cost, False, False, {}


gymnasium.register("Climate-v0", Climate, max_episode_steps=10, reward_threshold=-8)
