"""Spaces for the scale benchmark, whose writers never step an environment."""

import gymnasium
import numpy as np


class Frames(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = gymnasium.spaces.Discrete(6)


gymnasium.register("Frames-v0", Frames)
