"""An actor's side of the conversation: weights and the run's state in, reports out."""

import logging
import time
import uuid
from collections.abc import Sequence

import numpy as np

from common import messages, seeds, tables
from common.clocks import Every
from common.connection import Connection, Info, inserts
from common.link import Link
from common.tables import Weights

_log = logging.getLogger(__name__)

_REPORT_SECONDS = 0.5
_STATE_SECONDS = 0.5


class ActorLink(Link):
    def __init__(
        self, address: str, deadline_seconds: float, task: int, role: messages.Role
    ) -> None:
        super().__init__(address, deadline_seconds)
        self.task, self.role = task, role
        self.state: messages.RunState | None = None
        self.report = messages.Report("", task, role)  # The role's loop adds to it.
        self.wants_weights = role == "collect"
        self.server_starts = 0
        self.inserted_items = 0
        self._instance = self._run_id = ""
        self._seen: dict[str, int] = {}
        self._pulled: tuple[Sequence[np.ndarray], float] | None = None
        self._evaluation: tuple[messages.Evaluation, Weights] | None = None
        self._report_now = True
        self._report_due = Every(_REPORT_SECONDS)
        self._state_due = Every(0.0 if role == "evaluate" else _STATE_SECONDS, at_once=True)

    @property
    def ended(self) -> bool:
        return self.state is not None and self.state.ended

    def seed(self) -> int:
        """This process's seed. An actor keeps no folder, so how far the run has come stands in
        for how often it has started: it differs whenever an earlier start left anything behind.
        """
        state = (self.state.env_steps, self.state.train_steps) if self.state else (0, 0)
        progress = (self.server_starts, self.inserted_items, *state)
        return seeds.derive(self.experiment.config.seed, self.role, self.task, *progress)

    def pulled(self) -> tuple[Sequence[np.ndarray], float] | None:
        """The columns of the newest weights and when they came; a new object for each pull."""
        return self._pulled

    def send_evaluation(self, evaluation: messages.Evaluation, weights: Weights) -> None:
        self._evaluation = evaluation, weights
        self.report_now()

    def report_now(self) -> None:
        self._report_now = True
        self.wake()

    def catch_up(self) -> None:
        """Reads the run's state now, not at the next interval."""
        self._state_due = Every(0.0)
        self.flush()

    def leave(self) -> None:
        self.report.leaving = self._report_now = True
        self.flush()

    def joined(self, connection: Connection, description: messages.Description) -> None:
        self._check_run(description.run_id)
        self.server_starts = description.starts
        self._seen = {}
        if connection.instance != self._instance:
            self._instance = connection.instance
            self.report = messages.Report(uuid.uuid4().hex, self.task, self.role)

    def exchange(self, connection: Connection) -> float:
        if self.ended:
            return 1.0  # The server may be gone by now, and that is no news.
        info = connection.info()
        self.inserted_items = inserts(info, tables.EXPERIENCE)
        if self._is_new(info, tables.STATE) and self._state_due.due():
            self._read_state(connection)
            self._seen[tables.STATE] = inserts(info, tables.STATE)
        if self.wants_weights and self._is_new(info, tables.VARIABLES):
            try:
                self._pulled = connection.sample(tables.VARIABLES)[0], time.monotonic()
            except messages.MalformedMessage as error:
                _log.warning("Skipped: %s", error)
            self._seen[tables.VARIABLES] = inserts(info, tables.VARIABLES)
        if (pending := self._evaluation) is not None:
            connection.send(tables.EVALUATIONS, pending[0], *pending[1].to_columns())
            if self._evaluation is pending:
                self._evaluation = None
        if self._report_due.due() or self._report_now:
            self._report_now = False
            connection.send(tables.REPORTS, self.report)
        return self.experiment.config.actor.pull_interval_seconds

    def _is_new(self, info: Info, table: str) -> bool:
        return inserts(info, table) > self._seen.get(table, 0)

    def _read_state(self, connection: Connection) -> None:
        try:
            state = connection.read(tables.STATE, messages.RunState)
        except messages.MalformedMessage as error:
            _log.warning("Skipped: %s", error)
            return
        self._check_run(state.run_id)
        self.state = state

    def _check_run(self, run_id: str) -> None:
        if run_id and self._run_id not in ("", run_id):
            raise self.another_run(f"its id is {run_id}, and this actor joined {self._run_id}")
        self._run_id = run_id or self._run_id
