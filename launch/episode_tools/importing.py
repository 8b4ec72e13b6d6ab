"""Finds other people's datasets, and turns their episodes into an archive's."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from common import spaces
from common.archive import episode
from common.archive.episode import Episode, Layout
from common.base.errors import UsageError
from common.environments import describe, masks
from common.spaces import MASK, Box, Leaf, Spaces
from common.specs import actions
from launch.episode_tools import d4rl, minari
from launch.episode_tools.overlap import Conflict, Holdings, Trace
from launch.episode_tools.sources import Ambiguous, Conventions, Played, Source


def find(
    names: Sequence[str], conventions: Conventions, env_spaces: Spaces | None = None
) -> list[Source]:
    sources: dict[Path, Source] = {}
    for name in names:
        path = Path(name).expanduser()
        if (folder := minari.folder_of(name)) is not None:
            sources[folder.resolve()] = minari.Dataset(folder, env_spaces)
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
            sources |= {each.resolve(): d4rl.Shard(each, conventions) for each in shards}
    return list(sources.values())


def infer_spaces(sources: Sequence[Source]) -> Spaces:
    """Those that a dataset declares, or else the first file's with room for the actions of all."""
    shards = [each for each in sources if isinstance(each, d4rl.Shard)]
    if declaring := [each for each in sources if not isinstance(each, d4rl.Shard)]:
        return declaring[0].spaces()
    return shards[0].spaces(shards[1:])


class Import:
    """Making one checks every source, and writes nothing."""

    def __init__(self, sources: Sequence[Source], described: Spaces) -> None:
        self._sources, self._spaces, self._layout = sources, described, Layout(described)
        self._lanes = [
            [
                [Trace.of(self._converted(source, each)) for each in lane]
                for _, lane in itertools.groupby(source.episodes(), lambda each: each.lane)
            ]
            for source in sources
        ]

    def __len__(self) -> int:
        return sum(len(lane) for lanes in self._lanes for lane in lanes)

    def compare(self, stored: Iterable[Episode], name: str, overlap: str | None) -> set[str]:
        """Notes what the archive has. Returns the ids of its pieces of episodes that are here."""
        holdings = Holdings(stored, overlap)
        holdings.study(each for lanes in self._lanes for lane in lanes for each in lane)
        for source, lanes in zip(self._sources, self._lanes, strict=True):
            try:
                holdings.admit(lanes, itertools.starmap(episode.identify, source.false_origins()))
            except Ambiguous as error:
                raise UsageError(f"{source}: {error}.") from None
            except Conflict:
                raise UsageError(
                    f"{name} has steps of {source} already, cut into other episodes or with other "
                    "endings. Import into a new archive."
                ) from None
        return holdings.superseded

    def new_episodes(self) -> Iterator[Episode]:
        for source, lanes in zip(self._sources, self._lanes, strict=True):
            traces = list(itertools.chain(*lanes))
            if not any(each.is_new for each in traces):
                continue
            for trace, played in zip(traces, source.episodes(), strict=True):
                if trace.is_new:
                    yield self._piece(self._converted(source, played), trace)

    def _piece(self, whole: Episode, trace: Trace) -> Episode:
        if trace.stop - trace.start == whole.rows - 1:
            return Episode(trace.id, whole.steps)
        steps = {name: field[trace.start : trace.stop + 1] for name, field in whole.steps.items()}
        observation = [steps[name] for name in self._layout.observation_names]
        rest = (steps[name][:-1] for name in ("action", "reward", "discount"))
        return self._layout.build(trace.id, observation, *rest)

    def _converted(self, source: Source, played: Played) -> Episode:
        try:
            return _convert(played, self._spaces, self._layout)
        except ValueError as error:
            raise UsageError(
                f"{source}, {played.place}: {error}. Mend it or leave it out. The spaces are "
                f"those of --env, else of the destination, else of the data."
            ) from None


def _convert(played: Played, described: Spaces, layout: Layout) -> Episode:
    count, observation = len(played.reward), played.observation
    if described.mask_in_info and played.mask is not None:
        observation = {"observation": observation, MASK: played.mask}
    elif described.mask_in_info and not (isinstance(observation, dict) and MASK in observation):
        raise ValueError("it has no action_masks, and the environment forbids some actions")
    leaves = _leaves(observation, described.observation, count + 1, "observation")
    parts = _leaves(played.action, described.own_action, count, "action")
    action = actions.joined(described, parts)
    if described.mask is not None:
        _check_allowed(described, np.reshape(observation[MASK], (count + 1, -1)), action)
    reward = _stored(played.reward, Box((), "float32"), count, "reward")
    discount = np.append(np.ones(count - 1), not played.terminated)
    return layout.build(episode.identify(*played.origin), leaves, action, reward, discount)


def _check_allowed(described: Spaces, rows: np.ndarray, action: np.ndarray) -> None:
    if why := masks.misread(described, rows[:-1]):
        raise ValueError(f"its mask is in another form. {why.removesuffix('.')}")
    table, count = actions.mask_table(described), len(action)
    flags = np.hstack([rows[:-1] != 0, np.tile([True, False], (count, 1))])
    choices = action.reshape(count, -1)[:, : len(table)].astype(np.int64)
    allowed = np.take_along_axis(flags, table[np.arange(len(table)), choices], axis=1).all(axis=1)
    if not allowed.all():
        raise ValueError(
            f"the action of its step {allowed.argmin()} is one that its mask forbids. A mask "
            "belongs to the observation that the action was chosen at, with 1 for what is allowed"
        )


def _leaves(nest: Any, space: spaces.Space, rows: int, whole: str) -> list[np.ndarray]:
    arrays = []
    for path, leaf in spaces.leaves(space):
        value, name = nest, describe.place(path, whole)
        try:
            for key in path:
                value = value[str(key) if isinstance(value, dict) else key]
        except (LookupError, TypeError):
            raise ValueError(f"it has no {name}") from None
        arrays.append(_stored(value, leaf, rows, name))
    return arrays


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
