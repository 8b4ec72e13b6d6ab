"""How much room each set or graph gets, and whether the action picks one of its items."""

import math
from collections.abc import Iterable

import msgspec
import numpy as np

from common import spaces
from common.base.errors import UsageError
from common.spaces import Discrete, Items, Spaces

_HEADROOM = 2  # Times the most items that random play met.
_OTHER_ACTIONS = 2  # Such as to wait. They may follow those that pick.


def fitted(leaf: Items, count: int) -> Items:
    """With room to spare for `count` items, as far as the limit allows."""
    wanted = min(8 * math.ceil(_HEADROOM * count / 8), leaf.most_room)
    return leaf.with_room(max(leaf.room, wanted))


def with_room(described: Spaces, room: int | None, others: Iterable[Spaces] = ()) -> Spaces:
    """Each set gets that `room`, or without one the most that it has here or in the `others`."""
    elsewhere = [dict(spaces.leaves(each.observation)) for each in others]

    def resized(path: spaces.Path, leaf: Items) -> Items:
        if (room or 0) > leaf.most_room:
            raise UsageError(f"For {leaf}, env.max_items must be at most {leaf.most_room}.")
        rooms = [getattr(each.get(path), "room", 0) for each in elsewhere]
        return leaf.with_room(room or max([leaf.room, *rooms]))

    leaves = spaces.leaves(described.observation)
    return described.with_leaves(
        resized(path, leaf) if isinstance(leaf, Items) else leaf for path, leaf in leaves
    )


class Picks:
    """An action picks from a set if the mask allows its items up to the last, and none beyond."""

    def __init__(self) -> None:
        self._shown: set[spaces.Path] = set()
        self._ruled_out: set[spaces.Path] = set()

    def note(self, described: Spaces, path: spaces.Path, count: int, mask: np.ndarray) -> None:
        if not isinstance(described.action, Discrete):
            return
        picking = described.action.n - _OTHER_ACTIONS
        end = np.flatnonzero(mask.ravel()[:picking]).max(initial=-1) + 1
        if end > count or count > described.action.n:
            self._ruled_out.add(path)
        elif 0 < end == count < picking:
            self._shown.add(path)

    def marked(self, described: Spaces) -> Spaces:
        def mark(path: spaces.Path, leaf: spaces.Leaf) -> spaces.Leaf:
            if not (isinstance(leaf, Items) and path in self._shown - self._ruled_out):
                return leaf
            assert isinstance(described.action, Discrete)
            room = min(described.action.n, leaf.most_room)
            return msgspec.structs.replace(leaf.with_room(room), picked=True)

        return described.with_leaves(mark(*each) for each in spaces.leaves(described.observation))
