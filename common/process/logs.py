"""Where a process's messages go."""

import contextlib
import io
import logging
import os
import sys
from collections.abc import Iterator
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any, TextIO

from common.portable import redaction

_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
_LARGEST_BYTES = 10 << 20
LOGGERS = ("actor", "common", "launch", "learner", "replay_server")


def send_to(handler: logging.Handler, *, only: bool = False) -> None:
    """Adds a destination for Chorus's own messages. The root logger is left to the user."""
    logging.raiseExceptions = False  # A full disk must not bury the terminal in logging errors.
    if handler.formatter is None:
        handler.setFormatter(_FORMAT)
    for name in LOGGERS:
        logger = logging.getLogger(name)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        logger.handlers = [handler] if only else [*logger.handlers, handler]


def to_stderr() -> None:
    send_to(logging.StreamHandler(sys.stderr), only=True)
    redaction.clean_warnings()


def also_to_file(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    send_to(RotatingFileHandler(path, "a", _LARGEST_BYTES, 1, "utf-8"))


def to_files_only(error: str) -> None:
    """Records an error that the terminal is told about in another way."""
    for handler in logging.getLogger("common").handlers:
        if isinstance(handler, logging.FileHandler):
            handler.emit(logging.makeLogRecord({"levelname": "ERROR", "msg": error}))


def capture_output(path: Path) -> None:
    """Sends all that this process prints, native code included, to the end of a file.

    Only its owner may read that, since an environment may print its arguments.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o600)
    with open(path, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    raw = io.BufferedWriter(_Lossy(2, "w", closefd=False))
    sys.stdout = sys.stderr = io.TextIOWrapper(
        raw, "utf-8", "backslashreplace", line_buffering=True
    )
    to_stderr()


class _Lossy(io.FileIO):
    """On a full disk, it loses the text, so that an environment's `print` does not fail."""

    def write(self, data: Any) -> int:
        with contextlib.suppress(OSError):
            return super().write(data)
        return len(data)


def bound(path: Path) -> None:
    """Empties a large file of captured output, and keeps its end in a second file beside it."""
    with contextlib.suppress(OSError):
        if path.stat().st_size > _LARGEST_BYTES:
            with open(path, "r+b") as file:
                file.seek(-_LARGEST_BYTES // 2, os.SEEK_END)
                end = file.read(_LARGEST_BYTES)
                file.truncate(0)
            (older := path.with_name(f"{path.name}.1")).touch(0o600)
            older.write_bytes(end)


@contextlib.contextmanager
def results_only() -> Iterator[TextIO]:
    """Yields standard output. Whatever else would print there, as environments do, is diverted."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding="utf-8") as output:
        os.dup2(2, 1)  # For good, since native code may flush its own buffer at any later time.
        yield output


@contextlib.contextmanager
def silenced_stderr() -> Iterator[None]:
    """Hides the notices that native libraries print and that no setting turns off."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)
