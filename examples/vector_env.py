"""Many pucks that are pushed to the centre, all in one array."""

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class Pucks(VectorEnv):
    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012
    single_observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float32)
    single_action_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, num_envs: int, max_episode_steps: int = 100) -> None:
        self.num_envs, self.limit = num_envs, max_episode_steps
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.state = np.zeros((num_envs, 4), np.float32)  # A position and a velocity.
        self.steps = np.zeros(num_envs, int)

    def restart(self, which: np.ndarray) -> None:
        self.state[which] = self.np_random.uniform(-1, 1, (which.sum(), 4)) * [1, 1, 0, 0]
        self.steps[which] = 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.ended = np.zeros(self.num_envs, bool)
        self.restart(~self.ended)
        return self.state, {}

    def step(self, actions: np.ndarray) -> tuple:
        self.state[:, 2:] = 0.95 * self.state[:, 2:] + 0.02 * actions
        self.state[:, :2] += self.state[:, 2:]
        self.steps += 1
        self.restart(self.ended)  # Those only reset in this step, and pay nothing.
        reward = -np.linalg.norm(self.state[:, :2], axis=1) * ~self.ended
        self.ended = self.steps >= self.limit
        return self.state, reward, np.zeros(self.num_envs, bool), self.ended, {}


gymnasium.register("Pucks-v0", vector_entry_point=Pucks, max_episode_steps=100)
