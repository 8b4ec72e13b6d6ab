"""A file of arrays with D4RL's field names: steps in a row, with flags where episodes end."""

import contextlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from common import spaces
from common.base.errors import UsageError
from common.spaces import MASK, Box, Discrete, DtypeName, MultiDiscrete, Spaces
from launch.episode_tools import arrays, boundaries
from launch.episode_tools.arrays import Parts
from launch.episode_tools.sources import Ambiguous, Conventions, Played

_log = logging.getLogger(__name__)

SUFFIXES = (".npz", ".hdf5", ".h5")
ACTIONS = ("discrete", "continuous", "one_hot")
_MOST_CHOICES = 1 << 16


class Shard:
    env = ""

    def __init__(self, path: Path, conventions: Conventions) -> None:
        self._path, self._conventions = path, conventions
        self._false_origins: list[tuple] = []
        self._cuts: list[boundaries.Cut] = []
        self._digest = b""  # Of the data that was cut.

    def __str__(self) -> str:
        return str(self._path)

    def spaces(self, others: Sequence["Shard"] = ()) -> Spaces:
        """With room for the actions of `others` too."""
        steps = self._read()
        observations = {keys: _observation(part) for keys, part in steps.observations.items()}
        mask, mask_apart, taken = observations.get((MASK,)), steps.mask_apart, [steps.actions]
        del steps
        taken += [other._read().actions for other in others]
        with self._errors():
            parts = {
                keys: _action([each.get(keys) for each in taken], self._conventions.actions)
                for keys in taken[0]
            }
            if mask is not None and () in parts:
                parts[()] = _with_room_for(parts[()], mask.size)
            action, observation = _space(arrays.nested(parts)), _space(arrays.nested(observations))
            if isinstance(action, spaces.Dict):
                return Spaces(observation, spaces.joined(action), mask_apart, nested_action=action)
            return Spaces(observation, action, mask_apart)

    def episodes(self) -> Iterator[Played]:
        steps = self._read()
        if not self._cuts:
            self._cut(steps)
        elif steps.digest != self._digest:
            raise UsageError(f"{self} changed while it was being imported. Run the command again.")
        for lane, rows, terminated, final_row in self._cuts:
            first, last = int(rows[0]), int(rows[-1])
            ends = steps.next_observations if final_row is None else steps.observations
            assert ends is not None
            final = last if final_row is None else final_row
            observation = arrays.nested(
                {
                    keys: np.concatenate([part[rows], ends[keys][final : final + 1]])
                    for keys, part in steps.observations.items()
                }
            )
            yield Played(
                origin=(steps.digest, first),
                place=f"rows {first} to {last}",
                lane=lane,
                observation=observation["observation"] if steps.mask_apart else observation,
                action=arrays.nested({keys: part[rows] for keys, part in steps.actions.items()}),
                reward=steps.rewards[rows],
                terminated=terminated,
                mask=observation[MASK] if steps.mask_apart else None,
            )

    def false_origins(self) -> Iterable[tuple]:
        return self._false_origins

    def _cut(self, steps: arrays.Steps) -> None:
        with self._errors():
            cuts = boundaries.cut(steps, self._conventions)
            if not cuts:
                raise ValueError("it has no step whose outcome is known")
        if others := len(steps.rewards) - sum(len(each.rows) for each in cuts):
            _log.info(
                "%s: %s of its rows are not steps. They hold only a reset, a final observation, a "
                "repeated flag or padding.",
                self,
                f"{others:,}",
            )
        false = np.setdiff1d(steps.end_rows + 1, [each.rows[0] for each in cuts])
        self._false_origins = [(steps.digest, row) for row in false.tolist()]
        self._cuts, self._digest = cuts, steps.digest

    def _read(self) -> arrays.Steps:
        with self._errors():
            steps = arrays.read(self._path)
            if self._conventions.actions == "one_hot":
                steps.actions.update(_decoded(steps.actions))
        return steps

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except Ambiguous as error:
            raise UsageError(f"{self}: {error}.") from None
        except ValueError as error:
            raise UsageError(f"{self}: {error}. Mend it or leave it out.") from None


def _space(nest: Any) -> Any:
    if isinstance(nest, dict):
        return spaces.Dict({key: _space(part) for key, part in nest.items()})
    return nest


def _observation(values: np.ndarray) -> Box:
    dtype: Any = values.dtype.name if values.dtype.name in DtypeName.__args__ else "float64"  # type: ignore[attr-defined]
    return Box(values.shape[1:], dtype, peak=255.0 if dtype == "uint8" else 1.0)


def _action(files: Sequence[Any], kind: str | None) -> spaces.Leaf:
    """Whole numbers are choices. Others lie within [-1, 1], or what range they have."""
    first = files[0]
    # A file with actions of another form is refused when its episodes are checked.
    alike = [each for each in files if each is not None and each[0].size == first[0].size]
    values = np.concatenate([each.reshape(len(each), -1) for each in alike])
    floats = first.dtype.kind == "f"
    low, high = values.min(axis=0).astype(np.float64), values.max(axis=0).astype(np.float64)
    starts = np.minimum(low, 0)
    few = (high - starts).max() < _MOST_CHOICES
    if kind is None and few and not (floats and (values % 1).any()):
        if floats and (low.min() < 0 or high.max() == 0):
            raise Ambiguous(
                f"its actions are floats, but all whole numbers from {low.min():g} to "
                f"{high.max():g}. Add --actions=discrete or --actions=continuous"
            )
        if values.shape[1] > 1 and _are_one_hot(values):
            raise Ambiguous(
                "each of its actions is a row of zeros with a single 1. Add --actions=one_hot if "
                "that stands for one choice, or --actions=discrete if each column is a choice"
            )
        kind = "discrete"
    if kind in (None, "continuous"):
        low, high = np.minimum(low, -1).tolist(), np.maximum(high, 1).tolist()
        return Box(first.shape[1:], "float32", tuple(low), tuple(high))
    if not few:
        raise ValueError(f"its actions have more than {_MOST_CHOICES:,} choices")
    counts, firsts = (tuple(each.astype(int).tolist()) for each in (high - starts + 1, starts))
    if len(counts) == 1:
        return Discrete(counts[0], firsts[0])
    if first.dtype == bool:
        return MultiDiscrete(first.shape[1:], (2,) * len(counts), firsts, "int8", binary=True)
    return MultiDiscrete(first.shape[1:], counts, firsts)


def _with_room_for(action: spaces.Leaf, flags: int) -> spaces.Leaf:
    """A mask tells of choices that were never taken."""
    if isinstance(action, Box):
        return action
    if isinstance(action, Discrete):
        return Discrete(max(action.n, flags), action.start)
    if flags == len(action.counts) and max(action.counts) <= 2:
        return MultiDiscrete(action.shape, (2,) * flags, action.starts, "int8", binary=True)
    if flags > sum(action.counts):
        raise Ambiguous(
            f"its mask has {flags} flags, and its actions show only {action}. Add the --env that "
            "it came from"
        )
    return action


def _are_one_hot(values: np.ndarray) -> bool:
    return bool(((values == 1).sum(axis=1) == 1).all() and np.count_nonzero(values) == len(values))


def _decoded(actions: Parts) -> Parts:
    flat = {keys: part.reshape(len(part), -1) for keys, part in actions.items()}
    if not all(map(_are_one_hot, flat.values())):
        raise ValueError("its actions are not one-hot, as --actions says")
    return {keys: part.argmax(axis=1) for keys, part in flat.items()}
