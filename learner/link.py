"""The learner's side of the conversation: it holds the run, pushes weights and reads reports."""

import collections
import logging
import time
import uuid
from collections.abc import Iterator

import msgspec

from common import messages, tables
from common.clocks import Every, Wait
from common.connection import Connection, Info, can_sample, decode_item, inserts
from common.errors import UsageError
from common.link import Link
from common.tables import Weights
from learner.progress import News, Progress

_log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 0.1
_SILENCE_SECONDS = 2.5  # A holder that is silent for this long is taken to be dead.


class LearnerLink(Link):
    def __init__(self, address: str, deadline_seconds: float) -> None:
        super().__init__(address, deadline_seconds)
        self.id = uuid.uuid4().hex
        # Left by the training loop; the newest of each is sent.
        self.weights: Weights | None = None
        self.status: messages.Status | None = None
        self.holding = False
        self._news: collections.deque[News] = collections.deque()
        self._state: messages.RunState | None = None
        self._instance = self._run_id = ""
        self._claim = 0
        self._sent: dict[str, tuple[object, int]] = {}  # What, and the table's inserts after it.
        self._rival: tuple[int, float] | None = None  # The holder's last heartbeat, and when.
        self._skip_notice = Every(10.0, at_once=True)

    def claim(self, run_id: str, progress: Progress) -> None:
        """Waits until this learner holds the run."""
        self._run_id = run_id
        self.announce(progress)
        self.wake()
        self.wait_until(lambda: self.holding, Wait("the last learner to go", self.deadline_seconds))

    def announce(
        self, progress: Progress, status: messages.RunStatus = "running", failure: str = ""
    ) -> None:
        """Sets what the heartbeat says from now on."""
        self._state = messages.RunState(
            self._run_id,
            self.id,
            claim=0,
            status=status,
            env_steps=progress.env_steps,
            train_steps=progress.train_steps,
            evaluated_env_steps=progress.last.env_steps if progress.last else 0,
            failure=failure,
        )

    def news(self) -> Iterator[News]:
        while self._news:
            yield self._news.popleft()

    def joined(self, connection: Connection, description: messages.Description) -> None:
        self._description, self._sent, self._rival = description, {}, None
        if connection.instance != self._instance:
            self._instance, self.holding = connection.instance, False

    def exchange(self, connection: Connection) -> float:
        # The state is read first, so that it never tells of weights that have not been pushed.
        state, weights, status = self._state, self.weights, self.status
        info = connection.info()
        if state is None or not self._hold(connection, info):
            return _HEARTBEAT_SECONDS
        if weights is not None and self._must_send(info, tables.VARIABLES, weights):
            connection.insert(tables.VARIABLES, weights.to_columns())
        self._must_send(info, tables.STATE, object())
        connection.send(tables.STATE, msgspec.structs.replace(state, claim=self._claim))
        if status is not None and self._must_send(info, tables.STATUS, status):
            connection.send(tables.STATUS, status)
        experience = info[tables.EXPERIENCE]
        reports = self._drain(connection, info, tables.REPORTS, messages.Report)
        self._news.append(
            News(
                connection.instance,
                new_items=inserts(info, tables.EXPERIENCE) - self._description.restored_items,
                table_items=experience.current_size,
                starved=not can_sample(experience),
                reports=[report for report, _ in reports],
                evaluations=self._drain(connection, info, tables.EVALUATIONS, messages.Evaluation),
            )
        )
        self.holding = True
        return _HEARTBEAT_SECONDS

    def _must_send(self, info: Info, table: str, value: object) -> bool:
        """Whether the slot holds anything but `value`. If so, notes that it is about to."""
        sent, count = self._sent.get(table, (None, 0))
        if sent is value and count == inserts(info, table):
            return False
        self._sent[table] = value, inserts(info, table) + 1
        return True

    def _hold(self, connection: Connection, info: Info) -> bool:
        """Whether this learner may speak for the run. Raises if it never may."""
        beats = inserts(info, tables.STATE)
        other = None
        if beats != self._sent.get(tables.STATE, (None, 0))[1]:
            try:
                other = connection.read(tables.STATE, messages.RunState)
            except messages.MalformedMessage as error:
                self._skip(error)
        if other is not None and other.learner != self.id:
            if self.holding:
                if (other.claim, other.learner) > (self._claim, self.id):
                    raise UsageError(f"Another learner has taken over the run at {self.address}.")
                return True
            if other.status in ("running", "finishing") and not self._has_gone_silent(beats):
                return False
            self._check_run(other.run_id)
            self._claim = min(other.claim + 1, 2**53)
        self._check_run(self._description.run_id)
        return True

    def _has_gone_silent(self, beats: int) -> bool:
        self._rival = self._rival or (beats, time.monotonic())
        if beats > self._rival[0] + 1:  # One beat may be the last of a learner that is leaving.
            raise UsageError(
                f"The server at {self.address} already has a learner, and a run takes only one. "
                "Stop that one first."
            )
        return time.monotonic() - self._rival[1] >= _SILENCE_SECONDS

    def _check_run(self, run_id: str) -> None:
        if run_id not in ("", self._run_id):
            raise self.another_run("a learner with another --root_dir has trained on it")

    def _drain(self, connection: Connection, info: Info, table: str, kind: type) -> list:
        """Each readable message in a mailbox, with its item's other columns."""
        count = info[table].current_size
        found: list[tuple] = []
        for columns in connection.sample(table, count) if count else ():
            try:
                found.append((decode_item(kind, columns), columns[1:]))
            except messages.MalformedMessage as error:
                self._skip(error)
        return found

    def _skip(self, error: messages.MalformedMessage) -> None:
        if self._skip_notice.due():
            _log.warning("Skipped: %s", error)
