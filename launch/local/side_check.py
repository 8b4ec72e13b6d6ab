"""Runs the checks of `chorus check` beside the start of a run, so as not to delay it."""

import contextlib
import os
from multiprocessing.connection import Connection as Pipe

from common.config.experiment import Experiment
from common.process.children import Child
from launch.diagnostics import random_play

_NICENESS, _GRACE_SECONDS = 5, 2.0


class SideCheck:
    def __init__(self, experiment: Experiment) -> None:
        def play(pipe: Pipe) -> None:
            os.setpgid(0, 0)
            os.nice(_NICENESS)
            for output in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), output)
            outcome = random_play.play(experiment, random_play.SECONDS, brief=True)
            pipe.send([*outcome.problems, *outcome.notes.values()])

        self._env = experiment.config.env
        self._child = Child("chorus-check", play) if self._env.id else None

    def warnings(self, seconds: float = 0.0) -> list[str]:
        """Each once, as soon as they are there."""
        if self._child is None or not self._child.pipe.poll(seconds):
            return []
        warnings = []
        with contextlib.suppress(EOFError):  # The actors report an environment that crashes.
            warnings = [f"{self._env.id}: {each}" for each in self._child.pipe.recv()]
        self.close()
        return warnings

    def close(self) -> None:
        if self._child is not None:
            self._child.stop(_GRACE_SECONDS)
            self._child.kill_group()
        self._child = None
