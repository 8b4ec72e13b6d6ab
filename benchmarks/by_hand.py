"""A run whose roles are separate commands, which the fault benchmarks can strike and restart."""

import contextlib
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks import harness
from replay_server import port as ports


class Run:
    def __init__(self, folder: Path, settings: Sequence[str], actors: int) -> None:
        self.folder, self.learner_dir = folder, folder / "learner"
        port = ports.pick_free()
        self.address = f"127.0.0.1:{port}"
        join = f"--replay_buffer_server_address={self.address}"
        self.commands: dict[str, list] = {
            "server": [
                "chorus-replay-server",
                "--preset=cartpole_dqn",
                f"--root_dir={folder / 'server'}",
                f"--port={port}",
                "--interface=lo",
                *(word for each in settings for word in ("--set", each)),
            ],
            "learner": ["chorus-learner", join, f"--root_dir={self.learner_dir}", "--threads=1"],
            **{f"actor-{task}": ["chorus-actor", join, f"--task={task}"] for task in range(actors)},
        }
        self.processes: dict[str, subprocess.Popen] = {}

    def start(self, role: str) -> None:
        program, *flags = self.commands[role]
        # A session each, like separate machines: the kernel sends SIGHUP to a whole process group
        # that is orphaned while one of its members is frozen.
        with open(self.folder / f"{role}.log", "ab") as log:
            self.processes[role] = subprocess.Popen(
                [harness.BIN / program, *flags], stdout=log, stderr=log, start_new_session=True
            )

    def stop(self, role: str, number: int = signal.SIGKILL) -> int:
        self.processes[role].send_signal(number)
        return self.processes[role].wait()

    def train_steps(self) -> int:
        return next((row["train_steps"] for row in harness.rows(self.learner_dir)[-1:]), 0)

    def seconds_to_go_on(self) -> float:
        """Until the run has done 2000 updates, which takes fresh experience, from now on."""
        began = time.monotonic()
        lowest = [self.train_steps()]  # A resume first takes it back.

        def moved() -> bool:
            lowest[0] = min(lowest[0], steps := self.train_steps())
            return steps >= lowest[0] + 2000

        self.until(moved)
        return round(time.monotonic() - began, 1)

    def until(self, done: Callable[[], object], seconds: float = 300) -> None:
        end = time.monotonic() + seconds
        while not done():
            if time.monotonic() > end:
                logs = [f"{p.name}:\n{p.read_text()[-1500:]}" for p in self.folder.glob("*.log")]
                raise TimeoutError("\n".join(logs))
            time.sleep(0.1)


@contextlib.contextmanager
def started(settings: Sequence[str], actors: int = 1) -> Iterator[Run]:
    with harness.scratch() as folder:
        run = Run(folder, settings, actors)
        try:
            for role in run.commands:
                run.start(role)
            yield run
        finally:
            for role in run.processes:
                run.stop(role)
