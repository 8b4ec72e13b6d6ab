"""Spaces for the scale benchmark, whose writers never step an environment."""

import gymnasium
import numpy as np


class Frames(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        """The server looks at the environment once."""
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action: int) -> tuple:
        return self.observation_space.sample(), 0.0, False, True, {}


gymnasium.register("Frames-v0", Frames)
