"""A worker's loop. A request is a list of calls, and each call gets one reply, in order."""

import contextlib
import os
import select
import signal
import time
import traceback
from collections.abc import Iterator
from multiprocessing.connection import Connection as Pipe
from typing import Any

from ..base.errors import ChorusError, Stopped, UsageError
from . import codec


class EnvironmentFailure(ChorusError):
    """The environment fails every time. The message holds its traceback."""


FAILED = -1.0  # In place of the seconds that a call took.
# The errors that keep their class on the way to the parent, since Chorus tells them apart.
KINDS = (
    *(EnvironmentFailure, UsageError, ChorusError),
    *(ImportError, TypeError, NotImplementedError, AttributeError),
)
_HOLD_SECONDS = 0.005  # Quick replies go together. Slow ones go singly, as signs of life.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def serve(pipe: Pipe, service: object) -> None:
    """Calls the methods of `service` that the parent asks for, until the parent hangs up."""
    os.register_at_fork(after_in_child=pipe.close)  # Or a crash here would not close the socket.
    with contextlib.suppress(EOFError, OSError, Stopped), _stopped_only_by_parent(pipe):
        while True:
            replies: list[bytes] = []
            calls, since = codec.loads(pipe.recv_bytes()), time.monotonic()
            for count, (method, *arguments) in enumerate(calls, 1):
                replies.append(_reply(getattr(service, method), arguments))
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
        place = last.filename, last.lineno
        failure = kind.__name__, name, str(error), traceback.format_exc(), place
        return codec.dumps_reply(failure, FAILED)


@contextlib.contextmanager
def _stopped_only_by_parent(pipe: Pipe) -> Iterator[None]:
    """A stop signal interrupts a call only once the parent has hung up.

    A signal to the whole process group comes while the parent still needs its environments.
    """
    hang_up, serving = select.poll(), True
    hang_up.register(pipe, select.POLLHUP)

    def stop(*_: object) -> None:
        nonlocal serving
        if serving and hang_up.poll(0):
            serving = False
            raise Stopped

    def restore_defaults() -> None:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)

    handled = [each for each in _STOP_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
    for number in handled:
        signal.signal(number, stop)
    os.register_at_fork(after_in_child=restore_defaults)  # For an environment's own processes.
    try:
        yield
    finally:
        serving = False  # The environments are closed next.
