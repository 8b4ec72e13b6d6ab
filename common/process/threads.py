"""A background thread whose failure reaches the loop that depends on it."""

import threading
from collections.abc import Callable


class Background:
    """It is a daemon, since it may be blocked inside Reverb when the process ends."""

    def __init__(self, name: str, work: Callable[[], object]) -> None:
        self._error: Exception | None = None
        threading.Thread(target=self._run, args=(work,), name=name, daemon=True).start()

    def check(self) -> None:
        """Raises whatever has ended the work."""
        if self._error is not None:
            raise self._error

    def _run(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self._error = error
