"""The environments of the old gym, dm_env, TF-Agents and PettingZoo, as Gymnasium ones."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from common.portable import conventions, games, space_data, vectors


def adapt(env: Any) -> gymnasium.Env:
    """A vector environment stays as it is, for `registries.make`."""
    if isinstance(env, gymnasium.Env) or vectors.is_vector(env):
        return env
    if games.has_agents(env):
        return Game(env)
    if conventions.takes_time_steps(env):
        return FromTimeSteps(env)
    return FromGym(env)


class FromGym(conventions.FromGym, gymnasium.Env):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = map(space_from, self.space_data)


class FromTimeSteps(conventions.FromTimeSteps, gymnasium.Env):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = map(space_from, self.space_data)


class Game(games.Game, gymnasium.Env):  # type: ignore[misc]
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = map(space_from, self.space_data)


class Text(spaces.Space):
    """Any at all, in that `room` of bytes."""

    def __init__(self, room: int) -> None:
        super().__init__(dtype=str)
        self.room = room

    def contains(self, x: Any) -> bool:
        return True


def space_from(data: tuple | None) -> Any:
    """The Gymnasium space that `space_data` describes."""
    if data is None:
        return None
    kind, *arguments = data
    if kind == space_data.OTHER:
        return type(arguments[0], (spaces.Space,), {"__module__": arguments[1]})()
    if kind == space_data.TEXT:
        return Text(*arguments)
    if kind == "Sequence":
        return spaces.Sequence(space_from(arguments[0]), stack=arguments[1])
    if kind == "Graph":
        return spaces.Graph(*map(space_from, arguments))
    if kind == "Tuple":
        return spaces.Tuple(map(space_from, arguments[0]))
    if kind == "Dict":
        return spaces.Dict({key: space_from(part) for key, part in arguments[0].items()})
    if kind == "Discrete":  # Only the newest Gymnasium takes its type as an argument.
        space: Any = spaces.Discrete(arguments[0], start=arguments[1])
        space.dtype = np.dtype(arguments[2])
        return space
    return getattr(spaces, kind)(*arguments)
