"""A task that needs memory. Train it with --algorithm=ppo --set algorithm.lstm_size=64"""

from typing import Any

import gymnasium


class Echo(gymnasium.Env):
    """It shows one of three signs, and pays 1 for naming the one from two steps ago."""

    observation_space = action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._signs = [self.np_random.integers(3)]
        return self._signs[-1], {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        right = len(self._signs) > 2 and action == self._signs[-3]
        self._signs.append(self.np_random.integers(3))
        return self._signs[-1], float(right), False, False, {}


gymnasium.register("Echo-v0", Echo, max_episode_steps=12, reward_threshold=10)
