"""Keeps a run's folder on an object store up to date, while the learner works on a local copy."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator

from common.base.errors import ChorusError
from common.process import health, signals
from common.process.clocks import Every, Wait
from common.storage import object_store
from common.storage.mirror import Mirror
from common.storage.object_store import ObjectStore
from common.storage.run_folder import RunFolder
from learner.uploading import lease

_log = logging.getLogger(__name__)

_PUSH_SECONDS = 0.5
_RETRY_SECONDS = 1.0
_AFTER_SIGNAL_SECONDS = 10.0


class Uploader:
    """For a local folder, it does nothing."""

    def __init__(self, folder: RunFolder, deadline_seconds: float) -> None:
        self._folder, self._deadline = folder, deadline_seconds
        self._mirror: Mirror | None = None
        self._pushing, self._renewing = threading.Lock(), threading.Lock()
        self._error: ChorusError | None = None
        self._notice = Every(30.0, at_once=True)

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """Takes the store's folder for this process, and brings the two copies level."""
        if self._folder.uri is None:
            yield
            return
        with object_store.explained(self._folder.uri):
            held = lease.Lease(ObjectStore(self._folder.uri))
            held.take()
        self._repeat(held.renew, self._renewing, lease.RENEW_SECONDS)
        try:
            with object_store.explained(self._folder.uri), health.excused():
                self._mirror = Mirror(self._folder, ObjectStore(self._folder.uri, held.check))
                ran_here_last = self._mirror.pull()
            if ran_here_last:
                self.flush()
            yield
        finally:
            self._renewing.acquire()  # For good.
            with contextlib.suppress(OSError, ChorusError):  # The next holder waits a little.
                held.release()

    def start(self) -> None:
        """Call it once the folder has counted this start, and before a server hears of the run."""
        if self._mirror is not None:
            self._insist(self._mirror.push_records)
            self._repeat(self._push, self._pushing, _PUSH_SECONDS)

    def check(self) -> None:
        if self._error is not None:
            raise self._error

    def flush(self) -> None:
        """Returns once the store has all that the local copy has."""
        if self._mirror is not None:
            self._insist(lambda: self._push(everything=True))

    def _push(self, *, everything: bool = False) -> None:
        assert self._mirror is not None
        self.check()
        self._mirror.push(everything=everything)

    def _insist(self, upload: Callable[[], None]) -> None:
        wait = Wait(f"{self._folder.uri} to take an upload", self._deadline)
        with self._pushing, health.excused():
            while True:
                try:
                    return upload()
                except object_store.Refused as error:
                    raise self._failure(error) from None
                except OSError as error:
                    failure = self._failure(error)
                    self._complain(error)
                try:
                    wait.tick()
                except ChorusError:
                    raise failure from None
                if signals.received() is not None and wait.seconds >= _AFTER_SIGNAL_SECONDS:
                    raise failure
                time.sleep(_RETRY_SECONDS)

    def _repeat(self, duty: Callable[[], None], lock: threading.Lock, seconds: float) -> None:
        def loop() -> None:
            failing_since = None
            while self._error is None:
                time.sleep(seconds)
                try:
                    with lock:
                        duty()
                    failing_since = None
                except object_store.Refused as error:
                    self._error = self._failure(error)
                except OSError as error:
                    self._complain(error)
                    failing_since = failing_since or time.monotonic()
                    if time.monotonic() - failing_since > self._deadline:
                        self._error = self._failure(error)
                except ChorusError as error:
                    self._error = error

        threading.Thread(target=loop, name="upload", daemon=True).start()

    def _failure(self, error: OSError) -> ChorusError:
        return ChorusError(
            f"Could not write to {self._folder.uri}: {error}. The run is kept in "
            f"{self._folder.root}: mend that, and run the same command here again."
        )

    def _complain(self, error: OSError) -> None:
        if self._notice.due():
            _log.warning("Could not write to %s, and will try again: %s", self._folder.uri, error)


@contextlib.contextmanager
def fetched(folder: RunFolder) -> Iterator[RunFolder]:
    """A local copy of a run that is only read, and may be live."""
    with folder.read_only() as copy:
        if copy.uri is not None:
            with object_store.explained(copy.uri), health.excused():
                Mirror(copy, ObjectStore(copy.uri)).pull()
        yield copy
