"""Tells the monitor process, if there is one, that this process's loop still goes round."""

import contextlib
import os
import socket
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


# Health belongs to the process, and so does this state.
_channel: socket.socket | None = None
_due = Every(0.5, at_once=True)


def report_to(channel: socket.socket) -> None:
    global _channel
    channel.setblocking(False)
    _channel = channel


def beat(vitals: Callable[[], Vitals]) -> None:
    """Call it from each turn of a loop, waits included. It is cheap."""
    if _channel is not None and _due.due():
        _send(Beat(os.getpid(), vitals()))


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
