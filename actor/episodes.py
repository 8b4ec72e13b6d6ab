"""Plays whole episodes with a policy, and scores them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from common.base.errors import ChorusError
from common.environments.batch import Environments
from common.specs.step_types import FIRST, LAST

_FAILURES = 20  # An episode that fails starts again. This many for each episode end the attempt.


class NoScore(ChorusError):
    """The episodes could not be played to their ends."""


@dataclasses.dataclass
class Episodes:
    returns: list[float] = dataclasses.field(default_factory=list)
    lengths: list[int] = dataclasses.field(default_factory=list)
    info: list[np.ndarray] = dataclasses.field(default_factory=list)
    cut: int = 0  # Those that had not ended at the limit.
    failed: int = 0  # Those that the environment broke off, and that were played again.

    def info_means(self, keys: Sequence[str]) -> dict[str, float]:
        """Over the episodes that reported each."""
        columns = (column[np.abs(column) < 1e100] for column in np.transpose(self.info))
        return {k: float(c.mean()) for k, c in zip(keys, columns, strict=True) if len(c)}


def play(
    envs: Environments,
    act: Callable[[Any, np.ndarray], np.ndarray],
    episodes: int,
    max_steps: int,
    go_on: Callable[[], bool] = lambda: True,
    seeds: Callable[[int], Sequence[int]] | None = None,
) -> Episodes | None:
    """None once `go_on` is false. `seeds` gives a round's, from its first episode's number.

    `act` takes observations and their step types. Each environment plays one episode a round.
    Taking the first to finish would favour short episodes. A part of an episode is never scored.
    """
    played = Episodes()
    while len(played.returns) < episodes:
        step = envs.reset(seeds(len(played.returns)) if seeds else None)
        totals, lengths = np.zeros(len(step.reward)), np.zeros(len(step.reward), np.int64)
        counted = np.arange(len(totals)) < episodes - len(played.returns)
        active, ended, info = counted.copy(), ~counted, step.info.copy()
        while active.any():
            if not go_on():
                return None
            lengths += active & step.moves
            step = envs.step(act(step.observation, step.step_type), active)
            totals[active] += step.reward[active]
            info[active] = step.info[active]
            failed = active & (step.step_type == FIRST)  # It starts again, and is not scored.
            totals[failed] = lengths[failed] = 0
            ended |= active & (step.step_type == LAST)
            active &= ~ended & (lengths + step.moves <= max_steps)  # A last turn is no move.
            played.failed += int(failed.sum())
            if played.failed > _FAILURES * (episodes + 1):
                raise NoScore(
                    f"The environment broke off {played.failed} episodes, so the policy has no "
                    "score. Mend the environment, or lower eval.max_episode_steps."
                )
        played.returns += totals[counted].tolist()
        played.lengths += lengths[counted].tolist()
        played.info += list(info[counted])
        played.cut += int((~ended).sum())
    return played
