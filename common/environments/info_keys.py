"""Follows `env.info_keys` through episodes: a key's last value, or its sum, mean or maximum."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from common.base import limits
from common.portable import games

_REDUCERS = ("sum", "mean", "max")
_PATIENT_EPISODES, _PATIENT_STEPS = 100, 20_000
_IF_MISSING = {
    "": "An episode's figure is the last value given, and episodes without one are left out. "
    "For a total, write sum:{path}.",
    "sum": "The other steps count as 0.",
    "mean": "The mean is over those steps alone, and episodes without one are left out.",
    "max": "Episodes without one are left out.",
}


class _Key:
    def __init__(self, name: str) -> None:
        reducer, _, path = name.partition(":")
        self.name, self.steps, self.ends, self.reported = name, 0, 0, False
        self.reducer, self.path = (reducer, path) if reducer in _REDUCERS and path else ("", name)

    def read(self, info: Any) -> float | None:
        with contextlib.suppress(LookupError, TypeError, ValueError):  # Not there, or no scalar.
            table, key = self._find(info)
            return float(np.asarray(table[key]).item())
        return None

    def read_all(self, info: Any, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Each copy's value, and whether it has one."""
        with contextlib.suppress(LookupError, TypeError, ValueError):
            table, key = self._find(info)
            values = np.broadcast_to(np.asarray(table[key], float).squeeze(), size)
            return values, np.broadcast_to(table.get(f"_{key}", True), size)
        return np.zeros(size), np.zeros(size, bool)

    def reduced(self, old: Any, new: Any, count: Any) -> Any:
        if self.reducer == "mean":
            return old + (new - old) / count
        if self.reducer == "max":
            return np.maximum(old, new)
        return old + new if self.reducer else new

    def _find(self, info: Any) -> tuple[Any, str]:
        if self.name in info:  # The environment may have such a key, with a colon or dots.
            self.reducer, self.path = "", self.name
        return _locate(info, self.path)


class InfoKeys:
    def __init__(self, names: Sequence[str], size: int) -> None:
        self._keys = list(map(_Key, names))
        # `[size, keys]`: each figure of the episode so far, or NaN.
        self.values = np.full((size, len(names)), np.nan)
        self._counts = np.zeros((size, len(names)), np.int64)
        self._steps = self._episodes = 0

    def start(self, index: int | np.ndarray) -> None:
        self.values[index] = [0.0 if key.reducer == "sum" else math.nan for key in self._keys]
        self._counts[index] = 0

    def note(self, index: int, info: Any, last: bool) -> None:
        self._steps, self._episodes = self._steps + 1, self._episodes + last
        values, counts = self.values[index], self._counts[index]
        for column, key in enumerate(self._keys):
            if (value := key.read(info)) is None:
                continue
            key.steps, key.ends = key.steps + 1, key.ends + last
            counts[column] += 1
            count = counts[column]
            values[column] = value if count == 1 else key.reduced(values[column], value, count)

    def note_all(self, info: Any, stepped: np.ndarray, last: np.ndarray) -> None:
        """As `note`, from a vector environment's `info`, for the copies that have `stepped`."""
        self._steps += int(stepped.sum())
        self._episodes += int((stepped & last).sum())
        for column, key in enumerate(self._keys):
            new, present = key.read_all(info, len(stepped))
            at = np.flatnonzero(present & stepped)
            key.steps, key.ends = key.steps + len(at), key.ends + int(last[at].sum())
            self._counts[at, column] += 1
            old, new, counts = self.values[at, column], new[at], self._counts[at, column]
            self.values[at, column] = np.where(counts == 1, new, key.reduced(old, new, counts))

    def warnings(self, *, final: bool = False) -> Iterator[str]:
        """Each once, when there have been enough steps to judge by, or at the `final` call."""
        enough = self._episodes >= _PATIENT_EPISODES or self._steps >= _PATIENT_STEPS
        for key in self._keys if enough or (final and self._episodes) else ():
            # A figure that comes with each episode's last step, like a success, is as intended.
            whole = key.steps == self._steps or (
                key.steps and key.ends == self._episodes and not key.reducer
            )
            if key.reported or whole or (key.steps and key.path.startswith(f"{games.RETURNS}.")):
                continue
            key.reported = True
            if key.steps:
                share = f"{key.steps:,} of {self._steps:,} steps"
                advice = _IF_MISSING[key.reducer].format(path=key.path)
                yield f"env.info_keys: info had {key.path} on only {share}. {advice}"
            elif not any(
                each.reported and each.path == key.path for each in self._keys if each is not key
            ):
                yield (
                    f"env.info_keys: info had no number at {key.path} in {self._steps:,} steps. "
                    "`chorus check` lists the keys that it has."
                )


def numbers_in(info: Any, depth: int = 0) -> Iterator[str]:
    """The key of each number, as `env.info_keys` takes it."""
    for key, value in info.items() if isinstance(info, Mapping) and depth < limits.NESTING else ():
        is_single = isinstance(value, np.ndarray) and value.size == 1
        number = value.item() if is_single else value
        if isinstance(key, str) and isinstance(number, int | float | np.number | np.bool_):
            yield key
        elif isinstance(key, str):
            yield from (f"{key}.{inner}" for inner in numbers_in(value, depth + 1))


def _locate(info: Any, path: str) -> tuple[Any, str]:
    """The table that holds it, and its key there."""
    if path in info:
        return info, path
    for key in info:
        if isinstance(key, str) and path.startswith(f"{key}.") and isinstance(info[key], Mapping):
            with contextlib.suppress(KeyError):
                return _locate(info[key], path[len(key) + 1 :])
    raise KeyError(path)
