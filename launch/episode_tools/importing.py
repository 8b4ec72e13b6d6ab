"""Finds other people's datasets, and turns their episodes into an archive's."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from common import spaces
from common.archive import episode
from common.archive.episode import Episode, Layout
from common.base.errors import UsageError
from common.environments import describe
from common.spaces import Box, Leaf, Spaces
from common.specs import actions
from launch.episode_tools import d4rl, minari
from launch.episode_tools.sources import Played, Source


def find(names: Sequence[str], most_steps: int | None = None) -> list[Source]:
    sources: list[Source] = []
    for name in names:
        path = Path(name).expanduser()
        if (folder := minari.folder_of(name)) is not None:
            sources.append(minari.Dataset(folder))
        elif not path.exists():
            raise UsageError(
                f"There is no {name} to import. A Minari id needs `minari:` before it."
            )
        else:
            files = sorted(path.iterdir()) if path.is_dir() else [path]
            shards = [f for f in files if f.suffix.lower() in d4rl.SUFFIXES and f.name[0] != "."]
            if not shards:
                raise UsageError(
                    f"{name} holds no {' or '.join(d4rl.SUFFIXES)} file, and no Minari dataset. "
                    "For a Chorus archive, use `chorus episodes copy`."
                )
            sources += [d4rl.Shard(each, most_steps) for each in shards]
    return sources


def infer_spaces(sources: Sequence[Source]) -> Spaces:
    """The first source's, with room for the actions of all."""
    first, *others = (source.spaces() for source in sources)
    for other in others if first.nested_action is None else ():
        first = Spaces(first.observation, d4rl.widened(first.action, other.action))
    return first


def episodes(sources: Sequence[Source], described: Spaces) -> Iterator[Episode]:
    layout = Layout(described)
    for source in sources:
        for played in source.episodes():
            try:
                yield _convert(played, described, layout)
            except ValueError as error:
                raise UsageError(
                    f"{source}, {played.place}: {error}. Mend it or leave it out. The spaces are "
                    f"those of --env, else of the destination, else of the data."
                ) from None


def _convert(played: Played, described: Spaces, layout: Layout) -> Episode:
    count = len(played.reward)
    leaves = _leaves(played.observation, described.observation, count + 1, "observation")
    parts = _leaves(played.action, described.own_action, count, "action")
    action = actions.joined(described, parts)
    reward = _stored(played.reward, Box((), "float32"), count, "reward")
    discount = np.append(np.ones(count - 1), not played.terminated)
    return layout.build(episode.identify(*played.source), leaves, action, reward, discount)


def _leaves(nest: Any, space: spaces.Space, rows: int, whole: str) -> list[np.ndarray]:
    found = []
    for path, leaf in spaces.leaves(space):
        value, name = nest, describe.place(path, whole)
        try:
            for key in path:
                value = value[key]
        except (LookupError, TypeError):
            raise ValueError(f"it has no {name}") from None
        found.append(_stored(value, leaf, rows, name))
    return found


def _stored(value: Any, space: Leaf, rows: int, name: str) -> np.ndarray:
    """`[rows, ...]` values in the environment's terms, as replay stores them."""
    values = np.asarray(value)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"its {name} is not made of numbers")
    if np.squeeze(values).shape != np.empty((rows, *space.shape), bool).squeeze().shape:
        raise ValueError(f"its {name} has the shape {values.shape}, not {(rows, *space.shape)}")
    values = values.reshape(rows, *space.shape)
    with np.errstate(all="ignore"):
        stored = values.astype(space.stored_dtype)
    if not np.isfinite(stored).all() or not np.isfinite(values).all():
        raise ValueError(f"its {name} is NaN or infinite")
    if stored.dtype.kind != "f" and (stored != values).any():
        raise ValueError(f"its {name} has values that {space} cannot hold")
    if isinstance(space, Box):
        return stored
    stored = stored - np.reshape(space.starts, space.shape)
    if ((stored < 0) | (stored >= np.reshape(space.counts, space.shape))).any():
        raise ValueError(f"its {name} has choices outside {space}")
    return stored
