"""Says what the metrics show when a run is not learning."""

import collections
import logging
import math
from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from common.config import Config

_log = logging.getLogger(__name__)

_PATIENCE = (5000, 100_000)  # Steps. Between these, it is a quarter of the budget.
_ROLLOUT_PATIENCE = 4  # Times as long: an on-policy algorithm needs more steps for the same.
_RECENT = 4  # Evaluations.
_LARGE_GAP = 0.25  # Of what exploring play has gained on its first episodes.
_SMALL_GAIN = 0.05  # Of the way to the goal, from the first evaluation.
_LARGE_GAIN = 0.5  # Of the way there from the first training episodes, which play at random.


Row = Mapping[str, float]


class _Score(NamedTuple):
    greedy: float
    error: float  # Its standard error.
    exploring: float | None  # The mean return of training episodes since the score before.


class Diagnosis:
    """Takes in the rows that one start of the learner writes, and warns once of each problem."""

    def __init__(self, config: Config, first_rows: Mapping[str, Row]) -> None:
        """`first_rows` has the first row with each metric, if earlier starts wrote one."""
        least, most = _PATIENCE
        self._patience = min(max((config.stop.env_steps or 4 * most) // 4, least), most)
        self._patience *= _ROLLOUT_PATIENCE if config.algorithm.on_policy else 1
        self.config = config
        # Training episodes with evaluated ones.
        self._comparable = not (config.eval.env_kwargs or config.env.competitive)
        self._began: int | None = None
        self._first_return: float | None = None
        self._varied = bool(config.env.competitive)  # Its agents' returns cancel.
        self._has_risen = False
        self._returns: collections.deque[float] = collections.deque(maxlen=100)
        self._first: _Score | None = None
        self._recent: collections.deque[_Score] = collections.deque(maxlen=_RECENT)
        self._said: set[str] = set()
        for row in (first_rows.get("episode_return"), first_rows.get("eval_return")):
            self._take_in(row or {})

    def add(self, row: Row) -> None:
        self._began = int(row["env_steps"]) if self._began is None else self._began
        self._take_in(row)
        steps = int(row["env_steps"]) - self._began
        if steps >= self._patience and (problem := self._problem(steps)):
            kind, text = problem
            if kind not in self._said:
                self._said.add(kind)
                _log.warning("%s docs/guides/training.md says what to try.", text)

    def _take_in(self, row: Row) -> None:
        if (exploring := row.get("episode_return")) is not None:
            self._first_return = exploring if self._first_return is None else self._first_return
            self._varied |= exploring != self._first_return
            self._returns.append(exploring)
            limit = self.config.eval.max_episode_steps or math.inf
            self._comparable &= row.get("episode_length", 0) <= limit
        if "eval_return" in row:
            error = row.get("eval_return_std", 0) / math.sqrt(self.config.eval.episodes or 1)
            score = _Score(
                row["eval_return"], error, fmean(self._returns) if self._returns else None
            )
            self._returns.clear()
            if self._first is None:
                self._first = score
            else:
                self._recent.append(score)

    def _problem(self, steps: int) -> tuple[str, str] | None:
        if self._first_return is not None and not self._varied:
            return "no reward", (
                f"No reward met yet: for {steps:,} steps, every episode has returned "
                f"{self._first_return:g}, so no action looks better than another."
            )
        if len(self._recent) < _RECENT:
            return None
        greedy = fmean(each.greedy for each in self._recent)
        error = fmean(each.error for each in self._recent) / math.sqrt(_RECENT)
        if (exploring := self._exploring_far_above(greedy, error)) is not None:
            return "gap", (
                f"Greedy play scores {greedy:.4g}, but exploring play scores {exploring:.4g}. The "
                "greedy policy may be stuck in a loop that a random action breaks."
            )
        self._has_risen |= self._is_above_the_first(greedy, error)
        self._has_risen |= self._is_far_above_random_play(greedy, error)
        if not self._has_risen:
            return "flat", (
                f"The return has stayed flat for {steps:,} steps: evaluations still score about "
                f"{greedy:.4g}."
            )
        return None

    def _exploring_far_above(self, greedy: float, error: float) -> float | None:
        above = [e for score, _, e in self._recent if e is not None and e > score]
        if len(above) < _RECENT or not self._comparable or self._first_return is None:
            return None
        gained, gap = fmean(above) - self._first_return, fmean(above) - greedy
        return fmean(above) if gained > 0 and gap > max(_LARGE_GAP * gained, 2 * error) else None

    def _is_above_the_first(self, greedy: float, error: float) -> bool:
        assert self._first is not None
        goal, first = self.config.stop.eval_return, self._first.greedy
        small = 0 if goal is None else _SMALL_GAIN * (goal - first)
        return greedy - first > max(2 * math.hypot(error, self._first.error), small)

    def _is_far_above_random_play(self, greedy: float, error: float) -> bool:
        """An easy task is learnt before the first evaluation, and none of the later ones gains."""
        goal, start = self.config.stop.eval_return, self._first_return
        if goal is not None and greedy >= goal:
            return True
        exploring = [each.exploring for each in self._recent if each.exploring is not None]
        if start is None or not exploring:
            return False
        noise = 2 * error * math.sqrt(1 + _RECENT)
        if not (self._comparable or self.config.env.competitive):
            return fmean(exploring) - start > noise
        return greedy - start > max(noise, 0 if goal is None else _LARGE_GAIN * (goal - start))
