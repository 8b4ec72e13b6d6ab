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
_LEVEL_TRUST = 4.0  # The level sums many reports, so it may take more from each.
_SCATTER_REPORTS = 100  # The most over which the mean and the variance of a cost are averaged.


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
    mean: float = 0.0  # Of one episode's cost, over many reports.
    variance: float = 0.0
    reports: int = 0  # That those two are averaged over.
    endless: bool = True  # No training episode has ended.


class Multiplier:
    def __init__(self, config: Config, state: State) -> None:
        assert config.env.cost_limit is not None
        self._limit, self._state = config.env.cost_limit, state
        self._same_task = not config.eval.env_kwargs
        self._endless_steps = config.eval.endless_steps
        calls = _CALLS * config.learner.updates_per_call
        on_policy = config.algorithm.on_policy
        self._updates = calls if on_policy else _UPDATES
        self._damping = _ROLLOUT_DAMPING if on_policy else _DAMPING
        self._waiting = np.zeros(2)  # The cost and the count of episodes since the last change.
        self._last: tuple[float, float] | None = None  # The mean and the count at that change.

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

    def add_episodes(self, mean_cost: float, count: float, train_steps: int) -> None:
        self._state.endless = False
        self._follow(mean_cost, count, train_steps)

    def add_steps(self, mean_cost: float, count: int, train_steps: int) -> None:
        """Until an episode ends, as many steps as an endless one is scored on stand in for one."""
        if self._state.endless and (length := self._endless_steps):
            self._follow(mean_cost * length, count / length, train_steps)

    def add_evaluation(self, mean_cost: float, count: int) -> None:
        state = self._state
        if self._same_task and state.cost is not None:
            weight = min(_NEW_GAP, self._trust(count))
            state.gap += weight * (mean_cost - state.cost - state.gap)

    def _follow(self, mean_cost: float, count: float, train_steps: int) -> None:
        state = self._state
        self._waiting += (mean_cost * count, count)
        if not (passed := min((train_steps - state.train_steps) / self._updates, 1.0)):
            return
        (total, count), self._waiting = self._waiting.tolist(), np.zeros(2)
        mean_cost = total / count
        self._note_scatter(mean_cost, count)
        trust, cost = self._trust(count), mean_cost if state.cost is None else state.cost
        state.cost = cost + min(-math.expm1(-passed / _SMOOTHING), trust) * (mean_cost - cost)
        state.furthest = max(state.furthest, abs(state.cost - self._limit))
        state.train_steps, excess = train_steps, self._excess()
        passed = min(passed, _LEVEL_TRUST * trust)
        if state.unit:
            self._set_pace(excess, passed)
            state.level = min(max(state.level + state.pace * passed * excess, 0), _HIGHEST_LEVEL)

    def _note_scatter(self, mean_cost: float, count: float) -> None:
        """From one report to the next, so that a trend adds little."""
        state, before, self._last = self._state, self._last, (mean_cost, count)
        if before is not None:
            state.reports = min(state.reports + 1, _SCATTER_REPORTS)
            variance = (mean_cost - before[0]) ** 2 / (1 / count + 1 / before[1])
            state.mean += (mean_cost - state.mean) / state.reports
            state.variance += (variance - state.variance) / state.reports

    def _trust(self, count: float) -> float:
        """The most weight for that many episodes, so that chance stays within a whole excess.

        A rare cost, such as a crash, would otherwise be clipped, and the price follow the median.
        """
        size, variance = self._size(self._state.mean), self._state.variance
        return min(2 * count * size**2 / variance, 1.0) if variance else 1.0

    def _size(self, cost: float) -> float:
        """The distance from the limit that counts as a whole excess."""
        return (abs(cost) + abs(self._limit)) / 4

    def _set_pace(self, excess: float, passed: float) -> None:
        state = self._state
        state.since_swing += passed
        if excess * state.side < -_SWING:
            # An untrained policy swings by itself, which says little of how it answers a price.
            least = max(self._updates / (self._updates + state.train_steps), _LEAST_PACE)
            state.pace, state.since_swing = max(_SLOWING * state.pace, least), 0.0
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
        size = min(self._size(cost), state.furthest)
        return min(max((cost - self._limit) / size + _MARGIN, -1.0), 1.0) if size else 0.0


def _spread(values: np.ndarray) -> float:
    """A constant counts for a little, since it pays for a longer or a shorter episode."""
    return float(values.std(dtype=np.float64) + 0.05 * abs(values.mean(dtype=np.float64)))
