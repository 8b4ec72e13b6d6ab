"""The run's counters. The learner's checkpoint owns them."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import msgspec
import numpy as np

from common.config import Config
from common.config.sections import Eval, Stop
from common.specs.evidence import Evidence
from common.storage import records
from common.wire.messages import Evaluation, Report, Standing
from learner import costs

_LAST_SCORE_SECONDS = 6.0
# How the names of the metrics that `on_metrics` gets begin.
_FOR_ENVIRONMENTS = (
    *("env_steps", "train_steps", "wall_seconds", "episode", "reward_per_step", "info/"),
    *("eval_", "best_eval_return"),
)


@dataclasses.dataclass(frozen=True)
class News:
    """What one exchange with the server told the learner."""

    server: str  # Which start of the server.
    new_items: int  # Inserted since that start.
    table_items: int
    starved: bool  # The rate limiter is holding samples back.
    reports: Sequence[Report]
    evaluations: Sequence[tuple[Evaluation, Sequence[np.ndarray]]]


class Progress(msgspec.Struct, kw_only=True):
    format: int = records.FORMAT
    env_steps: int = 0
    train_steps: int = 0
    episodes: int = 0
    wall_seconds: float = 0.0
    best: Evaluation | None = None
    last: Evaluation | None = None
    highest: float | None = None  # Of all returns, where eval.tolerance lets `best` be lower.
    goal_trials: int = 0
    top_priority: float = 1.0  # The highest that any sequence has had.
    goals: Evidence = Evidence()  # From all actors, on relabelling in hindsight.
    multiplier: costs.State = msgspec.field(default_factory=costs.State)
    latest_metrics: dict[str, int | float] = {}  # Those that environments get.
    metrics_bytes: int = 0  # The length of metrics.jsonl at the checkpoint.
    # How env_steps is worked out for the present start of the server.
    server: str = ""
    steps_before_server: int = 0
    rows: dict[str, int] = {}
    resets: dict[str, int] = {}
    reported_episodes: dict[str, int] = {}
    inserted_steps: int = 0  # As last worked out. It is too high by any unreported resets.
    miscounted: int = 0  # Resets that env_steps took for steps, and that later steps will absorb.

    @property
    def corrected_env_steps(self) -> int:
        """Exact once every inserted row has been reported. Unlike `env_steps`, it may go back."""
        return self.env_steps - self.miscounted

    def step_offset(self, server: str) -> int:
        """The run's steps, less the rows that were inserted since this start of the server."""
        if server != self.server:
            return self.corrected_env_steps
        return self.steps_before_server - sum(self.resets.values())

    def count_steps(
        self, news: News, steps_per_item: int | Fraction, at_most: int | None = None
    ) -> None:
        """Each row that an item moves on by is a step, unless it lies between two episodes.

        Counting inserts, not reports, takes in stock collectors and actors that were killed.
        """
        if news.server != self.server:
            self.server, self.steps_before_server = news.server, self.corrected_env_steps
            self.rows, self.resets, self.reported_episodes = {}, {}, {}
        for report in news.reports:
            self.goals = self.goals.merged(report.goals)
            if (new := report.episodes - self.reported_episodes.get(report.sender, 0)) > 0:
                self.episodes += new
                self.reported_episodes[report.sender] = report.episodes
            if report.rows or report.resets:
                self.rows[report.sender], self.resets[report.sender] = report.rows, report.resets
        inserted = int(news.new_items * steps_per_item)
        steps = self.inserted_steps = self.step_offset(news.server) + inserted
        steps = steps if at_most is None else min(steps, at_most)
        self.env_steps = max(self.env_steps, steps)
        self.miscounted = self.env_steps - steps if inserted == sum(self.rows.values()) else 0

    def add_unsent_steps(self, count: int) -> None:
        """At the end of the budget: those that began no sequence, as in an unfinished rollout."""
        self.steps_before_server += count
        self.inserted_steps += count
        self.env_steps, self.miscounted = max(self.env_steps, self.inserted_steps), 0

    def add_evaluation(self, evaluation: Evaluation, config: Config) -> bool:
        """Returns whether it is now the best, which takes a score from episodes of its own."""
        self.last = evaluation.on_curve
        self.goal_trials += evaluation.met_goal is not None
        return evaluation.picked_by is not None and self.offer(evaluation, config)

    def offer(self, new: Evaluation, config: Config) -> bool:
        """Returns whether it is now the best. Short of the goal, only the first episodes count."""
        rule, goal, before = config.eval, config.stop.eval_return, self.standing(config.eval)
        if self.best is not None and self.best.meets(goal):
            return new == self.best
        if new.over_limit:
            return False
        solves = new.meets(goal) and before.admits(new.first, rule)
        if not (solves or before.is_beaten_by(new.first, rule)):
            return False
        returns = (before.highest, before.mean_return, new.first.mean_return)
        self.best, self.highest = new, None
        if rule.tolerance and rule.best_by is None:
            self.highest = max(each for each in returns if each is not None)
        return True

    def standing(self, rule: Eval, evaluators: int = 1) -> Standing:
        """Each of the `evaluators` may begin a trial before it hears of the others'."""
        trial = self.goal_trials + max(1, evaluators)
        if self.best is None:
            return Standing(next_trial=trial)
        best = self.best.first
        key = best.key(rule.best_by)
        return Standing(best.mean_return, key, self.highest, best.train_steps, trial, best.cut_at)

    def note_metrics(self, row: Mapping[str, float]) -> None:
        wanted = {name: value for name, value in row.items() if name.startswith(_FOR_ENVIRONMENTS)}
        self.latest_metrics = self.latest_metrics | wanted

    def forget_scores(self) -> None:
        self.best = self.last = self.highest = None
        self.latest_metrics = {k: v for k, v in self.latest_metrics.items() if "eval_" not in k}

    def budget_used(self, stop: Stop) -> float:
        return stop.share_used(
            env_steps=self.env_steps,
            train_steps=self.train_steps,
            episodes=self.episodes,
            seconds=self.wall_seconds,
        )

    def is_out_of_time(self, config: Config) -> bool:
        """For a last evaluation whose episodes never end, if fairly late weights have a score."""
        if config.eval.max_episode_steps or not (self.last and self.last.cut_episodes):
            return False
        if 2 * self.last.train_steps < self.train_steps:
            return False
        return self.wall_seconds > (config.stop.seconds or math.inf) + _LAST_SCORE_SECONDS

    def stop_reason(self, stop: Stop) -> str | None:
        return stop.met(
            env_steps=self.env_steps,
            train_steps=self.train_steps,
            eval_return=self.best.mean_return if self.best and self.best.met_goal else None,
            seconds=self.wall_seconds,
            episodes=self.episodes,
        )
