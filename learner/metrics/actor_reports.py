"""The actors heard from lately, and what their reports add up to."""

import collections
import time
from typing import NamedTuple

import numpy as np

from common.wire.messages import ActorStatus, Report

_LATELY_SECONDS = 10.0
_FORGET_SECONDS = 3600.0


class Gains(NamedTuple):
    """What one report adds."""

    info: dict[str, np.ndarray]  # The sum and the count of each of `env.info_keys`.
    cost: float
    steps: int


class ActorReports:
    def __init__(self) -> None:
        self._last: dict[str, tuple[Report, float]] = {}
        self.had_evaluator = False
        self._moved: dict[str, float] = {}
        self._sums: dict[str, float] = collections.defaultdict(float)
        self._seconds: dict[str, dict[str, float]] = {}
        self._info: dict[str, np.ndarray] = collections.defaultdict(lambda: np.zeros(2))

    def add(self, report: Report, train_steps: int) -> Gains:
        """Adds what is new in a report. Its figures are totals, perhaps from before a resume."""
        before, _ = self._last.get(report.sender, (report, 0.0))
        self._last[report.sender] = report, time.monotonic()
        self.had_evaluator |= report.role == "evaluate"
        if before is report or report.seconds != before.seconds:
            self._moved[report.sender] = time.monotonic()
        for name in (
            "episodes",
            "return_sum",
            "length_sum",
            "lost_episodes",
            "steps",
            "reward_sum",
        ):
            self._sums[name] += getattr(report, name) - getattr(before, name)
        new = {k: np.subtract(pair, before.info.get(k, (0, 0))) for k, pair in report.info.items()}
        for key, pair in new.items():
            self._info[key] += pair
        who = "actor" if report.role == "collect" else "evaluator"
        seconds = self._seconds.setdefault(who, collections.defaultdict(float))
        for phase, total in report.seconds.items():
            seconds[phase] += max(0.0, total - before.seconds.get(phase, 0.0))
        if report.weights_train_step is not None:
            self._sums["ages"] += 1
            self._sums["age_steps"] += max(0, train_steps - report.weights_train_step)
            self._sums["age_seconds"] += report.weights_age_seconds
        return Gains(new, report.cost_sum - before.cost_sum, report.steps - before.steps)

    def present(self) -> list[Report]:
        return [report for report, _ in self._lately()]

    def collectors(self) -> list[Report]:
        """Without those that hang, unless all do: their steps may just be slow."""
        present = [report for report in self.present() if report.role == "collect"]
        stalled = {report.sender for report in self.stalled(_LATELY_SECONDS)}
        return [report for report in present if report.sender not in stalled] or present

    def roles(self) -> set[str]:
        return {report.role for report in self.present()}

    def stalled(self, seconds: float) -> list[Report]:
        """Actors that still report, but whose loop has not gone round for that long."""
        now = time.monotonic()
        return [report for report in self.present() if now - self._moved[report.sender] >= seconds]

    def statuses(self) -> list[ActorStatus]:
        newest = {(r.task, r.role): age for r, age in sorted(self._lately(), key=lambda p: -p[1])}
        return [ActorStatus(*key, round(age, 1)) for key, age in sorted(newest.items())]

    def take_metrics(self) -> dict[str, float]:
        """Means over the reports since the last call."""
        sums, self._sums = self._sums, collections.defaultdict(float)
        metrics: dict[str, float] = {
            "actors": len({r.task for r in self.present() if r.role == "collect"})
        }
        if sums["steps"] > 0:
            metrics["reward_per_step"] = sums["reward_sum"] / sums["steps"]
        if sums["episodes"] > 0:
            metrics["episode_return"] = sums["return_sum"] / sums["episodes"]
            metrics["episode_length"] = sums["length_sum"] / sums["episodes"]
        metrics |= {f"info/{k}": float(total / n) for k, (total, n) in self._info.items() if n > 0}
        self._info.clear()
        if sums["lost_episodes"]:
            metrics["lost_episodes"] = int(sums["lost_episodes"])
        if sums["ages"]:
            metrics["weights_age_train_steps"] = sums["age_steps"] / sums["ages"]
            metrics["weights_age_seconds"] = sums["age_seconds"] / sums["ages"]
        for who, seconds in self._seconds.items():
            metrics |= time_shares(who, seconds)
        self._seconds = {}
        oldest = time.monotonic() - _FORGET_SECONDS
        self._last = {sender: pair for sender, pair in self._last.items() if pair[1] > oldest}
        self._moved = {sender: self._moved[sender] for sender in self._last}
        return metrics

    def _lately(self) -> list[tuple[Report, float]]:
        now = time.monotonic()
        aged = [(report, now - when) for report, when in self._last.values()]
        return [(r, age) for r, age in aged if age < _LATELY_SECONDS and not r.leaving]


def time_shares(who: str, seconds: dict[str, float]) -> dict[str, float]:
    """Each phase's share of a process's time, as metrics."""
    total = sum(seconds.values())
    return {f"time/{who}/{phase}": part / total for phase, part in seconds.items() if total}
