"""A task whose observation has short text in it."""

from typing import Any

import gymnasium
from gymnasium.spaces import Dict, Discrete, Text

DESKS = (("a refund", "my invoice"), ("a password", "the app"), ("my parcel", "a delivery"))
OPENINGS = ("Hello, I need help with", "Please call about", "A question on")


class Tickets(gymnasium.Env):
    """Send a ticket to the right one of three desks, or to a fourth if it is urgent."""

    observation_space = Dict(
        subject=Text(60, charset="".join(map(chr, range(32, 127)))), urgent=Discrete(2)
    )
    action_space = Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        return self._next_ticket(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        reward = float(action == self._desk)
        return self._next_ticket(), reward, False, False, {}

    def _next_ticket(self) -> dict:
        desk, topic, opening, urgent = self.np_random.integers([3, 2, 3, 2])
        self._desk = 3 if urgent else desk
        return {"subject": f"{OPENINGS[opening]} {DESKS[desk][topic]}.", "urgent": urgent}


gymnasium.register("Tickets-v0", Tickets, max_episode_steps=10, reward_threshold=10)
