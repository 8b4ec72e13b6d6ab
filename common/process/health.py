"""Tells a monitor or a launcher, if there is one, that this process's loop still goes round."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator

import msgspec

from common.process.clocks import Every


class Vitals(msgspec.Struct):
    ready: bool = False  # In touch with the run.
    metrics: dict[str, float] = {}  # A name that ends in _total is a counter.


class Beat(msgspec.Struct):
    pid: int
    vitals: Vitals | None = None
    excused: bool = False


class Listener:
    """What a role's beats say. An actor's evaluator beats too, under its own pid."""

    def __init__(self, pid: int) -> None:
        self.pid, self.vitals = pid, Vitals()
        self._heard: dict[int, float | None] = {pid: time.monotonic()}  # None while excused.

    def hear(self, message: bytes) -> None:
        beat: Beat = msgspec.json.decode(message, type=Beat)
        self._heard = self._heard | {beat.pid: None if beat.excused else time.monotonic()}
        if beat.pid == self.pid and beat.vitals is not None:
            self.vitals = beat.vitals

    def silence(self) -> float:
        """Seconds since the quietest of its processes was heard."""
        # A zombie has no descriptors.
        times = [
            at for pid, at in self._heard.items() if at and os.path.exists(f"/proc/{pid}/fd/2")
        ]
        return time.monotonic() - min(times) if times else 0.0


# Health belongs to the process, and so does this state.
_channel: socket.socket | None = None
_due, _pulse_due = Every(0.1, at_once=True), Every(0.5)


def report_to(channel: socket.socket | None) -> None:
    global _channel
    if channel is not None:
        channel.setblocking(False)
    _channel = channel


def beat(vitals: Callable[[], Vitals]) -> None:
    """Call it from each turn of a loop, waits included. It is cheap."""
    if _channel is not None and _due.due():
        _send(Beat(os.getpid(), vitals()))


def pulse() -> None:
    """A beat from deep within a long turn, such as one over many slow environments."""
    if _channel is not None and _pulse_due.due():
        _send(Beat(os.getpid()))


@contextlib.contextmanager
def excused() -> Iterator[None]:
    """For work that takes as long as the run is large, like a restore: it is never a stall."""
    _send(Beat(os.getpid(), excused=True))
    try:
        yield
    finally:
        _send(Beat(os.getpid()))


def _send(message: Beat) -> None:
    if _channel is not None:
        with contextlib.suppress(OSError):  # The work matters more than its monitor.
            _channel.send(msgspec.json.encode(message))
