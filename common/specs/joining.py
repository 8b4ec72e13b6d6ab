"""An observation as replay and the networks hold it: many small parts as a few arrays, and no text.

Each array costs Reverb a column, and an update dozens of operations, however small it is.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import msgspec

from common import spaces
from common.spaces import MASK, Box, Items, Leaf, MultiDiscrete, Spaces, Text
from common.specs import texts

MOST_PARTS_APART = 16  # A new run joins an observation that has more.


class Joining:
    """Text becomes its features. If it `joins`, parts of one kind then become one vector.

    Images, boards, sets and the action mask stay as they are.
    """

    def __init__(self, described: Spaces, *, joins: bool) -> None:
        paths, given = zip(*spaces.leaves(described.observation), strict=True)
        self._is_text = [isinstance(leaf, Text) for leaf in given]
        self._leaves = [texts.FEATURES if isinstance(leaf, Text) else leaf for leaf in given]
        self._groups = [[index] for index in range(len(given))]
        self.spaces = described.with_leaves(self._leaves)
        if not joins:
            return
        masks = [] if described.mask is None else [[paths.index((MASK,))]]
        kinds: dict[tuple[Hashable, bool], list[int]] = {}
        for index, (path, leaf) in enumerate(zip(paths, self._leaves, strict=True)):
            if [index] not in masks:
                kind = _kind(leaf, index), path in described.critic_paths
                kinds.setdefault(kind, []).append(index)
        self._groups = [*masks, *kinds.values()]
        parts = [_joined([self._leaves[index] for index in group]) for group in kinds.values()]
        whole: dict[str, Any] = {"observation": spaces.Tuple(tuple(parts))}
        whole |= {MASK: described.mask} if masks else {}
        hidden = [("observation", n) for n, (_, critic) in enumerate(kinds) if critic]
        self.spaces = msgspec.structs.replace(
            described, observation=spaces.Dict(whole), critic_paths=tuple(hidden)
        )

    def __call__(self, observation: Any, operations: texts.Operations = texts.NUMPY) -> Any:
        """Takes `[batch, ...]` leaves."""
        values = [
            texts.features(value, operations) if is_text else value
            for value, is_text in zip(spaces.flatten(observation), self._is_text, strict=True)
        ]

        def row(index: int) -> Any:
            shape = self._leaves[index].shape
            flat = len(shape) == 1
            return (
                values[index] if flat else operations.reshape(values[index], [-1, math.prod(shape)])
            )

        parts = (
            operations.concatenate(list(map(row, group)), 1) if len(group) > 1 else values[group[0]]
            for group in self._groups
        )
        return spaces.pack(self.spaces.observation, parts)


def _kind(leaf: Leaf, index: int) -> Hashable:
    if not isinstance(leaf, Box):  # A network gives all of an array's choices the same width.
        return max(leaf.counts), getattr(leaf, "binary", False)
    apart = leaf.image_axes or leaf.board_axes or isinstance(leaf, Items)
    return index if apart else (leaf.stored_dtype.name, leaf.peak)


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
