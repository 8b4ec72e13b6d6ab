"""A dm_env environment: chorus train --imports=dm_env_env.py --env=Aim-v0 --root_dir=run"""

import dm_env
import numpy as np
from dm_env import specs

import chorus


class Aim(dm_env.Environment):
    """One shot, which costs its distance from the target."""

    def observation_spec(self) -> dict[str, specs.Array]:
        return {"target": specs.Array((2,), np.float64)}

    def action_spec(self) -> specs.BoundedArray:
        return specs.BoundedArray((2,), np.float64, -1, 1)

    def reset(self) -> dm_env.TimeStep:
        self._target = np.random.uniform(-0.8, 0.8, 2)
        return dm_env.restart({"target": self._target})

    def step(self, action: np.ndarray) -> dm_env.TimeStep:
        return dm_env.termination(-np.linalg.norm(action - self._target), {"target": self._target})


chorus.register_environment("Aim-v0", Aim, reward_threshold=-0.15)
