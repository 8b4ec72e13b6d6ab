"""Actions in NumPy: which are allowed, random ones, and how an environment wants them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from common.spaces import (
    MASK,
    Box,
    Choices,
    Dict,
    Discrete,
    Leaf,
    Mixed,
    Spaces,
    Tuple,
    leaves,
    pack,
)


def choice_table(space: Choices) -> np.ndarray:
    """`[parts, most choices]`: each choice's place in a flat row of them all, and -1 for none."""
    counts = np.array(space.counts)
    places = (np.cumsum(counts) - counts)[:, None] + np.arange(counts.max())
    return np.where(np.arange(counts.max()) < counts[:, None], places, -1)


def mask_table(spaces: Spaces) -> np.ndarray:
    """Like `choice_table`, for the mask followed by a true and a false."""
    assert spaces.choices is not None
    table, size = choice_table(spaces.choices), math.prod(spaces.mask.shape)
    if size != sum(spaces.choices.counts):  # One flag a bit, which says whether it may be 1.
        return np.stack([np.full(size, size), np.arange(size)], axis=1)
    return np.where(table < 0, size + 1, table)


def sample(spaces: Spaces, observation: Any, count: int, random: np.random.Generator) -> np.ndarray:
    """`[count, ...]` uniformly random actions, among those that `observation`'s mask allows."""
    space = spaces.action
    if isinstance(space, Box):
        return _any_values(space, count, random)
    chosen = _any_choices(spaces, observation, count, random)
    if isinstance(space, Mixed):
        return np.hstack([chosen, _any_values(space.box, count, random)], dtype=np.float32)
    return chosen


def _any_values(space: Box, count: int, random: np.random.Generator) -> np.ndarray:
    return random.uniform(*space.bounds(), size=(count, *space.shape)).astype(np.float32)


def _any_choices(
    spaces: Spaces, observation: Any, count: int, random: np.random.Generator
) -> np.ndarray:
    space = spaces.choices
    assert space is not None
    if spaces.mask is None:
        return random.integers(np.reshape(space.counts, space.shape), size=(count, *space.shape))
    flags = observation[MASK].reshape(count, -1) != 0
    allowed = np.hstack([flags, np.tile([True, False], (count, 1))])[:, mask_table(spaces)]
    # Where a mask allows nothing, as at an episode's end, anything will do.
    scores = random.random(allowed.shape) + allowed + 2 * (choice_table(space) >= 0)
    return scores.argmax(axis=2).reshape(count, *space.shape)


def for_environment(space: Leaf, actions: np.ndarray) -> np.ndarray:
    """`[count, ...]` actions of a policy as members of the environment's space, in a new array."""
    if not isinstance(space, Box):
        return (actions + np.reshape(space.starts, space.shape)).astype(space.dtype)
    # Rounding to float32 may have moved a bound outwards.
    low, high = (np.reshape(side, space.shape) for side in (space.low, space.high))
    whole = np.dtype(space.dtype).kind != "f"
    actions = np.nan_to_num(np.rint(actions) if whole else actions)
    return np.clip(actions.astype(np.float64), low, high).astype(space.dtype)


def one_by_one(space: Leaf, actions: np.ndarray) -> Any:
    """`for_environment`, such that indexing gives each environment's."""
    native = for_environment(space, actions)
    if isinstance(space, Discrete):
        return native.tolist()
    return native if space.shape else [native[index, ...] for index in range(len(native))]


def columns(spaces: Spaces) -> list[tuple[Leaf, slice]]:
    """Each leaf of the environment's action, and where it is in a flat row of the policy's."""
    starts = {False: 0, True: len(spaces.choices.counts) if spaces.choices else 0}
    placed = []
    for _, leaf in leaves(spaces.own_action):
        start = starts[continuous := isinstance(leaf, Box)]
        starts[continuous] += math.prod(leaf.shape)
        placed.append((leaf, slice(start, starts[continuous])))
    return placed


def joined(spaces: Spaces, parts: Sequence[np.ndarray]) -> np.ndarray:
    """`[count, ...]` actions of a policy, from their leaves with choices counted from 0."""
    count, space = len(parts[0]), spaces.action
    rows = np.zeros((count, math.prod(space.shape)), space.stored_dtype)
    for part, (_, place) in zip(parts, columns(spaces), strict=True):
        rows[:, place] = part.reshape(count, -1)
    return rows.reshape(count, *space.shape)


def in_batched_form(spaces: Spaces, actions: np.ndarray) -> Any:
    """As a vector environment takes them: nested as its action is, with an array for each leaf."""
    if not isinstance(space := spaces.own_action, Tuple | Dict):
        return for_environment(space, actions)
    rows = actions.reshape(len(actions), -1)
    parts = (
        for_environment(leaf, rows[:, place].reshape(-1, *leaf.shape))
        for leaf, place in columns(spaces)
    )
    return pack(space, parts)


def in_own_form(spaces: Spaces, actions: np.ndarray) -> Any:
    """`one_by_one`, nested as the environment's action is."""
    space = spaces.own_action
    if not isinstance(space, Tuple | Dict):
        return one_by_one(space, actions)
    rows = actions.reshape(len(actions), -1)
    parts = [
        one_by_one(leaf, rows[:, place].reshape(-1, *leaf.shape)) for leaf, place in columns(spaces)
    ]
    return [pack(space, each) for each in zip(*parts, strict=True)]
