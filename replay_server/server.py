"""Runs the Reverb server until the run ends or a signal comes."""

import dataclasses
import logging
import socket
import uuid
from collections.abc import Callable
from pathlib import Path

import msgspec
import reverb

from common import flows
from common.config.experiment import Experiment
from common.config.stored import ExperimentRecord
from common.flows.flow import NO_FILL
from common.process import health, logs, runtime, signals
from common.storage import atomic, locks, records
from common.storage.run_folder import RunFolder
from common.wire import messages, tables, tunnel
from common.wire.connection import Connection
from common.wire.private_socket import PrivateSocket
from replay_server import confinement, layout
from replay_server.checkpoints import ReplayCheckpoints, Restored
from replay_server.loop import Loop

_log = logging.getLogger(__name__)

# A server's destructor waits seconds for open streams. The end of the process closes them at once.
_NEVER_STOPPED: list[reverb.Server] = []


@dataclasses.dataclass(frozen=True)
class Options:
    listener: socket.socket  # The TCP port, which only the relay ever reads.
    private: PrivateSocket  # Where Reverb listens.
    key: bytes = dataclasses.field(repr=False)
    deadline_seconds: float
    on_loopback: bool = True  # Whether the port can be reached there.
    allow_anyone: bool = False
    checkpoint_dir: Path | None = None
    linger_seconds: float = 0.0
    allow_changed_imports: bool = False
    await_farewell: bool = False
    variables_only: bool = False


class _Starts(msgspec.Struct):
    starts: int
    format: int = records.FORMAT


def run(
    experiment: Experiment, folder: RunFolder, options: Options, on_start: Callable[[], None]
) -> None:
    """`on_start` is called once nothing can refuse the folder."""
    runtime.use_cpu(threads=1)
    checkpoint_dir = options.checkpoint_dir or folder.replay_checkpoints
    locks.take(folder.root, "server")
    folder.follow()
    locks.take(checkpoint_dir, "replay")
    atomic.clear_staging(checkpoint_dir)
    with atomic.scratch(checkpoint_dir) as scratch:
        checkpoints = ReplayCheckpoints(checkpoint_dir, scratch, experiment)
        # A folder that knows the run has already answered for changes to the environment's code.
        vouched = options.allow_changed_imports or folder.stored_experiment() is not None
        with health.excused():
            restored, loader, demonstrations = Restored(), None, None
            if flows.of(experiment).checkpointed:
                restored = checkpoints.stage_newest(allow_changed_imports=vouched)
            experiment = checkpoints.experiment
            flow = flows.of(experiment)
            if flow.loader and not (restored.items or options.variables_only):
                loader = flow.loader(options.deadline_seconds, _starts(checkpoint_dir))
            if flow.demonstrations and not options.variables_only:
                demonstrations = flow.demonstrations(options.deadline_seconds)
        fill = loader.fill if loader else NO_FILL
        folder.record(experiment)
        on_start()
        with logs.silenced_stderr(), health.excused():
            server = confinement.start(
                layout.make_tables(experiment, uuid.uuid4().hex, fill),
                checkpoints.checkpointer,
                options.private,
            )
        _NEVER_STOPPED.append(server)
        port = options.listener.getsockname()[1]
        address = f"127.0.0.1:{port}"
        tunnel.add_shortcut(address, options.private)
        description = messages.Description(
            ExperimentRecord.of(experiment),
            restored.run_id,
            starts=_count_start(checkpoint_dir),
            restored_items=restored.items + fill.items,
        )
        with signals.deferred():
            connection = Connection(address)
            _open(options, port)
            checkpoints.clear_scratch()
            if demonstrations is not None:
                connection.insert(tables.DEMONSTRATIONS, demonstrations)
            if loader is not None:  # Before any actor can join, and take its room.
                with health.excused():
                    loader.load(connection.client, signals.check)
                loader.start(connection.client)
            connection.send(tables.DESCRIPTION, description)
            if options.on_loopback:
                folder.note_server(address, connection.instance)
            pack = experiment.config.replay.sequences_per_item
            _log.info(
                "Serving on port %d, with %d sequences.",
                port,
                description.restored_items * pack,
            )
            ending = checkpoint_dir / "ending.json" if options.await_farewell else None
            loop = Loop(connection, checkpoints, description, experiment, ending)
            check = loader.check if loader else lambda: None
            loop.serve(options.deadline_seconds, options.linger_seconds, check)


def _open(options: Options, port: int) -> None:
    tunnel.serve(options.listener, options.private, options.key, allow_anyone=options.allow_anyone)
    if options.allow_anyone:
        _log.warning(
            "With --allow_anyone, port %d has no authentication: whoever reaches it can read and "
            "change the run's config, experience and weights.",
            port,
        )


def _starts(folder: Path) -> int:
    return (records.read_if_whole(folder / "starts.json", _Starts) or _Starts(0)).starts


def _count_start(folder: Path) -> int:
    before = _starts(folder)
    records.write(folder / "starts.json", _Starts(before + 1))
    return before
