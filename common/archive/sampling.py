"""Picks episodes by their ids, so that every process that reads an archive picks the same."""

import dataclasses
import heapq
import math

import numpy as np

from common.archive.archive import Archive
from common.archive.episode import Episode, identify

_MOST_STEPS, _MOST_BYTES = 100_000, 64 << 20
_FEWEST_EPISODES = 10  # Even if they are larger than that.
_BYTES_FOR_A_RUN = 256 << 20  # So that a run on a huge archive still starts soon.


@dataclasses.dataclass(frozen=True)
class Sample:
    episodes: list[Episode]  # In an order that has nothing to do with their content.
    returns: np.ndarray  # Of all the episodes that were read.


def sample(archive: Archive, most_bytes: float = math.inf) -> Sample:
    """All of a small archive, or a fair sample of the first `most_bytes` of a large one."""
    kept: list[tuple[str, int, Episode]] = []
    returns, steps, size = [], 0, 0
    for number, each in enumerate(archive.episodes(np.random.default_rng(0))):
        returns.append(each.steps["reward"].sum(dtype=np.float64))
        heapq.heappush(kept, (identify(each.id), number, each))
        steps, size = steps + each.rows - 1, size + each.size_bytes
        while (steps > _MOST_STEPS or size > _MOST_BYTES) and len(kept) > _FEWEST_EPISODES:
            *_, dropped = heapq.heappop(kept)
            steps, size = steps - dropped.rows + 1, size - dropped.size_bytes
        if (most_bytes := most_bytes - each.size_bytes) <= 0:
            break
    return Sample([each for *_, each in sorted(kept, reverse=True)], np.array(returns))


def for_a_run(archive: Archive, share: float) -> tuple[list[Episode], int]:
    """A sample, and how many of its first episodes the run holds out of training."""
    episodes = sample(archive, _BYTES_FOR_A_RUN).episodes
    return episodes, math.floor(share * len(episodes))
