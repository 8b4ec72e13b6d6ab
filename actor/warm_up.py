"""The random actions with which a run begins."""

import numpy as np

from common.base import schedules
from common.spaces import Spaces
from common.specs import actions
from common.specs.rows import Step
from common.specs.step_types import FIRST


class WarmUp:
    """Each action is held for up to `longest` steps. With a mask, each step gets its own."""

    def __init__(self, spaces: Spaces, size: int, longest: int, seed: int) -> None:
        self._spaces, self._size, self._random = spaces, size, np.random.default_rng(seed)
        self._chances = schedules.hold_chances(longest if spaces.mask is None else 1, power=1)
        self._held: np.ndarray | None = None
        self._left = np.zeros(size, np.int64)

    def __call__(self, step: Step) -> np.ndarray:
        action = actions.sample(self._spaces, step.observation, self._size, self._random)
        if len(self._chances) > 1:
            holding = (self._left > 0) & (step.step_type != FIRST)
            if self._held is not None:
                action[holding] = self._held[holding]
            more = self._random.choice(len(self._chances), self._size, p=self._chances)
            self._held, self._left = action, np.where(holding, self._left - 1, more)
        return action
