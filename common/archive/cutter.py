"""Cuts whole episodes out of the steps of many environments."""

import itertools
import logging
import uuid
from collections.abc import Iterator, Sequence

import numpy as np

from common.archive import episode
from common.archive.episode import Episode, Layout
from common.specs.step_types import FIRST, MID

_log = logging.getLogger(__name__)

LONGEST_BYTES = 1 << 30  # A record must stay below 2 GiB, and an endless task must be kept too.

# `[envs, time, ...]`: the action, the train step of its policy, and the step that came of it, which
# is its reward, its discount, its type and each leaf of its observation.
Block = Sequence[np.ndarray]
_TYPE = 4
ABSENT = -1  # In place of a step's type, where only other environments have a step.


def as_episode(layout: Layout, episode_id: str, columns: Sequence[np.ndarray]) -> Episode:
    """From one environment's `[time, ...]` columns of a block, which begin with its reset."""
    action, train_step, reward, discount = (column[1:] for column in columns[:_TYPE])
    return layout.build(episode_id, columns[_TYPE + 1 :], action, reward, discount, train_step)


class Cutter:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._writer, self._numbers = layout, uuid.uuid4().hex, itertools.count()
        self._begun: dict[int, list[Block]] = {}  # Each environment's episode so far.
        self._begun_bytes: dict[int, int] = {}

    def add(self, block: Block) -> Iterator[Episode]:
        """The episodes that end in this block. One that failed on the way is left out."""
        for env, types in enumerate(block[_TYPE]):
            present = types != ABSENT if ABSENT in types else slice(None)
            columns, types, start = [column[env][present] for column in block], types[present], 0
            for at in np.flatnonzero(types != MID).tolist():
                if types[at] == FIRST:
                    self._begun[env], self._begun_bytes[env], start = [], 0, at
                elif env in self._begun:
                    yield self._finish(env, [column[start : at + 1] for column in columns])
            if env in self._begun:
                rest = [column[start:].copy() for column in columns]
                self._begun_bytes[env] += sum(column.nbytes for column in rest)
                if self._begun_bytes[env] < LONGEST_BYTES or not self._begun[env]:
                    self._begun[env].append(rest)
                else:
                    _log.warning("An episode is over 1 GiB, and is archived as several.")
                    yield self._finish(env, rest)
                    self._begun[env], self._begun_bytes[env] = [[c[-1:] for c in rest]], 0

    def _finish(self, env: int, last: Block) -> Episode:
        if earlier := self._begun.pop(env):
            last = [np.concatenate(parts) for parts in zip(*earlier, last, strict=True)]
        return as_episode(self._layout, episode.identify(self._writer, next(self._numbers)), last)
