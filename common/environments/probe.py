"""Inspects an environment before a run, from a process of its own."""

import dataclasses
import os
import secrets
import time
from typing import Any

from common.base.errors import UsageError
from common.config.sections import Env
from common.environments import inspector
from common.environments.inspection import Inspection
from common.portable import generators
from common.process import descendants, imports, interpreter
from common.process.children import Child
from common.process.clocks import Wait

_LONGEST_STAGE_SECONDS = 10.0
_LONGEST_BUSY_SECONDS, _QUICK_STEP_SECONDS = 120.0, 0.1
_GRACE_SECONDS = 2.0


class _Stage:
    """The wait for a stage. It is longer while a simulator that may be quick is computing.

    A first step may compile for a minute, and a busy machine may give the child little time.
    Neither must pass for a slow simulator, since the run stores the defaults that follow from that.
    """

    def __init__(self, pid: int, before: Inspection | None, deadline_seconds: float) -> None:
        self._pid, self._began = pid, time.monotonic()
        self._cpu_seconds, self._computed_at = 0.0, 0.0
        is_slow = before and (before.step_seconds or 0) > _QUICK_STEP_SECONDS
        self._patience = 0.0 if is_slow else min(_LONGEST_BUSY_SECONDS, deadline_seconds / 2)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def is_too_long(self) -> bool:
        if (used := descendants.cpu_seconds(self._pid)) != self._cpu_seconds:
            self._cpu_seconds, self._computed_at = used, self.seconds
        limit = min(self._computed_at + _LONGEST_STAGE_SECONDS, self._patience)
        return self.seconds > max(limit, _LONGEST_STAGE_SECONDS)


def probe(settings: Env, deadline_seconds: float, *, timed: bool = False) -> Inspection:
    """It runs in a child, so that threads or contexts that it starts never reach our forks.

    Once the spaces are known, a crash or a hang only ends it early: the actors deal with those.
    """

    def report(pipe: Any) -> None:
        digests = imports.watching()
        generators.seed(secrets.randbits(31))
        for each in inspector.stages(settings, timed=timed):
            pipe.send(dataclasses.replace(each, imports=digests()))
            if each.has_reset:  # What it prints at each step would bury the terminal.
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
                interpreter.tell("hide_output")

    child, wait = Child("chorus-probe", report), Wait(f"{settings.id} to start", deadline_seconds)
    latest: Inspection | None = None
    try:
        while True:
            stage = _Stage(child.pid, latest, deadline_seconds)
            while not child.pipe.poll(0.1):
                waited = stage.seconds
                if latest and latest.complete:  # It is closing.
                    if child.poll() is not None or waited > settings.close_timeout_seconds:
                        return latest
                    continue
                wait.tick()
                if latest and latest.has_reset and stage.is_too_long():
                    return dataclasses.replace(latest, step_seconds=latest.step_seconds or waited)
                stepping = latest and latest.step_seconds is None
                if latest and stepping and waited > (settings.step_timeout_seconds or float("inf")):
                    return latest
            latest = child.pipe.recv()
    except EOFError:
        failure = child.failure()
        if latest is None or isinstance(failure, UsageError):
            raise failure from None
        return latest
    finally:
        started = descendants.of(child.pid) if child.poll() is None else set()
        child.stop(_GRACE_SECONDS)
        descendants.kill(started)
