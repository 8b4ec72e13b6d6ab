"""Starts the roles as children, restarts those that fail, and stops them in order."""

import contextlib
import dataclasses
import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Sequence

from common.base.errors import ChorusError, UsageError
from common.process import logs, signals
from common.process.children import Child
from common.storage.run_folder import RunFolder
from common.wire.messages import REPLAY_SERVER
from launch.local.display import Display

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.5, 8.0
# How many in a row end the run. A kill says less about the next start than an error does.
_ERRORS, _KILLS = 3, 8
_HEALTHY_SECONDS = 60.0
_ACTOR_GRACE_SECONDS = 5.0
_STOP_SIGNALS_STATUSES = {128 + number for number in signals.STOP_SIGNALS}


@dataclasses.dataclass(eq=False)
class Role:
    name: str
    title: str  # What `ps` shows.
    work: Callable[[], None]
    child: Child | None = None
    start_at: float = 0.0  # When it last started, or is next to.
    errors: int = 0
    kills: int = 0
    steps_at_start: int = 0


class _WarningsToLauncher(logging.Handler):
    def __init__(self, channel: socket.socket, name: str) -> None:
        super().__init__(logging.WARNING)
        self._channel, self._name = channel, name

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # It is in the child's log either way.
            self._channel.send(f"{self._name}: {record.getMessage()}".encode()[:8000])


class Supervisor:
    def __init__(self, folder: RunFolder, roles: Sequence[Role], screen: Display) -> None:
        self._folder, self._screen = folder, screen
        self._server, self._learner, *self._actors = self._roles = roles
        self._old_summary = folder.read_summary()
        self._warnings, self._warn = socket.socketpair(type=socket.SOCK_DGRAM)
        self._warnings.setblocking(False)
        self._warn.setblocking(False)
        self._server_dismissed = False

    def run(self) -> None:
        """Returns when the learner has finished. However it ends, no child is left."""
        try:
            while True:
                for role in self._roles:
                    signals.check()
                    if role.child is None and time.monotonic() >= role.start_at:
                        self._start(role)
                    elif role.child is not None and role.child.poll() is not None:
                        if role is self._learner and role.child.status == 0:
                            return
                        self._after_exit(role, role.child)
                self._show()
                time.sleep(_POLL_SECONDS)
        finally:
            self._stop_all()

    def _start(self, role: Role) -> None:
        def work(_pipe: object) -> None:
            os.setpgid(0, 0)  # Ctrl-C reaches the launcher alone, which knows the order to stop in.
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), 0)
            logs.capture_output(self._folder.log(role.name))
            logs.send_to(_WarningsToLauncher(self._warn, role.name))
            _log.info("Started as process %d.", os.getpid())
            role.work()

        role.start_at, role.steps_at_start = time.monotonic(), self._screen.furthest_train_steps
        role.child = Child(role.title, work, graceful=True)

    def _after_exit(self, role: Role, child: Child) -> None:
        """Schedules a restart, or raises if there is no point in one."""
        _sweep(child)
        role.child = None
        summary = self._folder.read_summary()
        summary = None if summary == self._old_summary else summary
        if summary is not None and summary.status == "failed":
            raise ChorusError(summary.reason)
        if summary is not None and summary.status != "stopped" and role in self._actors:
            role.start_at = float("inf")  # The run is over; the learner has yet to tell the server.
            return
        failure, log = child.failure(), self._folder.log(role.name)
        with contextlib.suppress(OSError), open(log, "a") as file:
            print(failure, file=file)
        if isinstance(failure, UsageError):
            raise failure
        assert child.status is not None
        if self._screen.furthest_train_steps > role.steps_at_start:
            role.kills = 0
            if time.monotonic() - role.start_at >= _HEALTHY_SECONDS:
                role.errors = 0
        if child.status == -signal.SIGKILL or child.status in _STOP_SIGNALS_STATUSES:
            role.kills += 1
        else:
            role.errors += 1
        if role.errors >= _ERRORS or role.kills >= _KILLS:
            count = role.errors + role.kills
            raise ChorusError(f"{role.name} failed {count} times in a row. See {log}.\n{failure}")
        delay = min(
            _FIRST_BACKOFF_SECONDS * 2 ** (role.errors + role.kills - 1), _LONGEST_BACKOFF_SECONDS
        )
        role.start_at = time.monotonic() + delay
        self._screen.say(f"{str(failure).splitlines()[-1]} Restarting {role.name} in {delay:g} s.")

    def _stop_all(self) -> None:
        """Actors first, so that their last steps are counted and are in both checkpoints."""
        for child in self._children(self._roles):
            child.send_signal(signal.SIGCONT)
        self._stop(self._children(self._actors), _ACTOR_GRACE_SECONDS)
        self._server_dismissed = True
        self._stop(self._children([self._learner, self._server]))
        if self._learner.child is not None and self._learner.child.status == 1:
            raise self._learner.child.failure()  # It may have been unable to save.

    def _stop(self, children: Sequence[Child], grace_seconds: float = 600.0) -> None:
        for child in children:
            child.send_signal(signal.SIGTERM)
        began, told = time.monotonic(), False
        while running := [child for child in children if child.poll() is None]:
            waited = time.monotonic() - began
            if waited > grace_seconds or signals.repeated():
                break
            if waited > _ACTOR_GRACE_SECONDS and not told:
                names = " and ".join(child.name for child in running)
                self._screen.say(f"Waiting for {names} to save. Ctrl-C again gives that up.")
                told = True
            self._show()
            time.sleep(_POLL_SECONDS / 4)
        for child in children:
            child.stop()
            _sweep(child)
        self._show()

    @staticmethod
    def _children(roles: Sequence[Role]) -> list[Child]:
        return [role.child for role in roles if role.child is not None]

    def _show(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                warning = self._warnings.recv(8192).decode(errors="replace")
                # The two save side by side, so a learner in a long call outlasts the server.
                if not (self._server_dismissed and f"the {REPLAY_SERVER} at" in warning):
                    self._screen.say(warning)
        self._screen.update()


def _sweep(child: Child) -> None:
    """Kills what is left of a child's process group, such as an environment's simulator."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
