"""A file of arrays with D4RL's field names: steps in a row, with flags where episodes end."""

import hashlib
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from common.base.errors import UsageError
from common.spaces import Action, Box, Discrete, DtypeName, Spaces
from launch.episode_tools.sources import Played

_log = logging.getLogger(__name__)

SUFFIXES = (".npz", ".hdf5", ".h5")
_NEEDED = ("observations", "actions", "rewards", "terminals")
_OPTIONAL = ("timeouts", "next_observations")
_MOST_CHOICES = 1 << 16


class Shard:
    env = ""

    def __init__(self, path: Path, most_steps: int | None = None) -> None:
        """`most_steps` is the environment's limit on an episode, if that is known."""
        self._path, self._most_steps, self._noted = path, most_steps, False

    def __str__(self) -> str:
        return str(self._path)

    def spaces(self) -> Spaces:
        """Whole-number actions are choices. Others lie within [-1, 1], or what range they have."""
        data = self._read()
        seen, taken = data["observations"], data["actions"]
        dtype: Any = seen.dtype.name if seen.dtype.name in DtypeName.__args__ else "float64"  # type: ignore[attr-defined]
        try:
            observation = Box(seen.shape[1:], dtype, peak=255.0 if dtype == "uint8" else 1.0)
            if not np.isfinite(taken).all():
                raise ValueError("its actions are NaN or infinite")
            if taken.dtype.kind != "f" and taken[0].size == 1:
                start = min(0, int(taken.min()))
                if (count := int(taken.max()) - start + 1) <= _MOST_CHOICES:
                    return Spaces(observation, Discrete(count, start))
            flat = taken.reshape(len(taken), -1).astype(np.float64)
            low, high = np.minimum(flat.min(0), -1).tolist(), np.maximum(flat.max(0), 1).tolist()
            return Spaces(observation, Box(taken.shape[1:], "float32", tuple(low), tuple(high)))
        except ValueError as error:
            raise self._refusal(str(error)) from None

    def episodes(self) -> Iterator[Played]:
        """An episode also ends with its file, or where the next observation is not the next row's.

        Without `next_observations`, a truncated episode's last step has no outcome, and gives only
        the final observation. A terminated one repeats its last, which no target uses.
        """
        data = self._read()
        seen, after = data["observations"], data.get("next_observations")
        terminal = data["terminals"].ravel() != 0
        ends = terminal | (data["timeouts"].ravel() != 0 if "timeouts" in data else False)
        if after is not None:
            ends[:-1] |= _jumps(after[:-1], seen[1:]).reshape(-1, seen[0].size).any(axis=1)
        ends[-1] = True
        broken = after is not None and len(seen) > 2 and ends.all() and not terminal[:-1].all()
        if unmarked := after is None and "timeouts" not in data:
            for start, stop in itertools.pairwise([0, *(np.flatnonzero(ends) + 1).tolist()]):
                if self._most_steps:
                    ends[start + self._most_steps - 1 : stop : self._most_steps] = True
        self._note(int((terminal[1:] & terminal[:-1]).sum()), unmarked, broken)
        digest = hashlib.sha256()
        for name in _NEEDED:
            digest.update(np.ascontiguousarray(data[name]).data)
        for start, stop in itertools.pairwise([0, *(np.flatnonzero(ends) + 1).tolist()]):
            over, last = bool(terminal[stop - 1]), (seen if after is None else after)[stop - 1]
            stop -= after is None and not over
            if stop > start:
                observation = np.concatenate([seen[start:stop], last[None]])
                steps = data["actions"][start:stop], data["rewards"][start:stop]
                place = f"rows {start} to {stop - 1}"
                yield Played((digest.digest(), start), place, observation, *steps, over)

    def _note(self, repeated: int, unmarked: bool, broken: bool) -> None:
        if self._noted:
            return
        self._noted = True
        if repeated:
            _log.warning(
                "%s: %d terminal flags follow another, so each makes an episode of one step. If "
                "they only mark a stay at a goal, keep the first of each run of them, or clear "
                "them all and end the episodes with timeouts.",
                self,
                repeated,
            )
        if broken:
            _log.warning(
                "%s: every row makes an episode of one step, since its next observation is not "
                "the next row's. If the rows are not shuffled, leave out next_observations.",
                self,
            )
        if unmarked:
            _log.warning(
                "%s has neither timeouts nor next_observations, so %s.",
                self,
                f"episodes are also cut at the environment's limit of {self._most_steps} steps"
                if self._most_steps
                else "episodes that ended at a time limit are joined to the next. Add timeouts, "
                "or give an --env that has max_episode_steps, and import into a new archive",
            )

    def _read(self) -> dict[str, np.ndarray]:
        try:
            with self._open() as file:
                data = {
                    name: np.asarray(file[name]) for name in _NEEDED + _OPTIONAL if name in file
                }
                names = list(file)
        except Exception as error:  # Each layer of either format has errors of its own.
            raise self._refusal(f"it cannot be read ({error!s:.200})") from None
        if missing := [name for name in _NEEDED if name not in data]:
            raise self._refusal(f"it lacks {', '.join(missing)}, and has {', '.join(names)[:300]}")
        rows = len(np.atleast_1d(data["rewards"]))
        for name, values in data.items():
            if values.dtype.kind not in "biuf":
                raise self._refusal(f"its {name} are not numbers")
            wide = name in ("rewards", "terminals", "timeouts") and values.size != rows
            if wide or values.shape[:1] != (rows,) or not values.size:
                raise self._refusal(f"its {name} have the shape {values.shape}, for {rows} rewards")
        for name in ("terminals", "timeouts"):
            if name in data and not (finite := np.isfinite(data[name].ravel())).all():
                raise self._refusal(f"its {name} are NaN or infinite in row {finite.argmin()}")
        if (after := data.get("next_observations", data["observations"])).shape != data[
            "observations"
        ].shape:
            raise self._refusal(f"its next_observations have another shape, {after.shape}")
        return data

    def _open(self) -> Any:
        if self._path.suffix.lower() == ".npz":
            return np.lib.npyio.NpzFile(self._path, allow_pickle=False)  # type: ignore[arg-type]
        import h5py

        return h5py.File(self._path)

    def _refusal(self, cause: str) -> UsageError:
        return UsageError(f"{self}: {cause}. Mend it or leave it out.")


def _jumps(after: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Floats are compared at the lower of their two precisions."""
    if after.dtype.kind == following.dtype.kind == "f":
        coarser = min(after.dtype, following.dtype, key=lambda each: each.itemsize)
        return after.astype(coarser, copy=False) != following.astype(coarser, copy=False)
    return after != following


def widened(first: Action, other: Action) -> Action:
    """`first`, with room for `other`'s actions too if it is of the same kind."""
    if isinstance(first, Discrete) and isinstance(other, Discrete):
        start = min(first.start, other.start)
        end = max(first.start + first.n, other.start + other.n)
        return msgspec.structs.replace(first, n=end - start, start=start)
    if isinstance(first, Box) and isinstance(other, Box) and first.shape == other.shape:
        low, high = tuple(map(min, first.low, other.low)), tuple(map(max, first.high, other.high))
        return msgspec.structs.replace(first, low=low, high=high)
    return first
