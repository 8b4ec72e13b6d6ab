"""The other interpreter, in which a bare worker runs the user's environments.

Each process that needs a worker starts its own, and starts another when that one has died.
"""

import collections
import contextlib
import dataclasses
import itertools
import logging
import multiprocessing
import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common.base.errors import UsageError
from common.portable import codec, serving, start

_log = logging.getLogger(__name__)

_EXIT_SECONDS = 1.0
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Died(Exception):
    """The worker has gone, with every environment that it held."""


class _Traceback(Exception):
    """Shows where in the worker an error was raised."""


@dataclasses.dataclass(frozen=True)
class Plan:
    python: str
    names: Sequence[str]  # The --imports that run there.
    search: Sequence[str] = ()  # More folders of the user's, which hold modules with our names.
    chosen: bool = True  # By --env_python. If not, it serves only the ids that `names` register.


# Like the registries of environments, these belong to the process.
_plan: Plan | None = None
_worker: "Worker | None" = None
_loaded: dict[str, Any] = {}
_starts = itertools.count()


def find(text: str) -> str:
    """The program that --env_python names. A link is kept, as it makes a virtual environment."""
    path = Path(text).expanduser()
    found = shutil.which(f"{path}/bin/python" if path.is_dir() else os.path.expanduser(text))
    if found is None:
        raise UsageError(
            f"--env_python: there is no Python at {text}. Give the program, like .venv/bin/python, "
            "or its virtual environment's folder."
        )
    return os.path.abspath(found)


def use(plan: Plan | None) -> dict[str, Any]:
    """Loads the user's code there. Returns its `digests`, and the `ids` that it registered."""
    global _plan, _loaded
    stop()
    _plan, _loaded = plan, {"digests": {}, "ids": [], "bundled": False}
    if plan is not None:
        try:
            _loaded = worker().loaded
        except Died as error:
            raise UsageError(f"--imports: {error}") from None
        stop()  # This process may never make an environment.
    return _loaded


def is_chosen() -> bool:
    return _plan is not None and _plan.chosen


def serves(env_id: str) -> bool:
    own = (each.casefold() for each in _loaded.get("ids", ()))
    return is_chosen() or env_id.removeprefix("gym:").casefold() in own


def worker() -> "Worker":
    global _worker
    if _worker is not None:
        with contextlib.suppress(Died):
            _worker.call("ping")
            return _worker
    assert _plan is not None
    _worker = None
    _worker = Worker(_plan, next(_starts))
    if edited := sorted(dict(_loaded["digests"].items() - _worker.loaded["digests"].items())):
        _log.warning(
            "The --imports code (%s) was edited after this command began. Environments that start "
            "from now on run the new code.",
            ", ".join(edited),
        )
    return _worker


def tell(method: str) -> Any:
    """Calls this process's worker, if it has one."""
    with contextlib.suppress(Died):
        return _worker.call(method) if _worker is not None else None


def stop() -> None:
    global _worker
    if _worker is not None:
        _worker.kill()
    _worker = None


def _after_fork() -> None:
    global _worker
    if _worker is not None:
        _worker.disown()
    _worker = None


os.register_at_fork(after_in_child=_after_fork)


class Worker:
    """Calls are queued, and go together when the first reply is wanted."""

    def __init__(self, plan: Plan, number: int) -> None:
        self.number, self._python = number, plan.python
        self.last_seconds = 0.0  # That the last call took there.
        self._queued: list[tuple] = []
        self._unfilled: collections.deque[list[bytes]] = collections.deque()
        self._torn, self._cause = False, ""
        self._pipe, far_end = multiprocessing.Pipe()
        variables = dict.fromkeys(_THREADS, "1") | os.environ
        variables["PATH"] = os.pathsep.join([os.path.dirname(plan.python), *os.get_exec_path()])
        command = [plan.python, "-u", start.__file__, str(far_end.fileno())]
        sys.stdout.flush()
        try:
            self._process = subprocess.Popen(
                command, env=variables, stdin=subprocess.DEVNULL, pass_fds=[far_end.fileno()]
            )
        except OSError as error:
            raise UsageError(f"--env_python: cannot run {plan.python}: {error.strerror}.") from None
        far_end.close()
        self._poll = select.poll()
        self._poll.register(self._pipe, select.POLLIN)
        try:
            self._greet()
            advice = f"It ran in {plan.python}." * plan.chosen
            self.loaded = self.call("load", list(plan.names), list(plan.search), advice)
        except BaseException:
            self.kill()
            raise

    def _greet(self) -> None:
        try:
            self.call("ping")
        except Died:
            if (status := self._process.returncode) < 0:
                raise
            cause = {
                start.TOO_OLD: "is older than Python 3.10. Give a newer one",
                start.NO_NUMPY: f"lacks NumPy. Run `{self._python} -m pip install numpy`",
            }.get(status, f"ended with status {status}. Give a Python that can import NumPy")
            raise UsageError(f"--env_python: {self._python} {cause}.") from None

    def call(self, *call: Any) -> Any:
        return self.result(self.submit(*call))

    def submit(self, *call: Any) -> list[bytes]:
        """A method of `Host`, and its arguments. Returns the place for its reply."""
        self._queued.append(call)
        reply: list[bytes] = []
        self._unfilled.append(reply)
        return reply

    def result(self, reply: list[bytes]) -> Any:
        if self._torn:
            self.kill()
        try:
            while not reply:
                self._advance()
        except TimeoutError:  # Of `signals.interrupted_after`.
            raise
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
            self.kill()
            self._queued, self._unfilled = [], collections.deque()
            raise Died(self._cause) from None
        value, self.last_seconds = codec.loads_reply(reply[0])
        if self.last_seconds == serving.FAILED:
            raise _rebuilt(*value)
        return value

    def _advance(self) -> None:
        """Nothing is sent while replies are due, or each side could wait for the other to read."""
        due = len(self._unfilled) > len(self._queued)
        if due and not self._cause:
            self._poll.poll()  # A signal may end this wait, and leave the messages whole.
        self._torn = True
        if due:
            for each in codec.loads(self._pipe.recv_bytes()):
                self._unfilled.popleft().append(each)
        else:
            self._pipe.send_bytes(codec.dumps(self._queued))
            self._queued = []
        self._torn = False

    def kill(self) -> None:
        self._process.kill()
        status = self._process.wait()
        self._pipe.close()
        how = (
            f"was killed by {signal.Signals(-status).name}"
            if status < 0
            else f"exited with {status}"
        )
        self._cause = f"The environments' process ({self._python}) {how}."

    def disown(self) -> None:
        self._pipe.close()
        self._process.returncode = 0


def _rebuilt(kind: str, name: str, text: str, trace: str, file: str, line: int) -> Exception:
    """An error with the name and the text of the worker's, whose class may not exist here."""
    base = next((each for each in serving.KINDS if each.__name__ == kind), Exception)
    error = (base if name == kind else type(name, (base,), {"__module__": "builtins"}))(text)
    error.__cause__, error.place = _Traceback(f"\n{trace.rstrip()}"), (file, line)
    return error
