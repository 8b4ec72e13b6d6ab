"""Turns rows of experience into overlapping sequences on the server."""

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import reverb

from common import connection as connections
from common import spaces, tables
from common.environments.batch import FIRST, LAST, MID, Step
from common.experiment import Experiment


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


class SequenceWriter:
    """Every `stride` rows complete one sequence for each environment, packed P to an item.

    Sequences run on across episode ends, because one column of a pack cannot be dropped. The
    learner cuts and masks them. Where frames are stored once, a row holds only its newest, and
    an item begins with the rows that hold the rest of its first observation.
    """

    def __init__(
        self, client: reverb.Client, experiment: Experiment, earlier: Iterable[Row] = ()
    ) -> None:
        """`earlier` are the `unwritten` rows of the writer that this one replaces."""
        config, self._stack = experiment.config, experiment.stored_stack
        self._item_rows, self.priority = experiment.item_rows, 1.0
        self._length, self._stride = config.algorithm.sequence_length, config.algorithm.stride
        pack, num_envs = config.replay.sequences_per_item, config.actor.num_envs
        self._packs: list[Any] = [
            start if pack == 1 else slice(start, start + pack) for start in range(0, num_envs, pack)
        ]
        self._alive = self._item_rows + tables.CHUNK_ROWS
        self._writer = client.trajectory_writer(self._alive, validate_items=False)
        self._configured = False
        self._history: list[Any] = []
        self.unwritten: collections.deque[Row] = collections.deque()  # They start no sequence yet.
        for row in earlier:
            self.append(row)

    def append(self, row: Row) -> list[Row]:
        """Never blocks. If this row completed sequences, returns the rows that they move on by."""
        self.unwritten.append(row)  # First, so that the next writer has it if this one breaks.
        with connections.lost_on_error():
            if not self._configured:
                self._begin(row)
            width = self._put(row)
            if len(self.unwritten) < self._length:
                return []
            self._history = self._history or self._writer.history
            columns = [column[-self._item_rows :] for column in self._history]
            for start in range(0, len(columns), width):
                item = columns[start : start + width]
                self._writer.create_item(tables.EXPERIENCE, self.priority, item)
        return [self.unwritten.popleft() for _ in range(self._stride)]

    def has_room(self, timeout_seconds: float) -> bool:
        """Waits until at most one chunk's items are on their way. Reverb would buffer for ever."""
        return self._flush(tables.CHUNK_ROWS * len(self._packs), timeout_seconds)

    def flush(self, timeout_seconds: float) -> bool:
        return self._flush(0, timeout_seconds)

    def close(self) -> None:
        connections.discard([self._writer])

    def _begin(self, row: Row) -> None:
        """A writer may start in the middle of an episode, so its first stack is written whole."""
        for column in range(len(self._packs) * len(spaces.flatten(row))):
            self._writer.configure(
                (column,), num_keep_alive_refs=self._alive, max_chunk_length=tables.CHUNK_ROWS
            )
        self._configured = True
        middle = np.full_like(row.step_type, MID)
        for age in range(self._item_rows - self._length, 0, -1):
            self._put(row._replace(step_type=middle, next_step_type=middle), age)

    def _put(self, row: Row, age: int = 0) -> int:
        """Returns how many columns a pack has."""
        if self._stack is not None:
            row = row._replace(observation=self._stack.frame(row.observation, age))
        fields = spaces.flatten(row)
        self._writer.append([field[pack] for pack in self._packs for field in fields])
        return len(fields)

    def _flush(self, pending: int, timeout_seconds: float) -> bool:
        with connections.lost_on_error():
            try:
                # Reverb reads a timeout of 0 as none at all.
                self._writer.flush(pending, timeout_ms=max(1, int(timeout_seconds * 1000)))
            except reverb.errors.DeadlineExceededError:
                return False
        return True
