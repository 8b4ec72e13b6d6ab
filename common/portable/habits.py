"""Makes each layer of a user's environment give the next what a plain environment would.

It puts its own `step` and `reset` on the layers themselves. A wrapper between them would change
what the user's code finds in `self.env`.
"""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import layers

REUSES_BUFFER, LOSES_LAST_OBSERVATION = "reuses buffer", "loses last observation"
FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")
_KEEPS_OBSERVATIONS = "gymnasium.wrappers.stateful_observation"


@dataclasses.dataclass
class _Record:
    resets: int = 0
    noticed: set[str] = dataclasses.field(default_factory=set)


def tidied(env: Any) -> Any:
    """`env` itself. No wrapper in it meets a reused buffer, or the next episode's observation."""
    record = _Record()
    outer: list[Any] = []
    for layer in itertools.takewhile(_is_environment, layers.of(env)):
        if not isinstance(vars(layer).get("step"), _Step):
            copies = not all(map(layers.passes_on, outer))
            kept = any(type(each).__module__ == _KEEPS_OBSERVATIONS for each in outer)
            vars(layer)["step"] = _Step(layer.step, record, copies, kept)
            vars(layer)["reset"] = _Reset(layer.reset, record, copies)
        outer.append(layer)
    return env


def noticed(env: Any) -> list[str]:
    """The habits that a `tidied` environment has shown so far."""
    step = vars(env).get("step")
    return sorted(step.record.noticed) if isinstance(step, _Step) else []


def _is_environment(layer: Any) -> bool:
    """An environment's own `env` may be anything, such as a SimPy simulation."""
    described = any(hasattr(layer, name) for name in ("observation_space", "observation_spec"))
    plain = hasattr(layer, "__dict__") and not getattr(type(layer), "is_game", False)
    return plain and (described or layers.passes_on(layer)) and hasattr(layer, "reset")


# Objects and not closures, so that a copy or a pickle of the environment calls its own methods.
class _Reset:
    def __init__(self, reset: Callable[..., Any], record: _Record, copies: bool) -> None:
        self.__wrapped__, self.record, self._copies = reset, record, copies

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        self.record.resets += 1
        result = self.__wrapped__(*arguments, **options)
        return copied(result) if self._copies else result


class _Step:
    def __init__(self, step: Callable[..., Any], record: _Record, copies: bool, kept: bool) -> None:
        self.__wrapped__, self.record, self._copies, self._kept = step, record, copies, kept
        self._last: Any = None
        self._draws_by_reset = False  # It resets within episodes too, only to get an observation.

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        resets = self.record.resets
        result = self.__wrapped__(*arguments, **options)
        has_reset = self.record.resets != resets
        self.record.resets = resets  # So that the next layer does not take it for its own.
        if type(result) is not tuple or len(result) not in (4, 5):  # Such as a TimeStep.
            return copied(result) if self._copies else result
        if _is_true(result[2]) or _is_true(result[-2]):
            result = self._ended(result, has_reset)
        else:
            self._draws_by_reset |= has_reset
        if not self._copies:
            return result
        if self._kept and result[0] is self._last and isinstance(self._last, np.ndarray | dict):
            self.record.noticed.add(REUSES_BUFFER)
        self._last = result[0]
        return copied(result[0]), *result[1:]

    def _ended(self, result: tuple, has_reset: bool) -> tuple:
        """One that has reset itself has the episode's real last observation in `info`."""
        _, *middle, info = result
        info = dict(info) if isinstance(info, Mapping) else {}
        finals = [each for key in FINAL_KEYS if (each := info.pop(key, None)) is not None]
        if not finals:
            if has_reset and not (result[2] or self._draws_by_reset):
                self.record.noticed.add(LOSES_LAST_OBSERVATION)
            return result
        if isinstance(info.get("final_info"), Mapping):
            info |= info.pop("final_info")
        return finals[0], *middle, info


def _is_true(flag: Any) -> bool:
    """A vector environment's array of flags is not."""
    return flag is not False and np.ndim(flag) == 0 and bool(flag)


def copied(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        copy = value.copy()
        copy.update((key, copied(each)) for key, each in value.items())
        return copy
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(copied, value))
    return type(value)(map(copied, value)) if type(value) in (tuple, list) else value
