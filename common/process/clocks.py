"""Waits that speak and end, periodic duties, and where the time goes."""

import collections
import logging
import time

from common.base.errors import GaveUp

_log = logging.getLogger(__name__)

DEFAULT_DEADLINE_SECONDS = 600.0
CHECK_LEARNER = "Check that chorus-learner is running"
_NOTICE_SECONDS = 10.0
# A longer gap between ticks means that this process was frozen or suspended, not kept waiting.
_LONGEST_TICK_SECONDS = 10.0


class Wait:
    """One wait. Tick it while waiting: it logs what for, and fails at the deadline."""

    def __init__(
        self, what: str, deadline_seconds: float, advice: str = "", quiet_seconds: float = 3.0
    ) -> None:
        self._quiet_seconds = quiet_seconds
        self._what, self._deadline, self._advice = what, deadline_seconds, advice
        self.reset()

    def reset(self) -> None:
        """Starts again, because things have moved."""
        self.seconds = 0.0
        self._ticked = time.monotonic()
        self._next_notice = self._quiet_seconds

    def tick(self) -> None:
        now = time.monotonic()
        self.seconds += min(now - self._ticked, _LONGEST_TICK_SECONDS)
        self._ticked = now
        if self.seconds >= self._deadline:
            advice = f"{self._advice}, or raise" if self._advice else "To wait longer, raise"
            raise GaveUp(
                f"Gave up waiting for {self._what} after {self.seconds:.0f} s. "
                f"{advice} --deadline_seconds."
            )
        if self.seconds >= self._next_notice:
            level = logging.WARNING if self.seconds >= _NOTICE_SECONDS else logging.INFO
            _log.log(level, "Waiting for %s (%.0f s so far).", self._what, self.seconds)
            self._next_notice = self.seconds + max(_NOTICE_SECONDS, self.seconds / 10)


class Every:
    """A duty that falls due once an interval."""

    def __init__(self, seconds: float, *, at_once: bool = False) -> None:
        self._seconds = seconds
        self._last = -float("inf") if at_once else time.monotonic()

    def due(self) -> bool:
        """True at most once an interval."""
        if time.monotonic() - self._last < self._seconds:
            return False
        self.restart()
        return True

    def restart(self) -> None:
        self._last = time.monotonic()


class Stopwatch:
    """Splits a loop's time between named phases."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self._last = time.perf_counter()

    def lap(self, phase: str) -> None:
        """Charges the time since the last lap to `phase`."""
        now = time.perf_counter()
        self.seconds[phase] += now - self._last
        self._last = now
