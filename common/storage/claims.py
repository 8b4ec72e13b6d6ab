"""Keeps a second process out of a folder whose file system has no locks that all machines see.

The holder is whoever created the claim file with the highest number, since only one process can
create a file. It rewrites that file as a sign of life. A process beside it sees at once when it has
ended, and one on another machine when the file has stood still for a while. No clocks need agree.
"""

import contextlib
import itertools
import logging
import os
import sys
import threading
import time
from pathlib import Path

_log = logging.getLogger(__name__)

_BEAT_SECONDS, _SILENCE_SECONDS = 2.0, 30.0
_VACANT = "vacant"


class Claims:
    def __init__(self, folder: Path, holder: str) -> None:
        self._folder, self._holder, self._prefix = folder, holder, f".{holder}.claim-"
        self._descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # The folder may move.
        self._me = f"{_place()} {_process(os.getpid())}"
        self._number, self._text = 0, ""  # Of the highest claim, when it was last read.
        self._announced = False
        self.last_sign_of_life = time.monotonic()

    def close(self) -> None:
        os.close(self._descriptor)

    def is_ours(self) -> bool:
        return self._read(max(self._numbers(), default=0)).partition("\n")[0] == self._me

    def is_vacant(self) -> bool:
        """Of a holder on another machine, that is known only after asking for a while."""
        number, now = max(self._numbers(), default=0), time.monotonic()
        if (number, text := self._read(number)) != (self._number, self._text):
            self._number, self._text, self.last_sign_of_life = number, text, now
        place, _, process = text.partition("\n")[0].partition(" ")
        if not number or text == _VACANT:
            return True
        if place == _place():
            self.last_sign_of_life = now
            return process != _process(process.partition(" ")[0])
        if place and not self._announced:
            self._announced = True
            _log.warning(
                "A %s on another machine has used %s. Waiting up to %.0f s to see if it has ended.",
                *(self._holder, self._folder, _SILENCE_SECONDS),
            )
        return now - self.last_sign_of_life > _SILENCE_SECONDS

    def take(self, *, keep: bool) -> bool:
        """Follows `is_vacant`, and says whether this process came first.

        It then holds the folder until it ends, or if it is not to `keep` it, leaves it vacant.
        """
        number = self._number + 1
        try:
            self._write(number, self._me if keep else _VACANT, os.O_CREAT | os.O_EXCL)
        except FileExistsError:
            return False
        if max(numbers := self._numbers(), default=0) > number:  # Others came and went meanwhile.
            return False
        for older in set(numbers) - {number}:
            with contextlib.suppress(OSError):
                os.unlink(f"{self._prefix}{older}", dir_fd=self._descriptor)
        if keep:
            threading.Thread(target=self._hold, args=[number], name="claim", daemon=True).start()
        return True

    def _hold(self, number: int) -> None:
        for beat in itertools.count(1):
            time.sleep(_BEAT_SECONDS)
            with contextlib.suppress(OSError):
                if max(self._numbers(), default=0) > number:
                    # It was frozen or cut off. Even a last checkpoint would spoil the other's run.
                    taken = f"Error: another {self._holder} has taken over {self._folder}."
                    print(taken, file=sys.stderr, flush=True)
                    os._exit(1)
                self._write(number, f"{self._me}\n{beat}")

    def _numbers(self) -> list[int]:
        names = [each for each in os.listdir(self._descriptor) if each.startswith(self._prefix)]
        return [int(end) for each in names if (end := each.removeprefix(self._prefix)).isdecimal()]

    def _read(self, number: int) -> str:
        with contextlib.suppress(FileNotFoundError), open(self._open(number, os.O_RDONLY)) as file:
            return file.read()
        return ""

    def _write(self, number: int, text: str, flags: int = 0) -> None:
        """Opened anew each time: NFS passes a change on only when a file is closed."""
        with open(self._open(number, os.O_WRONLY | flags), "w") as file:
            file.write(text)

    def _open(self, number: int, flags: int) -> int:
        return os.open(f"{self._prefix}{number}", flags, 0o644, dir_fd=self._descriptor)


def _place() -> str:
    """It is the same for processes that can see each other."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}/{os.getuid()}"


def _process(pid: object) -> str | None:
    """Its id and the time of its start, since ids are used again. None if it has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == "Z" else f"{pid} {fields[18]}"
