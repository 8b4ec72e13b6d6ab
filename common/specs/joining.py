"""An observation of many small parts as a few arrays, which is what replay and the networks hold.

Each array costs Reverb a column, and an update dozens of operations, however small it is.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import msgspec

from common import spaces
from common.spaces import MASK, Box, Leaf, MultiDiscrete, Spaces

MOST_PARTS_APART = 16  # A new run joins an observation that has more.


class Joining:
    """Parts of one kind become one vector. Images, boards and the action mask stay as they are."""

    def __init__(self, described: Spaces) -> None:
        paths, self._leaves = zip(*spaces.leaves(described.observation), strict=True)
        self._mask = None if described.mask is None else paths.index((MASK,))
        kinds: dict[Hashable, list[int]] = {}
        for index, leaf in enumerate(self._leaves):
            if index != self._mask:
                kinds.setdefault(_kind(leaf, index), []).append(index)
        self._groups = list(kinds.values())
        parts = [_joined([self._leaves[index] for index in group]) for group in self._groups]
        whole: dict[str, Any] = {"observation": spaces.Tuple(tuple(parts))}
        whole |= {} if self._mask is None else {MASK: described.mask}
        self.spaces = msgspec.structs.replace(described, observation=spaces.Dict(whole))

    def __call__(self, observation: Any, reshape: Callable, concatenate: Callable) -> Any:
        """Takes `[batch, ...]` leaves, with those two functions of NumPy or of TensorFlow."""
        values = spaces.flatten(observation)

        def row(index: int) -> Any:
            shape = self._leaves[index].shape
            return (
                values[index] if len(shape) == 1 else reshape(values[index], [-1, math.prod(shape)])
            )

        parts = tuple(
            concatenate(list(map(row, group)), 1) if len(group) > 1 else values[group[0]]
            for group in self._groups
        )
        return {"observation": parts} | ({} if self._mask is None else {MASK: values[self._mask]})


def _kind(leaf: Leaf, index: int) -> Hashable:
    if not isinstance(leaf, Box):  # A network gives all of an array's choices the same width.
        return max(leaf.counts), getattr(leaf, "binary", False)
    return index if leaf.image_axes or leaf.board_axes else (leaf.stored_dtype.name, leaf.peak)


def _joined(leaves: Sequence[Any]) -> Leaf:
    first = leaves[0]
    if len(leaves) == 1:
        return first
    if isinstance(first, Box):
        size, unscaled = sum(each.size for each in leaves), any(each.unscaled for each in leaves)
        return Box((size,), first.stored_dtype.name, peak=first.peak, unscaled=unscaled)  # type: ignore[arg-type]
    counts = tuple(count for each in leaves for count in each.counts)
    binary = getattr(first, "binary", False)
    return MultiDiscrete((len(counts),), counts, (0,) * len(counts), binary=binary)
