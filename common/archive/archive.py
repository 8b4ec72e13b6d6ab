"""An archive: episodes that share their spaces, in any store."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Set
from typing import TypeVar

import msgspec
import numpy as np

from common.archive import bigtable, files, store
from common.archive.episode import Episode, Field, Layout
from common.base import uris
from common.base.errors import GaveUp, Unavailable, UsageError
from common.process import signals
from common.process.clocks import Every
from common.spaces import Spaces
from common.storage import atomic, object_store

_log = logging.getLogger(__name__)

T = TypeVar("T")

FORMAT = 1
SHARD_BYTES = 16 << 20  # Before compression. One episode may be more.
_LONGEST_PAUSE_SECONDS, _NOTICE_SECONDS, _SLOW_SOURCE_SECONDS = 2.0, 10.0, 30.0


class Damaged(UsageError):
    """A part of an archive is not as it was written."""


class Spec(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    env: str  # That of its first episodes, if it is known.
    fields: dict[str, Field]  # For other readers. They follow from the spaces.
    spaces: Spaces


def _open_store(uri: str) -> store.Store:
    if uris.BIGTABLE.fullmatch(uri):
        return bigtable.Bigtable(uri)
    return files.Files(uri)


class Archive:
    """Each call tries a store that is down again and again, says so, and fails at the deadline.

    A store that refuses this machine is not tried again.
    """

    def __init__(self, uri: str, deadline_seconds: float) -> None:
        self.uri, self._deadline_seconds = uri, deadline_seconds
        self._store = self._patiently(lambda: _open_store(uri))
        self._spec: Spec | None = None

    def spec_if_any(self) -> Spec | None:
        if self._spec is None and (raw := self._patiently(self._store.read_spec)) is not None:
            try:
                self._spec = atomic.decode_versioned(raw, Spec, self.uri, FORMAT)
            except msgspec.DecodeError as error:
                raise Damaged(f"The spec of {self.uri} is damaged ({error}). Restore it.") from None
        return self._spec

    @property
    def spec(self) -> Spec:
        if (spec := self.spec_if_any()) is None:
            raise UsageError(
                f"{self.uri} holds no archive. Make one with `chorus collect` or `chorus episodes`."
            )
        return spec

    def open_for(self, spaces: Spaces, env: str) -> None:
        """Begins the archive, or checks that it is one for these spaces."""
        new = Spec(env=env, fields=Layout(spaces).fields, spaces=spaces)
        if self.spec_if_any() is None:
            raw = msgspec.json.format(msgspec.json.encode(new)) + b"\n"
            self._patiently(lambda: self._store.write_spec(raw))
        old = self.spec
        if spaces.mask_optional and not old.spaces.mask_in_info:
            new.fields = Layout(spaces.without_mask()).fields  # It keeps the inputs that it has.
        if (old.fields, old.spaces.declared()) != (new.fields, spaces.declared()):
            raise UsageError(
                f"{self.uri} holds episodes of {old.spaces.describe()}, and these are of "
                f"{spaces.describe()}, or differ in bounds or types. Pick another archive."
            )

    def add(self, episodes: Iterable[Episode]) -> None:
        """Their ids must be new to the archive. If their source fails, what it gave is stored."""
        layout, records, size = Layout(self.spec.spaces), {}, 0
        due, source = Every(_SLOW_SOURCE_SECONDS), iter(episodes)
        while True:
            each = None
            try:
                if (each := next(source, None)) is not None:
                    records[each.id] = layout.encode(layout.fitted(each))
                    size += len(records[each.id])
            finally:
                if records and (each is None or size >= SHARD_BYTES or due.due()):
                    self._patiently(functools.partial(self._store.write, records))
                    records, size = {}, 0
            if each is None:
                return

    def remove(self, ids: Set[str]) -> int:
        """Says how many of these episodes it had."""
        layout, removed = Layout(self.spec.spaces), set()
        for part in self._patiently(self._store.parts) if ids else ():
            records = {}
            try:
                for record in self._records(part):
                    if isinstance(record, ValueError):
                        raise record
                    records[layout.decode(record).id] = record
            except ValueError as error:
                raise self._damage(part, error) from None
            if here := records.keys() & ids:
                self._patiently(functools.partial(self._store.remove, part, records, here))
                removed |= here
        return len(removed)

    def ids(self) -> set[str]:
        return {each.id for each in self.episodes()}

    def episodes(
        self,
        random: np.random.Generator | None = None,
        on_damage: Callable[[Damaged], object] | None = None,
    ) -> Iterator[Episode]:
        """A part at a time, in an order that `random` picks. Without `on_damage`, it raises.

        Each comes once, even if two commands stored it at the same time.
        """
        seen: set[int] = set()
        layout, parts = Layout(self.spec.spaces), self._patiently(self._store.parts)
        if random is not None:
            random.shuffle(parts)
        for part in parts:
            for each in self._decoded(layout, part):
                if isinstance(each, ValueError):
                    if on_damage is None:
                        raise self._damage(part, each)
                    on_damage(self._damage(part, each))
                elif (mark := hash((each.id, each.rows))) not in seen:
                    seen.add(mark)
                    yield each

    def _damage(self, part: str, cause: ValueError) -> Damaged:
        return Damaged(f"{self._store.show(part)} is damaged: {cause}. Restore or remove that.")

    def _decoded(self, layout: Layout, part: str) -> Iterator[Episode | ValueError]:
        try:
            for record in self._records(part):
                yield record if isinstance(record, ValueError) else layout.decode(record)
        except ValueError as error:
            yield error

    def _records(self, part: str) -> Iterator[bytes | ValueError]:
        """After an outage it reads the part again, and skips what it has handed over."""
        seen: set[int] = set()
        records: Iterator[bytes | ValueError] | None = None

        def advance() -> bytes | ValueError | None:
            nonlocal records
            opened, records = records or self._store.read(part), None
            record = next(opened, None)
            records = opened
            return record

        while (record := self._patiently(advance)) is not None:
            if (digest := hash(record)) not in seen:
                seen.add(digest)
                yield record

    def _patiently(self, call: Callable[[], T]) -> T:
        began, noticed, pause = time.monotonic(), None, 0.1
        while True:
            try:
                result = call()
            except object_store.Refused as error:
                # A new pod's credentials can take a minute to come.
                raise Unavailable(
                    f"Cannot use {self.uri}: {error}. Check the bucket's name, and this machine's "
                    "credentials and their rights to it."
                ) from None
            except PermissionError as error:
                raise UsageError(f"Cannot use {self.uri}: {error.strerror}.") from None
            except OSError as error:
                if threading.current_thread() is threading.main_thread():
                    signals.check()
                waited = time.monotonic() - began
                if waited >= self._deadline_seconds:
                    raise GaveUp(
                        f"Gave up on {self.uri} after {waited:.0f} s: {error}. Mend that, or raise "
                        "--deadline_seconds."
                    ) from None
                if noticed is None or waited - noticed >= _NOTICE_SECONDS:
                    noticed = waited
                    _log.warning("Waiting for %s, and trying again: %.300s.", self.uri, error)
                time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
            else:
                if noticed is not None:
                    _log.warning("%s is back.", self.uri)
                return result


def in_groups(episodes: Iterable[Episode], most_bytes: int) -> Iterator[list[Episode]]:
    group: list[Episode] = []
    size = 0
    for each in episodes:
        group.append(each)
        if (size := size + each.size_bytes) >= most_bytes:
            yield group
            group, size = [], 0
    if group:
        yield group
