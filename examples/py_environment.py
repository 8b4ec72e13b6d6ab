"""A TF-Agents environment: chorus train --imports=py_environment.py --env=Countdown-v0 ..."""

import numpy as np
from tf_agents import specs, trajectories
from tf_agents.environments import PyEnvironment

import chorus


class Countdown(PyEnvironment):
    """Take 1 or 2 away from 7. Each move costs 1, and landing on 0 pays 10."""

    def observation_spec(self) -> specs.BoundedArraySpec:
        return specs.BoundedArraySpec((), np.int32, -1, 7)

    def action_spec(self) -> specs.BoundedArraySpec:
        return specs.BoundedArraySpec((), np.int32, 1, 2)

    def _reset(self) -> trajectories.TimeStep:
        self._left = np.int32(7)
        return trajectories.restart(self._left)

    def _step(self, action: np.ndarray) -> trajectories.TimeStep:
        self._left = self._left - action
        if self._left > 0:
            return trajectories.transition(self._left, -1.0)
        return trajectories.termination(self._left, 10.0 * (self._left == 0) - 1)


chorus.register_environment("Countdown-v0", Countdown, reward_threshold=6)
