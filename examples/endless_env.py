"""A queue that never closes. Each step, it opens up to three counters."""

import gymnasium
import numpy as np


class Counters(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 20, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.waiting = 0
        return np.float32([self.waiting]), {}

    def step(self, counters: int) -> tuple:
        self.waiting = min(max(self.waiting - counters, 0) + self.np_random.poisson(1.5), 20)
        return np.float32([self.waiting]), -0.5 * self.waiting - counters, False, False, {}


gymnasium.register("Counters-v0", Counters)
