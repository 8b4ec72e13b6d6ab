"""Translates between one agent's own observation and action, and those of a game's turn."""

from typing import Any

import numpy as np

from common import spaces
from common.portable import games, groups
from common.spaces import AGENT, Box, Spaces


def of_observation(described: Spaces, own: Any, agent: int) -> dict[str, Any]:
    agents = described.agents
    assert agents is not None
    if agents.groups:
        own = groups.observation(own, agents.groups[agent], [groups.ABSENT] * agents.group_count)
    return games.with_agent(own, agent, agents.boxed)


def own_observation(described: Spaces, turn: dict[str, Any]) -> Any:
    assert described.agents is not None
    rest = {name: part for name, part in turn.items() if name != AGENT}
    return rest["observation"] if described.agents.boxed else own_part(described, rest, turn[AGENT])


def own_part(described: Spaces, whole: Any, agent: int) -> Any:
    """Of an observation or an action, if there are groups."""
    numbers = described.agents.groups if described.agents else ()
    return whole[groups.key(numbers[agent])] if numbers else whole


def of_action(described: Spaces, own: Any, agent: int) -> Any:
    """The other groups' parts are the lowest that their spaces have."""
    if not (described.agents and described.agents.groups):
        return own
    lowest = (
        np.reshape(leaf.low if isinstance(leaf, Box) else leaf.starts, leaf.shape)
        for _, leaf in spaces.leaves(described.own_action)
    )
    whole = spaces.pack(described.own_action, lowest)
    return whole | {groups.key(described.agents.groups[agent]): own}


def flag_groups(described: Spaces) -> np.ndarray:
    """For each flag of the mask, its group."""
    return _groups_of(described, continuous=False)


def output_groups(described: Spaces) -> np.ndarray:
    """The same for each of a policy's outputs: the choices, and then the continuous values."""
    return np.concatenate([flag_groups(described), _groups_of(described, continuous=True)])


def _groups_of(described: Spaces, *, continuous: bool) -> np.ndarray:
    leaves = spaces.leaves(described.own_action)
    sizes = [spaces.feature_count(s) * (isinstance(s, Box) == continuous) for _, s in leaves]
    return np.repeat([described.group_of(path) for path, _ in leaves], sizes)
