"""Sorts the turns of games by agent, so that another writer gets what single agents would give."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from common import spaces
from common.config.experiment import Experiment
from common.flows.flow import Writer
from common.portable import games
from common.specs.rows import Step
from common.specs.step_types import FIRST, LAST, MID

# How long rows may wait. A lag is counted from when they leave.
_HELD_TURNS, _HELD_ROLLOUTS = 256, 2
_FEWEST_MOVES = 8
_ROWS_AT_ONCE = 2  # A cut adds a row, so more must leave than turns come.


@dataclasses.dataclass(slots=True)
class _Row:
    values: tuple  # The observation's leaves, the action, and its info.
    turn: int
    step_type: int = MID
    next_step_type: int = MID
    reward: float = 0.0
    discount: float = 1.0


class TurnWriter:
    """An agent's rows are held until it leaves, and then go to the emptiest lane of the stream.

    In a long game they are cut now and then, which reads as a truncation.
    """

    def __init__(self, inner: Writer, experiment: Experiment) -> None:
        self._inner, self._space = inner, experiment.spaces.observation
        settings = experiment.config.algorithm
        held = _HELD_ROLLOUTS * settings.stride if settings.on_policy else _HELD_TURNS
        self._longest = max(held // experiment.spaces.agent_count, _FEWEST_MOVES)
        self._turns, self._most_idle_turns = 0, self._longest * experiment.spaces.agent_count
        size = experiment.config.actor.num_envs
        self._open: list[dict[float, list[_Row]]] = [{} for _ in range(size)]  # By game and agent.
        self._lanes: list[collections.deque[_Row]] = [collections.deque() for _ in range(size)]
        self._names, self._version = sorted(experiment.policy_info), 0
        self.has_room, self.flush = inner.has_room, inner.flush

    def await_turn(self, wait_for: Callable[..., None]) -> None:
        self._inner.await_turn(wait_for)

    def write(self, step: Step, action: np.ndarray, after: Step, info: Any, version: int) -> None:
        self._take(step, action, info, after.step_type == FIRST)
        self._version, self._turns = version, self._turns + 1
        if self._turns % self._most_idle_turns == 0:
            self._cut_idle()
        for _ in range(min(_ROWS_AT_ONCE, *map(len, self._lanes))):
            self._inner.write(*self._next_rows(), version)

    def write_out(self, step: Step, action: np.ndarray, info: Any) -> None:
        """Lanes that run out are filled with rows that hold no step."""
        self._take(step, action, info, np.ones(len(action), bool))
        if not any(self._lanes):
            return
        filler = max(self._lanes, key=len)[-1]
        for _ in range(max(map(len, self._lanes))):
            for lane in self._lanes:
                lane += [filler] * (not lane)
            last, action, after, info = self._next_rows()
            self._inner.write(last, action, after, info, self._version)
        self._inner.write_out(last, action, info)

    def _take(self, step: Step, action: np.ndarray, info: Any, over: np.ndarray) -> None:
        columns = [*spaces.flatten(step.observation), action, *(info[n] for n in self._names)]
        each = self._open, zip(*columns, strict=True), step.notes[games.TURN].tolist(), over
        for by_agent, values, (agent, reward, fate), ends in zip(*each, strict=True):
            rows = by_agent.setdefault(agent, [])
            if rows:
                rows[-1].reward, rows[-1].discount = reward, float(fate != games.TERMINATED)
            rows.append(_Row(values, self._turns))
            if fate != games.GOES_ON:
                self._finish(by_agent.pop(agent))
            elif len(rows) > self._longest:
                self._cut(rows)
            # A failure or a stop leaves moves whose outcome is unknown. They are dropped.
            while ends and by_agent:
                self._finish(by_agent.popitem()[1])

    def _cut_idle(self) -> None:
        """An agent that has left may wait long for its last turn. Its earlier moves need not."""
        for by_agent in self._open:
            for rows in by_agent.values():
                if self._turns - rows[-1].turn > self._most_idle_turns:
                    self._cut(rows)

    def _cut(self, rows: list[_Row]) -> None:
        self._finish(rows)
        rows[:] = [_Row(rows[-1].values, rows[-1].turn)]

    def _finish(self, rows: list[_Row]) -> None:
        if len(rows) > 1:
            rows[0].step_type, rows[-2].next_step_type = FIRST, LAST
            rows[-1].step_type, rows[-1].next_step_type = LAST, FIRST
            min(self._lanes, key=len).extend(rows)

    def _next_rows(self) -> tuple[Step, np.ndarray, Step, dict[str, np.ndarray]]:
        """One from each lane, as a writer takes them."""
        rows = [lane.popleft() for lane in self._lanes]
        columns = map(np.array, zip(*(row.values for row in rows), strict=True))
        observation, action = spaces.pack(self._space, columns), next(columns)
        types = np.array([(row.step_type, row.next_step_type) for row in rows], np.int32).T.copy()
        paid = np.array([(row.reward, row.discount) for row in rows], np.float32).T.copy()
        step, after = (Step(each, paid[0], paid[1], observation, paid[:0]) for each in types)
        return step, action, after, dict(zip(self._names, columns, strict=True))
