"""A collector's helper process: it cuts the steps on its input into episodes, and stores them.

It ends after its input does, and so also saves what a killed collector had handed over. Its output
is for the collector to log. SIGUSR1 says that time is short, and SIGUSR2 that all has been logged.
"""

import collections
import contextlib
import dataclasses
import logging
import os
import pickle
import queue
import shlex
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import setproctitle

from common.archive.archive import SHARD_BYTES, Archive
from common.archive.cutter import Cutter
from common.archive.episode import Episode, Layout
from common.base.errors import ChorusError, GaveUp, Unavailable, UsageError
from common.config.sections import Archiving
from common.process import logs, signals
from common.spaces import Spaces

_log = logging.getLogger("actor.archiver")

STATUSES = {Unavailable: 4, UsageError: UsageError.exit_status, GaveUp: 3}  # For the recorder.
READY, FAILING, DONE = "ready", "failing", "done"  # Lines of its output that are not for the log.
_QUEUED_SHARDS = 2
_HURRIED_SECONDS, _POLL_SECONDS = 1.0, 0.01


@dataclasses.dataclass(frozen=True)
class Job:
    settings: Archiving
    env: str
    spaces: Spaces
    deadline_seconds: float
    spare: Path | None
    collector_pid: int
    overflow: int  # An open file, for the blocks that a hurried collector could not send.


class _Storer:
    """Stores shards in a thread. Each stays in `pending` until it is stored."""

    def __init__(self, job: Job) -> None:
        self._job, self._opened = job, False
        self.pending: collections.deque[list[Episode]] = collections.deque()
        self.error: ChorusError | None = None
        self._hurried_at: float | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def hurry(self) -> None:
        self._hurried_at = self._hurried_at or time.monotonic()

    def wait(self, most_pending: int) -> None:
        """Until no more are pending, the store has failed, or time has run out."""
        while (
            len(self.pending) > most_pending or not (self._opened or most_pending)
        ) and not self.error:
            if os.getppid() != self._job.collector_pid:
                self.hurry()
            if self._hurried_at and time.monotonic() - self._hurried_at > _HURRIED_SECONDS:
                return
            time.sleep(_POLL_SECONDS)

    def _run(self) -> None:
        try:
            archive = Archive(str(self._job.settings.uri), self._job.deadline_seconds)
            archive.open_for(self._job.spaces, self._job.env)
            self._opened = True
            while True:
                if self.pending:
                    archive.add(self.pending[0])
                    self.pending.popleft()
                else:
                    time.sleep(_POLL_SECONDS)
        except Exception as error:
            self.error = error if isinstance(error, ChorusError) else ChorusError(repr(error))


def _blocks(job: Job) -> Iterator[Any]:
    """Each block of the input and the overflow, and None now and then while there is none."""
    arrived: queue.Queue = queue.Queue(1)

    def read() -> None:
        expected = 0
        with open(f"/proc/self/fd/{job.overflow}", "rb") as overflow:  # With an offset of its own.
            for file in (sys.stdin.buffer, overflow):
                with contextlib.suppress(EOFError, pickle.UnpicklingError):  # One may be cut short.
                    while numbered := pickle.load(file):
                        if numbered[0] == expected:
                            arrived.put([column.swapaxes(0, 1) for column in numbered[1]])
                            expected += 1
        arrived.put([])

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            if not (block := arrived.get(timeout=10 * _POLL_SECONDS)):
                return
        except queue.Empty:
            block = None
        yield block


def _archive(job: Job, storer: _Storer) -> None:
    cutter, size, due_at, told = Cutter(Layout(job.spaces)), 0, 0.0, False
    shard: list[Episode] = []
    for block in _blocks(job):
        for episode in cutter.add(block) if block else ():
            due_at = due_at if shard else time.monotonic() + job.settings.flush_seconds
            shard.append(episode)
            size += episode.size_bytes
        if shard and (size >= SHARD_BYTES or time.monotonic() >= due_at):
            storer.pending.append(shard)
            shard, size = [], 0
            storer.wait(_QUEUED_SHARDS)
        if storer.error and not told:
            told = True
            _log.info(FAILING)  # The collector then stops, and hands over the rest.
    if shard:
        storer.pending.append(shard)
    storer.wait(0)


def _set_aside(job: Job, shards: list[list[Episode]]) -> str:
    """Keeps on this machine what the store did not take, and says how to deliver it."""
    count, uri = sum(map(len, shards)), str(job.settings.uri)
    try:
        folder = os.path.abspath(job.spare or tempfile.mkdtemp(prefix="chorus-episodes-"))
        spare = Archive(folder, deadline_seconds=0)
        spare.open_for(job.spaces, job.env)
        for shard in shards:
            spare.add(shard)
    except (ChorusError, OSError) as error:
        return f"{count:,} episodes are lost, since they fit neither there nor here: {error}"
    command = shlex.join(["chorus", "episodes", "copy", folder, uri])
    hurry = "" if job.spare else " before this machine's temporary files are lost"
    return f"{count:,} episodes did not reach the archive. Deliver them{hurry} with: {command}"


def _say_last(job: Job, words: str) -> None:
    """A collector that is on its way out reads no more, and then the words go to its log."""
    heard = threading.Event()
    signal.signal(signal.SIGUSR2, lambda *_: heard.set())
    _log.warning("%s", words)
    _log.info(DONE)
    while not heard.is_set() and os.getppid() == job.collector_pid:
        time.sleep(_POLL_SECONDS)
    if not heard.is_set():
        logs.to_stderr()
        _log.warning("%s", words)


def main() -> None:
    setproctitle.setproctitle("chorus-archiver")
    signals.ignore()
    news = logging.StreamHandler(sys.stdout)
    news.setFormatter(logging.Formatter("%(message)s"))
    logs.send_to(news, only=True)
    job = pickle.load(sys.stdin.buffer)
    storer = _Storer(job)
    signal.signal(signal.SIGUSR1, lambda *_: storer.hurry())
    _log.info(READY)
    _archive(job, storer)
    error, left = storer.error, list(storer.pending)
    words = [*([str(error)] if error else []), *([_set_aside(job, left)] if left else [])]
    if words:
        _say_last(job, " ".join(" ".join(words).splitlines()))
    # A normal exit could wait on the store's client.
    os._exit(
        next((s for kind, s in STATUSES.items() if isinstance(error, kind)), 1) if error else 0
    )


if __name__ == "__main__":
    main()
