"""Trains a sweep's runs, each as a child that is `chorus train`."""

import contextlib
import dataclasses
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence

from common.process import logs, machine, signals
from common.process.children import Child
from launch.local import announcements
from launch.local.display import duration
from launch.sweeps.run import Run

_POLL_SECONDS = 0.05

Command = Callable[[Sequence[str]], None]  # `chorus train`, given its flags.


@dataclasses.dataclass(frozen=True)
class Ended:
    run: Run
    seconds: float
    failure: str | None


class Pool:
    """The runs in flight."""

    def __init__(self, command: Command, parallel: int) -> None:
        self._command, self._parallel = command, parallel
        self._running: dict[Child, tuple[Run, float]] = {}

    def __len__(self) -> int:
        return len(self._running)

    def has_room(self) -> bool:
        return len(self) < self._parallel

    def start(self, run: Run) -> None:
        self._running[_start(self._command, run, self._parallel)] = run, time.monotonic()

    def interrupt(self, run: Run) -> None:
        """Asks the run to save and stop. It keeps its place until it has."""
        for child, (each, _) in self._running.items():
            if each is run:
                child.send_signal(signal.SIGTERM)

    def ended(self) -> Iterator[Ended]:
        """Waits a moment, and takes out the runs that have ended by then."""
        time.sleep(_POLL_SECONDS)
        over = [child for child in self._running if child.poll() is not None]
        signals.check()  # A signal that reached the runs too is no failure of theirs.
        for child in over:
            run, began = self._running.pop(child)
            child.pipe.close()
            failed = child.status or run.folder.read_summary() is None
            yield Ended(run, time.monotonic() - began, str(child.failure()) if failed else None)

    def close(self) -> None:
        _stop([child for child in self._running if child.poll() is None])


@contextlib.contextmanager
def opened(command: Command, parallel: int) -> Iterator[Pool]:
    """However it is left, the runs in flight save and stop."""
    with signals.deferred(), contextlib.closing(Pool(command, parallel)) as pool:
        yield pool
        signals.check()


def train(command: Command, runs: Sequence[Run], parallel: int, total: int) -> dict[str, str]:
    """Returns the cause of each failure, by the run's name. One does not stop the others."""
    waiting, failures = list(runs), {}
    with opened(command, parallel) as pool:
        while waiting or pool:
            if waiting and pool.has_room():
                pool.start(waiting.pop(0))
            for each in pool.ended():
                if each.failure is not None:
                    failures[each.run.name] = each.failure
                    news = f"failed. {each.failure.splitlines()[-1]}"
                else:
                    summary = each.run.folder.read_summary()
                    assert summary is not None
                    news = f"{announcements.reached(summary)}, in {duration(each.seconds)}"
                count = f"[{total - len(waiting) - len(pool)}/{total}]"
                print(f"{count} {each.run.name}: {news}", flush=True)
    return failures


def _start(command: Command, run: Run, parallel: int) -> Child:
    flags = [*run.flags, f"--root_dir={run.folder}"]
    if parallel > 1:
        flags.append(f"--threads={max(1, machine.cores() // parallel - 1)}")

    def work(_pipe: object) -> None:
        os.setpgid(0, 0)  # Ctrl-C reaches the sweep alone, which passes it on once.
        logs.capture_output(run.folder.log("launcher"))
        experiment = run.experiment(run.folder.root / "logs" / "given.toml")
        if not run.has_ended():  # Or its old summary would pass for that of the new stop.
            run.record()
        command([*experiment, *flags])
        run.record()

    return Child("chorus-train", work, graceful=True)


def _stop(children: Sequence[Child]) -> None:
    for child in children:
        child.send_signal(signal.SIGTERM)
    if children:
        print("Waiting for the runs in flight to save. Ctrl-C again gives that up.", flush=True)
    while any(child.poll() is None for child in children) and not signals.repeated():
        time.sleep(_POLL_SECONDS)
    for child in children:
        child.stop()
