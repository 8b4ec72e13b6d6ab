"""A task with goals: chorus train --imports=goal_env.py --env=Rover-v0 --root_dir=run"""

from typing import Any

import gymnasium
import numpy as np

PLACE = gymnasium.spaces.Box(-1, 1, (2,))


class Rover(gymnasium.Env):
    """Drive to a small spot. Each step elsewhere costs 1, so random play learns almost nothing."""

    observation_space = gymnasium.spaces.Dict(achieved_goal=PLACE, desired_goal=PLACE)
    action_space = gymnasium.spaces.Box(-0.1, 0.1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self._place, self._goal = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        return {"achieved_goal": self._place, "desired_goal": self._goal}, {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        self._place = np.clip(self._place + action, -1, 1)
        reward = self.compute_reward(self._place, self._goal, {})
        seen = {"achieved_goal": self._place, "desired_goal": self._goal}
        return seen, reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: dict) -> float:
        return -float(np.linalg.norm(achieved_goal - desired_goal) > 0.05)


gymnasium.register("Rover-v0", Rover, max_episode_steps=50, reward_threshold=-13)
