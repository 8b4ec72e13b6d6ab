"""Trains a sweep's runs, each as a child that is `chorus train`."""

import os
import signal
import time
from collections.abc import Callable, Sequence

from common.process import logs, machine, signals
from common.process.children import Child
from launch.local import announcements
from launch.local.display import duration
from launch.sweeps.run import Run

_POLL_SECONDS = 0.05

Command = Callable[[Sequence[str]], None]  # `chorus train`, given its flags.


def train(command: Command, runs: Sequence[Run], parallel: int, total: int) -> dict[str, str]:
    """Returns the cause of each failure, by the run's name. One does not stop the others."""
    waiting, failures = list(runs), {}
    running: dict[Child, tuple[Run, float]] = {}
    with signals.deferred():
        try:
            while waiting or running:
                signals.check()
                if waiting and len(running) < parallel:
                    run = waiting.pop(0)
                    running[_start(command, run, parallel)] = run, time.monotonic()
                for child in [child for child in running if child.poll() is not None]:
                    run, began = running.pop(child)
                    child.pipe.close()
                    summary = run.folder.read_summary()
                    if child.status or summary is None:
                        failures[run.name] = str(child.failure())
                        news = f"failed. {failures[run.name].splitlines()[-1]}"
                    else:
                        took = duration(time.monotonic() - began)
                        news = f"{announcements.reached(summary)}, in {took}"
                    print(
                        f"[{total - len(waiting) - len(running)}/{total}] {run.name}: {news}",
                        flush=True,
                    )
                time.sleep(_POLL_SECONDS)
        finally:
            _stop(list(running))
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
