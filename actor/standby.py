"""An actor that evaluates while the usual evaluator is gone and nothing replaces it.

Kubernetes leaves a pod on a lost node in place, and a run without scores never reaches its goal.
"""

import logging
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection as Pipe

from actor.link import ActorLink
from common.base.errors import MalformedMessage
from common.process import signals
from common.process.children import Child
from common.process.clocks import Every
from common.wire import messages, tables
from common.wire.connection import Connection, inserts

_log = logging.getLogger(__name__)

_CHECK_SECONDS = 5.0
_CHECKS = 4  # In a row without an evaluator. One that merely restarts is back by then.
_POLL_SECONDS = 0.1
_STOP_SECONDS = 5.0


class Turn:
    """Decides from the learner's list of actors whether this one should evaluate."""

    def __init__(self, task: int) -> None:
        self._task, self._checks_without = task, 0
        self.mine = False

    def update(self, actors: Sequence[messages.ActorStatus]) -> None:
        evaluators = {actor.task for actor in actors if actor.role == "evaluate"}
        self._checks_without = 0 if evaluators else self._checks_without + 1
        if evaluators:
            self.mine &= self._task <= min(evaluators)
        elif self._checks_without >= _CHECKS:
            self.mine |= self._task == min((actor.task for actor in actors), default=None)


class StandbyLink(ActorLink):
    """A collector's link, which also tells `evaluate_on_request` when to start and stop."""

    def __init__(
        self, addresses: messages.Addresses, deadline_seconds: float, task: int, requests: Pipe
    ) -> None:
        super().__init__(addresses, deadline_seconds, task, "collect")
        self._requests, self._turn = requests, Turn(task)
        self._check_due, self._seen_status = Every(_CHECK_SECONDS), 0

    def exchange(self, connection: Connection) -> float:
        if not self.ended and self.experiment.config.eval.episodes and self._check_due.due():
            self._check_turn(connection)
        return super().exchange(connection)

    def _check_turn(self, connection: Connection) -> None:
        seen, self._seen_status = self._seen_status, inserts(connection.info(), tables.STATUS)
        if self._seen_status in (0, seen):  # The list is stale while the learner is away.
            return
        was_mine = self._turn.mine
        try:
            self._turn.update(connection.read(tables.STATUS, messages.Status).actors)
        except MalformedMessage as error:
            _log.warning("Skipped: %s", error)
        if self._turn.mine != was_mine:
            self._requests.send(self._turn.mine)


def evaluate_on_request(requests: Pipe, evaluate: Callable[[], None]) -> None:
    """Forks each evaluator, which the actor itself cannot do once it has run a TensorFlow op."""
    while True:
        while not requests.recv():
            pass
        _log.warning("No other actor evaluates, so this one does until that changes.")
        evaluator = Child("chorus-evaluator", lambda _: evaluate())
        try:
            while not requests.poll():
                if evaluator.poll():
                    raise evaluator.failure()
                time.sleep(_POLL_SECONDS)
        finally:
            with signals.deferred():
                evaluator.stop(_STOP_SECONDS)
        signals.check()
        _log.info("Another actor evaluates again, so this one has stopped.")
