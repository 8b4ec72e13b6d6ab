"""Running a function as a whole process: its exit status, and children that die with it."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection as Pipe
from typing import Any, NoReturn, TypeVar

import setproctitle

from common.base.errors import ChorusError, GaveUp, Stopped, Unavailable, UsageError
from common.portable import redaction
from common.process import signals

T = TypeVar("T")
Explain = Callable[[ChorusError], object]

_PR_SET_PDEATHSIG = 1
_ORPHAN_POLL_SECONDS = 0.2
_CAUSE_CHARACTERS = 8000  # Fits a pipe's buffer, so a dying child never blocks on it.


_failures: Pipe | None = None


class Done(BaseException):
    """Ends the process early with status 0, as after --help."""


def run_and_exit(work: Callable[[], object], explain: Explain) -> NoReturn:
    """Runs `work` and ends the process with the status it earned; `explain` gets any cause."""
    status = 1
    try:
        try:
            signals.install()
            work()
            status = 0
        except BaseException as error:
            with signals.deferred():
                status = _status_after(error, explain)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        # A normal exit would wait for ever on threads that are blocked inside Reverb.
        os._exit(status)


def hide_arguments() -> None:
    """Takes the values of an environment's arguments out of what `ps` shows of this process."""
    if (shown := list(map(redaction.shown, sys.argv))) != sys.argv:
        setproctitle.setproctitle(" ".join(shown))


def _status_after(error: BaseException, explain: Explain) -> int:
    if isinstance(error, Done):
        return 0
    if isinstance(error, ChorusError):
        explain(error)
        return error.exit_status
    # Libraries that are interrupted sometimes raise an error of their own in place of Stopped.
    if (number := signals.received()) is not None or isinstance(error, Stopped):
        return 128 + (number or signal.SIGTERM)
    if isinstance(error, BrokenPipeError):
        return 128 + signal.SIGPIPE
    if isinstance(error, OSError) and error.filename:
        cause = f"{error.filename}: {error.strerror}."
    else:
        cause = "".join(traceback.format_exception(error)).rstrip()
    explain(ChorusError(redaction.clean(cause)))
    return 1


def _end_with(parent: int, *, graceful: bool) -> None:
    # The kernel sends one signal, and a frozen process acts on no other than these two.
    number = signal.SIGCONT if graceful else signal.SIGKILL
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(number))
    if os.getppid() != parent:
        raise Stopped

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_ORPHAN_POLL_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)

    if graceful:
        threading.Thread(target=watch, name="orphan-watch", daemon=True).start()


def hear_of_failures(pipe: Pipe) -> None:
    """In a child: its parent sends the cause there, before it stops the child for a failure."""
    global _failures
    _failures = pipe


def parents_failure() -> str:
    with contextlib.suppress(EOFError, OSError):
        return _failures.recv() if _failures is not None and _failures.poll() else ""
    return ""


class Child:
    """A forked process that runs `work(pipe)` and ends if its parent dies.

    It is killed then, unless it is `graceful`: that one is thawed if need be, and gets SIGTERM.

    Forking shares the imports, which take seconds. A child that uses TensorFlow must be forked
    before the parent's first TensorFlow op, or it hangs.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[Pipe], object],
        *,
        graceful: bool = False,
    ) -> None:
        self.name = name
        self.status: int | None = None
        self.pipe, far_end = multiprocessing.Pipe()
        self._causes, cause_end = multiprocessing.Pipe(duplex=False)
        self._cause: ChorusError | None = None
        parent = os.getpid()

        def start() -> None:
            self.pipe.close()
            _end_with(parent, graceful=graceful)
            setproctitle.setproctitle(name)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, signals.STOP_SIGNALS)
            work(far_end)

        def explain(error: ChorusError) -> None:
            kinds = (Unavailable, UsageError, GaveUp, ChorusError)
            kind = next(each for each in kinds if isinstance(error, each))
            cause_end.send(kind(str(error)[-_CAUSE_CHARACTERS:]))

        sys.stdout.flush()
        sys.stderr.flush()
        # Until the child has its own handlers, a signal would unwind its copy of our stack.
        signal.pthread_sigmask(signal.SIG_BLOCK, signals.STOP_SIGNALS)
        self.pid = os.fork()
        if self.pid == 0:
            run_and_exit(start, explain)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, signals.STOP_SIGNALS)
        far_end.close()
        cause_end.close()

    def poll(self) -> int | None:
        """The exit status, minus the signal's number if one killed it, or None while it runs."""
        if self.status is None:
            pid, wait_status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                self.status = os.waitstatus_to_exitcode(wait_status)
                with self._causes, contextlib.suppress(EOFError):
                    self._cause = self._causes.recv() if self._causes.poll() else None
        return self.status

    def wait(self, seconds: float) -> int | None:
        end = time.monotonic() + seconds
        while self.poll() is None and time.monotonic() < end:
            time.sleep(0.005)
        return self.status

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def stop(self, grace_seconds: float = 0.0) -> None:
        """Asks the child to stop, thawing it if need be, and kills it once the grace is over."""
        if grace_seconds:
            self.send_signal(signal.SIGTERM)
            self.send_signal(signal.SIGCONT)
            self.wait(grace_seconds)
        self.send_signal(signal.SIGKILL)
        self.wait(5.0)

    def kill_group(self) -> None:
        """Kills what is left of the process group that it led, such as a simulator."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def failure(self) -> ChorusError:
        """Why the child ended, as an error of the kind that it raised."""
        self.wait(5.0)
        if self._cause is not None:
            return self._cause
        if self.status is not None and self.status < 0:
            hint = " (was the machine out of memory?)" if self.status == -signal.SIGKILL else ""
            name = signal.Signals(-self.status).name
            return ChorusError(f"{self.name} was killed by {name}{hint}.")
        return ChorusError(f"{self.name} ended with status {self.status}.")


def call_in_child(name: str, function: Callable[[], T], waiting: Callable[[], Any]) -> T:
    """Calls `function` in a child, so that threads or contexts it starts never reach our forks."""
    child = Child(name, lambda pipe: pipe.send(function()))
    try:
        while not child.pipe.poll(0.1):
            waiting()
        return child.pipe.recv()
    except EOFError:
        raise child.failure() from None
    finally:
        child.stop()
