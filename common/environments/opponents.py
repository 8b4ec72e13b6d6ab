"""A game in which the policy takes one seat, and a fixed opponent every other."""

from typing import Any

import numpy as np

from common.bare import games, layers
from common.bare.wrappers import NOTES, Wrapper
from common.environments import repeatability, wrappers
from common.spaces import Spaces


class Opposed(Wrapper):
    """The seat moves on with each game, or follows its seed. The rewards are that seat's.

    The opponent is the environment's `opponent(agent, observation)`, or else plays at random.
    """

    def __init__(self, env: Any, spaces: Spaces) -> None:
        super().__init__(env)
        assert spaces.agents is not None
        self._spaces, self._names = spaces, spaces.agents.names
        scripted = wrappers.facts(env).has_opponent
        self._script = layers.method(env, "opponent_action") if scripted else None
        self._seat, self._random = 0, np.random.default_rng(0)

    def reset(self, *, seed: int | None = None) -> Any:
        if seed is not None:
            self._random = np.random.default_rng([seed, 1])
        self._seat = (self._seat + 1 if seed is None else seed) % len(self._names)
        observation, info = self.env.reset(seed=seed)
        self._paid = 0.0
        self._last = self._others_play((observation, 0.0, False, False, info))
        return self._last[0], self._own(self._last[4])

    def step(self, action: Any) -> Any:
        if not any(self._last[2:4]):  # The others may have ended it before the seat's first turn.
            self._last = self._others_play(self.env.step(action))
        observation, _, terminated, truncated, info = self._last
        before, self._paid = self._paid, info[games.RETURNS][self._names[self._seat]]
        return observation, self._paid - before, terminated, truncated, self._own(info)

    def _others_play(self, result: Any) -> Any:
        while not any(result[2:4]):
            observation, info = result[0], result[4]
            who, _, fate = info[NOTES][games.TURN]
            if fate != games.GOES_ON:
                action = None
            elif who == self._seat:
                break
            elif self._script is not None:
                action = self._script()
            else:
                action = repeatability.random_action(self._spaces, observation, info, self._random)
            result = self.env.step(action)
        return result

    def _own(self, info: dict) -> dict:
        name = self._names[self._seat]
        own = {key: value for key, value in info.items() if key != NOTES}
        return own | {games.RETURNS: {name: info[games.RETURNS][name]}}
