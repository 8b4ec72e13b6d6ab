"""Decides how many episodes one evaluation plays, and which of them give the score.

The best of many scores is partly luck. So the first episodes only pick: weights that would become
the best, or that reach the goal, are scored on further ones.
"""

import math
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from actor.episodes import Episodes
from common.config import Config
from common.wire.messages import Evaluation, Standing

# A trial tells a mean at the goal from one that is this many deviations below it.
_SHORTFALL = 0.5
# The chance that such a mean passes trial k is about this over k squared, or 2% over a whole run.
_FIRST_RISK = 0.012
_HOPELESS_ERRORS, _FEWEST_TO_GIVE_UP = 2.0, 4


class Judge:
    def __init__(self, config: Config) -> None:
        self._rule, self._goal = config.eval, config.stop.eval_return
        self._trial = 0

    def evaluate(
        self,
        play: Callable[[], Episodes],
        score: Callable[[Episodes], Evaluation],
        standing: Callable[[], Standing],
    ) -> Evaluation:
        """Each call of `play` gives `eval.episodes` new episodes of the same weights."""
        first, now = score(play()), standing()
        is_best = now.is_beaten_by(first, self._rule)
        if not (self._reaches_goal(first) and now.admits(first, self._rule)):
            if not is_best:
                return first
            second = score(play())
            if not self._reaches_goal(second):
                return msgspec.structs.replace(second, picked_by=first)
        assert self._goal is not None
        self._trial = max(self._trial + 1, standing().next_trial)
        played = play()
        while (met := _verdict(played.returns, self._goal, self._trial)) is None:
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
