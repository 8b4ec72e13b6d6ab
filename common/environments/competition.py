"""Judges from random games whether the agents play against each other."""

import collections
import contextlib
import time
from typing import Any

import numpy as np

from common.bare import games
from common.environments import repeatability
from common.spaces import Spaces

_GAMES, _SECONDS = 40, 3.0
_ENOUGH_GAMES = 10  # For a variance to say something.
_CANCELLING = 0.5  # The variance of the sum of the returns, as a share of the sum of theirs.


def is_competitive(returns: np.ndarray) -> bool | None:
    """Whether one agent's gain is another's loss. None if there was no reward to go by."""
    if returns.shape[1] < 2 or not returns.any():
        return None if returns.shape[1] > 1 else False
    if np.abs(returns.sum(1)).max() <= 1e-5 * np.abs(returns).max():
        return True
    cancels = returns.sum(1).var() < _CANCELLING * returns.var(0).sum()
    return bool(len(returns) >= _ENOUGH_GAMES and cancels)


def random_games(env: Any, described: Spaces) -> tuple[np.ndarray, float | None]:
    """`[games, agents]` returns, of which the last may be unfinished, and an agent's moves in one.

    The moves are those of the first few games, so that a busy machine finds as many.
    """
    agents, turns = described.agent_count, [0] * _GAMES
    rows: list[list[float]] = []
    random, end = np.random.default_rng(0), time.monotonic() + _SECONDS
    with contextlib.suppress(Exception):  # The actors report an environment that fails.
        for seed in range(_GAMES):
            (observation, info), over = env.reset(seed=seed), [False]
            latest: collections.deque[list[float]] = collections.deque(maxlen=agents)
            while not any(over) and (len(latest) < agents or time.monotonic() < end):
                action = repeatability.random_action(described, observation, info, random)
                observation, _, *over, info = env.step(action)
                latest.append(list(info[games.RETURNS].values()))
                turns[seed] += 1
            if not any(over):
                # Each agent is paid at its own turn, so returns may cancel only once in a round.
                rows += [min(latest, key=lambda row: abs(sum(row)))] * (not np.any(rows))
                break
            rows.append(latest[-1])
    # Each agent gets a last turn, to see the end.
    moves = max(sum(turns[:_ENOUGH_GAMES]) / _ENOUGH_GAMES / agents - 1, 1.0)
    return np.reshape(rows, (-1, agents)), moves if turns[_ENOUGH_GAMES] else None
