"""A policy's state for each environment of a batch, and in a game for each of its agents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from common.spaces import Spaces, leaves


class Memory:
    def __init__(self, spaces: Spaces, rows: int, size: int, *, exported: bool = False) -> None:
        """An `exported` policy does not get the leaves that only critics see."""
        taken = spaces.policy_leaves if exported else leaves(spaces.observation)
        paths = enumerate(path for path, _ in taken)
        self._agent_leaf = next((place for place, path in paths if spaces.is_agent(path)), None)
        self._states = np.zeros((rows, spaces.agent_count, size), np.float32)
        self._rows = np.arange(rows)
        self._agent: Any = 0

    def __len__(self) -> int:
        return len(self._rows)

    def recall(self, observation: Sequence[np.ndarray], starts: np.ndarray | None) -> np.ndarray:
        """`[rows, size]`, for an observation's leaves. Where an episode `starts`, all forget."""
        if starts is not None:
            self._states[starts] = 0
        if self._agent_leaf is not None:
            self._agent = observation[self._agent_leaf]
        return self._states[self._rows, self._agent]

    def keep(self, state: np.ndarray) -> None:
        """In place of the one that was last recalled."""
        self._states[self._rows, self._agent] = state
