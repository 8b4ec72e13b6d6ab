"""Calls to one start of the server, none of which can block for ever.

Reverb's own calls do, when the server is dead or frozen, and they hold back signals meanwhile.
"""

import concurrent.futures
import contextlib
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import reverb
from reverb.cc import schema_pb2

from common.base.errors import MalformedMessage, UsageError
from common.wire import messages, tables, tunnel

T = TypeVar("T")
Info = Mapping[str, schema_pb2.TableInfo]

_ANSWER_SECONDS = 3
_TRANSFER_SECONDS = 60.0


class ServerLost(Exception):
    """The server is dead, frozen, cut off or restarted. A new connection may work."""


def inserts(info: Info, table: str) -> int:
    return info[table].rate_limiter_info.insert_stats.completed


def _balance(table: schema_pb2.TableInfo) -> float:
    limiter = table.rate_limiter_info
    return (
        limiter.insert_stats.completed * limiter.samples_per_insert - limiter.sample_stats.completed
    )


def can_sample(table: schema_pb2.TableInfo) -> bool:
    """Whether the table's rate limiter would let a sample through."""
    limiter = table.rate_limiter_info
    return (
        table.current_size >= limiter.min_size_to_sample and _balance(table) - 1 >= limiter.min_diff
    )


def can_insert(table: schema_pb2.TableInfo) -> bool:
    limiter = table.rate_limiter_info
    room = _balance(table) + limiter.samples_per_insert <= limiter.max_diff
    return room or table.current_size < limiter.min_size_to_sample


@contextlib.contextmanager
def lost_on_error() -> Iterator[None]:
    """Reverb reports a broken stream as any of several errors."""
    try:
        yield
    except (RuntimeError, IndexError, reverb.errors.ReverbError) as error:
        raise ServerLost(str(error)) from None


class Connection:
    """Belongs to one thread, except for `client`, which others may stream through."""

    def __init__(self, address: str, instance: str = "") -> None:
        """With an `instance`, only that start of the server will do."""
        try:
            target = tunnel.target(address, _ANSWER_SECONDS)
        except (OSError, UnicodeError) as error:
            raise ServerLost(str(error)) from None
        self.address = address
        self.client = reverb.Client(target)
        self.instance = instance
        self.round_trip_seconds = float(_ANSWER_SECONDS)  # The quickest so far.
        self._writers: dict[str, Any] = {}
        self._jobs: queue.SimpleQueue = queue.SimpleQueue()
        self.info()
        threading.Thread(target=_serve, args=[self._jobs], name="reads", daemon=True).start()

    def info(self) -> Info:
        """Every table's sizes and counters."""
        began = time.monotonic()
        with lost_on_error():
            # Client.server_info also decodes every signature, which takes ten times as long.
            raw = self.client._client.ServerInfo(_ANSWER_SECONDS)
        self.round_trip_seconds = min(self.round_trip_seconds, time.monotonic() - began)
        info = {table.name: table for table in map(schema_pb2.TableInfo.FromString, raw)}
        instance = self._read_greeting(info)
        if self.instance not in ("", instance):
            raise ServerLost("it has restarted")
        self.instance = instance
        return info

    def _read_greeting(self, info: Info) -> str:
        table = info.get(tables.DESCRIPTION)
        name = table.signature.tensor_spec_value.name if table else ""
        match = re.fullmatch(tables.GREETING.format(protocol=r"(\d{1,9})", instance="(.+)"), name)
        if match and int(match[1]) != messages.PROTOCOL:
            raise UsageError(
                f"The server at {self.address} speaks protocol version {match[1]}, and this "
                f"process version {messages.PROTOCOL}. Install the same Chorus on both."
            )
        if not match or not info.keys() >= set(tables.ALL):
            raise UsageError(
                f"{self.address} is a Reverb server, but not a Chorus one. "
                "Give the address of chorus-replay-server."
            )
        return match[2]

    def insert(self, table: str, columns: Sequence[Any], priority: float = 1.0) -> None:
        """Writes one item, and returns once the server has it."""
        if table not in self._writers:
            self._writers[table] = self.client.trajectory_writer(1, validate_items=False)
        writer = self._writers[table]

        def flushed() -> bool:
            try:
                writer.flush(timeout_ms=1000)
            except reverb.errors.DeadlineExceededError:
                return False
            return True

        with lost_on_error():
            writer.append(list(columns))
            writer.create_item(table, priority, [column[-1] for column in writer.history])
            self._until(flushed, _TRANSFER_SECONDS)

    def send(self, table: str, message: Any, *extra: np.ndarray) -> None:
        self.insert(table, [messages.encode(message), *extra])

    def send_state(self, state: messages.RunState) -> None:
        """The slot keeps the highest priority, and of equals the newest. So a heartbeat that a
        partition held up can undo neither a takeover nor the run's end.
        """
        self.insert(tables.STATE, [messages.encode(state)], 1 + state.claim + state.ended / 2)

    def sample(self, table: str, count: int = 1) -> list[list[np.ndarray]]:
        """The columns of `count` items, which the table must be known to hold."""
        future: concurrent.futures.Future = concurrent.futures.Future()
        self._jobs.put((lambda: self.sample_blocking(table, count), future))
        self._until(lambda: bool(concurrent.futures.wait([future], 1.0).done), _TRANSFER_SECONDS)
        try:
            with lost_on_error():
                return future.result()
        except ValueError as error:
            raise MalformedMessage(
                f"An item in the server's `{table}` table does not fit its signature: "
                + messages.printable(f"{error!s:.200}")
            ) from None

    def sample_blocking(self, table: str, count: int) -> list[list[np.ndarray]]:
        """For any thread that can be left behind, since it may never return."""
        # Client.sample would make a round trip for each item.
        sampler = self.client._client.NewSampler(table, count, count)
        skipped = len(reverb.SampleInfo._fields)
        return [sampler.GetNextTrajectory()[skipped:] for _ in range(count)]

    def read(self, table: str, kind: type[T]) -> T:
        """The message in a one-slot table."""
        return decode_item(kind, self.sample(table)[0])

    def close(self) -> None:
        self._jobs.put(None)
        discard(self._writers.values())

    def _until(self, done: Callable[[], bool], seconds: float) -> None:
        """A slow transfer may go on for as long as the server shows that it is there."""
        end = time.monotonic() + seconds
        while not done():
            self.info()
            if time.monotonic() > end:
                raise ServerLost(f"a transfer took over {seconds:.0f} s")


def decode_item(kind: type[T], columns: Sequence[np.ndarray]) -> T:
    """The message in an item's first column."""
    return messages.decode(kind, columns[0].item() if columns and columns[0].size == 1 else None)


def discard(writers: Any) -> None:
    """Closes writers without waiting for a server that may be gone."""
    for writer in writers:
        threading.Thread(target=writer.close, name="close", daemon=True).start()


def _serve(jobs: queue.SimpleQueue) -> None:
    """Runs blocking reads. If one never returns, only this thread is lost."""
    for job, future in iter(jobs.get, None):
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)
