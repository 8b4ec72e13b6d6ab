"""A lock that opens after the right keys in a row. Random play never opens a long one."""

import gymnasium
import numpy as np

LONGEST = 16
CODE = np.random.RandomState(0).randint(4, size=LONGEST)


class Lock(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(LONGEST + 1)  # The keys that are still to come.
    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, length: int = LONGEST) -> None:
        self.length = length

    def on_metrics(self, row: dict[str, float]) -> None:
        """The level follows from the row alone, so a resume and a new actor carry on at it."""
        level = round(row.get("info/length", 2))
        self.length = min(level + 2 * (row["episode_return"] > 0.5), LONGEST)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.left = self.length
        return self.left, {}

    def step(self, key: int) -> tuple:
        right = key == CODE[self.left - 1]
        self.left -= int(right)
        opened = self.left == 0
        return self.left, float(opened), opened or not right, False, {"length": self.length}


gymnasium.register("Lock-v0", Lock, reward_threshold=1.0)
