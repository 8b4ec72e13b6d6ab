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
_GRACE_SECONDS = 2.0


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
            since = time.monotonic()
            while not child.pipe.poll(0.1):
                waited = time.monotonic() - since
                if latest and latest.complete:  # It is closing.
                    if child.poll() is not None or waited > settings.close_timeout_seconds:
                        return latest
                    continue
                wait.tick()
                if latest and latest.has_reset and waited > _LONGEST_STAGE_SECONDS:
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
