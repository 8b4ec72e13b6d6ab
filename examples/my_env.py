"""An environment of your own: chorus train --imports=my_env.py --env=MyEnv-v0 --root_dir=run"""

from typing import Any

import gymnasium
import numpy as np


class Corridor(gymnasium.Env):
    """Walk left or right to a goal. Each step costs 1, and arriving pays 10."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._place, self._goal = 0, self.np_random.choice([-5, 5])
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._place = int(np.clip(self._place + 2 * action - 1, -5, 5))
        arrived = bool(self._place == self._goal)
        return self._observe(), 10.0 * arrived - 1, arrived, False, {}

    def _observe(self) -> np.ndarray:
        return np.array([self._place, self._goal], np.float32) / 5


gymnasium.register("MyEnv-v0", Corridor, max_episode_steps=50, reward_threshold=5)
