"""Keeps rows in step, for copies that reset in the very step that ends their episode.

Such a step makes two rows: its own, and the one that holds the last observation. But a writer takes
one row of every copy at a time, so each copy's further rows wait in its lane.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from common import spaces
from common.config.experiment import Experiment
from common.flows.flow import Writer
from common.specs.rows import Row, Step
from common.specs.step_types import FIRST

_MOST_WAITING = 16


class LaneWriter:
    """When a lane is too far ahead, the empty ones each get a row that holds no step.

    To the learner, their episodes were truncated there and went on as new ones. No step is lost.
    """

    def __init__(self, inner: Writer, experiment: Experiment) -> None:
        config = experiment.config
        self._inner, self._space = inner, experiment.spaces.observation
        # More would make a rollout's rows a further training call old.
        self._most = min(_MOST_WAITING, config.algorithm.stride)
        self._most = self._most if config.algorithm.on_policy else _MOST_WAITING
        self._lanes = np.arange(config.actor.num_envs)
        self._waiting, self._front = np.zeros(len(self._lanes), np.int64), 0
        self._rings: list[np.ndarray] = []  # For each field, `[rows, lanes, ...]`.
        self._names: list[str] = []
        self._filler: list[np.ndarray] = []

    def has_room(self, timeout_seconds: float) -> bool:
        return self._inner.has_room(timeout_seconds)

    def await_turn(self, wait_for: Callable[..., None]) -> None:
        self._inner.await_turn(wait_for)

    def flush(self, timeout_seconds: float) -> bool:
        return self._inner.flush(timeout_seconds)

    def write(self, step: Step, action: np.ndarray, after: Step, info: Any, version: Any) -> None:
        if not (after.restarts or self._waiting.any()):
            self._inner.write(step, action, after, info, version)
            return
        self._names, versions = sorted(info), np.full(len(action), version)
        nothing = np.zeros_like(after.reward)
        first = Step(np.full_like(after.step_type, FIRST), nothing, nothing + 1, (), after.info)

        def fields(shown: Step, then: Step) -> list[np.ndarray]:
            return [versions, *spaces.flatten(Row.between(shown, action, then, info))]

        self._push(fields(step, after), self._lanes)
        if after.restarts:
            self._push(fields(after, first), np.flatnonzero(after.restarts[0]))
        self._filler = fields(after.ahead, first)
        while self._waiting.all() or self._waiting.max() > self._most:
            self._pop()

    def write_out(self, step: Step, action: np.ndarray, info: Any) -> None:
        while self._waiting.any():
            self._pop()
        self._inner.write_out(step, action, info)

    def _push(self, fields: list[np.ndarray], lanes: np.ndarray) -> None:
        length = self._most + 2
        self._rings = self._rings or [np.zeros((length, *f.shape), f.dtype) for f in fields]
        places = (self._front + self._waiting[lanes]) % length
        for ring, field in zip(self._rings, fields, strict=True):
            ring[places, lanes] = field[lanes]
        self._waiting[lanes] += 1

    def _pop(self) -> None:
        if len(empty := np.flatnonzero(self._waiting == 0)):
            self._push(self._filler, empty)
        version, kind, *rest, next_kind, reward, discount = (
            ring[self._front].copy() for ring in self._rings
        )
        self._front, self._waiting = (self._front + 1) % (self._most + 2), self._waiting - 1
        values = iter(rest)
        step = Step(kind, reward, discount, spaces.pack(self._space, values), reward)
        after = Step(next_kind, reward, discount, (), reward)
        action, info = next(values), dict(zip(self._names, values, strict=True))
        self._inner.write(step, action, after, info, version)
