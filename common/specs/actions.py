"""Actions in NumPy: which are allowed, random ones, and how an environment wants them."""

import math
from typing import Any

import numpy as np

from common.spaces import MASK, Box, Choices, Discrete, Leaf, Spaces


def choice_table(space: Choices) -> np.ndarray:
    """`[parts, most choices]`: each choice's place in a flat row of them all, and -1 for none."""
    counts = np.array(space.counts)
    places = (np.cumsum(counts) - counts)[:, None] + np.arange(counts.max())
    return np.where(np.arange(counts.max()) < counts[:, None], places, -1)


def mask_table(spaces: Spaces) -> np.ndarray:
    """Like `choice_table`, for the mask followed by a true and a false."""
    assert not isinstance(spaces.action, Box)
    table, size = choice_table(spaces.action), math.prod(spaces.mask.shape)
    if size != sum(spaces.action.counts):  # One flag a bit, which says whether it may be 1.
        return np.stack([np.full(size, size), np.arange(size)], axis=1)
    return np.where(table < 0, size + 1, table)


def sample(spaces: Spaces, observation: Any, count: int, random: np.random.Generator) -> np.ndarray:
    """`[count, ...]` uniformly random actions, among those that `observation`'s mask allows."""
    space = spaces.action
    if isinstance(space, Box):
        return random.uniform(*space.bounds(), size=(count, *space.shape)).astype(np.float32)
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
