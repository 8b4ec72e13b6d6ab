"""Turns SIGTERM, SIGINT and SIGHUP into `Stopped`, at once or at the next safe point."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType

from common.base.errors import Stopped

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_ECHO_SECONDS = 1.0  # Wrappers such as make pass on a Ctrl-C that their child got as well.

# Signals belong to the process, and so does this state.
_received: int | None = None
_received_at = 0.0
_deferral = 0.0
_repeated = 0


def ignore() -> None:
    """For a helper, whose parent decides when it ends."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def install() -> None:
    """From now on the first stop signal raises `Stopped`; later ones leave clean-up alone."""
    global _received, _deferral, _repeated
    _received, _deferral, _repeated = None, 0.0, 0
    signal.set_wakeup_fd(-1)
    for number in STOP_SIGNALS:
        under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(number, _handle)


def _handle(number: int, _frame: FrameType | None) -> None:
    global _received, _repeated, _received_at
    if _received is None:
        _received, _received_at = number, time.monotonic()
        if not _deferral:
            raise Stopped
        if _deferral < math.inf:
            signal.signal(signal.SIGALRM, lambda *_: check())
            signal.setitimer(signal.ITIMER_REAL, _deferral)
    elif number == signal.SIGINT and time.monotonic() - _received_at > _ECHO_SECONDS:
        _repeated += 1


def received() -> int | None:
    """The stop signal that this process got, if any."""
    return _received


def repeated() -> int:
    """How often Ctrl-C was pressed again, by someone who will not wait for a clean stop."""
    return _repeated


def check() -> None:
    """A safe point: raises `Stopped` if a stop signal has come."""
    if _received is not None:
        raise Stopped


@contextlib.contextmanager
def deferred(at_most_seconds: float = math.inf) -> Iterator[None]:
    """Inside, a signal takes effect only at `check`, so it cannot tear an update or a file.

    Code that may never reach a `check` is interrupted `at_most_seconds` after the signal.
    """
    global _deferral
    before, _deferral = _deferral, at_most_seconds
    try:
        yield
    finally:
        _deferral = before
        if _received is not None:
            signal.setitimer(signal.ITIMER_REAL, 0)


@contextlib.contextmanager
def interrupted_after(seconds: float) -> Iterator[None]:
    """Raises `TimeoutError` in code that is still running by then."""

    def interrupt(*_: object) -> None:
        raise TimeoutError

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def force_exit_after(grace_seconds: float, more_seconds: Callable[[], float] = float) -> None:
    """Ends the process that long after a stop signal, even if native code never returns.

    It then asks whether to wait any `more_seconds`.
    """
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)

    def watch() -> None:
        while (number := os.read(read_end, 1)[0]) not in STOP_SIGNALS:
            pass
        time.sleep(grace_seconds)
        time.sleep(more_seconds())
        os._exit(128 + number)

    threading.Thread(target=watch, name="force-exit", daemon=True).start()
