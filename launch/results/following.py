"""Yields each policy checkpoint of a live run, and says so whenever one cannot be had."""

import logging
import queue
import threading
import time
from collections.abc import Iterator

from common.process.clocks import CHECK_LEARNER, Wait
from common.storage import atomic
from common.wire.weights import Weights
from launch.results import stored_run
from launch.results.stored_run import StoredRun

_log = logging.getLogger(__name__)

_POLL_SECONDS, _STORE_POLL_SECONDS = 0.1, 2.0
_UNFINISHED_SECONDS = 30.0  # A copy into the folder may be under way.
_LAST_UNFINISHED_SECONDS = 2.0
_RESTART_SECONDS = 15.0  # A learner that was stopped may be about to come back.


def await_start(run: StoredRun, deadline_seconds: float) -> None:
    wait = Wait(f"a run to start in {run.folder}", deadline_seconds, "Check --root_dir")
    while not run.folder.record_file.exists():
        wait.tick()
        time.sleep(_STORE_POLL_SECONDS if run.folder.uri else _POLL_SECONDS)
        run.refresh()


def checkpoints(run: StoredRun, deadline_seconds: float) -> Iterator[Weights]:
    """A thread reads each as it appears, or the run would prune them during a slow evaluation."""
    ready: queue.SimpleQueue = queue.SimpleQueue()

    def watch() -> None:
        try:
            _Watcher(run, ready).watch(deadline_seconds)
            ready.put(None)
        except Exception as error:
            ready.put(error)

    threading.Thread(target=watch, name="follow", daemon=True).start()
    for files in iter(ready.get, None):
        if isinstance(files, Exception):
            raise files
        yield run.decode(files)


class _Watcher:
    def __init__(self, run: StoredRun, ready: queue.SimpleQueue) -> None:
        self._run, self._ready = run, ready
        self._done: set[int] = set()
        self._unfinished: dict[int, float] = {}  # Since when.

    def watch(self, deadline_seconds: float) -> None:
        folder, stopped_at, seen = self._run.folder, None, None
        wait = Wait("the run to move", deadline_seconds, CHECK_LEARNER, quiet_seconds=120.0)
        while True:
            self._run.refresh()
            summary = folder.read_summary()  # First: a run's last policy is written before it.
            stopped_at = (stopped_at or time.monotonic()) if summary else None
            over = summary is not None and (
                summary.status != "stopped" or time.monotonic() - stopped_at > _RESTART_SECONDS  # type: ignore[operator]
            )
            self._read_new(_LAST_UNFINISHED_SECONDS if over else _UNFINISHED_SECONDS)
            if over and not self._unfinished:
                return
            now = (len(self._done), folder.metrics.exists() and folder.metrics.stat().st_size)
            if now != seen:
                seen = now
                wait.reset()
            wait.tick()
            time.sleep(_STORE_POLL_SECONDS if folder.uri else _POLL_SECONDS)

    def _read_new(self, patience_seconds: float) -> None:
        series = self._run.folder.policy_checkpoints
        for step in sorted({*series.numbers(), *self._unfinished} - self._done):
            try:
                files = atomic.read_whole(series.path(step))[1]
            except atomic.Damaged as error:
                since = self._unfinished.setdefault(step, time.monotonic())
                if not series.path(step).exists():
                    self._skip(step, "it was pruned before it could be read")
                elif time.monotonic() - since > patience_seconds:
                    self._skip(step, f"it is still not whole ({error})")
                continue
            before = stored_run.previous_step(files)
            if before is not None and before not in {*self._done, *self._unfinished}:
                self._skip(before, "it was pruned, and so were any others before it not shown here")
            self._unfinished.pop(step, None)
            self._done.add(step)
            self._ready.put(files)

    def _skip(self, step: int, why: str) -> None:
        self._unfinished.pop(step, None)
        self._done.add(step)
        _log.warning("Skipped the policy of update %d: %s.", step, why)
