"""Decides how many episodes one evaluation plays, and which of them give the score.

The best of many scores is partly luck. So the first episodes only pick: weights that would become
the best, or that reach the goal, are scored on further ones. With a limit on cost, the highest
return belongs to weights that break it, so those episodes go on until luck cannot hide that.
"""

import math
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from actor.episodes import Episodes
from common.config import Config
from common.config.sections import Env
from common.wire.messages import Evaluation, Standing

# A trial tells a mean at the goal from one that is this many deviations below it.
_SHORTFALL = 0.5
# The chance that such a mean passes trial k is about this over k squared, or 2% over a whole run.
_FIRST_RISK = 0.012
_HOPELESS_ERRORS, _FEWEST_TO_GIVE_UP = 2.0, 4
# A limit is kept once the true mean cost, this many standard errors up, is within that share of it.
_COST_ERRORS, _COST_SLACK, _FEWEST_COSTS = 3.0, 0.02, 10
# After this many episodes, or steps of a quick or a slow simulator, the measured mean decides.
_MOST_EPISODES, _MOST_STEPS, _MOST_SLOW_STEPS = 2000, 20_000, 2000


class Judge:
    def __init__(self, config: Config) -> None:
        self._rule, self._goal = config.eval, config.stop.eval_return
        self._trial, self._costs = 0, _CostTrial(config.env)

    def evaluate(
        self,
        play: Callable[[], Episodes],
        score: Callable[[Episodes], Evaluation],
        standing: Callable[[], Standing],
    ) -> Evaluation:
        """Each call of `play` gives `eval.episodes` new episodes of the same weights."""
        first, now = score(self._costs.noted(play())), standing()
        is_best = now.is_beaten_by(first, self._rule)
        if not (self._reaches_goal(first) and now.admits(first, self._rule)):
            if not is_best:
                return first
            played = play()
            while self._costs.is_open(played):
                played.extend(play())
            second = score(played)
            if not self._reaches_goal(second):
                return msgspec.structs.replace(second, picked_by=first)
        assert self._goal is not None
        self._trial = max(self._trial + 1, standing().next_trial)
        played = play()
        while True:
            met = _verdict(played.returns, self._goal, self._trial)
            if met is not None and not self._costs.is_open(played):
                break
            # The best is played on, since giving up after bad luck would understate its score.
            if not is_best and _is_hopeless(played, self._goal):
                break
            played.extend(play())
        last = score(played)
        return msgspec.structs.replace(
            last, picked_by=first, met_goal=bool(met) and not last.over_limit
        )

    def _reaches_goal(self, evaluation: Evaluation) -> bool:
        return self._goal is not None and evaluation.mean_return >= self._goal


class _CostTrial:
    """Says when episodes are enough to tell whether their policy keeps `env.cost_limit`."""

    def __init__(self, env: Env) -> None:
        self._env = env
        self._least = math.inf  # Of the run's episodes that cost anything.

    def noted(self, played: Episodes) -> Episodes:
        costs = self._of(played)
        self._least = costs[costs > 0].min(initial=self._least)
        return played

    def is_open(self, played: Episodes) -> bool:
        limit, costs = self._env.cost_limit, self._of(played)
        steps_left = (_MOST_SLOW_STEPS if self._env.slow else _MOST_STEPS) - sum(played.lengths)
        if limit is None or not 0 < len(costs) < _MOST_EPISODES or steps_left <= 0:
            return False
        if len(costs) < _FEWEST_COSTS:
            return True
        mean = costs.mean()
        if not costs.any() and math.isfinite(self._least):  # A rare cost might have come next.
            costs = np.append(costs, self._least)
        error = costs.std(ddof=1) / math.sqrt(len(costs))
        return bool(limit + _COST_SLACK * abs(limit) - _COST_ERRORS * error < mean < limit + error)

    def _of(self, played: Episodes) -> np.ndarray:
        env = self._env
        values = played.info_values(env.info_keys) if env.cost_key else {}
        return values.get(env.cost_sum, np.zeros(0))


def _verdict(returns: Sequence[float], goal: float, trial: int) -> bool | None:
    """Whether they meet the goal in a run's `trial`, counted from 1. None asks for more."""
    values = np.array(returns)
    met = bool(values.mean() >= goal)
    # Rounding can lift a mean above every return.
    share = float(np.mean(values >= min(goal, values.max()))) if met else 0.5
    return met if len(values) * _evidence(share) >= math.log(trial**2 / _FIRST_RISK) else None


def _is_hopeless(played: Episodes, goal: float) -> bool:
    count, shortfall = len(played.returns), goal - float(np.mean(played.returns))
    error = (played.deviation or 0.0) / math.sqrt(count)
    return count >= _FEWEST_TO_GIVE_UP and shortfall > _HOPELESS_ERRORS * error


def _evidence(share: float) -> float:
    """What each episode counts for, if their mean and this share of them are at the goal or above.

    It is the exponent of Chernoff's bound for returns of 0 and 1, whose true rate lies `_SHORTFALL`
    deviations below the share. A t-test would not do: it trusts a few equal returns, and one rare
    prize. For normal returns this asks for a tenth more episodes than their own bound would.
    """
    square = _SHORTFALL**2
    spread = _SHORTFALL * math.sqrt(square + 4 * share * (1 - share))
    rate = (2 * share + square - spread) / (2 * (1 + square))
    pairs = (share, rate), (1 - share, 1 - rate)
    return sum(seen * math.log(seen / expected) for seen, expected in pairs if seen)
