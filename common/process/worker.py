"""A process that holds environments, and answers calls with the loop in `portable/serving.py`.

It is either a fork of this process or a new Python. Only its start differs.
"""

import collections
import contextlib
import os
import select
import signal
import socket
from collections.abc import Callable
from multiprocessing.connection import Connection as Pipe
from typing import Any

from common.base.errors import UsageError
from common.portable import codec, serving, start
from common.process import descendants, health
from common.process.children import Child

_TITLE = "chorus-environments"
_EXIT_SECONDS = 1.0
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

Reply = list[bytes]  # Empty until the worker has answered.


class Died(Exception):
    """The worker has gone, with every environment that it held."""


class _Traceback(Exception):
    """Shows where in the worker an error was raised."""


def fork(make_service: Callable[[], Any]) -> "Worker":
    """A fork, which serves what `make_service` returns there, and closes that at the end."""

    def run(pipe: Pipe) -> None:
        health.report_to(None)  # An idle worker is not a stuck one.
        with contextlib.closing(make_service()) as service:
            serving.serve(pipe, service)

    return Worker(Child(_TITLE, run))


def spawn(python: str) -> "Worker":
    """A new process of that Python, which serves a `portable.host.Host`."""

    def run(pipe: Pipe) -> None:
        variables = dict.fromkeys(_THREADS, "1") | os.environ
        variables["PATH"] = os.pathsep.join([os.path.dirname(python), *os.get_exec_path()])
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with contextlib.suppress(OSError):  # That of the listing is closed by now.
                os.set_inheritable(descriptor, descriptor in (0, 1, 2, pipe.fileno()))
        try:
            os.execve(python, [python, "-u", start.__file__, str(pipe.fileno())], variables)
        except OSError as error:
            raise UsageError(f"--env_python: cannot run {python}: {error.strerror}.") from None

    worker = Worker(Child(f"{_TITLE} ({python})", run))
    try:
        worker.call("ping")
    except Died:
        status = worker.child.status
        if status is None or status < 0:
            raise
        if isinstance(failure := worker.child.failure(), UsageError):
            raise failure from None
        cause = {
            start.TOO_OLD: "is older than Python 3.10. Give a newer one",
            start.NO_NUMPY: f"lacks NumPy. Run `{python} -m pip install numpy`",
        }.get(status, f"ended with status {status}. Give a Python that can import NumPy")
        raise UsageError(f"--env_python: {python} {cause}.") from None
    except BaseException:
        worker.kill()
        raise
    return worker


class Worker:
    """Calls are queued, and go together when a reply is first waited for."""

    def __init__(self, child: Child) -> None:
        self.child, self._pipe = child, child.pipe
        self.last_seconds = 0.0  # That the last call took there.
        self._queued: list[tuple] = []
        self._unanswered: collections.deque[Reply] = collections.deque()
        self._broken = False  # It has been killed, or a signal came in the middle of a message.
        self._poll = select.poll()
        self._poll.register(self._pipe, select.POLLIN)

    def call(self, *call: Any) -> Any:
        return self.result(self.submit(*call))

    def submit(self, *call: Any) -> Reply:
        """Takes the name of one of the service's methods, and its arguments."""
        self._queued.append(call)
        reply: Reply = []
        self._unanswered.append(reply)
        return reply

    def send(self) -> None:
        """Nothing is sent while replies are due, or each side could wait for the other to read."""
        if self._queued and len(self._unanswered) == len(self._queued) and not self._broken:
            message, self._broken = codec.dumps(self._queued), True
            with contextlib.suppress(ConnectionError):  # `wait` finds out that it has died.
                self._pipe.send_bytes(message)
            self._queued, self._broken = [], False

    def wait(self, reply: Reply, seconds: float | None = None) -> bool:
        """Whether the reply came before the worker had been silent for that long."""
        while not reply:
            if self._broken:
                raise self._death(0)
            self.send()
            # A signal may end this wait, and leave the messages whole.
            if not self._poll.poll(seconds and seconds * 1000):
                return False
            self._broken = True
            try:
                message = self._pipe.recv_bytes()
            except TimeoutError:  # Of `signals.interrupted_after`.
                raise
            except (EOFError, OSError):
                raise self._death(_EXIT_SECONDS) from None
            for each in codec.loads(message):
                self._unanswered.popleft().append(each)
            self._broken = False
        return True

    def result(self, reply: Reply) -> Any:
        """What the call returned. It raises what the call raised."""
        if not reply:
            self.wait(reply)
        value, self.last_seconds = codec.loads_reply(reply[0])
        if self.last_seconds == serving.FAILED:
            raise _rebuilt(*value)
        return value

    def ask_to_stop(self) -> None:
        """Hangs up, and interrupts any call. Later forks hold this end too, so a close won't do."""
        if not self._pipe.closed:
            with socket.socket(fileno=os.dup(self._pipe.fileno())) as end:
                end.shutdown(socket.SHUT_RDWR)
        self.child.send_signal(signal.SIGTERM)
        self.child.send_signal(signal.SIGCONT)

    def kill(self, grace_seconds: float = 0.0) -> None:
        """With all that it has started, unless it ends by itself within the grace."""
        if self.child.wait(grace_seconds) is None:
            started = descendants.of(self.child.pid)
            self.child.stop()
            descendants.kill(started)
        self._broken = True
        self._pipe.close()

    def _death(self, grace_seconds: float) -> Died:
        self.kill(grace_seconds)
        self._queued, self._unanswered = [], collections.deque()
        return Died(str(self.child.failure()))


def _rebuilt(kind: str, name: str, text: str, trace: str, place: tuple[str, int]) -> Exception:
    """An error with the name and the text of the worker's, whose class may not exist here."""
    base = next((each for each in serving.KINDS if each.__name__ == kind), Exception)
    error = (base if name == kind else type(name, (base,), {"__module__": "builtins"}))(text)
    error.__cause__, error.place = _Traceback(f"\n{trace.rstrip()}"), place
    return error
