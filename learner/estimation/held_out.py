"""Estimates the return on held-out episodes while a run trains."""

import logging
import math
import time

from common.archive import sampling
from common.archive.archive import Archive
from common.base.errors import ChorusError
from common.config.experiment import Experiment
from common.models.policies import Policies
from common.process.threads import Background
from learner.estimation import acting, fitted_q
from learner.estimation.logs import Logs

_log = logging.getLogger(__name__)

_INTERVAL_TRAIN_STEPS = 2500  # Unless the run has its own.
_REST = 4.0  # After an estimate, it waits this many times as long as that took.
_ARCHIVE_SECONDS = 30.0


class HeldOutEstimator:
    """It works in a thread. Only the policy's actions are computed in the caller's."""

    def __init__(self, experiment: Experiment, policies: Policies) -> None:
        self._experiment, joining = experiment, experiment.joining
        self._policies = policies.behind(joining) if joining else policies
        self._interval = experiment.config.eval.interval_train_steps or _INTERVAL_TRAIN_STEPS
        self._logs: Logs | None = None
        self._held_out, self._train_steps, self._rests_until = 0, 0, 0.0
        self._metrics: dict[str, float] = {}
        self._busy = bool(experiment.config.dataset.uri and experiment.config.dataset.held_out)
        self._thread = Background("estimator", self._read) if self._busy else None

    def poll(self, train_steps: int, *, final: bool = False) -> dict[str, float]:
        """The metrics of an estimate that has just ended, if any. It starts one that is due."""
        if self._thread is not None:
            self._thread.check()
        if self._busy:
            return {}
        metrics, self._metrics = self._metrics, {}
        moved = train_steps - self._train_steps
        due = moved >= self._interval and time.monotonic() >= self._rests_until
        if (logs := self._logs) is not None and (due or (final and moved)):
            self._busy, self._train_steps = True, train_steps
            began, action = (
                time.monotonic(),
                acting.greedy_actions(self._policies, logs.observation),
            )

            def work() -> None:
                self._report(fitted_q.estimate(logs, action, starts=self._held_out))
                self._rests_until = time.monotonic() + _REST * (time.monotonic() - began)
                self._busy = False

            self._thread = Background("estimator", work)
        return metrics

    @property
    def idle(self) -> bool:
        return not (self._busy or self._metrics)

    def _read(self) -> None:
        spaces, dataset = self._experiment.spaces, self._experiment.config.dataset
        why = fitted_q.obstacle(spaces, remembers=acting.remembers(self._policies))
        try:
            if not why:
                archive = Archive(str(dataset.uri), _ARCHIVE_SECONDS)
                episodes, self._held_out = sampling.for_a_run(archive, dataset.held_out)
                if self._held_out:
                    self._logs = Logs(episodes, archive.spec.spaces, spaces)
                else:
                    why = f"{len(episodes)} episodes are too few to hold any out"
        except ChorusError as error:
            why = f"the learner cannot read the dataset. {str(error).rstrip('.')}"
        if why:
            _log.warning("The run will not estimate its return, since %s.", why)
        self._busy = False

    def _report(self, estimate: fitted_q.Estimate) -> None:
        if estimate.reason:
            _log.info("Update %d has no estimate, since %s.", self._train_steps, estimate.reason)
        low, high = estimate.interval or (math.nan, math.nan)
        figures = {
            "estimated_return": estimate.estimated_return,
            "estimate_low": low,
            "estimate_high": high,
            "estimate_coverage": estimate.coverage,
            "estimate_train_steps": self._train_steps,
            "logged_return": estimate.logged_return,
        }
        self._metrics = {name: value for name, value in figures.items() if value is not None}
