"""What a run's settings take from its dataset."""

import itertools

import numpy as np

from common import spaces
from common.archive.archive import Archive
from common.archive.episode import Layout
from common.base.errors import UsageError
from common.environments import scales
from common.process import children, signals
from common.spaces import MASK, Box, Items, Spaces

_MEASURED_ROWS = 200


def read_spaces(uri: str, deadline_seconds: float, *, measured: bool = False) -> Spaces:
    """If `measured`, some observations are read to see whether they need scaling."""

    def read() -> Spaces:
        archive = Archive(uri, deadline_seconds)
        described, ranges = archive.spec.spaces, scales.Ranges()
        episodes = archive.episodes(on_damage=lambda _: None) if measured else iter(())
        names = zip(
            Layout(described).observation_names, spaces.leaves(described.observation), strict=True
        )
        paths = {
            name: path[described.mask_in_info :] for name, (path, _) in names if path != (MASK,)
        }
        rows = ((each, row) for each in episodes for row in range(each.rows))
        for each, row in itertools.islice(rows, _MEASURED_ROWS):
            for name, path in paths.items():
                ranges.add(path, each.steps[name][row])
        return ranges.marked(described)

    # In a child, so that the threads of a store's client never reach our forks.
    return children.call_in_child("chorus-dataset", read, signals.check)


def check_recordable(described: Spaces) -> None:
    if described.agents:
        raise UsageError(
            "An archive holds the episodes of one agent, and this environment has several. Train "
            "it without archive.uri or dataset.uri, and score it with `chorus eval`."
        )


def padded_alike(env: Spaces, recorded: Spaces) -> Spaces:
    """With the room that each set has in the archive."""
    rooms = iter([each.room for each in recorded.sets])
    return env.with_leaves(
        leaf.with_room(next(rooms, leaf.room)) if isinstance(leaf, Items) else leaf
        for _, leaf in spaces.leaves(env.observation)
    )


def check_fits(recorded: Spaces, env: Spaces, uri: str) -> None:
    """A Box's bounds may differ, and its type, except that bytes have a scale of their own."""
    check_recordable(env)
    pairs = [
        [*spaces.leaves(each.observation), *spaces.leaves(each.own_action, ("action",))]
        for each in (recorded, env)
    ]

    def fits(old: tuple, new: tuple) -> bool:
        (old_path, a), (new_path, b) = old, new
        if isinstance(a, Box) and isinstance(b, Box):
            exact = np.can_cast(a.stored_dtype, b.stored_dtype) or b.stored_dtype.kind == "f"
            same = exact and (a.stored_dtype == np.uint8) == (b.stored_dtype == np.uint8)
        else:
            same = all(getattr(a, k, None) == getattr(b, k, None) for k in ("counts", "starts"))
        return same and (old_path, a.shape) == (new_path, b.shape)

    if len(pairs[0]) != len(pairs[1]) or not all(map(fits, *pairs)):
        raise UsageError(
            f"{uri} holds episodes of {recorded.describe()}, but the environment has "
            f"{env.describe()}. Name the one that they came from, or import them with its --env."
        )
