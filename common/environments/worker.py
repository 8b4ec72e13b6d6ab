"""Environments in worker processes, each of which is replaced when it hangs or crashes."""

import contextlib
import functools
import math
import mmap
import signal
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection as Pipe
from typing import Any

import numpy as np

from common import spaces
from common.base import seeds
from common.base.errors import ChorusError
from common.config.sections import Env
from common.environments.batch import Batch, FailureStreak, Make
from common.portable.wrappers import Wrapper
from common.process import descendants, health, signals
from common.process.children import Child
from common.specs.rows import Step

_REPLACEMENTS = 5
_MAKE_SECONDS = 60.0  # Starting a simulator may take far longer than stepping it.
_POLL_SECONDS, _EXIT_SECONDS = 0.05, 1.0

Wrap = Callable[[Make], Make]


class WorkerBatch:
    """The workers step at the same time, each its own share of the environments."""

    def __init__(
        self,
        make_part: Callable[[int, int, int, Wrap], Batch],  # (start, count, seed, wrap)
        described: spaces.Spaces,
        size: int,
        seed: int,
        workers: int,
        settings: Env,
    ) -> None:
        self._space, self._close_seconds = described.observation, settings.close_timeout_seconds
        edges = [size * n // workers for n in range(workers + 1)]
        self._shares = list(map(slice, edges, edges[1:]))
        self._workers = [
            _Worker(
                functools.partial(make_part, share.start, share.stop - share.start),
                seeds.derive(seed, "share", share.start),
                settings.step_timeout_seconds or math.inf,
            )
            for share in self._shares
        ]

    def reset(self, seeds: Sequence[int] | None = None) -> Step:
        return self._call("reset", seeds)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        return self._call("step", actions, active)

    def close(self) -> None:
        end = time.monotonic() + self._close_seconds + _EXIT_SECONDS
        with signals.deferred():
            for worker in self._workers:
                worker.ask_to_stop()
            for worker in self._workers:
                worker.close(end - time.monotonic())

    def _call(self, method: str, *arguments: Any) -> Step:
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.send(method, [None if each is None else each[share] for each in arguments])
        parts = [worker.receive() for worker in self._workers]
        step_type, reward, discount, *observation, info = map(
            np.concatenate, zip(*(spaces.flatten(part[:-1]) for part in parts), strict=True)
        )
        notes = {name: np.concatenate([p.notes[name] for p in parts]) for name in parts[0].notes}
        return Step(step_type, reward, discount, spaces.pack(self._space, observation), info, notes)


class _Counted(Wrapper):
    """Counts calls in shared memory, so that the timeout holds for each step, not the batch."""

    def __init__(self, env: Any, calls: np.ndarray) -> None:
        super().__init__(env)
        self._calls = calls

    def step(self, action: Any) -> Any:
        self._calls[0] += 1
        return self.env.step(action)

    def reset(self, *, seed: int | None = None) -> Any:
        self._calls[0] += 1
        return self.env.reset(seed=seed)


class _Worker:
    def __init__(self, make: Callable[[int, Wrap], Batch], seed: int, timeout: float) -> None:
        self._make, self._seed, self._timeout = make, seed, timeout
        self._shared = np.frombuffer(mmap.mmap(-1, 16), np.int64)  # Calls; is it in a constructor?
        self._streak = FailureStreak(_REPLACEMENTS)
        self._starts = 0
        self._child = self._start()

    def send(self, method: str, arguments: Sequence[Any]) -> None:
        with contextlib.suppress(OSError):  # `receive` finds out that it has died.
            self._child.pipe.send((method, arguments))

    def receive(self) -> Step:
        while True:
            try:
                if self._answers():
                    answer = self._child.pipe.recv()
                    if isinstance(answer, ChorusError):
                        raise answer
                    self._streak.passed(answer)
                    return answer
                cause = f"It hung for longer than env.step_timeout_seconds ({self._timeout:g} s)."
            except (EOFError, OSError):
                cause = str(self._child.failure())
            self.close(0)
            self._streak.failed(cause)
            self._child = self._start()
            self.send("reset", ())

    def ask_to_stop(self) -> None:
        self._child.send_signal(signal.SIGTERM)
        self._child.send_signal(signal.SIGCONT)

    def close(self, grace_seconds: float) -> None:
        if self._child.wait(grace_seconds) is None:
            started = descendants.of(self._child.pid)
            self._child.stop()
            descendants.kill(started)

    def _answers(self) -> bool:
        calls, since = self._shared[0], time.monotonic()
        while not self._child.pipe.poll(min(_POLL_SECONDS, self._timeout)):
            if self._shared[0] != calls:
                calls, since = self._shared[0], time.monotonic()
                health.pulse()
            allowed = max(self._timeout, _MAKE_SECONDS) if self._shared[1] else self._timeout
            if allowed < math.inf:  # A hang is then this loop's to end, not a supervisor's.
                health.pulse()
            if time.monotonic() - since > allowed:
                return False
        return True

    def _start(self) -> Child:
        self._starts += 1
        self._shared[1] = True
        return Child("chorus-environments", self._serve)

    def _counted(self, make: Make) -> Make:
        def make_counted(index: int) -> _Counted:
            self._shared += 1
            try:
                return _Counted(make(index), self._shared)
            finally:
                self._shared[:] = self._shared[0] + 1, False

        return make_counted

    def _serve(self, pipe: Pipe) -> None:
        health.report_to(None)  # An idle worker is not a stuck one.
        batch = self._make(seeds.derive(self._seed, "worker", self._starts), self._counted)
        try:
            while True:
                method, arguments = pipe.recv()
                pipe.send(getattr(batch, method)(*arguments))
        except ChorusError as error:  # Unlike a crash, it would happen in a new worker too.
            pipe.send(error)
        finally:
            batch.close()
