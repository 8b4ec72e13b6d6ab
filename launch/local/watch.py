"""Tells from a child's beats whether it is stuck, and whether it has got any work done."""

import contextlib
import socket
import time

import psutil

from common.process import health

_POLL_SECONDS = 0.25
_USEFUL_STEPS = 1000


def stuck_after(deadline_seconds: float) -> float:
    """Early enough for a replacement to start before the other roles give up."""
    return max(deadline_seconds / 2, deadline_seconds - 60)


class Watch:
    """Make it before the fork. The child reports to `channel`, and the parent calls `begin`."""

    def __init__(self) -> None:
        self._beats, self.channel = socket.socketpair(type=socket.SOCK_DGRAM)
        self._beats.setblocking(False)

    def begin(self, pid: int) -> None:
        self.channel.close()
        self._listener, self._process = health.Listener(pid), psutil.Process(pid)
        self._polled = self._ran = self._awake_since = time.monotonic()

    def silence(self) -> float:
        """Time in which the launcher was frozen too does not count."""
        self._listen()
        if (gap := (now := time.monotonic()) - self._polled) < _POLL_SECONDS:
            return 0.0
        self._polled, self._awake_since = (
            now,
            now if gap > 10 * _POLL_SECONDS else self._awake_since,
        )
        if self._process.status() != psutil.STATUS_STOPPED:
            self._ran = now
        return min(max(self._listener.silence(), now - self._ran), now - self._awake_since)

    def has_collected(self) -> bool:
        self._listen()
        counts = self._listener.vitals.metrics
        return (
            bool(counts.get("actor_episodes_total"))
            or counts.get("actor_steps_total", 0) >= _USEFUL_STEPS
        )

    def close(self) -> None:
        self._beats.close()

    def _listen(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while True:
                self._listener.hear(self._beats.recv(1 << 18))
