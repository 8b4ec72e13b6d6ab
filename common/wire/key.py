"""The key that admits a process to a server: a file of 64 hexadecimal digits."""

import contextlib
import functools
import logging
import os
import re
import secrets
import stat
import tempfile
from pathlib import Path

from common.base.errors import UsageError

_log = logging.getLogger(__name__)

VARIABLE = "CHORUS_KEY_FILE"
_BYTES = 32
# White space, and the byte order marks and UTF-16 padding that editors on Windows add.
_PADDING = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"


class CannotMake(UsageError):
    """There is no key yet, and its folder cannot be written."""


def path() -> Path:
    if named := os.environ.get(VARIABLE):
        return Path(os.path.abspath(os.path.expanduser(named)))
    folder = os.environ.get("XDG_CONFIG_HOME", "")
    return Path(folder if os.path.isabs(folder) else os.path.expanduser("~/.config"), "chorus/key")


def new() -> bytes:
    return secrets.token_bytes(_BYTES)


def load() -> bytes:
    """This user's key, which is made if there is none. A process reads it once."""
    return _load(path())


@functools.cache
def _load(file: Path) -> bytes:
    if not os.path.lexists(file):
        _make(file)
    try:
        with open(file, "rb") as opened:
            digits = opened.read(1024).translate(None, _PADDING)
            if not re.fullmatch(b"[0-9a-fA-F]{%d}" % (2 * _BYTES), digits):
                raise UsageError(
                    f"{file} is not a Chorus key, which is {2 * _BYTES} hexadecimal digits. Copy "
                    "the key from the server's machine again, or delete the file to get a new key."
                )
            _keep_private(file, opened.fileno())
    except OSError as error:
        raise UsageError(
            f"Cannot read the key {file}: {error.strerror}. Set ${VARIABLE} to a file of your own."
        ) from None
    return bytes.fromhex(digits.decode())


def _make(file: Path) -> None:
    """The file appears whole, and of several processes that race only the first succeeds."""
    try:
        if not file.is_absolute():
            raise OSError(0, "this user has no home folder")
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=".key-") as draft:
            print(new().hex(), file=draft, flush=True)
            os.fsync(draft.fileno())
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, file)
    except OSError as error:
        raise CannotMake(
            f"Cannot make the key {file}: {error.strerror}. "
            f"Set ${VARIABLE} to a path in a folder that you can write."
        ) from None


def _keep_private(file: Path, descriptor: int) -> None:
    """A group may read a key that it was given, which is how a pod gets a Secret."""
    status = os.fstat(descriptor)
    if status.st_uid == os.geteuid() and status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, 0o600)
            _log.warning(
                "The key %s was open to other users, and now is not. If one of them may have "
                "read it, delete it on every machine to get a new key.",
                file,
            )
    if os.fstat(descriptor).st_mode & (stat.S_IROTH | stat.S_IWOTH):
        raise UsageError(
            f"The key {file} is open to every user of this machine, and Chorus cannot change that. "
            f"Give it mode 600 (440 for a mounted Secret), or set ${VARIABLE} to a private file."
        )
