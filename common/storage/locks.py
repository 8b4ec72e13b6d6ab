"""Keeps a second process of the same kind out of a folder."""

import contextlib
import errno
import fcntl
import os
import time
from pathlib import Path

from common.base.errors import Unavailable, UsageError
from common.storage.claims import Claims

# A holder that was told to stop needs about this long to write its checkpoint and go.
_PATIENCE_SECONDS = 5.0
_POLL_SECONDS = 0.05
# With these options of NFS, Lustre and SMB, a lock succeeds but no other machine sees it.
_LOCAL_LOCKS = {"nolock", "local_lock=all", "local_lock=posix", "localflock", "nobrl"}
_MOUNTS = Path("/proc/self/mountinfo")


def take(folder: Path, holder: str) -> None:
    """Makes this process the folder's only `holder` until it ends."""
    _acquire(folder, holder, keep=True)


def check_free(folder: Path, holder: str) -> None:
    """Refuses as `take` does, but leaves the folder to the next `holder`."""
    _acquire(folder, holder, keep=False)


def _acquire(folder: Path, holder: str, *, keep: bool) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder / f".{holder}.lock", os.O_RDWR | os.O_CREAT, 0o644)
    except OSError as error:
        raise UsageError(
            f"Cannot write to {folder}: {error.strerror}. Pick another folder."
        ) from None
    locked = False
    try:
        locked = _lock(descriptor, folder, holder) and not _locks_are_local(descriptor)
        # Another machine may have found no locks here.
        if not locked or any(folder.glob(f".{holder}.claim-*")):
            _claim(folder, holder, keep=keep)
    finally:
        if not (locked and keep):
            os.close(descriptor)


def _lock(descriptor: int, folder: Path, holder: str) -> bool:
    """Says whether the file system has locks.

    A POSIX lock, because forked children do not inherit it and NFS honours it.
    """
    end = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EAGAIN):
                return False
        if time.monotonic() >= end:
            raise _in_use(folder, holder)
        time.sleep(_POLL_SECONDS)


def _locks_are_local(descriptor: int) -> bool:
    device = os.fstat(descriptor).st_dev
    for line in _MOUNTS.read_text(errors="replace").splitlines():
        if (fields := line.split())[2] == f"{os.major(device)}:{os.minor(device)}":
            return not _LOCAL_LOCKS.isdisjoint(fields[-1].split(","))
    return False


def _claim(folder: Path, holder: str, *, keep: bool) -> None:
    end = time.monotonic() + _PATIENCE_SECONDS
    try:
        with contextlib.ExitStack() as cleanup:
            claims = cleanup.enter_context(contextlib.closing(Claims(folder, holder)))
            while not claims.is_ours():
                if claims.is_vacant() and claims.take(keep=keep):
                    if keep:
                        cleanup.pop_all()
                    return
                if claims.last_sign_of_life > end:
                    raise _in_use(folder, holder)
                time.sleep(_POLL_SECONDS)
    except OSError as error:
        raise UsageError(
            f"Nothing can keep a second run out of {folder}: it has no locks, and a file that "
            f"stands in for one failed too ({error.strerror}). Pick a folder on another disk."
        ) from None


def _in_use(folder: Path, holder: str) -> Unavailable:
    return Unavailable(
        f"{folder} is in use by a {holder} that is already running. "
        "Stop that one, or pick another folder."
    )
