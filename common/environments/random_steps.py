"""A few random steps in an environment, and what they show of its spaces, mask and speed."""

import dataclasses
import math
import statistics
import time
from collections.abc import Mapping
from typing import Any

import gymnasium
import msgspec
import numpy as np

from common import spaces
from common.base.errors import ChorusError, UsageError
from common.environments import (
    describe,
    endings,
    info_keys,
    item_counts,
    masks,
    observations,
    remote,
    repeatability,
    scales,
    wrappers,
)
from common.environments.inspection import Inspection
from common.portable import layers, redaction
from common.spaces import MASK, Box, Items

_RESET_ATTEMPTS = _STEP_ERRORS = 3
_COMPILING_STEPS = 2  # JAX often compiles the second again, for inputs of other types.
_STEPS_SECONDS = 1.0  # Time for every step unless they are slow, even on a busy machine.


def first_reset(env: gymnasium.Env) -> tuple[Any, Any] | None:
    for seed in range(_RESET_ATTEMPTS):
        try:
            result = env.reset(seed=seed)
        except TypeError as error:
            if "unexpected keyword argument" in str(error):
                raise UsageError(
                    f"{error}. Give it the form reset(self, *, seed=None, options=None)."
                ) from None
        except Exception:
            continue
        else:
            if not (
                isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)
            ):
                raise UsageError("The environment's reset must return (observation, info).")
            return result
    return None


def _usual(seconds: list[float], agents: int) -> float:
    """Over whole rounds, since only the last turn takes any time where agents act together."""
    rounds = np.array_split(seconds, max(len(seconds) // agents, 1))
    return statistics.median_low(map(statistics.fmean, rounds))


class RandomSteps:
    """Takes in each observation: a mask beside it, values beyond its types, and its scale."""

    def __init__(
        self, env: gymnasium.Env, inspection: Inspection, observation: Any, info: Any
    ) -> None:
        self._env, self.inspection, self._ranges, self.steps = env, inspection, scales.Ranges(), 0
        self.picks = item_counts.Picks()
        if (mask := masks.in_info(info)) is not None:
            self._add_mask(mask)
        elif self._takes_a_mask() and (method := layers.mask_method(env)):
            self._try_mask("action_masks()", method, hidden=True)
            if self.inspection.spaces.mask_in_info:
                self._env, info = wrappers.with_mask(env), {MASK: method()}
        self._last = observation, info
        try:
            self._see(first=True)
        except observations.NotInSpace as error:
            raise self._refusal(error) from None

    def step(self, most: int, *, hide_mask: bool) -> None:
        """The first steps are not timed, since they may load or compile something."""
        seconds: list[float] = []
        cut_at: list[int] = []
        random, errors, began, ended = np.random.default_rng(0), 0, 0, False
        end, numbers = math.inf, set[str]()
        while len(seconds) <= _COMPILING_STEPS or (len(seconds) < most and time.monotonic() < end):
            end = time.monotonic() + _STEPS_SECONDS if len(seconds) == _COMPILING_STEPS else end
            try:
                action = repeatability.random_action(self.inspection.spaces, *self._last, random)
                result, took = remote.timed_step(self._env, action)
                observation, _, terminated, truncated, info = result
                seconds.append(took)
                self._last = observation, info
                numbers.update(info_keys.numbers_in(info))
                self._note_late_mask(info, hidden=hide_mask)
                self._see(acts=not (terminated or truncated))
                if truncated and not terminated:
                    cut_at.append(len(seconds) - began)
                if terminated or truncated:
                    self._last, began, ended = self._env.reset(), len(seconds), True
                    self._see()
            except Exception as error:
                self._judge(error, first=len(seconds) <= 1)
                if (errors := errors + 1) == _STEP_ERRORS or not (again := first_reset(self._env)):
                    break
                self._last, began = again, len(seconds)
        self.steps = len(seconds)
        timed, agents = seconds[_COMPILING_STEPS:] or [0.0], self.inspection.spaces.agents
        self.inspection = dataclasses.replace(
            self.inspection,
            step_seconds=_usual(timed, len(agents.names) if agents else 1),
            truncated_after=endings.common_length(cut_at),
            has_ended=ended,
            info_numbers=frozenset(numbers) if seconds else None,
        )

    def with_scales(self) -> Inspection:
        marked = self._ranges.marked(self.inspection.spaces)
        large = self.inspection.large_values or scales.any_unscaled(marked)
        return dataclasses.replace(self.inspection, spaces=marked, large_values=large)

    def _judge(self, error: Exception, *, first: bool) -> None:
        """Refuses what can never work. Any other failure costs the actors only an episode."""
        if isinstance(error, ChorusError):
            raise error
        if isinstance(error, observations.NotInSpace) and first:
            raise self._refusal(error) from None
        if "expected 5, got 4" in str(error):  # A wrapper may be the one that unpacks them.
            raise UsageError(
                "The environment's step must return (observation, reward, terminated, truncated, "
                "info). For the old four values, subclass gym.Env and use gym.register."
            ) from None

    def _refusal(self, error: Exception) -> UsageError:
        return UsageError(f"{error} Correct the space, or what {self.inspection.id} returns.")

    def _takes_a_mask(self) -> bool:
        described = self.inspection.spaces
        return described.mask is None and described.choices is not None

    def _add_mask(self, mask: np.ndarray, **kind: bool) -> None:
        if self._takes_a_mask():
            old = self.inspection.spaces
            parts = {MASK: Box(mask.shape, mask.dtype.name), "observation": old.observation}
            kept: dict[str, Any] = {"nested_action": old.nested_action, "agents": old.agents}
            kept["mask_checked"] = old.mask_checked
            new = describe.checked(
                spaces.Dict(parts), old.action, mask_in_info=True, **kept, **kind
            )
            self.inspection = dataclasses.replace(self.inspection, spaces=new)

    def _try_mask(self, source: str, get: Any, *, hidden: bool) -> None:
        try:
            mask = masks.in_info({MASK: get()})
            if mask is None or mask.dtype.kind not in "biuf":
                raise ValueError("it is not an array of flags")
            self._add_mask(mask, mask_optional=True, mask_hidden=hidden)
        except Exception as error:
            cause = redaction.clean(str(error)).rstrip(".") or type(error).__name__
            self.inspection = self.inspection.fault(
                f"{source} cannot be used ({cause}), so any action might be forbidden. Have it "
                "give one flag for each choice."
            )

    def _note_late_mask(self, info: Any, *, hidden: bool) -> None:
        if self._takes_a_mask() and isinstance(info, Mapping) and info.get(MASK) is not None:
            self._try_mask(f"info[{MASK!r}]", lambda: info[MASK], hidden=hidden)
            if self.inspection.spaces.mask_in_info:
                self.inspection = self.inspection.fault(
                    f"{self.inspection.id} gives no {MASK} at a reset, so an episode's first "
                    "action might be forbidden. Give it there too, or add an action_masks() method."
                )

    def _see(self, *, first: bool = False, acts: bool = True) -> None:
        (observation, info), described = self._last, self.inspection.spaces
        leaves, counts, large = [], {}, self.inspection.large_values
        for path, leaf in spaces.leaves(described.observation):
            env_path, name = path[described.mask_in_info :], describe.source(described, path)
            if isinstance(leaf, Items):
                largest = leaf.with_room(leaf.most_room)
                counts[path] = int(
                    observations.pick(observation, env_path, name, largest)[:, 0].sum()
                )
                leaf = item_counts.fitted(leaf, counts[path])
            elif type(leaf) is Box and path != (MASK,):
                value = observations.shaped(
                    observations.pick(observation, env_path, name, leaf), leaf, name
                )
                self._ranges.add(env_path, value)
                if first:
                    large |= bool(
                        (np.abs(value, dtype=float) > scales.LARGE_VALUE * leaf.peak).any()
                    )
                if not observations.holds(leaf.dtype, value):
                    leaf = msgspec.structs.replace(leaf, loose=True)
            leaves.append(leaf)
        described = described.with_leaves(leaves)
        store = observations.Observations(described)
        whole = store.store(arrays := store.blank(1), 0, observation, info)
        self.inspection = dataclasses.replace(self.inspection, spaces=described, large_values=large)
        for path, count in counts.items() if acts and described.mask is not None else ():
            self.picks.note(described, path, count, store.nest(arrays)[MASK])
        # In a game, only the actors know whose action counts.
        if acts and not described.agents and (fault := store.mask_fault(arrays, whole, info)):
            self.inspection = self.inspection.fault(fault)
