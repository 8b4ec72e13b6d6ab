"""A batch of environments in a worker process, which is replaced when it hangs or crashes."""

import mmap
import time
from collections.abc import Callable
from multiprocessing.connection import Connection as Pipe
from typing import Any

import gymnasium
import numpy as np

from common import seeds
from common.environments.batch import Batch, FailureStreak, Step
from common.errors import ChorusError
from common.processes import Child
from common.spaces import Spaces

_REPLACEMENTS = 5
_MAKE_SECONDS = 60.0  # Starting a simulator may take far longer than stepping it.
_POLL_SECONDS = 0.05


class _Counted(gymnasium.Wrapper):
    """Counts calls in shared memory, so that the timeout holds for each step, not the batch."""

    def __init__(self, env: gymnasium.Env, calls: np.ndarray) -> None:
        super().__init__(env)
        self._calls = calls

    def step(self, action: Any) -> Any:
        self._calls[0] += 1
        return self.env.step(action)

    def reset(self, **options: Any) -> Any:
        self._calls[0] += 1
        return self.env.reset(**options)


class WorkerBatch:
    def __init__(
        self,
        make: Callable[[], gymnasium.Env],
        spaces: Spaces,
        size: int,
        seed: int,
        timeout_seconds: float,
    ) -> None:
        self._make, self._spaces, self._size, self._seed = make, spaces, size, seed
        self._timeout = timeout_seconds
        self._shared = np.frombuffer(mmap.mmap(-1, 16), np.int64)  # Calls; is it in a constructor?
        self._streak = FailureStreak(_REPLACEMENTS)
        self._workers = 0
        self._worker = self._start()

    def reset(self) -> Step:
        return self._call("reset", ())

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        return self._call("step", (actions, active))

    def close(self) -> None:
        self._worker.stop(grace_seconds=1.0)

    def _call(self, method: str, arguments: tuple) -> Step:
        while True:
            try:
                self._worker.pipe.send((method, arguments))
                if self._answers():
                    answer = self._worker.pipe.recv()
                    if isinstance(answer, ChorusError):
                        raise answer
                    self._streak.passed(answer)
                    return answer
                cause = f"It hung for longer than env.step_timeout_seconds ({self._timeout:g} s)."
            except (EOFError, OSError):
                cause = str(self._worker.failure())
            self._worker.stop()
            self._streak.failed(cause)
            self._worker = self._start()
            method, arguments = "reset", ()

    def _answers(self) -> bool:
        calls, since = self._shared[0], time.monotonic()
        while not self._worker.pipe.poll(min(_POLL_SECONDS, self._timeout)):
            if self._shared[0] != calls:
                calls, since = self._shared[0], time.monotonic()
            allowed = max(self._timeout, _MAKE_SECONDS) if self._shared[1] else self._timeout
            if time.monotonic() - since > allowed:
                return False
        return True

    def _start(self) -> Child:
        self._workers += 1
        self._shared[1] = True
        return Child("chorus-environments", self._serve)

    def _serve(self, pipe: Pipe) -> None:
        def make() -> gymnasium.Env:
            self._shared += 1
            try:
                return _Counted(self._make(), self._shared)
            finally:
                self._shared[:] = self._shared[0] + 1, False

        seed = seeds.derive(self._seed, "worker", self._workers)
        batch = Batch(make, self._spaces, self._size, seed)
        try:
            while True:
                method, arguments = pipe.recv()
                pipe.send(getattr(batch, method)(*arguments))
        except ChorusError as error:  # Unlike a crash, it would happen in a new worker too.
            pipe.send(error)
        finally:
            batch.close()
