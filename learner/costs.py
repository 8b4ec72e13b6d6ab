"""Keeps `env.cost_limit` with a Lagrange multiplier: the price in reward of a unit of cost.

The learner subtracts the price from each reward as it trains, so all of replay is at today's price.
The price rises while the policy is over the limit, and falls while it is under. A term for the
present excess damps the swings that this alone would have (Stooke et al., 2020). Nobody knows how
strongly a task answers a price, so each swing across the limit also slows both (Kesten, 1958).
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from common.config import Config
from common.specs.rows import COST

# A level is about the logarithm of the price. At 0 the price is 0, and at 3 it is the unit.
_FIRST_LEVEL, _UNIT_LEVEL, _HIGHEST_LEVEL = 1.5, 3.0, 12.0
_DAMPING, _ROLLOUT_DAMPING = 0.5, 2.0  # A policy that learns from rollouts has more inertia.
_UPDATES, _CALLS = 1500, 5  # In which a policy answers a new price: from replay, and from rollouts.
_SMOOTHING, _PATIENCE = 0.1, 2.0  # In units of that time. After the second, the pace recovers.
_SWING, _SLOWING, _LEAST_PACE = 0.1, 0.6, 0.02
_MARGIN = 0.03  # It aims this far under, so that most of its policies keep the limit.
_NEW_GAP = 0.3  # The weight of one evaluation.


class State(msgspec.Struct):
    """It is part of the learner's checkpoint."""

    unit: float = 0.0  # The price at which cost varies as much as reward. 0 until both have.
    level: float = _FIRST_LEVEL
    cost: float | None = None  # Of recent training episodes.
    gap: float = 0.0  # What evaluations cost beyond those, since they do not explore.
    furthest: float = 0.0  # That the cost has been from the limit.
    train_steps: int = 0  # At the last change.
    pace: float = 1.0
    side: float = 0.0  # 1 if the last swing went over the limit, and -1 if it went under.
    since_swing: float = 0.0


class Multiplier:
    def __init__(self, config: Config, state: State) -> None:
        assert config.env.cost_limit is not None
        self._limit, self._state = config.env.cost_limit, state
        self._same_task = not config.eval.env_kwargs
        calls = _CALLS * config.learner.updates_per_call
        on_policy = config.algorithm.on_policy
        self._updates = calls if on_policy else _UPDATES
        self._damping = _ROLLOUT_DAMPING if on_policy else _DAMPING

    @property
    def price(self) -> float:
        level = max(self._state.level + self._state.pace * self._damping * self._excess(), 0.0)
        return self._state.unit * math.expm1(level) / math.expm1(_UNIT_LEVEL)

    def priced(self, row: Trajectory, items: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
        """The same columns, with the costs in units of reward. Any thread may call it."""
        rows = tf.nest.pack_sequence_as(row, items)
        costs = np.asarray(rows.policy_info[COST])
        if not self._state.unit and costs.any():
            self._state.unit = _spread(np.asarray(rows.reward)) / _spread(costs)
        info = {**rows.policy_info, COST: tf.constant(self.price * costs, tf.float32)}
        return tf.nest.flatten(rows._replace(policy_info=info))

    def add_episodes(self, mean_cost: float, train_steps: int) -> None:
        state = self._state
        passed = min((train_steps - state.train_steps) / self._updates, 1.0)
        before = mean_cost if state.cost is None else state.cost
        state.cost = mean_cost + (before - mean_cost) * math.exp(-passed / _SMOOTHING)
        state.furthest = max(state.furthest, abs(state.cost - self._limit))
        state.train_steps, excess = train_steps, self._excess()
        if state.unit:
            self._set_pace(excess, passed)
            state.level = min(max(state.level + state.pace * passed * excess, 0), _HIGHEST_LEVEL)

    def add_evaluation(self, mean_cost: float) -> None:
        if self._same_task and self._state.cost is not None:
            self._state.gap += _NEW_GAP * (mean_cost - self._state.cost - self._state.gap)

    def _set_pace(self, excess: float, passed: float) -> None:
        state = self._state
        state.since_swing += passed
        if excess * state.side < -_SWING:
            state.pace, state.since_swing = max(_SLOWING * state.pace, _LEAST_PACE), 0.0
        elif state.since_swing > _PATIENCE / math.sqrt(state.pace):  # A slow swing lasts longer.
            state.pace = min(state.pace * math.exp(passed * abs(excess)), 1.0)
        if abs(excess) > _SWING:
            state.side = math.copysign(1, excess)

    def _excess(self) -> float:
        """From -1 to 1, whatever the cost's unit and offset."""
        state = self._state
        if state.cost is None:
            return 0.0
        cost = state.cost + state.gap
        size = min((abs(cost) + abs(self._limit)) / 4, state.furthest)
        return min(max((cost - self._limit) / size + _MARGIN, -1.0), 1.0) if size else 0.0


def _spread(values: np.ndarray) -> float:
    """A constant counts for a little, since it pays for a longer or a shorter episode."""
    return float(values.std(dtype=np.float64) + 0.05 * abs(values.mean(dtype=np.float64)))
