"""A background thread that keeps a role in touch with the server, through any outage."""

import abc
import logging
import threading
import time
from collections.abc import Callable

from common import config
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.process import health, signals
from common.process.clocks import Wait
from common.wire import messages, tables
from common.wire.connection import Connection, ServerLost

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.2
_POLL_SECONDS = 0.01
_SHORT_FLUSH_SECONDS = 0.5


class Link(abc.ABC):
    """Connects, calls `exchange` again and again, and reconnects when the server is lost.

    The role's own loop never blocks on the server: it reads what the link has fetched, leaves it
    things to send, and calls `check`. A `side` link, to the weights' own server, is started,
    checked, woken and flushed along with this one.
    """

    def __init__(self, address: str, deadline_seconds: float, side: "Link | None" = None) -> None:
        self.address, self.deadline_seconds, self.side = address, deadline_seconds, side
        self.weights_apart = False
        self._is_side = False
        if side is not None:
            side._is_side = True
        self.connection: Connection | None = None
        self._experiment: Experiment | None = None
        self._error: BaseException | None = None
        self._instance_met = ""
        self._wake, self._exchanged = threading.Event(), threading.Event()
        self._exchanges_begun = self._exchanges_done = 0

    @abc.abstractmethod
    def joined(self, connection: Connection, description: messages.Description) -> None:
        """Called for each new connection, before any exchange on it."""

    @abc.abstractmethod
    def exchange(self, connection: Connection) -> float:
        """One round of reads and writes. Returns the seconds to rest before the next."""

    def vitals(self) -> health.Vitals:
        return health.Vitals(self.connection is not None)

    @property
    def _name(self) -> str:
        return "variable server" if self._is_side else messages.REPLAY_SERVER

    @property
    def experiment(self) -> Experiment:
        """The server's experiment. It is another object only once its settings have changed."""
        assert self._experiment is not None
        return self._experiment

    def start(self, ended: Callable[[], bool] = lambda: False) -> None:
        """Starts the thread, and waits for the servers. An `ended` run needs no weights."""
        threading.Thread(target=self._run, name="link", daemon=True).start()
        self.wait_until(lambda: self.connection is not None)
        if (side := self.side) is not None:
            side._experiment = self.experiment  # So that a server of another run is refused.
            threading.Thread(target=side._run, name="side-link", daemon=True).start()
            self.wait_until(lambda: side.connection is not None or ended())
            self.weights_apart = side._instance_met != self._instance_met  # Or two names for one.

    def check(self) -> None:
        """Raises whatever has ended the link, or `Stopped` after a signal."""
        signals.check()
        health.beat(self.vitals)
        for link in self._both():
            if link._error is not None:
                raise link._error

    def wait_until(
        self,
        done: Callable[[], bool],
        wait: Wait | None = None,
        poll_seconds: float = _POLL_SECONDS,
    ) -> None:
        while not done():
            self.check()
            self.tick(wait)
            time.sleep(poll_seconds)

    def tick(self, wait: Wait | None) -> None:
        """Counts towards a wait, unless it is really the server that is missing."""
        if wait is not None:
            wait.tick() if self.connection is not None else wait.reset()

    def wake(self) -> None:
        for link in self._both():
            link._wake.set()

    def _both(self) -> "tuple[Link, ...]":
        return (self,) if self.side is None else (self, self.side)

    def flush(self, seconds: float = _SHORT_FLUSH_SECONDS, *, side: bool = True) -> bool:
        """Waits for one whole new exchange, and says if it took place. A signal cuts it short."""
        wanted = {link: link._exchanges_begun + 1 for link in (self._both() if side else [self])}
        began = time.monotonic()

        def pending() -> list[Link]:
            return [link for link, number in wanted.items() if link._exchanges_done < number]

        self.wake()
        while any(link._error is None for link in pending()):
            health.beat(self.vitals)
            if time.monotonic() - began > (_SHORT_FLUSH_SECONDS if signals.received() else seconds):
                break
            self._exchanged.wait(0.002)
            self._exchanged.clear()
        return not pending()

    def _run(self) -> None:
        try:
            while True:
                connection = self._connect()
                try:
                    self._stay(connection)
                except ServerLost as error:
                    self.connection = None
                    connection.close()
                    _log.warning("Lost the %s at %s (%s).", self._name, self.address, error)
        except BaseException as error:
            self._error = error

    def _connect(self) -> Connection:
        advice = "Check that chorus-replay-server is running there"
        wait = Wait(f"the {self._name} at {self.address}", self.deadline_seconds, advice)
        while True:
            connection = None
            try:
                connection = Connection(self.address)
                if connection.info()[tables.DESCRIPTION].current_size:
                    description = connection.read(tables.DESCRIPTION, messages.Description)
                    self._adopt(description.experiment.read(f"the server at {self.address}"))
                    self.joined(connection, description)
                    self._instance_met = connection.instance
                    _log.info("Connected to the %s at %s.", self._name, self.address)
                    return connection
            except ServerLost:
                pass
            if connection is not None:
                connection.close()
            wait.tick()
            time.sleep(_RETRY_SECONDS / 10 if wait.seconds < 2 else _RETRY_SECONDS)

    def _adopt(self, new: Experiment) -> None:
        old = self._experiment
        if old is not None:
            if changes := config.fixed_changes(old.config, new.config):
                raise self.another_run("; ".join(changes))
            old.spaces.check_same(new.spaces, "this run's")
            if old.config.to_toml() == new.config.to_toml() and old.imports == new.imports:
                return
            if not self._is_side:
                _log.info("The server has come back with new settings; taking them.")
        self._experiment = new

    def another_run(self, evidence: str) -> UsageError:
        return UsageError(
            f"The server at {self.address} belongs to another run: {evidence}. "
            "Check its address, and the --root_dir of both."
        )

    def _stay(self, connection: Connection) -> None:
        while True:
            self._wake.clear()
            self._exchanges_begun += 1
            number, began = self._exchanges_begun, time.monotonic()
            rest = self.exchange(connection)
            self.connection, self._exchanges_done = connection, number
            self._exchanged.set()
            # Large weights or a busy server stretch the interval, up to a point.
            self._wake.wait(max(rest, min(2 * (time.monotonic() - began), 0.5)))
