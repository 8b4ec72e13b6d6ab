"""Keeps a second process of the same kind out of a folder."""

import errno
import fcntl
import logging
import os
import time
from pathlib import Path

from common.base.errors import Unavailable, UsageError

_log = logging.getLogger(__name__)

# A holder that was told to stop needs about this long to write its checkpoint and go.
_PATIENCE_SECONDS = 5.0


def take(folder: Path, holder: str) -> int:
    """Makes this process the folder's only `holder` until it ends or closes the descriptor.

    A POSIX lock, because forked children do not inherit it and NFS honours it.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder / f".{holder}.lock", os.O_RDWR | os.O_CREAT, 0o644)
    except OSError as error:
        raise UsageError(
            f"Cannot write to {folder}: {error.strerror}. Pick another folder."
        ) from None
    end = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                _log.warning("%s cannot be locked, so nothing keeps a second run out.", folder)
                return descriptor
        if time.monotonic() >= end:
            raise Unavailable(
                f"{folder} is in use by a {holder} that is already running. "
                "Stop that one, or pick another folder."
            )
        time.sleep(0.05)
