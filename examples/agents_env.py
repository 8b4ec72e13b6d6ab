"""Several agents: chorus train --imports=agents_env.py --env=Chores-v0 --root_dir=run"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import chorus


class Chores(ParallelEnv):
    """Three of five chores are due each day. The team earns 1 for each of those that gets done."""

    def __init__(self) -> None:
        self.possible_agents = ["robot_0", "robot_1", "robot_2"]

    def observation_space(self, agent: str) -> spaces.Space:
        return spaces.MultiBinary(5)

    def action_space(self, agent: str) -> spaces.Space:
        return spaces.Discrete(5)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self.agents, self._days = list(self.possible_agents), 0
        if seed is not None:
            self._random = np.random.default_rng(seed)
        return self._new_day(), self._for_all({})

    def step(self, actions: dict) -> tuple[dict, ...]:
        done, self._days = self._due[list(set(actions.values()))].sum(), self._days + 1
        over = self._days == 4
        self.agents = [] if over else self.agents
        return self._new_day(), *map(self._for_all, [done, False, over, {}])

    def _new_day(self) -> dict:
        self._due = self._random.permutation(np.array([1, 1, 1, 0, 0], np.int8))
        return self._for_all(self._due)

    def _for_all(self, value: Any) -> dict:
        return dict.fromkeys(self.possible_agents, value)


chorus.register_environment("Chores-v0", Chores, reward_threshold=12)
