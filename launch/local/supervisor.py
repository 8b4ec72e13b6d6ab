"""Starts the roles as children, restarts those that fail, and stops them in order."""

import contextlib
import dataclasses
import logging
import math
import os
import signal
import socket
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection as Pipe

from common.base.errors import ChorusError, UsageError
from common.process import children, health, logs, signals
from common.process.children import Child
from common.process.clocks import Every
from common.storage.run_folder import RunFolder
from common.wire.messages import REPLAY_SERVER
from launch.local.display import Display
from launch.local.side_check import SideCheck
from launch.local.watch import Watch

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.5, 8.0
# How many in a row end the run. A kill says less about the next start than an error does.
_ERRORS, _KILLS = 3, 8
_HEALTHY_SECONDS = 60.0
_ACTOR_GRACE_SECONDS = _LAST_CHECK_SECONDS = 5.0
_STOP_SIGNALS_STATUSES = {128 + number for number in signals.STOP_SIGNALS}


@dataclasses.dataclass(eq=False)
class Role:
    name: str
    title: str  # What `ps` shows.
    work: Callable[[], None]
    child: Child | None = None
    watch: Watch | None = None
    start_at: float = 0.0  # When it last started, or is next to.
    errors: int = 0
    kills: int = 0
    steps_at_start: int = 0


class _Stuck(ChorusError):
    """The launcher has killed a child that went silent."""


class _WarningsToLauncher(logging.Handler):
    def __init__(self, channel: socket.socket, name: str) -> None:
        super().__init__(logging.WARNING)
        self._channel, self._name = channel, name

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # It is in the child's log either way.
            self._channel.send(f"{self._name}: {record.getMessage()}".encode()[:8000])


@dataclasses.dataclass(frozen=True)
class Limits:
    stuck_seconds: float  # A child that is silent for this long is replaced.
    close_seconds: float  # For a process to close its environments, once the run has ended.


class Supervisor:
    def __init__(
        self,
        folder: RunFolder,
        roles: Sequence[Role],
        screen: Display,
        check: SideCheck,
        limits: Limits,
    ) -> None:
        self._folder, self._screen, self._check, self._limits = folder, screen, check, limits
        self._place, self._housekeeping = folder.root, Every(0.1)
        self._server, self._learner, *self._actors = self._roles = roles
        self._old_summary = folder.read_summary()
        self._warnings, self._warn = socket.socketpair(type=socket.SOCK_DGRAM)
        self._warnings.setblocking(False)
        self._warn.setblocking(False)
        self._server_dismissed = False

    def run(self) -> None:
        """Returns when the learner has finished. However it ends, no child is left."""
        grace_seconds = _ACTOR_GRACE_SECONDS
        try:
            while self._tend():
                self._show()
                time.sleep(_POLL_SECONDS)
            grace_seconds += 2 * self._limits.close_seconds  # An evaluator closes after its actor.
        except ChorusError as error:
            if self._learner.child is not None:
                with contextlib.suppress(OSError):  # For the summary.
                    self._learner.child.pipe.send(str(error))
            raise
        finally:
            self._stop_all(grace_seconds)
        for warning in self._check.warnings(_LAST_CHECK_SECONDS):
            self._screen.say(warning)

    def _tend(self) -> bool:
        """Says whether the run goes on."""
        for role in self._roles:
            signals.check()
            if role.child is None or role.watch is None:
                if time.monotonic() >= role.start_at:
                    self._start(role)
            elif role.child.poll() is not None:
                if role is self._learner and role.child.status == 0:
                    return False
                self._after_exit(role, role.child.failure())
            elif (silence := role.watch.silence()) > self._limits.stuck_seconds:
                role.child.stop()
                why = ", or its environment hung," * (role in self._actors)
                self._after_exit(role, _Stuck(f"{role.title} was frozen{why} for {silence:.0f} s."))
        return True

    def _start(self, role: Role) -> None:
        role.watch = watch = Watch()

        def work(pipe: Pipe) -> None:
            children.hear_of_failures(pipe)
            health.report_to(watch.channel)
            os.setpgid(0, 0)  # Ctrl-C reaches the launcher alone, which knows the order to stop in.
            with open(os.devnull) as nothing:
                os.dup2(nothing.fileno(), 0)
            logs.capture_output(self._folder.log(role.name))
            logs.send_to(_WarningsToLauncher(self._warn, role.name))
            _log.info("Started as process %d.", os.getpid())
            role.work()

        role.start_at, role.steps_at_start = time.monotonic(), self._screen.furthest_train_steps
        role.child = Child(role.title, work, graceful=True)
        watch.begin(role.child.pid)

    def _after_exit(self, role: Role, failure: ChorusError) -> None:
        """Schedules a restart, or raises if there is no point in one."""
        child, watch = role.child, role.watch
        assert child is not None and watch is not None
        child.kill_group()
        with contextlib.closing(watch):
            role.child, collected = None, watch.has_collected()
        summary = self._folder.read_summary()
        summary = None if summary == self._old_summary else summary
        if summary is not None and summary.status == "failed":
            raise ChorusError(summary.reason)
        if summary is not None and summary.status != "stopped" and role in self._actors:
            role.start_at = float("inf")  # The run is over; the learner has yet to tell the server.
            return
        log = self._folder.log(role.name)
        with contextlib.suppress(OSError), open(log, "a") as file:
            print(failure, file=file)
        if isinstance(failure, UsageError):
            raise failure
        assert child.status is not None
        if self._screen.furthest_train_steps > role.steps_at_start:
            role.kills = 0
            if time.monotonic() - role.start_at >= _HEALTHY_SECONDS:
                role.errors = 0
        if collected:
            role.errors = 0
        killed = child.status == -signal.SIGKILL or child.status in _STOP_SIGNALS_STATUSES
        if killed and not isinstance(failure, _Stuck):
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

    def _stop_all(self, grace_seconds: float) -> None:
        """Actors first, so that their last steps are counted and are in both checkpoints."""
        for child in self._children(self._roles):
            child.send_signal(signal.SIGCONT)
        self._stop(self._children(self._actors), "close", grace_seconds)
        self._server_dismissed = True
        self._stop(self._children([self._learner, self._server]), "save", 600.0)
        self._keep_house()
        if self._learner.child is not None and self._learner.child.status == 1:
            raise self._learner.child.failure()  # It may have been unable to save.

    def _stop(self, stopping: Sequence[Child], task: str, grace_seconds: float) -> None:
        """Only a Ctrl-C that comes after the word of what it costs gives the wait up."""
        for child in stopping:
            child.send_signal(signal.SIGTERM)
        began, presses_at_hint = time.monotonic(), math.inf
        while running := [child.name for child in stopping if child.poll() is None]:
            waited, names = time.monotonic() - began, " and ".join(running)
            presses = signals.repeated() + (signals.received() is not None)
            if waited > grace_seconds or presses > presses_at_hint:
                if task == "save":
                    self._screen.say(
                        f"Gave up on the save of {names}. What came after the last whole "
                        "checkpoint is lost."
                    )
                break
            if presses_at_hint == math.inf and (
                waited > _ACTOR_GRACE_SECONDS or signals.repeated()
            ):
                self._screen.say(f"Waiting for {names} to {task}. Ctrl-C again gives that up.")
                presses_at_hint = presses
            self._show()
            time.sleep(_POLL_SECONDS / 4)
        for child in stopping:
            child.stop()
            child.kill_group()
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
        if self._housekeeping.due():
            self._keep_house()
        self._screen.update()

    def _keep_house(self) -> None:
        for warning in self._check.warnings():
            self._screen.say(warning)
        if self._folder.root != self._place:
            self._place = self._folder.root
            self._screen.say(f"The run's folder has moved to {self._place}, and the run with it.")
        for role in self._roles:
            logs.bound(self._folder.log(role.name))
