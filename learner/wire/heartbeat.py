"""Speaking for the run on one server: the lease, the heartbeat and the weights."""

import dataclasses
import logging
import math
import time
import uuid

import msgspec

from common import flows
from common.base.errors import MalformedMessage, Unavailable, UsageError
from common.process.clocks import Every
from common.wire import messages, tables
from common.wire.connection import Connection, Info, inserts
from common.wire.link import Link
from common.wire.weights import Weights

_log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.1
_SILENCE_SECONDS = 2.5  # A holder that is silent for this long is taken to be dead.


@dataclasses.dataclass
class Outbox:
    """Left by the training loop; the newest of each is sent."""

    learner: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)
    state: messages.RunState | None = None
    weights: Weights | None = None


class HeartbeatLink(Link):
    """By itself, the link to a server that holds only the weights."""

    def __init__(
        self, address: str, deadline_seconds: float, outbox: Outbox, side: Link | None = None
    ) -> None:
        super().__init__(address, deadline_seconds, side)
        self.outbox = outbox
        self.holding = False
        self._instance = ""
        self._claim, self._pushed_at = 0, -math.inf
        self._sent: dict[str, tuple[object, int]] = {}  # What, and the table's inserts after it.
        self._rival: tuple[int, float] | None = None  # The holder's last heartbeat, and when.
        self._skip_notice = Every(10.0, at_once=True)

    def joined(self, connection: Connection, description: messages.Description) -> None:
        self._description, self._sent, self._rival = description, {}, None
        if connection.instance != self._instance:
            self._instance, self.holding = connection.instance, False

    def exchange(self, connection: Connection) -> float:
        # The state is read first, so that it never tells of last weights that are not there.
        state, weights = self.outbox.state, self.outbox.weights if self.side is None else None
        info = connection.info()
        if state is not None and self._hold(connection, info, state.run_id):
            if weights is not None:
                self._push(connection, info, weights, last=state.status != "running")
            self._must_send(info, tables.STATE, object())
            connection.send_state(msgspec.structs.replace(state, claim=self._claim))
            self._held(connection, info)
            self.holding = True
        return HEARTBEAT_SECONDS

    def _push(self, connection: Connection, info: Info, weights: Weights, *, last: bool) -> None:
        """No faster than the actors may pull, unless these are the `last` for a while."""
        megabytes = sum(each.nbytes for each in weights.variables) / 1e6
        pause = megabytes / flows.of(self.experiment).weight_megabytes_per_second
        due = last or time.monotonic() - self._pushed_at >= pause
        if due and self._must_send(info, tables.VARIABLES, weights):
            self._pushed_at = time.monotonic()
            connection.insert(tables.VARIABLES, weights.to_columns())

    def _held(self, connection: Connection, info: Info) -> None:
        """The rest of an exchange in which this learner held the run."""

    def _must_send(self, info: Info, table: str, value: object) -> bool:
        """Whether the slot holds anything but `value`. If so, notes that it is about to."""
        sent, count = self._sent.get(table, (None, 0))
        if sent is value and count == inserts(info, table):
            return False
        self._sent[table] = value, inserts(info, table) + 1
        return True

    def _hold(self, connection: Connection, info: Info, run_id: str) -> bool:
        """Whether this learner may speak for the run. Raises if it never may."""
        beats = inserts(info, tables.STATE)
        other = None
        if beats != self._sent.get(tables.STATE, (None, 0))[1]:
            try:
                other = connection.read(tables.STATE, messages.RunState)
            except MalformedMessage as error:
                self._skip(error)
        if other is not None and other.learner != self.outbox.learner:
            if self.holding:
                if (other.claim, other.learner) > (self._claim, self.outbox.learner):
                    raise UsageError(f"Another learner has taken over the run at {self.address}.")
                return True
            if other.status in ("running", "finishing") and not self._has_gone_silent(beats):
                return False
            self._check_run(other.run_id, run_id)
            self._claim = min(other.claim + 1, 2**53)
        self._check_run(self._description.run_id, run_id)
        return True

    def _has_gone_silent(self, beats: int) -> bool:
        self._rival = self._rival or (beats, time.monotonic())
        if beats > self._rival[0] + 1:  # One beat may be the last of a learner that is leaving.
            raise Unavailable(
                f"The server at {self.address} already has a learner, and a run takes only one. "
                "Stop that one first."
            )
        return time.monotonic() - self._rival[1] >= _SILENCE_SECONDS

    def _check_run(self, server_run_id: str, run_id: str) -> None:
        if server_run_id not in ("", run_id):
            raise self.another_run("a learner with another --root_dir has trained on it")

    def _skip(self, error: MalformedMessage) -> None:
        if self._skip_notice.due():
            _log.warning("Skipped: %s", error)
