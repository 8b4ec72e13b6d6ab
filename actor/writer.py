"""Turns rows of experience into overlapping sequences on the server."""

import collections
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import reverb

from common import connection as connections
from common import spaces, tables
from common.config import Config
from common.environments.batch import FIRST, LAST, Step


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
    learner cuts and masks them.
    """

    def __init__(self, client: reverb.Client, config: Config, earlier: Iterable[Row] = ()) -> None:
        """`earlier` are the `unwritten` rows of the writer that this one replaces."""
        self._length, self._stride = config.algorithm.sequence_length, config.algorithm.stride
        pack, num_envs = config.replay.sequences_per_item, config.actor.num_envs
        self._packs: list[Any] = [
            start if pack == 1 else slice(start, start + pack) for start in range(0, num_envs, pack)
        ]
        self._alive = self._length + tables.CHUNK_ROWS
        self._writer = client.trajectory_writer(self._alive, validate_items=False)
        self._configured = False
        self._history: list[Any] = []
        self.unwritten: collections.deque[Row] = collections.deque()  # They start no sequence yet.
        for row in earlier:
            self.append(row)

    def append(self, row: Row) -> list[Row]:
        """Never blocks. If this row completed sequences, returns the rows that they move on by."""
        self.unwritten.append(row)  # First, so that the next writer has it if this one breaks.
        fields = spaces.flatten(row)
        with connections.lost_on_error():
            for column in range(0 if self._configured else len(self._packs) * len(fields)):
                self._writer.configure(
                    (column,), num_keep_alive_refs=self._alive, max_chunk_length=tables.CHUNK_ROWS
                )
            self._configured = True
            self._writer.append([field[pack] for pack in self._packs for field in fields])
            if len(self.unwritten) < self._length:
                return []
            self._history = self._history or self._writer.history
            columns = [column[-self._length :] for column in self._history]
            for start in range(0, len(columns), len(fields)):
                item = columns[start : start + len(fields)]
                self._writer.create_item(tables.EXPERIENCE, 1.0, item)
        return [self.unwritten.popleft() for _ in range(self._stride)]

    def has_room(self, timeout_seconds: float) -> bool:
        """Waits until at most one chunk's items are on their way. Reverb would buffer for ever."""
        return self._flush(tables.CHUNK_ROWS * len(self._packs), timeout_seconds)

    def flush(self, timeout_seconds: float) -> bool:
        return self._flush(0, timeout_seconds)

    def close(self) -> None:
        connections.discard([self._writer])

    def _flush(self, pending: int, timeout_seconds: float) -> bool:
        with connections.lost_on_error():
            try:
                # Reverb reads a timeout of 0 as none at all.
                self._writer.flush(pending, timeout_ms=max(1, int(timeout_seconds * 1000)))
            except reverb.errors.DeadlineExceededError:
                return False
        return True
