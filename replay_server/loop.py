"""The server's loop: it follows the run, checkpoints replay, and decides when to leave."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from common import flows
from common.base.errors import GaveUp, MalformedMessage
from common.config.experiment import Experiment
from common.process import health, signals
from common.process.clocks import CHECK_LEARNER, Every, Wait
from common.storage import records
from common.wire import messages, tables
from common.wire.connection import Connection, Info, ServerLost, can_insert, can_sample, inserts
from replay_server.checkpoints import ReplayCheckpoints

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_STATE_SECONDS = 0.5
_QUIET_SECONDS = 9.0  # A learner that started with the server is still importing.


class _Ending(msgspec.Struct):
    """The run's end, kept until the server leaves of its own accord."""

    state: messages.RunState
    config: str
    heard: bool
    format: int = records.FORMAT


class Loop:
    def __init__(
        self,
        connection: Connection,
        checkpoints: ReplayCheckpoints,
        description: messages.Description,
        experiment: Experiment,
        ending: Path | None,
    ) -> None:
        """With a file for the `ending`, it stays until an actor has heard of it."""
        self._connection, self._checkpoints = connection, checkpoints
        self._config, self._flow = experiment.config, flows.of(experiment)
        self._run_id, self._saved_inserts = description.run_id, description.restored_items
        self._ending = ending
        self._noted: tuple[bool, bool] | None = None
        self._state: messages.RunState | None = None
        self._info: Info = connection.info()
        self._heartbeats = self._farewells_before_end = 0

    def serve(
        self, deadline_seconds: float, linger_seconds: float, check: Callable[[], None]
    ) -> None:
        """`check` may raise to end it."""
        self._recall_ending()
        try:
            self._follow(deadline_seconds, linger_seconds, check)
        finally:
            self._poll_state()
            self._note_ending()
            self._save()
        if self._state is None or not self._state.ended or self._owes_news():
            signals.check()
        if self._ending is not None:
            self._ending.unlink(missing_ok=True)
        if self._state is not None:
            self._state.raise_if_failed()

    def _follow(
        self, deadline_seconds: float, linger_seconds: float, check: Callable[[], None]
    ) -> None:
        """Returns on a signal, or once the run has been over for `linger_seconds`."""
        poll, left_at = Every(_STATE_SECONDS, at_once=True), None
        checkpoint = Every(self._config.checkpoint.replay_interval_seconds)
        learner = Wait("a learner", deadline_seconds, CHECK_LEARNER, quiet_seconds=_QUIET_SECONDS)
        actor = Wait("an actor to hear that the run has ended", deadline_seconds)
        while signals.received() is None:
            check()
            health.beat(self._vitals)
            time.sleep(_POLL_SECONDS)
            if poll.due() and self._poll_state():
                learner.reset()
                actor.reset()
            self._note_ending()
            if checkpoint.due():
                self._save()
                checkpoint.restart()
            if self._state is None or not self._state.ended:
                left_at = None  # A learner may take the run up again.
                learner.tick()
            elif self._owes_news():
                try:
                    actor.tick()
                except GaveUp:  # No actor is left to tell, which is no failure.
                    return
            elif left_at is None:
                left_at = time.monotonic() + linger_seconds
            elif time.monotonic() >= left_at:
                return

    def _owes_news(self) -> bool:
        unheard = inserts(self._info, tables.FAREWELLS) == self._farewells_before_end
        return self._ending is not None and unheard

    def _poll_state(self) -> bool:
        """Says whether a learner has been heard from since the last call."""
        try:
            farewells = inserts(self._info, tables.FAREWELLS)
            self._info = self._connection.info()
            if inserts(self._info, tables.STATE) == self._heartbeats:
                return False
            self._heartbeats = inserts(self._info, tables.STATE)
            state = self._connection.read(tables.STATE, messages.RunState)
        except (ServerLost, MalformedMessage) as error:
            # Thawing after a freeze also ends here, with the timeout long past.
            _log.info("Could not read the run's state: %s", error)
            return False
        if state.ended != (self._state is not None and self._state.ended):
            self._farewells_before_end = farewells
            if state.ended:
                _log.info("The run has ended.")
        self._state, self._run_id = state, state.run_id
        return True

    def _note_ending(self) -> None:
        if self._ending is None or self._state is None:
            return
        ended, heard = self._state.ended, not self._owes_news()
        if (ended, heard) == self._noted:
            return
        self._noted = ended, heard
        try:
            if ended:
                ending = _Ending(self._state, self._config.to_toml(), heard)
                records.write(self._ending, ending, private=True)
            else:
                self._ending.unlink(missing_ok=True)
        except OSError as error:
            _log.warning("Could not note the run's end: %s", error)

    def _recall_ending(self) -> None:
        """The learner has left for good, so nobody else will say it again."""
        if self._ending is None or not (ending := records.read_if_whole(self._ending, _Ending)):
            return
        if ending.config == self._config.to_toml():
            self._connection.send_state(ending.state)
            if ending.heard:
                self._connection.insert(tables.FAREWELLS, [b""])
        else:
            self._ending.unlink()

    def _save(self) -> None:
        if not self._flow.checkpointed:
            return
        try:
            count = inserts(self._connection.info(), tables.EXPERIENCE)
        except ServerLost:
            count = -1
        if count != self._saved_inserts:
            with health.excused():
                if self._checkpoints.save(self._connection.client, self._run_id):
                    self._saved_inserts = count

    def _vitals(self) -> health.Vitals:
        pack = self._config.replay.sequences_per_item
        experience, weights = self._info[tables.EXPERIENCE], self._info[tables.VARIABLES]
        metrics = {
            "replay_size": experience.current_size * pack,
            "replay_capacity": self._config.replay.capacity,
            "replay_inserts_total": inserts(self._info, tables.EXPERIENCE) * pack,
            "replay_samples_total": experience.rate_limiter_info.sample_stats.completed * pack,
            "replay_blocks_inserts": not can_insert(experience),
            "replay_blocks_samples": not can_sample(experience),
            "weight_pushes_total": inserts(self._info, tables.VARIABLES),
            "weight_pulls_total": weights.rate_limiter_info.sample_stats.completed,
        }
        return health.Vitals(True, {name: float(value) for name, value in metrics.items()})
