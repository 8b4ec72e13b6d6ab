"""Hands policies to a process of their own, so that tracing them never holds up training."""

import contextlib
import logging
import threading

from common.config.experiment import Experiment
from common.process.children import Child
from common.process.clocks import Wait
from common.storage.run_folder import RunFolder
from common.wire.messages import Evaluation
from common.wire.weights import Weights
from learner.publishing.process import Best, Latest, serve

_log = logging.getLogger(__name__)

_SLOW_JOB_SECONDS = 60.0


class Publisher:
    """Create it before the first TensorFlow op. Of each kind of job, only the newest waits.

    The untrained policy is never passed over, so that every run has it to compare with.
    """

    def __init__(self, folder: RunFolder, deadline_seconds: float) -> None:
        self._child = Child("chorus-publisher", lambda pipe: serve(pipe, folder))
        self._waiting: dict[type, object] = {}
        self._untrained: Latest | None = None
        self._doing: object | None = None
        deadline = max(deadline_seconds, _SLOW_JOB_SECONDS)
        self._wait = Wait("chorus-publisher", deadline, quiet_seconds=_SLOW_JOB_SECONDS)
        self.failed: dict[type, tuple[object, str]] = {}

    def start(self, experiment: Experiment, train_steps: int) -> None:
        self._send((experiment, train_steps))

    def publish(self, weights: Weights, env_steps: int, keep: int) -> None:
        self._waiting = {kind: job for kind, (job, _) in self.failed.items()} | self._waiting
        job = Latest(weights, env_steps, keep)
        if weights.train_step:
            self._waiting[Latest] = job
        else:
            self._waiting.pop(Latest, None)
            self._untrained = job

    def publish_best(self, weights: Weights, evaluation: Evaluation) -> None:
        self._waiting[Best] = Best(weights, evaluation)

    def poll(self) -> bool:
        """Hands over the next job if the last is done, and says whether all are. Never blocks."""
        if self._doing is not None and self._child.pipe.poll():
            try:
                error = self._child.pipe.recv()
            except (EOFError, OSError):
                raise self._child.failure() from None
            self.failed.pop(type(self._doing), None)
            if error:
                self.failed[type(self._doing)] = self._doing, error
                _log.warning("Could not publish a policy, so the last one stands: %s", error)
            self._doing = None
        if self._doing is None and (job := self._take_next()) is not None:
            self._send(job)
        if self._doing is not None:
            self._wait.tick()
        return self._doing is None

    def close(self) -> None:
        self._child.stop()

    def _take_next(self) -> object | None:
        if Best in self._waiting:
            return self._waiting.pop(Best)
        untrained, self._untrained = self._untrained, None
        return untrained or self._waiting.pop(Latest, None)

    def _send(self, job: object) -> None:
        def send() -> None:
            with contextlib.suppress(OSError):  # `poll` finds out that the child has died.
                self._child.pipe.send(job)

        self._doing = job
        self._wait.reset()
        # Large weights overfill the pipe, and then sending blocks on the child.
        threading.Thread(target=send, name="publish", daemon=True).start()
