"""Turns rows of experience into overlapping sequences on the server."""

import collections
import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import reverb

from common import spaces
from common.config.experiment import Experiment
from common.specs.rows import Row
from common.specs.step_types import MID
from common.wire import connection as connections
from common.wire import tables

# Reverb prints a warning for every few items while a stream has 50 on their way.
_PACKS_IN_A_STREAM = 49 // (tables.CHUNK_ROWS + 1)
_MOST_STREAMS = 16


def as_stored(row: Row, experiment: Experiment, age: int = 0) -> Row:
    """With the observation that replay holds: joined, or only a stack's frame of that `age`."""
    if (stack := experiment.stored_stack) is not None:
        return row._replace(observation=stack.frame(row.observation, age))
    if (joining := experiment.joining) is not None:
        return row._replace(observation=joining(row.observation))
    return row


class SequenceWriter:
    """Every `stride` rows complete one sequence for each environment, packed P to an item.

    Sequences run on across episode ends, because one column of a pack cannot be dropped. The
    learner cuts and masks them. Where frames are stored once, a row holds only its newest, and
    an item begins with the rows that hold the rest of its first observation.
    """

    def __init__(
        self,
        client: reverb.Client,
        experiment: Experiment,
        earlier: Iterable[Row] = (),
        *,
        apart: int = 0,
    ) -> None:
        """`earlier` are the `unwritten` rows of the writer that this one replaces.

        With `apart`, a row has that many lanes, and the sequences of one lane do not overlap.
        """
        self._experiment, config = experiment, experiment.config
        self._item_rows, self.priority = experiment.item_rows, 1.0
        self._length = config.algorithm.sequence_length
        self._stride = self._length if apart else config.algorithm.stride
        pack, num_envs = config.replay.sequences_per_item, apart or config.actor.num_envs
        packs = [
            start if pack == 1 else slice(start, start + pack) for start in range(0, num_envs, pack)
        ]
        count = min(_MOST_STREAMS, math.ceil(len(packs) / _PACKS_IN_A_STREAM))
        self._streams = [_Stream(client, packs[n::count], self._item_rows) for n in range(count)]
        self._begun = False
        self.unwritten: collections.deque[Row] = collections.deque()  # They start no sequence yet.
        for row in earlier:
            self.append(row)

    def append(self, row: Row) -> list[Row]:
        """Never blocks. If this row completed sequences, returns the rows that they move on by."""
        self.unwritten.append(row)  # First, so that the next writer has it if this one breaks.
        with connections.lost_on_error():
            if not self._begun:
                self._begin(row)
            self._put(row)
            if len(self.unwritten) < self._length:
                return []
            for stream in self._streams:
                stream.create_items(self.priority)
        return [self.unwritten.popleft() for _ in range(self._stride)]

    def has_room(self, timeout_seconds: float) -> bool:
        """Waits until at most one chunk's items are on their way. Reverb would buffer for ever."""
        return self._flush(tables.CHUNK_ROWS, timeout_seconds)

    def flush(self, timeout_seconds: float) -> bool:
        return self._flush(0, timeout_seconds)

    def close(self) -> None:
        connections.discard(stream.writer for stream in self._streams)

    def _begin(self, row: Row) -> None:
        """A writer may start in the middle of an episode, so its first stack is written whole."""
        self._begun = True
        middle = np.full_like(row.step_type, MID)
        for age in range(self._item_rows - self._length, 0, -1):
            self._put(row._replace(step_type=middle, next_step_type=middle), age)

    def _put(self, row: Row, age: int = 0) -> None:
        fields = spaces.flatten(as_stored(row, self._experiment, age))
        for stream in self._streams:
            stream.append(fields)

    def _flush(self, pending_rows: int, timeout_seconds: float) -> bool:
        end = time.monotonic() + timeout_seconds
        with connections.lost_on_error():
            # Each gets its turn, since a flush also closes its open chunks.
            done = [each.flush(pending_rows, end - time.monotonic()) for each in self._streams]
        return all(done)


class _Stream:
    """One of Reverb's writers, with a column for each field of each of its packs."""

    def __init__(self, client: reverb.Client, packs: Sequence[Any], item_rows: int) -> None:
        self._packs, self._item_rows = packs, item_rows
        self._alive = item_rows + tables.CHUNK_ROWS
        self.writer = client.trajectory_writer(self._alive, validate_items=False)
        self._width = 0
        self._history: list[Any] = []

    def append(self, fields: Sequence[np.ndarray]) -> None:
        cells = [field[pack] for pack in self._packs for field in fields]
        for column, cell in enumerate(() if self._width else cells):
            rows = tables.chunk_rows(cell.nbytes)
            self.writer.configure((column,), num_keep_alive_refs=self._alive, max_chunk_length=rows)
        self._width = len(fields)
        self.writer.append(cells)

    def create_items(self, priority: float) -> None:
        self._history = self._history or self.writer.history
        columns = [column[-self._item_rows :] for column in self._history]
        for start in range(0, len(columns), self._width):
            item = columns[start : start + self._width]
            self.writer.create_item(tables.EXPERIENCE, priority, item)

    def flush(self, pending_rows: int, timeout_seconds: float) -> bool:
        try:
            # Reverb reads a timeout of 0 as none at all.
            milliseconds = max(1, int(timeout_seconds * 1000))
            self.writer.flush(pending_rows * len(self._packs), timeout_ms=milliseconds)
        except reverb.errors.DeadlineExceededError:
            return False
        return True
