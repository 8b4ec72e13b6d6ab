"""Two agents with different spaces. It needs the pettingzoo extra."""

from typing import Any

import gymnasium
import numpy as np
import pettingzoo
from gymnasium.spaces import Box, Discrete

import chorus

SPACES = {
    "lookout": (Box(-1, 1, (1,), np.float32), Discrete(2)),
    "pilot": (Discrete(3), Box(-1, 1, (1,))),
}


class Fog(pettingzoo.ParallelEnv):
    """Only the lookout sees which side the harbour is on, and the pilot hears its last call."""

    possible_agents = tuple(SPACES)  # type: ignore[assignment]

    def observation_space(self, agent: str) -> gymnasium.Space:
        return SPACES[agent][0]

    def action_space(self, agent: str) -> gymnasium.Space:
        return SPACES[agent][1]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        if seed is not None or not hasattr(self, "_random"):
            self._random = np.random.default_rng(seed)
        self.agents, self._round = list(SPACES), 0
        self._side = self._random.choice(np.float32([-1, 1]), 1)
        return {"lookout": self._side, "pilot": 2}, {agent: {} for agent in SPACES}

    def step(self, actions: dict) -> tuple[dict, dict, dict, dict, dict]:
        self._round += 1
        reward, over = float(actions["pilot"][0] * self._side[0]), self._round == 5
        self.agents = [] if over else self.agents
        seen = {"lookout": self._side, "pilot": actions["lookout"]}
        rewards, ends, cuts = (dict.fromkeys(SPACES, each) for each in (reward, over, False))
        return seen, rewards, ends, cuts, {agent: {} for agent in SPACES}


chorus.register_environment("Fog-v0", Fog, reward_threshold=3.5)
