"""Speaks up when an actor hangs or nobody evaluates, though training itself goes on."""

import logging
import math

from common.config import Config
from common.process.clocks import Every, Wait
from learner.metrics.actor_reports import ActorReports
from learner.progress import Progress

_log = logging.getLogger(__name__)

_STALL_SECONDS = 60.0


class Watchdog:
    def __init__(self, config: Config, deadline_seconds: float) -> None:
        self._eval = config.eval
        self._check_due, self._stall_notice = Every(0.5), Every(_STALL_SECONDS)
        # Only a run that could otherwise never end fails for want of an evaluator.
        deadline = deadline_seconds if config.stop.only_eval_return else math.inf
        advice = "Start an actor with --task=0 or --role=evaluate"
        self._evaluator = Wait("an actor that evaluates", deadline, advice)

    def check(self, actors: ActorReports, progress: Progress) -> None:
        if not self._check_due.due():
            return
        last = (progress.last.env_steps, progress.last.train_steps) if progress.last else (0, 0)
        moved = progress.env_steps - last[0], progress.train_steps - last[1]
        due = self._eval.episodes and self._eval.is_due(*moved)
        if due and actors.roles() == {"collect"}:
            self._evaluator.tick()
        else:
            self._evaluator.reset()
        for report in actors.stalled(_STALL_SECONDS) if self._stall_notice.due() else ():
            if report.role == "collect" or self._eval.episodes:
                _log.warning(
                    "Actor %d (%s) has not finished a step for over a minute. If its environment "
                    "hangs, set env.step_timeout_seconds.",
                    report.task,
                    report.role,
                )
