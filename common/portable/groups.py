"""Agents whose spaces differ. Those with the same spaces are a group, and each group has a part.

A turn's observation and action have a part for every group, and only the mover's counts.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..base.errors import UsageError
from . import space_data
from .wrappers import MASK

ABSENT = "chorus.absent"  # In place of another group's observation.


def key(group: int) -> str:
    return f"group_{group}"


def of_agents(env: Any, agents: Sequence[Any]) -> tuple[tuple[int, ...], list[tuple[Any, Any]]]:
    """Each agent's group, and each group's observation and action spaces, as data."""
    kinds: list[tuple] = []
    numbers = []
    for agent in agents:
        pair = env.observation_space(agent), env.action_space(agent)
        for name, space in zip(("observation", "action"), pair, strict=True):
            if space is None:
                raise UsageError(
                    f"The environment's {name}_space(agent) returns None. Return a space."
                )
        kinds += [pair] * (pair not in kinds)
        numbers.append(kinds.index(pair))
    data = [(space_data.of_space(seen), space_data.of_space(action)) for seen, action in kinds]
    return tuple(numbers), data


def observation(own: Any, group: int, others: Sequence[Any]) -> dict[str, Any]:
    return {key(n): own if n == group else other for n, other in enumerate(others)}


def mask_of(seen: Any, info: Any) -> Any:
    """An agent's own, wherever it gives one, or None."""
    places = (each for each in (seen, info) if isinstance(each, Mapping))
    return next((each[MASK] for each in places if each.get(MASK) is not None), None)


def mask(own: Any, group: int, flag_counts: Sequence[int]) -> dict[str, Any]:
    """It allows all of the other groups' choices."""
    others = [np.ones(count, bool) for count in flag_counts]
    return observation(others[group] if own is None else own, group, others)


def flag_count(action: tuple) -> int:
    """Of the mask for an action space, which is given as data."""
    kind, first, *_ = action
    if kind in ("Dict", "Tuple"):
        return sum(map(flag_count, first.values() if kind == "Dict" else first))
    if kind == "MultiBinary":
        return 2 * int(np.prod(first))
    return int(np.sum(first)) if kind in ("Discrete", "MultiDiscrete") else 0
