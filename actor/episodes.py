"""Plays whole episodes with a policy, and scores them."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from common.base import limits
from common.base.errors import ChorusError
from common.config import Config
from common.environments.batch import Environments
from common.specs.step_types import FIRST, LAST

_log = logging.getLogger(__name__)

# For episodes of no declared length: where they are cut off if they never end, and how far they
# are followed to find that out. A year of quarter hours is 35,040 steps, and of 5 minutes 105,120.
_UNDECLARED, _UNDECLARED_AND_SLOW = (limits.ENDLESS_EPISODE_STEPS, 120_000), (5000, 40_000)
_ROOM = 4  # Times the length of a long episode that did end.
_UNREMARKABLE_STEPS = 5000
_FAILURES = 20  # An episode that fails starts again. This many for each episode end the attempt.


class NoScore(ChorusError):
    """The episodes could not be played to their ends."""


@dataclasses.dataclass
class Limit:
    """Where an episode that goes on is cut off. Playing may change it."""

    steps: int
    reach: int  # If this is larger, whether long episodes end is still to be found out.
    # Then that is far more than an evaluation's steps, so only one episode goes on to find it out.
    follows_one: bool = False
    gives_up: Callable[[int], bool] = lambda _: False  # On one that has gone on for so many steps.

    @classmethod
    def of(cls, config: Config, declared: object = None) -> "Limit":
        if steps := config.eval.max_episode_steps:
            return cls(steps, steps)
        steps, reach = _UNDECLARED_AND_SLOW if config.env.slow else _UNDECLARED
        if isinstance(declared, int) and declared > 0:
            steps = reach = max(reach, _ROOM * declared)
        elif sized := config.eval.endless_steps:
            return cls(sized, max(reach, _ROOM * sized), follows_one=True)
        return cls(steps, reach)

    def note_ending(self, length: int) -> None:
        if self.steps < min(length, self.reach):
            self.steps = self.reach = max(self.reach, _ROOM * length)


@dataclasses.dataclass
class Episodes:
    returns: list[float] = dataclasses.field(default_factory=list)
    lengths: list[int] = dataclasses.field(default_factory=list)
    info: list[np.ndarray] = dataclasses.field(default_factory=list)
    cut: int = 0  # Those that had not ended at the limit.
    failed: int = 0  # Those that the environment broke off, and that were played again.

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation of the returns."""
        return float(np.std(self.returns, ddof=1)) if len(self.returns) > 1 else None

    def extend(self, more: "Episodes") -> None:
        for field in dataclasses.fields(self):
            setattr(self, field.name, getattr(self, field.name) + getattr(more, field.name))

    def info_values(self, keys: Sequence[str]) -> dict[str, np.ndarray]:
        """From the episodes that reported each."""
        columns = (column[np.abs(column) < 1e100] for column in np.transpose(self.info))
        return {key: column for key, column in zip(keys, columns, strict=True) if len(column)}

    def info_means(self, keys: Sequence[str]) -> dict[str, float]:
        return {key: float(values.mean()) for key, values in self.info_values(keys).items()}


def play(
    envs: Environments,
    act: Callable[[Any, np.ndarray], np.ndarray],
    episodes: int,
    max_steps: int | Limit,
    go_on: Callable[[], bool] = lambda: True,
    seeds: Callable[[int], Sequence[int]] | None = None,
) -> Episodes | None:
    """None once `go_on` is false. `seeds` gives a round's, from its first episode's number.

    `act` takes observations and their step types. Each environment plays one episode a round.
    Taking the first to finish would favour short episodes. One that fails is never scored.
    """
    played = Episodes()
    limit = max_steps if isinstance(max_steps, Limit) else Limit(max_steps, max_steps)
    while len(played.returns) < episodes:
        step = envs.reset(seeds(len(played.returns)) if seeds else None)
        totals, lengths = np.zeros(len(step.reward)), np.zeros(len(step.reward), np.int64)
        counted = np.arange(len(totals)) < episodes - len(played.returns)
        active, ended, info = counted.copy(), ~counted, step.info.copy()
        at_limit: dict[int, tuple[float, np.ndarray]] = {}
        steps, following = limit.steps, limit.steps < limit.reach
        paused = np.zeros(len(totals), bool)
        while active.any():
            if not go_on():
                return None
            lengths += active & step.moves
            ahead = step.ahead
            step = envs.step(act(ahead.observation, ahead.step_type), active)
            totals[active] += step.reward[active]
            info[active] = step.info[active]
            failed = active & (step.step_type == FIRST)  # It starts again, and is not scored.
            totals[failed] = lengths[failed] = 0
            ending = active & (step.step_type == LAST)
            ended |= ending
            if following and lengths.max() >= steps:
                limit.note_ending(int(lengths[ending].max(initial=0)))
                for index in np.flatnonzero(active & ~ending & (lengths == steps)):
                    paused[index] = limit.follows_one and bool(at_limit)
                    at_limit[index] = totals[index], info[index].copy()
                longest = int(lengths[active & ~ending].max(initial=0))
                if longest == max(steps, _UNREMARKABLE_STEPS) and limit.steps < limit.reach:
                    _say_following(longest, limit)
                undecided = limit.steps < limit.reach and longest >= steps
                active &= ~paused & ~((lengths >= steps) & (undecided and limit.gives_up(longest)))
            active &= ~ended & (lengths + step.moves <= limit.reach)  # A last turn is no move.
            played.failed += int(failed.sum())
            if played.failed > _FAILURES * (episodes + 1):
                raise NoScore(
                    f"The environment broke off {played.failed} episodes, so the policy has no "
                    "score. Mend the environment, or lower eval.max_episode_steps."
                )
        if paused.any() and limit.steps > steps:  # They do end, so all are played to their ends.
            continue
        if limit.steps < limit.reach and not ended.all():  # So they score as all later ones will.
            limit.reach = steps
            for index in np.flatnonzero(~ended):
                (totals[index], info[index]), lengths[index] = at_limit[index], steps
        played.returns += totals[counted].tolist()
        played.lengths += lengths[counted].tolist()
        played.info += list(info[counted])
        played.cut += int((~ended).sum())
    return played


def _say_following(steps: int, limit: Limit) -> None:
    _log.warning(
        "An episode has not ended after %s steps, and the environment declares no "
        "max_episode_steps. It goes on for up to %s, to see whether it ends. If it never does, "
        "setting eval.max_episode_steps saves that time.",
        f"{steps:,}",
        f"{limit.reach:,}",
    )
