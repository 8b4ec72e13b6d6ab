"""An actor's side of the conversation: weights and the run's state in, reports out."""

import contextlib
import logging
import math
import random
import time
import uuid
from collections.abc import Sequence

import numpy as np

from common import flows
from common.base import seeds
from common.base.errors import MalformedMessage, UsageError
from common.process import health
from common.process.clocks import Every, Wait
from common.wire import messages, tables
from common.wire.connection import Connection, Info, ServerLost, inserts
from common.wire.link import Link
from common.wire.messages import Addresses
from common.wire.weights import Weights

_log = logging.getLogger(__name__)

_REPORT_SECONDS = 0.5
_STATE_SECONDS = 0.5
# A poll, with its report and its state, costs as much as many items. A fleet shares these.
_FLEET_POLLS_PER_SECOND = 100
_LONGEST_REST_SECONDS = 5.0  # The learner takes an actor for gone after twice that.
_FEW_ACTORS = 4


class ActorLink(Link):
    def __init__(
        self, addresses: Addresses, deadline_seconds: float, task: int, role: messages.Role
    ) -> None:
        side = (
            _VariableLink(addresses.variables, deadline_seconds, self)
            if addresses.variables
            else None
        )
        super().__init__(addresses.replay, deadline_seconds, side)
        self.task, self.role = task, role
        self.state: messages.RunState | None = None
        self._ticked_state: messages.RunState | None = None
        self.report = messages.Report("", task, role)  # The role's loop adds to it.
        self.wants_weights = role == "collect"
        self.server_starts = 0
        self.inserted_items = self._queued_items = 0
        self.last_poll = (0, 0)  # The items since the server's start, and our sent steps by then.
        self._restored_items = 0
        self._instance = self._run_id = ""
        self._seen_state = self._seen_weights = 0  # Each table's inserts when it was last read.
        self._pulled: tuple[Sequence[np.ndarray], float] | None = None
        self._evaluation: tuple[messages.Evaluation, Weights] | None = None
        self._random, self._jitter = random.Random(), 1.0
        self._report_now = True
        self._report_due = Every(_REPORT_SECONDS)
        self._state_due = Every(0.0 if role == "evaluate" else _STATE_SECONDS, at_once=True)

    @property
    def ended(self) -> bool:
        return self.state is not None and self.state.ended

    @property
    def closing_seconds(self) -> float:
        """How much longer than after a signal this process may take to close its environments."""
        return self.experiment.config.env.close_timeout_seconds if self.ended else 0.0

    def tick(self, wait: Wait | None) -> None:
        """A learner that awaits its last score samples no more, and is not to blame for that."""
        state, before = self.state, self._ticked_state
        self._ticked_state = state
        finishing = state is not None and state.status == "finishing" and state is not before
        if wait is not None and finishing:
            wait.reset()
        super().tick(wait)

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

    def check_weights_server(self) -> None:
        """Refuses to pull from another place than the learner pushes to."""
        state = self.state
        if state and state.status == "running" and state.weights_apart != self.weights_apart:
            where = "a server of their own" if state.weights_apart else "the replay server"
            raise UsageError(
                f"The learner pushes its weights to {where}, and this actor looks elsewhere. "
                "Give both the same --variable_container_server_address."
            )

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

    def poll_queue(self) -> float:
        """Pulls any new weights, and returns how many items the table holds now."""
        if self._fleet() > _FEW_ACTORS:
            time.sleep(self._rest_seconds() / 10)
        return self._queued_items if self.flush() else math.inf

    def leave(self) -> None:
        self.report.leaving = self._report_now = True
        self.flush()

    def vitals(self) -> health.Vitals:
        report = self.report
        metrics = {
            "actor_steps_total": report.sent_steps,
            "actor_episodes_total": report.episodes,
            "actor_lost_episodes_total": report.lost_episodes,
            "actor_weights_train_step": report.weights_train_step or 0,
            "actor_weights_age_seconds": report.weights_age_seconds,
            **{f"actor_{phase}_seconds_total": total for phase, total in report.seconds.items()},
        }
        return health.Vitals(self.connection is not None, metrics)

    def joined(self, connection: Connection, description: messages.Description) -> None:
        self._check_run(description.run_id)
        self.server_starts, self._restored_items = description.starts, description.restored_items
        self._seen_state = 0
        if self.side is None:
            self._seen_weights = 0
        if connection.instance != self._instance:
            self._instance = connection.instance
            self.report = messages.Report(uuid.uuid4().hex, self.task, self.role)
            self.last_poll = (0, 0)

    def exchange(self, connection: Connection) -> float:
        if self.ended:
            return 1.0  # The server may be gone by now, and that is no news.
        sent_steps, info = self.report.sent_steps, connection.info()
        self.inserted_items = inserts(info, tables.EXPERIENCE)
        self.last_poll = self.inserted_items - self._restored_items, sent_steps
        self._queued_items = info[tables.EXPERIENCE].current_size
        if inserts(info, tables.STATE) > self._seen_state and self._state_due.due():
            self._follow(connection)
            self._seen_state = inserts(info, tables.STATE)
        if self.side is None:
            self._pull(connection, info)
        if (pending := self._evaluation) is not None:
            connection.send(tables.EVALUATIONS, pending[0], *pending[1].to_columns())
            if self._evaluation is pending:
                self._evaluation = None
        # The price of a cost follows the reports, and late news would make it swing.
        if self._report_due.due() or self._report_now or self.experiment.config.env.cost_key:
            self._report_now = False
            connection.send(tables.REPORTS, self.report)
        return self._rest_seconds()

    def _fleet(self) -> int:
        """How many share the server with this actor. An evaluator never waits its turn."""
        return self.state.actors if self.state and self.role == "collect" else 0

    def _has_turn(self) -> bool:
        if self._pulled is None:
            return True
        columns, when = self._pulled
        megabytes = self._fleet() * sum(column.nbytes for column in columns) / 1e6
        budget = flows.of(self.experiment).weight_megabytes_per_second
        # Without the jitter, actors that started together would always pull together.
        return time.monotonic() - when >= self._jitter * megabytes / budget

    def _rest_seconds(self) -> float:
        shared = min(self._fleet() / _FLEET_POLLS_PER_SECOND, _LONGEST_REST_SECONDS)
        return max(self.experiment.config.actor.pull_interval_seconds, shared)

    def _pull(self, connection: Connection, info: Info) -> None:
        fresh = inserts(info, tables.VARIABLES) > self._seen_weights
        if self.wants_weights and fresh and self._has_turn():
            self._jitter = self._random.uniform(0.5, 1.5)
            try:
                self._pulled = connection.sample(tables.VARIABLES)[0], time.monotonic()
            except MalformedMessage as error:
                _log.warning("Skipped: %s", error)
            self._seen_weights = inserts(info, tables.VARIABLES)

    def _follow(self, connection: Connection) -> None:
        state = self._read_state(connection)
        if state is not None and state.ended:
            with contextlib.suppress(ServerLost):
                connection.send(tables.FAREWELLS, self.report)
        self.state = state or self.state

    def _read_state(self, connection: Connection) -> messages.RunState | None:
        try:
            state = connection.read(tables.STATE, messages.RunState)
        except MalformedMessage as error:
            _log.warning("Skipped: %s", error)
            return None
        self._check_run(state.run_id)
        return state

    def _check_run(self, run_id: str) -> None:
        if run_id and self._run_id not in ("", run_id):
            raise self.another_run(f"its id is {run_id}, and this actor joined {self._run_id}")
        self._run_id = run_id or self._run_id


class _VariableLink(Link):
    """Pulls for `owner` from a server that holds only the weights."""

    def __init__(self, address: str, deadline_seconds: float, owner: ActorLink) -> None:
        super().__init__(address, deadline_seconds)
        self._owner, self._run_id = owner, ""

    def joined(self, connection: Connection, description: messages.Description) -> None:
        self._owner._seen_weights, self._run_id = 0, ""

    def exchange(self, connection: Connection) -> float:
        owner = self._owner
        if owner.ended:
            return 1.0
        info = connection.info()
        if not self._run_id and info[tables.STATE].current_size:
            self._run_id = connection.read(tables.STATE, messages.RunState).run_id
        if self._run_id and owner.state is not None:
            if self._run_id != owner.state.run_id:
                raise self.another_run("another learner pushes its weights there")
            owner._pull(connection, info)
        return owner._rest_seconds()
