"""A game in which the policy takes one seat, and a fixed opponent every other."""

from typing import Any

import numpy as np

from common.environments import repeatability, wrappers
from common.portable import games, layers
from common.portable.wrappers import NOTES, Wrapper
from common.spaces import Spaces


class Opposed(Wrapper):
    """The seat follows each game's seed, or moves on from a `first` one. The rewards are its own.

    The opponent is the environment's `opponent(agent, observation)`, or else plays at random.
    """

    def __init__(self, env: Any, first: int | None, spaces: Spaces, most_turns: int) -> None:
        """A game is cut off once the others have had `most_turns` in a row."""
        super().__init__(env)
        assert spaces.agents is not None
        self._spaces, self._names = spaces, spaces.agents.names
        scripted = wrappers.facts(env).has_opponent
        self._script = layers.method(env, "opponent_action") if scripted else None
        self._by_seed, self._seat, self._most_turns = first is None, (first or 0) - 1, most_turns
        self._random = np.random.default_rng(0)

    def reset(self, *, seed: int | None = None) -> Any:
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])
        turn = seed if self._by_seed and seed is not None else self._seat + 1
        self._seat = turn % len(self._names)
        observation, info = self.env.reset(seed=seed)
        self._paid = 0.0
        self._last = self._others_play((observation, 0.0, False, False, info))
        return self._last[0], self._for_seat(self._last[4])

    def step(self, action: Any) -> Any:
        if not any(self._last[2:4]):  # The others may have ended it before the seat's first turn.
            self._last = self._others_play(self.env.step(action))
        observation, _, terminated, truncated, info = self._last
        before, self._paid = self._paid, info[games.RETURNS][self._names[self._seat]]
        return observation, self._paid - before, terminated, truncated, self._for_seat(info)

    def _others_play(self, result: Any) -> Any:
        for _ in range(self._most_turns):
            if any(result[2:4]):
                return result
            observation, info = result[0], result[4]
            who, _, fate = info[NOTES][games.TURN]
            if fate != games.GOES_ON:
                action = None
            elif who == self._seat:
                return result
            elif self._script is not None:
                action = self._script()
            else:
                action = repeatability.random_action(self._spaces, observation, info, self._random)
            result = self.env.step(action)
        return *result[:3], True, result[4]

    def _for_seat(self, info: dict) -> dict:
        name = self._names[self._seat]
        fate = games.TERMINATED if any(self._last[2:4]) else games.GOES_ON  # Whether it has a move.
        notes = {games.TURN: (self._seat, 0.0, fate)}
        return info | {NOTES: notes, games.RETURNS: {name: info[games.RETURNS][name]}}
