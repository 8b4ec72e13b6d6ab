"""A bare worker's loop. A request is a list of calls, and each call gets one reply, in order."""

import contextlib
import ctypes
import os
import signal
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

from ..base.errors import ChorusError, UsageError
from . import codec, redaction
from .host import Host

FAILED = -1.0  # In place of the seconds that a call took.
_PR_SET_PDEATHSIG = 1
_HOLD_SECONDS = 0.005  # Quick replies go together. Slow ones go singly, as signs of life.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
# The kinds of error that Chorus tells apart.
KINDS = (UsageError, ChorusError, ImportError, TypeError, NotImplementedError, AttributeError)


def serve(descriptor: int) -> None:
    _end_with_parent()
    redaction.clean_warnings()
    os.set_inheritable(descriptor, False)
    pipe, host = Connection(descriptor), Host()
    os.register_at_fork(after_in_child=pipe.close)  # Or a crash here would not close the socket.
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            replies: list[bytes] = []
            calls, since = codec.loads(pipe.recv_bytes()), time.monotonic()
            for count, (method, *arguments) in enumerate(calls, 1):
                replies.append(_reply(getattr(host, method), arguments))
                if count == len(calls) or time.monotonic() - since > _HOLD_SECONDS:
                    pipe.send_bytes(codec.dumps(replies))
                    replies, since = [], time.monotonic()


def _reply(method: Any, arguments: list[Any]) -> bytes:
    """Encoded at once, since the next copy may write to the same buffer."""
    try:
        began = time.perf_counter()
        return codec.dumps_reply(method(*arguments), time.perf_counter() - began)
    except Exception as error:
        name, last = type(error).__name__, traceback.extract_tb(error.__traceback__)[-1]
        known: Any = ImportError if name == "DependencyNotInstalled" else type(error)
        kind = next((each for each in KINDS if issubclass(known, each)), Exception)
        failure = (
            kind.__name__,
            name,
            str(error),
            traceback.format_exc(),
            last.filename,
            last.lineno,
        )
        return codec.dumps_reply(failure, FAILED)


def _end_with_parent() -> None:
    """And at no other signal: the parent still has to close the environments after one."""

    def default_signals() -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # An environment's subprocess would inherit SIG_IGN.
    os.register_at_fork(after_in_child=default_signals)
