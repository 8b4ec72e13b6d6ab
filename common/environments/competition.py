"""Judges from random games whether the agents play against each other."""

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


def is_competitive(env: Any, described: Spaces, *, turn_based: bool) -> bool:
    """Whether one agent's gain is another's loss. With no reward to go by, a game in turns is."""
    returns = _random_returns(env, described)
    if returns.shape[1] < 2 or not returns.any():
        return turn_based and returns.shape[1] > 1
    if np.abs(returns.sum(1)).max() <= 1e-5 * np.abs(returns).max():
        return True
    cancels = returns.sum(1).var() < _CANCELLING * returns.var(0).sum()
    return bool(len(returns) >= _ENOUGH_GAMES and cancels)


def _random_returns(env: Any, described: Spaces) -> np.ndarray:
    """`[games, agents]`, of those that ended in time."""
    assert described.agents is not None
    rows, random, end = [], np.random.default_rng(0), time.monotonic() + _SECONDS
    with contextlib.suppress(Exception):  # The actors report an environment that fails.
        for seed in range(_GAMES):
            (observation, info), over = env.reset(seed=seed), [False]
            while not any(over) and time.monotonic() < end:
                action = repeatability.random_action(described, observation, info, random)
                observation, _, *over, info = env.step(action)
            if not any(over):
                break
            rows.append(list(info[games.RETURNS].values()))
    return np.reshape(rows, (-1, len(described.agents.names)))
