"""A task with noisy sensors. Train it with --set env.critic_keys=truth"""

import gymnasium
import numpy as np


class NoisySensors(gymnasium.ObservationWrapper):
    """The simulator knows the true state, but a real machine would have only the sensors."""

    def __init__(self, base: str = "Pendulum-v1", noise: tuple = (0.5, 0.5, 1.5)) -> None:
        super().__init__(gymnasium.make(base))
        space = gymnasium.spaces.Box(-np.inf, np.inf, self.env.observation_space.shape, np.float32)
        self.observation_space = gymnasium.spaces.Dict(sensors=space, truth=space)
        self._noise = noise

    def observation(self, observation: np.ndarray) -> dict:
        sensors = self.np_random.normal(observation, self._noise)
        return {"sensors": np.float32(sensors), "truth": np.float32(observation)}


gymnasium.register(
    "NoisySensors-v0", lambda **options: NoisySensors(**options), max_episode_steps=200
)
