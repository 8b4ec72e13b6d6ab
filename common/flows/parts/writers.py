"""An actor's stream of experience to replay or a queue, through broken connections and restarts."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import reverb

from common.config.experiment import Experiment
from common.flows.flow import ActorSide
from common.flows.parts.sequence_writer import SequenceWriter
from common.specs.rows import Row, Step
from common.specs.step_types import FIRST, LAST
from common.wire import tables
from common.wire.connection import Connection, ServerLost

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.1
_LAST_FLUSH_SECONDS = 2.0  # After a signal.
# The learner counts inserts and takes off the resets that actors report. This bounds its error.
_UNREPORTED_RESETS = 0.01


class ReplayWriter:
    """It also counts in the actor's report the rows that it has sent."""

    def __init__(self, link: ActorSide, experiment: Experiment) -> None:
        self._link, self._experiment = link, experiment
        self._writer: SequenceWriter | None = None
        self._connection: Connection | None = None
        self._unreported_resets = 0

    def has_room(self, timeout_seconds: float) -> bool:
        return self._with_writer(lambda writer: writer.has_room(timeout_seconds))

    def flush(self, timeout_seconds: float) -> bool:
        return self._with_writer(lambda writer: writer.flush(timeout_seconds))

    def await_turn(self, wait_for: Callable[..., None]) -> None:
        """Only the rate limiter holds replay's actors back."""

    def write(self, step: Step, action: np.ndarray, after: Step, info: Any, version: int) -> None:
        self._append(Row.between(step, action, after, info))

    def write_out(self, step: Step, action: np.ndarray, info: Any) -> None:
        """Closes the episodes in flight as truncated, so that their last steps reach replay."""
        if self._writer is None:
            return
        first = np.full_like(step.step_type, FIRST)
        closed = step._replace(step_type=first, reward=step.reward * 0)
        for _ in range(self._experiment.config.algorithm.sequence_length - 1):
            self._append(Row.between(step, action, closed, info))
        if not self.flush(_LAST_FLUSH_SECONDS):
            _log.info("The server did not take this actor's last few steps in time.")
        self._link.report_now()  # The environments may be slow to close.

    def _append(self, row: Row) -> bool:
        """Says whether the row completed any sequences."""
        assert self._writer is not None
        if (state := self._link.state) is not None:
            self._writer.priority = state.top_priority
        try:
            passed = self._writer.append(row)
        except ServerLost:
            self._connection = None
            return False
        for each in passed:
            self._count(each)
        return bool(passed)

    def _count(self, row: Row) -> None:
        report, resets = self._link.report, int(np.count_nonzero(row.step_type == LAST))
        report.rows += len(row.step_type)
        report.resets += resets
        self._unreported_resets += resets
        if self._unreported_resets > _UNREPORTED_RESETS * report.rows:
            self._unreported_resets = 0
            self._link.report_now()

    def _open(self, client: reverb.Client, earlier: Iterable[Row]) -> SequenceWriter:
        return SequenceWriter(client, self._experiment, earlier)

    def _with_writer(self, use: Callable[[SequenceWriter], bool]) -> bool:
        """Calls `use` with a writer on the link's present connection. False if there is none."""
        connection = self._link.connection
        if connection is None:
            time.sleep(_RETRY_SECONDS)
            return False
        try:
            if self._writer is None or connection is not self._connection:
                old, self._connection = self._writer, connection
                if old is not None:
                    old.close()
                self._writer = self._open(connection.client, old.unwritten if old else ())
            return use(self._writer)
        except ServerLost as error:
            _log.info("The stream of experience broke (%s); opening another.", error)
            self._connection = None
            time.sleep(_RETRY_SECONDS)
            return False


class RolloutWriter(ReplayWriter):
    """Marks each row with the weights that chose its action, and paces its actor."""

    _between_rollouts = False

    def await_turn(self, wait_for: Callable[..., None]) -> None:
        """Begins no rollout while a whole call's are queued: it would only grow stale."""

        def turn() -> bool:
            flushed = self.flush(_RETRY_SECONDS)
            return flushed and self._link.poll_queue() < self._experiment.config.items_per_call

        if self._between_rollouts:
            wait_for("the learner to take the queued rollouts", turn, poll_seconds=0.001)
            self._between_rollouts = False

    def write(self, step: Step, action: np.ndarray, after: Step, info: Any, version: int) -> None:
        marked = {**info, tables.WEIGHTS_STEP: np.full(len(action), version)}
        self._between_rollouts |= self._append(Row.between(step, action, after, marked))

    def write_out(self, step: Step, action: np.ndarray, info: Any) -> None:
        """Part of a rollout is of no use."""
