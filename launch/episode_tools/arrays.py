"""Reads the arrays of an .npz or HDF5 file, and checks that they are rows of steps."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from common.spaces import MASK
from launch.episode_tools import fingerprints

Parts = dict[tuple[str, ...], np.ndarray]  # By their keys in a Dict. A plain array has none.

# D4RL's name for each field, and then those that other libraries use.
_NAMES = {
    "observations": ("observation", "obs"),
    "actions": ("action",),
    "rewards": ("reward",),
    "terminals": ("terminations", "terminated", "dones"),
    "timeouts": ("truncations", "truncated"),
    "next_observations": ("next_observation", "next_obs"),
    "action_masks": ("action_mask",),
    "next_action_masks": ("next_action_mask",),
}
_NEEDED = ("observations", "actions", "rewards", "terminals")
_SCALARS = ("rewards", "terminals", "timeouts")
_SAMPLED_VALUES = 128  # Of each part of an observation.


@dataclasses.dataclass(frozen=True)
class Steps:
    """Each array is `[rows, ...]`."""

    axes: tuple[int, ...]  # What the rows were in the file: one axis, or time and the copies.
    observations: Parts
    next_observations: Parts | None
    actions: Parts
    rewards: np.ndarray
    terminals: np.ndarray
    timeouts: np.ndarray | None
    mask_apart: bool  # It has been put beside the observation, as `Spaces.mask_in_info` has it.
    digest: bytes

    @functools.cached_property
    def ended(self) -> np.ndarray:
        return self.terminals if self.timeouts is None else self.terminals | self.timeouts

    @functools.cached_property
    def end_rows(self) -> np.ndarray:
        return np.flatnonzero(self.ended)

    @functools.cached_property
    def hashes(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Of each observation and the next. Floats count at the lower of their two precisions."""
        if self.next_observations is None:
            return fingerprints.of_rows(list(self.observations.values())), None
        pairs = [_alike(part, self.next_observations[k]) for k, part in self.observations.items()]
        before, after = map(fingerprints.of_rows, zip(*pairs, strict=True))
        return before, after

    def features(self, rows: np.ndarray) -> np.ndarray:
        """`[rows, values]`: enough of these observations to tell how far apart they are."""
        flat = [part.reshape(len(part), -1) for part in self.observations.values()]
        thinned = [part[:, :: math.ceil(part.shape[1] / _SAMPLED_VALUES) | 1] for part in flat]
        return np.hstack([part[rows] for part in thinned], dtype=np.float64)


def read(path: Path) -> Steps:
    """Raises ValueError, with the cause, for anything but rows of steps."""
    fields = _load(path)
    (rewards, *_) = fields["rewards"].values()
    # [time, copies] in every field is a vector environment's. Wide rewards alone are an error.
    wide = [np.squeeze(each).ndim == 2 for n in _SCALARS[:2] for each in fields[n].values()]
    axes = np.atleast_1d(rewards).shape[: 2 if all(wide) else 1]
    rows, digest = math.prod(axes), hashlib.sha256()
    for name, parts in fields.items():
        for keys, values in parts.items():
            shown = "/".join([name, *keys])
            if values.dtype.kind not in "biuf":
                raise ValueError(f"its {shown} are not numbers")
            misfit = name in _SCALARS and (values.size != rows or keys)
            if misfit or values.shape[: len(axes)] != axes or not values.size:
                raise ValueError(f"its {shown} have the shape {values.shape}, for {rows} rewards")
            values = np.ascontiguousarray(values).reshape(rows, *values.shape[len(axes) :])
            if values.dtype.kind == "f" and name != "rewards":
                _check_finite(shown, values)
            if name in _NEEDED:
                digest.update(values.data)
            parts[keys] = values
    before, after = (
        _observations(fields, prefix, "action_masks" in fields) for prefix in ("", "next_")
    )
    assert before is not None
    if after is not None and _shapes(after) != _shapes(before):
        raise ValueError(f"its next_observations have another shape, {_shapes(after):.300}")
    flags = {name: fields[name][()].ravel() != 0 for name in _SCALARS[1:] if name in fields}
    return Steps(
        axes=axes,
        observations=before,
        next_observations=after,
        actions=fields["actions"],
        rewards=rewards.ravel(),
        terminals=flags["terminals"],
        timeouts=flags.get("timeouts"),
        mask_apart="action_masks" in fields,
        digest=digest.digest(),
    )


def nested(parts: dict[tuple[str, ...], Any]) -> Any:
    if () in parts:
        return parts[()]
    groups: dict[str, dict] = {}
    for (first, *rest), value in parts.items():
        groups.setdefault(first, {})[tuple(rest)] = value
    return {key: nested(group) for key, group in groups.items()}


def _load(path: Path) -> dict[str, Parts]:
    try:
        with _open(path) as file:
            keys = sorted(file)
            present, fields = {key.partition("/")[0] for key in keys}, {}
            if present.isdisjoint(["timeouts", *_NAMES["timeouts"]]):
                present.discard("dones")  # Alone, they do not say which episodes terminated.
            for name, others in _NAMES.items():
                saved = next((each for each in (name, *others) if each in present), None)
                paths = [tuple(key.split("/")) for key in keys if key.partition("/")[0] == saved]
                if parts := dict(p for at in paths for p in _parts(file["/".join(at)], at[1:])):
                    fields[name] = parts
    except Exception as error:  # Each layer of either format has errors of its own.
        if "allow_pickle" in str(error):
            raise ValueError(
                "it holds Python objects, which cannot be read without running code. Save each "
                "key of a Dict as an array of its own, named like observations/KEY"
            ) from None
        raise ValueError(f"it cannot be read ({error!s:.200})") from None
    if missing := [name for name in _NEEDED if name not in fields]:
        raise ValueError(f"it lacks {', '.join(missing)}, and has {', '.join(keys)[:300]}")
    for name, parts in fields.items():
        if any(keys[:depth] in parts for keys in parts for depth in range(len(keys))):
            raise ValueError(f"its {name} are saved both whole and in parts")
    return fields


def _open(path: Path) -> Any:
    if path.suffix.lower() == ".npz":
        return np.lib.npyio.NpzFile(path, allow_pickle=False)  # type: ignore[arg-type]
    import h5py

    return h5py.File(path)


def _parts(item: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """Text in a Dict is left out, as it is from an environment's observation."""
    values = item if hasattr(item, "keys") else np.asarray(item)
    if names := (values if hasattr(values, "keys") else values.dtype.names):
        for name in sorted(names):
            yield from _parts(values[name], (*keys, name))
    elif isinstance(values, np.ndarray) and not (keys and values.dtype.kind in "SU"):
        yield keys, values


def _observations(fields: dict[str, Parts], prefix: str, mask_apart: bool) -> Parts | None:
    parts = fields.get(f"{prefix}observations")
    if parts is None or not mask_apart:
        return parts
    if (mask := fields.get(f"{prefix}action_masks", {}).get(())) is None:
        raise ValueError(f"it has masks and {prefix}observations, but no {prefix}action_masks")
    return {(MASK,): mask} | {("observation", *keys): part for keys, part in parts.items()}


def _shapes(parts: Parts) -> str:
    return str(nested({keys: part.shape for keys, part in parts.items()}))


def _check_finite(name: str, values: np.ndarray) -> None:
    if not (finite := np.isfinite(values)).all():
        row = finite.reshape(len(values), -1).all(axis=1).argmin()
        raise ValueError(f"its {name} are NaN or infinite in row {row}")


def _alike(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    dtype = np.result_type(first, second)
    if first.dtype.kind == second.dtype.kind == "f":
        dtype = min(first.dtype, second.dtype, key=lambda each: each.itemsize)
    with np.errstate(over="ignore"):
        return first.astype(dtype, copy=False), second.astype(dtype, copy=False)
