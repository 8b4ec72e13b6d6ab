"""Runs the Reverb server until the run ends or a signal comes."""

import dataclasses
import logging
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import msgspec
import reverb

from common import logs, messages, run_folder, runtime, signals, storage, tables
from common.clocks import Every, Wait
from common.connection import Connection, ServerLost, inserts
from common.errors import ChorusError
from common.experiment import Experiment
from common.run_folder import RunFolder
from replay_server import layout, port
from replay_server.checkpoints import ReplayCheckpoints

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_STATE_SECONDS = 0.5
_QUIET_SECONDS = 9.0  # A learner that started with the server is still importing.
# A server's destructor waits seconds for open streams. The end of the process closes them at once.
_NEVER_STOPPED: list[reverb.Server] = []


@dataclasses.dataclass(frozen=True)
class Options:
    port: int
    deadline_seconds: float
    interface: str | None = None
    checkpoint_dir: Path | None = None
    linger_seconds: float = 0.0
    allow_changed_imports: bool = False


class _Starts(msgspec.Struct):
    starts: int
    format: int = run_folder.FORMAT


def run(
    experiment: Experiment, folder: RunFolder, options: Options, on_start: Callable[[], None]
) -> None:
    """The caller has claimed the port. `on_start` is called once nothing can refuse the folder."""
    runtime.use_cpu(threads=1)
    checkpoint_dir = options.checkpoint_dir or folder.replay_checkpoints
    run_folder.lock(folder.root, "server")
    run_folder.lock(checkpoint_dir, "replay")
    storage.clear_staging(checkpoint_dir)
    with storage.scratch(checkpoint_dir) as scratch:
        checkpoints = ReplayCheckpoints(checkpoint_dir, scratch, experiment)
        # A folder that knows the run has already answered for changes to the environment's code.
        vouched = options.allow_changed_imports or folder.stored_experiment() is not None
        restored = checkpoints.stage_newest(allow_changed_imports=vouched)
        folder.record(experiment)
        on_start()
        with logs.silenced_stderr():
            server = reverb.Server(
                layout.make_tables(experiment, uuid.uuid4().hex),
                options.port,
                checkpoints.checkpointer,
            )
        _NEVER_STOPPED.append(server)
        address = f"127.0.0.1:{server.port}"
        description = messages.Description(
            messages.ExperimentRecord.of(experiment),
            restored.run_id,
            starts=_count_start(checkpoint_dir / "starts.json"),
            restored_items=restored.items,
        )
        with signals.deferred():
            # Connected before the fence goes up, which may shut loopback out.
            connection = Connection(address)
            port.fence(server.port, options.interface)
            checkpoints.clear_scratch()
            connection.send(tables.DESCRIPTION, description)
            if options.interface in (None, port.LOOPBACK):
                folder.note_server(address, connection.instance)
            pack = experiment.config.replay.sequences_per_item
            _log.info("Serving on port %d, with %d sequences.", server.port, restored.items * pack)
            _Keeper(connection, checkpoints, description).serve(experiment, options)


def _count_start(path: Path) -> int:
    before = run_folder.read_record(path, _Starts) or _Starts(0)
    run_folder.write_record(path, _Starts(before.starts + 1))
    return before.starts


class _Keeper:
    """Follows the run's state, and checkpoints replay on time and before leaving."""

    def __init__(
        self,
        connection: Connection,
        checkpoints: ReplayCheckpoints,
        description: messages.Description,
    ) -> None:
        self._connection, self._checkpoints = connection, checkpoints
        self._run_id, self._saved_inserts = description.run_id, description.restored_items
        self._state: messages.RunState | None = None
        self._heartbeats = 0

    def serve(self, experiment: Experiment, options: Options) -> None:
        checkpoint = Every(experiment.config.checkpoint.replay_interval_seconds)
        advice = "Check that chorus-learner is running"
        wait = Wait("a learner", options.deadline_seconds, advice, quiet_seconds=_QUIET_SECONDS)
        try:
            self._follow(wait, checkpoint, options.linger_seconds)
        finally:
            self._read_state()
            self._save()
        if self._state is None or not self._state.ended:
            signals.check()
        elif self._state.status == "failed":
            raise ChorusError(f"The run failed: {messages.printable(self._state.failure)}")

    def _follow(self, wait: Wait, checkpoint: Every, linger_seconds: float) -> None:
        """Returns on a signal, or once the run has been over for `linger_seconds`."""
        look, ended_at = Every(_STATE_SECONDS), None
        while signals.received() is None:
            time.sleep(_POLL_SECONDS)
            if look.due() and self._read_state():
                wait.reset()
            if checkpoint.due():
                self._save()
                checkpoint.restart()
            if self._state is None or not self._state.ended:
                ended_at = None  # A learner may take the run up again.
                wait.tick()
            elif ended_at is None:
                ended_at = time.monotonic()
                _log.info("The run has ended.")
            elif time.monotonic() - ended_at >= linger_seconds:
                return

    def _read_state(self) -> bool:
        """Says whether a learner has been heard from since the last call."""
        try:
            heartbeats = inserts(self._connection.info(), tables.STATE)
            if heartbeats == self._heartbeats:
                return False
            self._heartbeats = heartbeats
            with logs.silenced_stderr():  # Reverb remarks on each read from its own process.
                self._state = self._connection.read(tables.STATE, messages.RunState)
        except (ServerLost, messages.MalformedMessage) as error:
            # Thawing after a freeze also ends here, with the timeout long past.
            _log.info("Could not read the run's state: %s", error)
            return False
        self._run_id = self._state.run_id
        return True

    def _save(self) -> None:
        try:
            count = inserts(self._connection.info(), tables.EXPERIENCE)
        except ServerLost:
            count = -1
        if count != self._saved_inserts and self._checkpoints.save(
            self._connection.client, self._run_id
        ):
            self._saved_inserts = count
