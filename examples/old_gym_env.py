"""An environment of the old gym: chorus train --imports=old_gym_env.py --env=gym:Guess-v0 ..."""

import gym
import numpy as np


class Guess(gym.Env):
    """Three times, name the number that is shown."""

    observation_space = gym.spaces.Discrete(4)
    action_space = gym.spaces.Discrete(4)

    def __init__(self) -> None:
        self.seed()

    def seed(self, seed: int | None = None) -> None:
        self._random = np.random.default_rng(seed)

    def reset(self) -> int:
        self._number = int(self._random.integers(4))
        return self._number

    def step(self, action: int) -> tuple[int, float, bool, dict]:
        reward = float(action == self._number)
        return self.reset(), reward, False, {}


gym.register("Guess-v0", entry_point=Guess, max_episode_steps=3, reward_threshold=3)
