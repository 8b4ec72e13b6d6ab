"""One step of a batch of environments, and the row of experience between two such steps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from common.portable import games
from common.specs.step_types import FIRST, LAST

EXTREME = 1e19  # From here on a square overflows float32, so no network can learn from the value.
STATE = "state"  # In a row's policy_info: a recurrent network's, before it saw that row.
COST = "cost"  # In a row's policy_info: that of its step, if the run limits it.
LOGGED = "logged"  # The learner adds it to policy_info: 1 in a demonstration, and else 0.


class Step(NamedTuple):
    """A TF-Agents time step for each environment; every field is `[num_envs, ...]`.

    After LAST, the action is ignored and the next step is FIRST, so the real final observation
    is always seen. FIRST after any other type means that the episode in flight failed.
    """

    step_type: np.ndarray
    reward: np.ndarray
    discount: np.ndarray  # 0 at a termination. Elsewhere it is 1, unless the environment gives one.
    observation: Any  # Nested as its space is.
    info: np.ndarray  # The episode's value so far for each of env.info_keys, or NaN.
    notes: Mapping[str, np.ndarray] = {}  # What Chorus's own wrappers tell a flow, by name.
    # A vector environment may begin a copy's next episode in the step that ends one. This then says
    # which copies did, and has the observations that the next actions answer.
    restarts: tuple = ()

    @property
    def ahead(self) -> "Step":
        """The step to act on."""
        if not self.restarts:
            return self
        kinds = np.where(self.restarts[0], np.int32(FIRST), self.step_type)
        return self._replace(step_type=kinds, observation=self.restarts[1], restarts=())

    def added(self, column: int, before: "Step") -> np.ndarray:
        """`[num_envs]`: what this step added to one of the sums in `info`."""
        earlier = np.where(before.step_type == FIRST, 0, before.info[:, column])
        change = self.info[:, column] - earlier
        return np.where((self.step_type != FIRST) & (np.abs(change) < EXTREME), change, 0)

    @property
    def moves(self) -> np.ndarray | bool:
        """False where an agent sees how its part in a game has ended, and its action is ignored."""
        turn = self.notes.get(games.TURN)
        return True if turn is None else turn[:, games.FATE] == games.GOES_ON


class Row(NamedTuple):
    """A TF-Agents `Trajectory`; every array is `[num_envs, ...]`."""

    step_type: np.ndarray
    observation: Any
    action: np.ndarray
    policy_info: Any
    next_step_type: np.ndarray
    reward: np.ndarray
    discount: np.ndarray

    @classmethod
    def between(cls, step: Step, action: np.ndarray, after: Step, info: Any = ()) -> "Row":
        # Whatever comes before a FIRST is an episode's last observation. So an episode that
        # failed reads as one that was truncated at its last good step.
        step_type = np.where(after.step_type == FIRST, np.int32(LAST), step.step_type)
        return cls(step_type, step.observation, action, info, *after[:3])
