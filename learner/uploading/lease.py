"""Keeps a second learner out of a folder on an object store, which has no locks."""

import logging
import time
import uuid

import msgspec

from common.base.errors import Unavailable, UsageError
from common.process import signals
from common.storage import atomic, records
from common.storage.object_store import ObjectStore

_log = logging.getLogger(__name__)

NAME = "learner.lease"
RENEW_SECONDS = 2.0  # Google Cloud Storage takes one write a second to an object.
_SILENCE_SECONDS = 7.0
_TRUST_SECONDS = 1.0  # Far less than a takeover takes, and enough for many writes.


class _Holder(msgspec.Struct):
    holder: str
    renewals: int
    released: bool = False  # It stays, so that a holder from before can tell that it was replaced.
    format: int = records.FORMAT


class Lease:
    """An object that its holder keeps rewriting. No clocks are compared."""

    def __init__(self, store: ObjectStore) -> None:
        self._store, self._ours = store, _Holder(uuid.uuid4().hex, 0)
        self._trusted_until = 0.0

    def take(self) -> None:
        """Takes over from a holder that has gone silent, and refuses one that has not."""
        first, began = self._read(), time.monotonic()
        first = None if first and first.released else first
        if first is not None:
            _log.info("Checking that the last learner in %s has gone.", self._store.uri)
        while first is not None and time.monotonic() - began < _SILENCE_SECONDS:
            signals.check()
            time.sleep(0.25)
            if (now := self._read()) is None or now.released:
                break
            # One renewal may be the last of a learner that is leaving.
            if now.holder != first.holder or now.renewals > first.renewals + 1:
                raise Unavailable(
                    f"{self._store.uri} is in use by a learner that is already running. "
                    "Stop that one, or pick another folder."
                )
        self._write()

    def check(self) -> None:
        """Call it before each write: this process may have been frozen since the last."""
        if _uptime() >= self._trusted_until:
            self._confirm()

    def renew(self) -> None:
        self._confirm()
        self._write()

    def release(self) -> None:
        self._ours.released = True
        self.renew()

    def _confirm(self) -> None:
        for _ in range(2):  # An answer that waited out a freeze says nothing about now.
            asked = _uptime()
            if (now := self._read()) is not None and now.holder != self._ours.holder:
                raise UsageError(f"Another learner has taken over {self._store.uri}.")
            if _uptime() - asked < _SILENCE_SECONDS / 2:
                break
        self._trusted_until = asked + _TRUST_SECONDS

    def _write(self) -> None:
        self._ours.renewals += 1
        self._store.write(NAME, msgspec.json.encode(self._ours))

    def _read(self) -> _Holder | None:
        raw, source = self._store.read(NAME) or b"", f"{self._store.uri}/{NAME}"
        try:
            return atomic.decode_versioned(raw, _Holder, source, records.FORMAT)
        except msgspec.DecodeError:
            return None


def _uptime() -> float:
    """Unlike `time.monotonic`, it counts the time for which the machine was suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
