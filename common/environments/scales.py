"""Judges from a few observations whether they would reach a network at a sane scale."""

from typing import Any

import gymnasium
import msgspec
import numpy as np

from common import spaces
from common.spaces import MASK, Box, Spaces
from common.specs.rows import EXTREME

LARGE_VALUE = 20.0
_LARGE_BOUND, _NO_BOUND, _TINY = 50.0, 1e30, 1e-3
_FAINT = 1 / 8  # Values that use less of their declared range are lost in it, as tiles in bytes.
_DRIFT = 1 / 100  # So is a change that is this small beside the value.
_RESOLVED = 1e-4  # Float32 has a thousand values in a spread of this share of their size.
_LARGEST_FLAT = 1 << 14


def has_large_bounds(env: gymnasium.Env, described: Spaces) -> bool:
    for path, leaf in spaces.leaves(described.observation):
        space: Any = env.observation_space
        for key in path:
            space = space[key]
        if type(leaf) is Box and leaf.peak == 1:
            bounds = np.abs([space.low, space.high], dtype=np.float64)
            if ((bounds > _LARGE_BOUND) & (bounds < _NO_BOUND)).any():
                return True
    return False


class Ranges:
    """The lowest and the highest value seen of each element, by the path of its Box."""

    def __init__(self) -> None:
        self._seen: dict[spaces.Path, tuple[np.ndarray, np.ndarray]] = {}
        self._rounded: set[spaces.Path] = set()  # Where float32 did not hold a value.

    def add(self, path: spaces.Path, value: np.ndarray) -> None:
        value = np.asarray(value, np.float64)
        if (np.abs(value) < EXTREME).all():
            low, high = self._seen.get(path, (value, value))
            self._seen[path] = np.minimum(low, value), np.maximum(high, value)
            if (value.astype(np.float32) != value).any():
                self._rounded.add(path)

    def marked(self, described: Spaces) -> Spaces:
        """With `unscaled`, `flat` and `precise` set where the values call for it."""
        leaves = []
        for path, leaf in spaces.leaves(described.observation):
            seen = self._seen.get(path[described.mask_in_info :]) if path != (MASK,) else None
            if seen and type(leaf) is Box and _is_unscaled(leaf, *seen):
                # Without bounds that say otherwise, a small array of odd numbers is a table.
                table = leaf.image_axes and leaf.peak == 1 and leaf.size <= _LARGEST_FLAT
                leaf = msgspec.structs.replace(leaf, unscaled=True, flat=bool(table))
            if seen and type(leaf) is Box and path[described.mask_in_info :] in self._rounded:
                leaf = _with_digits(leaf, *seen)
            leaves.append(leaf)
        return described.with_leaves(leaves)


def any_unscaled(described: Spaces) -> bool:
    return any(getattr(leaf, "unscaled", False) for _, leaf in spaces.leaves(described.observation))


def _with_digits(leaf: Box, low: np.ndarray, high: np.ndarray) -> Box:
    """A space of float32 is often declared for values that the environment gives in float64."""
    spread, size = high - low, np.maximum(np.abs(low), np.abs(high))
    # A constant may only be slow, and one this large has lost its fractions.
    lost = np.where(spread > 0, spread < _RESOLVED * size, size > 2**24).any()
    if lost and leaf.stored_dtype == np.float32:
        return msgspec.structs.replace(leaf, loose=True, precise=True)
    return leaf


def _is_unscaled(leaf: Box, low: np.ndarray, high: np.ndarray) -> bool:
    low, high = low.reshape(leaf.shape) / leaf.peak, high.reshape(leaf.shape) / leaf.peak
    if leaf.dtype == "uint8":
        low, high = low.min(), high.max()
    elif leaf.image_axes:  # By channel.
        low, high = low.min(leaf.image_axes), high.max(leaf.image_axes)
    size, spread = np.maximum(np.abs(low), np.abs(high)), high - low
    if leaf.peak > 1 and np.any((spread < _FAINT) & ((spread > 0) | (leaf.dtype == "uint8"))):
        return True
    offset = (spread > 0) & (spread < np.where(size > 2, _DRIFT, _DRIFT / 10) * size)
    return bool(np.any((size > LARGE_VALUE) | ((size > 0) & (size < _TINY)) | offset))
