"""PettingZoo's board games with the opponents that score them. Training never meets these."""

import functools
from typing import Any

import numpy as np
import pettingzoo
from pettingzoo.utils import BaseWrapper

import chorus

_LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
_DIRECTIONS = [(0, 1), (1, 0), (1, 1), (1, -1)]


class _Scripted(BaseWrapper):
    """Its opponent picks at random among the `best` moves."""

    game = ""

    def __init__(self) -> None:
        super().__init__(pettingzoo.make("aec", self.game))
        self._random = np.random.default_rng()

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self._random = self._random if seed is None else np.random.default_rng(seed)
        super().reset(seed, options)

    def opponent(self, agent: str, observation: dict) -> int:
        own, other = np.moveaxis(observation["observation"], 2, 0)
        legal = np.flatnonzero(observation["action_mask"]).tolist()
        return int(self._random.choice(self.best(own, other, legal)))

    def best(self, own: np.ndarray, other: np.ndarray, legal: list[int]) -> list[int]:
        raise NotImplementedError


class PerfectTicTacToe(_Scripted):
    game = "classic/tictactoe-v3"

    def best(self, own: np.ndarray, other: np.ndarray, legal: list[int]) -> list[int]:
        ours, theirs = (frozenset(np.flatnonzero(each).tolist()) for each in (own, other))
        value = _value(ours, theirs)
        return [move for move in legal if -_value(theirs, ours | {move}) == value]


@functools.cache
def _value(own: frozenset[int], other: frozenset[int]) -> int:
    """For the side that is to move."""
    if any(other.issuperset(line) for line in _LINES):
        return -1
    return max((-_value(other, own | {move}) for move in set(range(9)) - own - other), default=0)


class WatchfulConnectFour(_Scripted):
    """It takes any winning move, and otherwise blocks any losing one."""

    game = "classic/connect_four-v3"

    def best(self, own: np.ndarray, other: np.ndarray, legal: list[int]) -> list[int]:
        rows = len(own) - 1 - (own + other).sum(0)
        wins, blocks = ([c for c in legal if _connects(side, rows[c], c)] for side in (own, other))
        return wins or blocks or legal


def _connects(side: np.ndarray, row: int, column: int) -> bool:
    board = np.pad(side, 3)
    board[row + 3, column + 3] = 1
    lines = (
        "".join(str(board[row + 3 + k * down, column + 3 + k * right]) for k in range(-3, 4))
        for down, right in _DIRECTIONS
    )
    return any("1111" in line for line in lines)


for game in (PerfectTicTacToe, WatchfulConnectFour):
    chorus.register_environment(f"{game.__name__}-v0", game)
