"""Finds the files that an environment reads as its data, so that a change to one is noticed."""

import contextlib
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common.storage.run_folder import DATA_FILE

_CODE = (".py", ".pyc", ".so", ".pth")
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/run", sys.prefix, sys.base_prefix)
_MOST_FILES = 1000
_BLOCK_BYTES, _BLOCKS = 1 << 20, 256  # A larger file is sampled, since it may only be mapped.


@contextlib.contextmanager
def read_by_children() -> Iterator[dict[str, str]]:
    """Afterwards, the dict has a digest of each file that a forked child read and left alone."""
    digests: dict[str, str] = {}
    with tempfile.TemporaryFile("a+b", buffering=0) as notes:
        began = os.fstat(notes.fileno()).st_mtime_ns

        def note(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "open" and not isinstance(arguments[0], int):
                use = b"r" if arguments[2] & os.O_ACCMODE == os.O_RDONLY else b"w"
                with contextlib.suppress(OSError, ValueError):  # It must not fail their `open`.
                    notes.write(use + os.fsencode(arguments[0]) + b"\0")

        def listen() -> None:
            """A hook is for good and slows its process, so only these children get one."""
            if not notes.closed:
                sys.addaudithook(note)

        os.register_at_fork(after_in_child=listen)
        yield digests
        notes.seek(0)
        uses = dict.fromkeys(map(os.fsdecode, notes.read().split(b"\0")))
    names = [use[1:] for use in uses if use.startswith("r") and f"w{use[1:]}" not in uses]
    for name in [name for name in names if _is_users(name)][:_MOST_FILES]:
        with contextlib.suppress(OSError):
            if os.stat(name).st_mtime_ns <= began:
                digests[DATA_FILE + name.encode(errors="replace").decode()] = _digest(name)


def _is_users(name: str) -> bool:
    """Not code, not a library's, and not a cache or a credential in a hidden folder."""
    if name.endswith(_CODE) or not os.path.isfile(name):
        return False
    path = Path(os.path.abspath(name))
    inner = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    hidden = any(part.startswith(".") or part.endswith("-packages") for part in inner.parts)
    system = [each for each in _SYSTEM if not Path.cwd().is_relative_to(each)]
    return not hidden and not any(map(path.is_relative_to, system))


def _digest(name: str) -> str:
    size = os.path.getsize(name)
    digest = hashlib.sha256(b"%d" % size)
    with open(name, "rb") as file:
        for start in range(0, size, max(_BLOCK_BYTES, size // _BLOCKS)):
            file.seek(start)
            digest.update(file.read(_BLOCK_BYTES))
    return digest.hexdigest()
