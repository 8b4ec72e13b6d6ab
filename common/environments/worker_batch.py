"""A batch that is spread over workers, each of which is replaced when it hangs or crashes."""

import functools
import math
import mmap
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from common import spaces
from common.base import seeds
from common.base.errors import ChorusError
from common.config.sections import Env
from common.environments.batch import Batch, FailureStreak, Progress, cause_of
from common.process import health, signals, worker
from common.specs.rows import Step

_REPLACEMENTS = 5
_MAKE_SECONDS = 60.0  # Starting a simulator may take far longer than stepping it.
_POLL_SECONDS, _EXIT_SECONDS = 0.05, 1.0


class WorkerBatch:
    """The workers step at the same time. Each serves a `Batch` of its share of the environments."""

    def __init__(
        self,
        make_part: Callable[[int, int, int, Progress], Batch],  # (start, count, seed, progress)
        described: spaces.Spaces,
        size: int,
        seed: int,
        workers: int,
        settings: Env,
    ) -> None:
        self._space, self._close_seconds = described.observation, settings.close_timeout_seconds
        edges = [size * n // workers for n in range(workers + 1)]
        self._slices = list(map(slice, edges, edges[1:]))
        self._shares = [
            _Share(
                functools.partial(make_part, each.start, each.stop - each.start),
                seeds.derive(seed, "share", each.start),
                settings.step_timeout_seconds or math.inf,
            )
            for each in self._slices
        ]

    def reset(self, seeds: Sequence[int] | None = None) -> Step:
        return self._call("reset", seeds)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        return self._call("step", actions, active)

    def set_metrics(self, row: Mapping[str, float]) -> None:
        for share in self._shares:
            share.set_metrics(row)

    def close(self) -> None:
        end = time.monotonic() + self._close_seconds + _EXIT_SECONDS
        with signals.deferred():
            for share in self._shares:
                share.worker.ask_to_stop()
            for share in self._shares:
                share.worker.kill(end - time.monotonic())

    def _call(self, method: str, *arguments: Any) -> Step:
        for share, rows in zip(self._shares, self._slices, strict=True):
            share.send(method, *(None if each is None else each[rows] for each in arguments))
        parts = [share.receive() for share in self._shares]
        step_type, reward, discount, *observation, info = _joined(part[:5] for part in parts)
        notes = {name: np.concatenate([p.notes[name] for p in parts]) for name in parts[0].notes}
        step = Step(step_type, reward, discount, spaces.pack(self._space, observation), info, notes)
        if not any(part.restarts for part in parts):
            return step
        restarted, *observation = _joined(
            part.restarts or (np.zeros(len(part.reward), bool), part.observation) for part in parts
        )
        return step._replace(restarts=(restarted, spaces.pack(self._space, observation)))


def _joined(nests: Iterable[Any]) -> list[np.ndarray]:
    return [np.concatenate(each) for each in zip(*map(spaces.flatten, nests), strict=True)]


class _SharedProgress(Progress):
    """In memory that the parent reads, so that the timeout holds for each step, not the batch."""

    def __init__(self) -> None:
        self.counts = memoryview(mmap.mmap(-1, 16)).cast("q")  # Calls; is it starting one?
        self.starting()

    def stepping(self) -> None:
        self.counts[0] += 1
        self.counts[1] = False

    def starting(self) -> None:
        self.counts[1] = True
        self.counts[0] += 1


class _Share:
    """Some of the environments, and the worker that has them at present."""

    def __init__(self, make: Callable[[int, Progress], Batch], seed: int, timeout: float) -> None:
        self._make, self._seed, self._timeout = make, seed, timeout
        self._streak, self._starts = FailureStreak(_REPLACEMENTS), 0
        self._metrics: Mapping[str, float] | None = None
        self._start()

    def set_metrics(self, row: Mapping[str, float]) -> None:
        self._metrics = row
        self.worker.submit("set_metrics", row)  # It goes with the next call.

    def send(self, *call: Any) -> None:
        self._reply = self.worker.submit(*call)
        self.worker.send()

    def receive(self) -> Step:
        while True:
            try:
                if self._answers():
                    self._streak.passed(step := Step(*self.worker.result(self._reply)))
                    return step
                cause = f"It hung for longer than env.step_timeout_seconds ({self._timeout:g} s)."
            except ChorusError:  # Unlike a crash, it would happen in a new worker too.
                raise
            except Exception as error:
                cause = cause_of(error)
            self.worker.kill()
            self._streak.failed(cause)
            self._start()
            self.send("reset")

    def _answers(self) -> bool:
        counts = self._progress.counts
        calls, since = counts[0], time.monotonic()
        while not self.worker.wait(self._reply, min(_POLL_SECONDS, self._timeout)):
            if counts[0] != calls:
                calls, since = counts[0], time.monotonic()
                health.pulse()
            allowed = max(self._timeout, _MAKE_SECONDS) if counts[1] else self._timeout
            if allowed < math.inf:  # A hang is then this loop's to end, not a supervisor's.
                health.pulse()
            if time.monotonic() - since > allowed:
                return False
        return True

    def _start(self) -> None:
        self._starts += 1
        seed, self._progress = seeds.derive(self._seed, "worker", self._starts), _SharedProgress()
        self.worker = worker.fork(lambda: self._make(seed, self._progress))
        if self._metrics is not None:
            self.set_metrics(self._metrics)
