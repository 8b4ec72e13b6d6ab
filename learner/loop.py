"""The training loop: sample, train, push, publish, checkpoint."""

import logging
import math
import time
from collections.abc import Sequence

from common import flows
from common.flows.flow import Reader
from common.process import health
from common.process.clocks import Every, Wait
from common.storage.run_folder import RunFolder
from learner import checkpoints
from learner.estimation.held_out import HeldOutEstimator
from learner.metrics.tracker import Tracker
from learner.metrics.watchdog import Watchdog
from learner.publishing.publisher import Publisher
from learner.training.trainer import Trainer
from learner.uploading.uploader import Uploader
from learner.wire.link import LearnerLink

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05


class Loop:
    def __init__(
        self,
        folder: RunFolder,
        link: LearnerLink,
        publisher: Publisher,
        tracker: Tracker,
        trainer: Trainer,
        uploader: Uploader,
    ) -> None:
        self._folder, self._link, self._publisher = folder, link, publisher
        self._tracker, self.trainer, self._uploader = tracker, trainer, uploader
        self._experiment = link.experiment
        self._config, self._flow = self._experiment.config, flows.of(self._experiment)
        self._reader: Reader | None = None
        self._pushed: tuple | None = None
        self._estimator = HeldOutEstimator(self._experiment, trainer.policies)

    def train(self) -> str | None:
        """Trains until a stop condition, and names it. None means that the settings changed."""
        config, link, tracker = self._config, self._link, self._tracker
        progress, lap = tracker.progress, tracker.stopwatch.lap
        push = Every(config.learner.push_interval_seconds)
        publish = Every(config.publish.interval_seconds)
        checkpoint = Every(config.checkpoint.interval_seconds)
        row = Every(config.metrics.interval_seconds)
        flow = self._flow
        wait = Wait(f"experience from {flow.source}", link.deadline_seconds, flow.source_advice)
        steps_seen = progress.env_steps
        watchdog = Watchdog(config, link.deadline_seconds)
        self._catch_up()
        tracker.start_rates()
        try:
            while link.experiment is self._experiment:
                self._catch_up()
                if reason := progress.stop_reason(config.stop):
                    return reason
                tracker.add_estimate(self._estimator.poll(progress.train_steps))
                if row.due() or tracker.new_score:
                    tracker.write_row()
                items = self._next_items()
                lap("wait" if tracker.starved or link.connection is None else "sample")
                if items is not None:
                    self._train_on(items)
                if items is not None or progress.env_steps != steps_seen:
                    steps_seen = progress.env_steps
                    wait.reset()
                link.tick(wait)
                watchdog.check(tracker.actors, progress)
                if push.due():
                    self.push()
                if publish.due():
                    self.publish()
                lap("publish")
                if checkpoint.due():
                    self._try_checkpoint()
                    checkpoint.restart()
                    lap("checkpoint")
            return None
        finally:
            if self._reader is not None:
                self._reader.close()

    def evaluate_last_weights(self, *, evaluator_expected: bool) -> str:
        """Waits for a score of the final weights. If an evaluator gives none, it returns why."""
        link, progress, actors = self._link, self._tracker.progress, self._tracker.actors

        def scored() -> bool:
            return progress.last is not None and progress.last.train_steps == progress.train_steps

        def failed() -> bool:
            return any(r.unscored_train_step == progress.train_steps for r in actors.present())

        def done() -> bool:
            self._catch_up()
            left = not (evaluator_expected or "evaluate" in actors.roles())
            return scored() or failed() or left or progress.is_out_of_time(self._config)

        def estimated() -> bool:
            self._catch_up()
            self._tracker.add_estimate(self._estimator.poll(progress.train_steps, final=True))
            return self._estimator.idle

        link.wait_until(estimated)
        if not self._config.eval.episodes:
            return ""
        if self._flow.evaluator_grace_seconds and progress.last is None and not evaluator_expected:
            self._await_evaluator()
        self.push()
        link.announce(progress, "finishing")
        before = {report.sender: report.scored_steps for report in actors.present()}
        furthest, end = -1, math.inf

        def overdue() -> bool:
            """A slow simulator's evaluation may take long, so only a standstill counts.

            An evaluator that replaces a hung one has to get further than that did.
            """
            nonlocal furthest, end
            steps = (each.scored_steps - before.get(each.sender, 0) for each in actors.present())
            if (count := max(steps, default=0)) > furthest:
                furthest, end = count, time.monotonic() + link.deadline_seconds
            return link.connection is not None and time.monotonic() > end

        link.wait_until(lambda: done() or overdue(), Wait("the last evaluation", math.inf))
        if scored() or not (evaluator_expected or actors.had_evaluator):
            return ""
        if failed():
            return "the environment kept failing in their evaluation"
        if progress.is_out_of_time(self._config):
            return "their evaluation would have gone far past stop.seconds"
        if done():
            return "their evaluator left"
        seconds = f"--deadline_seconds={link.deadline_seconds:g}"
        return f"their evaluation did not end, and got no further within {seconds}"

    def _await_evaluator(self) -> None:
        end = time.monotonic() + min(
            self._link.deadline_seconds, self._flow.evaluator_grace_seconds
        )

        def joined() -> bool:
            self._catch_up()
            return "evaluate" in self._tracker.actors.roles()

        self._link.wait_until(lambda: joined() or time.monotonic() >= end)
        if not joined():
            _log.warning("No actor came to evaluate. `chorus eval` scores the last policy.")

    def push(self) -> None:
        """Offers the weights to the link, if they have changed."""
        link, progress = self._link, self._tracker.progress
        gauges = self.trainer.follow_schedules(
            progress.env_steps, progress.budget_used(self._config.stop)
        )
        self._tracker.add_gauges(gauges)
        version = (progress.train_steps, gauges)
        if version != self._pushed:
            self._pushed, link.outbox.weights = version, self.trainer.weights()
            link.wake()
        link.announce(progress)

    def publish(self) -> None:
        self.push()
        weights, env_steps = self._link.outbox.weights, self._tracker.progress.env_steps
        assert weights is not None
        self._publisher.publish(weights, env_steps, self._config.publish.keep)

    def checkpoint(self) -> None:
        tracker = self._tracker
        saved = checkpoints.Checkpoint(tracker.progress, self.trainer.state(), tracker.best_weights)
        with health.excused():
            checkpoints.save(self._folder, saved, self._config.checkpoint.keep)

    def _try_checkpoint(self) -> None:
        self._tracker.write_row()  # So that a resume finds the metrics ending where it begins.
        try:
            self.checkpoint()
        except OSError as error:
            _log.warning("Could not checkpoint, so the last good one stands: %s", error)

    def _catch_up(self) -> None:
        self._link.check()
        self._uploader.check()
        self._tracker.catch_up(self.trainer.policies.variables)
        self._publisher.poll()

    def _next_items(self) -> Sequence | None:
        connection = self._link.connection if self._link.holding else None
        if self._reader is not None and self._reader.connection is not connection:
            self._reader.close()
            self._reader = None
        if connection is None:
            time.sleep(_POLL_SECONDS)
            return None
        if self._reader is None:
            self._reader = self._flow.reader(connection, self.trainer, self._tracker.progress)
        items = self._reader.get(_POLL_SECONDS)
        self._tracker.add_gauges(self._reader.gauges)
        return items

    def _train_on(self, items: Sequence) -> None:
        config, progress = self._config, self._tracker.progress
        left = (config.stop.train_steps or 2**62) - progress.train_steps
        updates = min(config.learner.updates_per_call, left)
        figures, errors = self.trainer.train_with_errors(items, updates)
        self._tracker.add_updates(updates, figures)
        self._tracker.stopwatch.lap("train")
        assert self._reader is not None
        self._reader.trained(errors, self._share_weights)

    def _share_weights(self) -> None:
        self.push()
        self._link.flush()
