"""Turns what the learner hears and does into counters, metrics and the run's state."""

import collections
import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from common import flows
from common.base.errors import GaveUp, MalformedMessage
from common.config import conditions
from common.process.clocks import Stopwatch
from common.wire import messages
from common.wire.weights import Weights
from learner.costs import Multiplier
from learner.metrics import budget
from learner.metrics.actor_reports import ActorReports, Gains, time_shares
from learner.metrics.diagnosis import Diagnosis
from learner.metrics.log import MetricsLog
from learner.progress import Progress
from learner.publishing.publisher import Publisher
from learner.wire.link import LearnerLink

_log = logging.getLogger(__name__)


class ActorsFailed(GaveUp):
    """The environment always fails, and no actor is left for which it works."""


class Tracker:
    def __init__(
        self,
        link: LearnerLink,
        publisher: Publisher,
        log: MetricsLog,
        progress: Progress,
        best_weights: Weights | None,
    ) -> None:
        self._link, self._publisher, self.log = link, publisher, log
        self.progress, self.best_weights = progress, best_weights
        self.actors, self.stopwatch = ActorReports(), Stopwatch()
        self._diagnosis = Diagnosis(link.experiment.config, log.first_rows)
        self.multiplier: Multiplier | None = None
        self.replay_size, self.starved = 0, True
        self.new_score, self._best_written = False, False
        self._clock = time.monotonic()
        self._gauges: dict[str, float] = {}
        self._estimate: Mapping[str, float] = {}
        self._losses: dict[str, list[float]] = collections.defaultdict(list)
        self._written = (progress.env_steps, progress.train_steps)
        self.start_rates()

    def start_rates(self) -> None:
        """Measures the next row's rates and shares of time from now."""
        progress = self.progress
        self._since = (progress.env_steps, progress.train_steps, progress.wall_seconds)
        self.stopwatch.restart()

    def catch_up(self, variables: Sequence[Any]) -> None:
        """Takes in the link's news. Weights that come with a score must fit `variables`."""
        self._tick()
        progress = self.progress
        experiment = self._link.experiment
        pack = experiment.config.replay.sequences_per_item
        limit = experiment.config.stop.env_steps
        for news in self._link.news():
            # While actors take their shares, only an exact count may end the run.
            at_most = limit - 1 if limit and self._link.shares else None
            progress.count_steps(news, flows.of(experiment).steps_per_item, at_most)
            self.replay_size, self.starved = news.table_items * pack, news.starved
            self._add_costs([self.actors.add(each, progress.train_steps) for each in news.reports])
            collectors = self.actors.collectors()
            shares = budget.share_out(progress, collectors, self._link.shares, experiment.config)
            self._link.announce_shares(len(collectors), shares)
            for evaluation, columns in news.evaluations:
                self._add_evaluation(evaluation, columns, variables)
            for report in news.reports:
                if report.failure and "collect" not in self.actors.roles():
                    raise ActorsFailed(f"Actor {report.task}: {messages.printable(report.failure)}")

    def _add_costs(self, gains: Sequence[Gains]) -> None:
        if self.multiplier is None:
            return
        config, train_steps = self._link.experiment.config, self.progress.train_steps
        total, count = np.zeros(2) + sum(each.info.get(config.env.cost_sum, 0) for each in gains)
        if count > 0:
            self.multiplier.add_episodes(float(total / count), float(count), train_steps)
        if (steps := sum(each.steps for each in gains)) > 0:
            self.multiplier.add_steps(sum(each.cost for each in gains) / steps, steps, train_steps)
        self._gauges["cost_multiplier"] = self.multiplier.price

    def _tick(self) -> None:
        before, self._clock = self._clock, time.monotonic()
        self.progress.wall_seconds += self._clock - before

    def _add_evaluation(
        self, evaluation: messages.Evaluation, columns: Sequence[np.ndarray], like: Sequence[Any]
    ) -> None:
        try:
            weights = Weights.from_columns(columns, like)
        except MalformedMessage as error:
            _log.warning("Skipped an evaluation: %s", error)
            return
        if evaluation.conditions != conditions.digest(self._link.experiment):
            return  # It was under way when the server came back with other settings.
        _log.info("Update %d scored %s.", evaluation.train_steps, _in_words(evaluation))
        self.new_score = True
        cost = evaluation.info.get(self._link.experiment.config.env.cost_sum)
        if self.multiplier is not None and cost is not None:
            self.multiplier.add_evaluation(cost, evaluation.episodes)
        if self.progress.add_evaluation(evaluation, self._link.experiment.config):
            self.best_weights = weights
            self._publisher.publish_best(weights, evaluation)

    def add_updates(self, count: int, losses: Mapping[str, float]) -> None:
        self.progress.train_steps += count
        for name, value in losses.items():
            self._losses[name].append(value)

    def add_gauges(self, gauges: Mapping[str, float]) -> None:
        self._gauges |= gauges

    def add_estimate(self, metrics: Mapping[str, float]) -> None:
        """They go into the next row alone."""
        self._estimate = metrics or self._estimate

    def write_row(self, *, final: bool = False) -> None:
        """Writes the metrics since the last row, unless the run has not moved."""
        self._tick()
        progress = self.progress
        env_steps, train_steps, seconds = self._since
        moved = (progress.env_steps, progress.train_steps) != self._written
        if not moved and not (final and (self.new_score or self._estimate)):
            self._link.status = messages.Status(self.actors.statuses(), {})
            return
        elapsed = max(progress.wall_seconds - seconds, 1e-6)
        metrics = {
            "env_steps_per_second": (progress.env_steps - env_steps) / elapsed,
            "train_steps_per_second": (progress.train_steps - train_steps) / elapsed,
            "episodes": progress.episodes,
            "replay_size": self.replay_size,
            **{name: sum(values) / len(values) for name, values in self._losses.items()},
            **self._gauges,
            **self._estimate,
            **self.actors.take_metrics(),
            **time_shares("learner", self.stopwatch.seconds),
        }
        if skip := self._link.experiment.spaces.frames_per_step:
            metrics["env_frames"] = progress.env_steps * skip
            metrics["env_frames_per_second"] = metrics["env_steps_per_second"] * skip
        if self.new_score and progress.last:
            metrics["eval_return"] = progress.last.mean_return
            metrics["eval_return_std"] = progress.last.std_return
            metrics["eval_train_steps"] = progress.last.train_steps
            if progress.last.cut_episodes:
                metrics["eval_cut_episodes"] = progress.last.cut_episodes
            metrics |= {f"eval_info/{key}": mean for key, mean in progress.last.info.items()}
        if progress.best and (self.new_score or not self._best_written):
            metrics["best_eval_return"], self._best_written = progress.best.mean_return, True
        row = self.log.write(metrics)
        if (config := self._link.experiment.config) is not self._diagnosis.config:
            # The server came back with other settings.
            self._diagnosis = Diagnosis(config, self.log.first_rows)
        self._diagnosis.add(row)
        self._link.status = messages.Status(self.actors.statuses(), row)
        self._written = (progress.env_steps, progress.train_steps)
        self.start_rates()
        self._losses.clear()
        self.new_score, self._estimate = False, {}


def _in_words(evaluation: messages.Evaluation) -> str:
    text = f"{evaluation.first.mean_return:.1f}"
    if evaluation.picked_by is not None:
        text += f", and then {evaluation.mean_return:.1f} on {evaluation.episodes} new episodes"
    return text
