"""The collector's end of archiving: it hands blocks of steps to the archiver."""

import contextlib
import functools
import logging
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from actor import archiver
from common import spaces
from common.archive import cutter
from common.base.errors import ChorusError
from common.config.experiment import Experiment
from common.process import health, signals
from common.specs.rows import Step
from common.specs.step_types import FIRST

_log = logging.getLogger(__name__)

_BLOCK_STEPS, _BLOCK_BYTES, _BLOCK_SECONDS = 8192, 4 << 20, 1.0
_QUEUED_BLOCKS = 2
_HURRIED_SECONDS = 2.5  # Of the few that an actor has after a signal.
_POLL_SECONDS = 0.05


_filled = functools.lru_cache(1)(np.full)


def as_columns(step: Step, action: np.ndarray, train_step: int) -> tuple:
    """A step, and the action that led to it, in the order of a `cutter.Block`."""
    return (
        action,
        _filled(len(action), train_step),
        step.reward,
        step.discount,
        step.step_type,
        *spaces.flatten(step.observation),
    )


def _write(number: int, rows: list[tuple], file: IO[bytes]) -> None:
    columns = zip(*(as_columns(*row) for row in rows), strict=True)
    pickle.dump((number, [np.array(column) for column in columns]), file, pickle.HIGHEST_PROTOCOL)
    file.flush()


class Recorder:
    def __init__(self, experiment: Experiment, deadline_seconds: float, spare: Path | None) -> None:
        """`spare` is a local folder for what the archive will not take in time."""
        config = experiment.config
        assert config.archive.uri is not None
        steps = min(_BLOCK_STEPS, _BLOCK_BYTES // experiment.spaces.step_bytes)
        self._block_rows = max(1, steps // config.actor.num_envs)
        self._rows: list[tuple] = []
        self._closed, self._failing = False, threading.Event()
        self._due_at, self._last_words, self._ready = 0.0, "", threading.Event()
        self._blocks: queue.Queue = queue.Queue(_QUEUED_BLOCKS)
        self._unsent: dict[
            int, list[tuple]
        ] = {}  # By number, until the whole block is in the pipe.
        self._offered, self._overflow = 0, os.fdopen(os.memfd_create("chorus-steps"), "wb")
        # Started afresh, not forked: this process has gRPC's threads. -P is as for the roles.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", archiver.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self._overflow.fileno()],
            process_group=0,  # So that it can finish after this one's group has been killed.
        )
        job = archiver.Job(
            config.archive,
            config.env.id,
            experiment.spaces,
            deadline_seconds,
            spare,
            os.getpid(),
            self._overflow.fileno(),
        )
        self._listener = threading.Thread(target=self._listen, name="archiver-news", daemon=True)
        self._listener.start()
        self._feed = threading.Thread(
            target=self._send, args=[job], name="archiver-feed", daemon=True
        )
        self._feed.start()

    def add(self, step: Step, action: np.ndarray, train_step: int) -> None:
        self._rows.append((step, action, train_step))
        if step.restarts:
            kinds = np.where(step.restarts[0], np.int32(FIRST), np.int32(cutter.ABSENT))
            self._rows.append((step.ahead._replace(step_type=kinds), action, train_step))

    def make_room(self, waiting: Callable[[], None]) -> None:
        """Hands over a block if one is due. Calls `waiting` while the archiver is behind."""
        if len(self._rows) < self._block_rows and time.monotonic() < self._due_at:
            return
        while True:
            with signals.deferred():  # Or `close` might hand the same rows over again.
                if self._rows and self._offer(self._rows):
                    self._rows = []
            if self._failing.is_set():
                self.close()
            self._check()
            if not self._rows:
                break
            waiting()
        self._due_at = time.monotonic() + _BLOCK_SECONDS

    def close(self) -> None:
        """Waits until each finished episode is stored. A signal hurries that."""
        if self._closed:
            return
        last, leave_at, self._closed = [self._rows, []] if self._rows else [[]], math.inf, True
        with signals.deferred(), health.excused(), self._overflow:
            while self._process.poll() is None:
                if signals.received() and self._ready.is_set() and leave_at == math.inf:
                    leave_at = time.monotonic() + _HURRIED_SECONDS
                    self._process.send_signal(signal.SIGUSR1)
                if time.monotonic() > leave_at:
                    _log.warning(
                        "The archiver is still at work. This actor's log will say how it ends."
                    )
                    left = self._unsent | ({self._offered: last[0]} if last else {})
                    for number, rows in left.items():
                        if rows:
                            _write(number, rows, self._overflow)
                    return
                if last and self._offer(last[0]):
                    last.pop(0)
                time.sleep(_POLL_SECONDS / 10)
        self._listener.join()
        if self._process.returncode:
            self._check()

    def _offer(self, rows: list[tuple]) -> bool:
        """No rows at all are the end."""
        self._unsent[self._offered] = rows
        try:
            self._blocks.put(rows, timeout=_POLL_SECONDS)
        except queue.Full:
            del self._unsent[self._offered]
            return False
        self._offered += 1
        return True

    def _check(self) -> None:
        if (status := self._process.poll()) is not None:
            self._listener.join()
            kind = {s: each for each, s in archiver.STATUSES.items()}.get(status, ChorusError)
            raise kind(
                self._last_words if status > 0 else "The archiver was killed, with its episodes."
            )

    def _send(self, job: archiver.Job) -> None:
        pipe = self._process.stdin
        assert pipe is not None
        with contextlib.suppress(OSError), pipe:  # `_check` says why it has gone.
            pickle.dump(job, pipe)
            pipe.flush()
            for number, rows in enumerate(iter(self._blocks.get, [])):
                _write(number, rows, pipe)
                del self._unsent[number]
            pickle.dump([], pipe)  # An environment's own forks may hold the pipe open.

    def _listen(self) -> None:
        assert self._process.stdout is not None
        for line in self._process.stdout:
            words = line.decode(errors="replace").strip()
            if event := {archiver.READY: self._ready, archiver.FAILING: self._failing}.get(words):
                event.set()
            elif words == archiver.DONE:
                self._process.send_signal(signal.SIGUSR2)
            else:
                self._last_words = words
                _log.warning("%s", words)
