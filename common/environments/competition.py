"""Judges from random games whether the agents play against each other."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from common.environments import repeatability
from common.portable import games
from common.portable.wrappers import NOTES
from common.spaces import Spaces

UNDECIDED = (
    "Random games did not show whether its agents compete: they were too slow, failed, or ended "
    "too much alike. That decides how a policy is scored. Set env.competitive=true if one agent's "
    "win is another's loss, and otherwise env.competitive=false."
)

_SECONDS = 3.0
_BATCHES = (40, 100, 200, 400, 800, 1600, 3200)  # It judges after so many games.
_FEWEST_GAMES = 10  # For a variance to say something.
_UNRELATED_GAMES = 200  # It takes more games to rule out a weak link than to find a strong one.
_CANCELLING = 0.5  # The variance of the sum of the returns, as a share of the sum of theirs.
_ERRORS = 3.5  # Standard errors that are taken for more than chance.
_MISSING_GAMES = 6  # Chance seldom leaves out an outcome that is due so many times.
_ROUNDING = 1e-6


@dataclasses.dataclass
class Game:
    returns: list[np.ndarray]  # Those of all agents, after each turn that changed them.
    moves: np.ndarray  # By agent.
    wages: set[tuple[int, float]]  # Each agent, with each reward between two of its moves.
    over: bool = False


def assess(env: Any, described: Spaces) -> tuple[bool | None, float | None]:
    """Whether the agents compete, if that shows, and an agent's moves in a random game.

    The moves are those of the first few games, so that a busy machine finds as many.
    """
    played: list[Game] = []
    with contextlib.suppress(Exception):
        for game in itertools.islice(_random_games(env, described), _BATCHES[-1]):
            played.append(game)
            if len(played) in _BATCHES and is_competitive(played, final=False) is not None:
                break
    first = [game.moves.mean() for game in played[:_FEWEST_GAMES] if game.over]
    moves = max(float(np.mean(first)), 1.0) if len(first) == _FEWEST_GAMES else None
    return described.agent_count > 1 and is_competitive(played), moves


def is_competitive(played: list[Game], *, final: bool = True) -> bool | None:
    """None if these games do not show it. No more can be played once they are `final`."""
    if not played:
        return None
    if len(played[0].moves) < 2:
        return False
    returns = np.array([game.returns[-1] for game in played])
    if returns.any() and _alike(returns.sum(1), 0, returns):
        return True
    whole = [game for game in played if game.over]
    lowest, highest = _wages(played)
    fixed = _alike(lowest, highest, highest)
    earning = lowest.min() >= 0 and highest.any()  # As they go, and not only at the end.
    outcomes = np.array([game.returns[-1] for game in whole])
    # What every move earns is taken out, or long games would make all agents gain together.
    payoffs = np.array([game.returns[-1] - fixed * highest * game.moves for game in whole])
    steady = not whole or any(_alike(each, each[0], outcomes) for each in (outcomes, payoffs))
    if steady and earning and (fixed or len(whole) >= _FEWEST_GAMES):
        return False
    if len(whole) < _FEWEST_GAMES:
        return _by_rounds(np.concatenate([np.diff(game.returns, axis=0) for game in played]))
    return None if steady else _by_outcomes(outcomes, payoffs, final=final)


def _wages(played: list[Game]) -> tuple[np.ndarray, np.ndarray]:
    """For each agent, the least and the most that it has earned between two moves."""
    by_agent: list[list[float]] = [[] for _ in played[0].moves]
    for agent, reward in set().union(*(game.wages for game in played)):
        by_agent[agent].append(reward)
    usual = next(filter(None, by_agent), [0.0])  # For an agent that never moved twice.
    lowest, highest = np.transpose([(min(each or usual), max(each or usual)) for each in by_agent])
    return lowest, highest


def _by_outcomes(returns: np.ndarray, payoffs: np.ndarray, *, final: bool) -> bool | None:
    """Both are `[games, agents]`, and vary between games."""
    if _alike(returns, returns[:, :1], returns):
        return False
    for outcomes in (returns, payoffs):
        if _alike(outcomes.sum(1), outcomes[0].sum(), returns):
            return True
        if (missing := _missing_shared_wins(outcomes)) is not None:
            return True if missing >= _MISSING_GAMES else None
    share, share_errors, correlation = _links(payoffs)
    pair_errors = correlation * np.sqrt(len(returns))
    cancelling = share < _CANCELLING, correlation < -_CANCELLING
    beyond_chance = share_errors < -_ERRORS, pair_errors < -_ERRORS
    if any(cancelling) or any(beyond_chance):
        return True if np.logical_and(cancelling, beyond_chance).any() else None
    enough = len(returns) >= (_BATCHES[0] if final else _UNRELATED_GAMES)
    return False if enough or (share_errors > _ERRORS and correlation > 0) else None


def _by_rounds(rewards: np.ndarray) -> bool | None:
    """For games so long that few have ended. Only rewards that are plainly shared tell anything."""
    if not len(rewards) or _alike(rewards, rewards[0], rewards):
        return None
    if _alike(rewards, rewards[:, :1], rewards):
        return False
    _, share_errors, correlation = _links(rewards)
    return False if share_errors > _ERRORS and correlation > _CANCELLING else None


def _missing_shared_wins(outcomes: np.ndarray) -> float | None:
    """None unless each game is either a draw, or shares out one fixed prize between rivals.

    Rare rewards that have nothing to do with each other look the same. So it returns how many
    games would break that pattern if the agents' outcomes were unrelated.
    """
    slack = _ROUNDING * np.abs(outcomes).max() * outcomes.shape[1]
    decided = outcomes[np.ptp(outcomes, axis=1) > slack]
    if not len(decided):
        return None

    def breaking(rows: np.ndarray) -> np.ndarray:
        other_prize = np.abs(rows.sum(1) - decided[0].sum()) > slack
        return np.where(
            np.ptp(rows, axis=1) > slack, other_prize, rows[:, 0] > decided.max() - slack
        )

    if breaking(outcomes).any():
        return None
    shuffled = np.random.default_rng(0).permuted(np.tile(outcomes, (20, 1)), axis=0)
    return float(breaking(shuffled).mean() * len(outcomes))


def _links(outcomes: np.ndarray) -> tuple[float, float, float]:
    """How the agents' outcomes move together.

    Returns the variance of their sum as a share of the sum of theirs, its distance from 1 in
    standard errors, and the lowest correlation of a pair.
    """
    varying = outcomes[:, np.ptp(outcomes, axis=0) > _ROUNDING * np.abs(outcomes).max()]
    if varying.shape[1] < 2:
        return 1.0, 0.0, 0.0
    weights = varying.var(0) / varying.var(0).sum()
    share = varying.sum(1).var() / varying.var(0).sum()
    error = np.sqrt(2 * (1 - weights @ weights) / len(varying))
    return share, (share - 1) / max(error, _ROUNDING), np.corrcoef(varying.T).min()


def _alike(values: Any, others: Any, scale: Any) -> bool:
    return bool(np.abs(np.subtract(values, others)).max() <= _ROUNDING * np.abs(scale).max())


def _random_games(env: Any, described: Spaces) -> Iterator[Game]:
    """Until time is up. Only a game that was cut short by that is not `over`."""
    random, end = np.random.default_rng(0), time.monotonic() + _SECONDS
    for seed in itertools.count():
        observation, info = env.reset(seed=seed)
        game = Game([np.zeros(described.agent_count)], np.zeros(described.agent_count), set())
        while not game.over and (time.monotonic() < end or game.moves.sum() < len(game.moves)):
            agent, reward, fate = info[NOTES][games.TURN]
            if fate == games.GOES_ON:
                game.wages |= {(agent, reward)} if game.moves[agent] else set()
                game.moves[agent] += 1
            action = repeatability.random_action(described, observation, info, random)
            observation, _, *ends, info = env.step(action)
            game.over, returns = any(ends), np.array(list(info[games.RETURNS].values()))
            if (returns != game.returns[-1]).any():
                game.returns.append(returns)
        yield game
        if time.monotonic() >= end:
            return
