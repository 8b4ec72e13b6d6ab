"""A family's own vector environment, which resets each member on the step after its last."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from common.spaces import Box, Mixed, Spaces
from common.specs import actions as action_values
from common.specs.rows import Step
from common.specs.step_types import FIRST, LAST, MID


class NativeBatch:
    def __init__(self, vector: Any, spaces: Spaces, size: int) -> None:
        assert isinstance(spaces.observation, Box) and not isinstance(spaces.action, Mixed)
        self._vector, self._action_space, self._size = vector, spaces.action, size
        self._dtype = spaces.observation.stored_dtype
        self._ended = np.zeros(size, bool)

    def reset(self, seeds: Sequence[int] | None = None) -> Step:
        assert seeds is None, "It has one random stream for all its members."
        observation, _ = self._vector.reset()
        self._ended = np.zeros(self._size, bool)
        first = np.ones(self._size, bool)
        return self._step(first, observation, np.zeros(self._size), self._ended)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        native = action_values.for_environment(self._action_space, actions)
        observation, reward, terminated, truncated, _ = self._vector.step(native)
        first, self._ended = self._ended, terminated | truncated
        return self._step(first, observation, reward, terminated)

    def close(self) -> None:
        self._vector.close()

    def _step(
        self, first: np.ndarray, observation: np.ndarray, reward: np.ndarray, terminated: np.ndarray
    ) -> Step:
        return Step(
            np.where(first, FIRST, np.where(self._ended, LAST, MID)).astype(np.int32),
            np.where(first, 0, reward).astype(np.float32),
            (~terminated).astype(np.float32),
            np.array(observation, self._dtype, order="C"),
            np.empty((self._size, 0)),
        )
