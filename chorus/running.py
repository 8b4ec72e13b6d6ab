"""Runs a `chorus` command for a Python caller, who sees its lines and can interrupt it."""

import collections
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from common.base.errors import ChorusError, UsageError

_POLL_SECONDS = 0.05
_STOPPED = 128 + signal.SIGTERM
# The second line has the kernel stop the command if the caller dies, as a notebook's may.
_START = """import ctypes, json, signal, sys
ctypes.CDLL(None).prctl(1, signal.SIGTERM)
sys.argv[2:2] = json.load(sys.stdin)
from chorus import programs
programs.launch()"""


class Lines:
    """A file that another process appends to. Unlike a pipe, it never waits for a slow reader."""

    def __init__(self, path: Path) -> None:
        self.path, self._offset = path, 0
        path.touch()

    def new(self) -> list[bytes]:
        with open(self.path, "rb") as file:
            file.seek(self._offset)
            whole = b"".join(file.read().rpartition(b"\n")[:2])
        self._offset += len(whole)
        return whole.splitlines(keepends=True)


class Command:
    """It has a process group of its own, so that it hears of each Ctrl-C once, from us."""

    def __init__(self, words: Sequence[str], scratch: Path, show: Callable[[str], object]) -> None:
        """What it prints goes to `show`. If it has `--json`, that goes to `results` instead."""
        self.results, self._output = Lines(scratch / "results"), Lines(scratch / "output")
        self.last_lines: collections.deque[str] = collections.deque(maxlen=200)
        self._show, self._asked_to_stop = show, False
        first = self.results if "--json" in words else self._output
        with (
            open(first.path, "ab") as out,
            open(self._output.path, "ab") as errors,
            tempfile.TemporaryFile("w+") as settings,
        ):
            # They may hold a password, and every user of the machine can read a command line.
            json.dump([word for word in words if word.startswith("--set=")], settings)
            settings.seek(0)
            public = [word for word in words if not word.startswith("--set=")]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _START, *public],
                stdin=settings,
                stdout=out,
                stderr=errors,
                env=os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"},
                process_group=0,
            )

    def finish(self, go_on: Callable[[], bool] = lambda: True) -> None:
        """Waits for its end. It is stopped cleanly once `go_on` is false, or raises."""
        try:
            while True:
                running = self._wait()
                if not go_on() or not running:
                    break
        finally:
            self._stop()
        status = self._process.returncode
        if status and not (status == _STOPPED and self._asked_to_stop):
            cause = re.split(r"(?m)^Error: ", "".join(self.last_lines), maxsplit=1)[-1].strip()
            raise (UsageError if status == 2 else ChorusError)(cause or f"It ended with {status}.")

    def _stop(self) -> None:
        self._asked_to_stop = self._process.poll() is None
        self._process.terminate()
        while True:
            try:
                if not self._wait():
                    return
            except KeyboardInterrupt:  # The command says what another one costs, and then obeys.
                self._process.send_signal(signal.SIGINT)

    def _wait(self) -> bool:
        """Says whether it is still running."""
        if running := self._process.poll() is None:
            time.sleep(_POLL_SECONDS)
        for line in self._output.new():
            self.last_lines.append(line.decode(errors="replace"))
            self._show(self.last_lines[-1])
        return running
