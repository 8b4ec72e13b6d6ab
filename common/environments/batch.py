"""Many environments stepped as one, where one's failure costs only its own episode."""

import contextlib
import itertools
import logging
import random
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import gymnasium
import numpy as np

from common import seeds
from common.clocks import Every
from common.errors import ChorusError
from common.spaces import Box, Discrete, Spaces

_log = logging.getLogger(__name__)

FIRST, MID, LAST = 0, 1, 2  # TF-Agents' step types.
_LARGEST_REWARD = float(np.finfo(np.float32).max)
_RESET_ATTEMPTS = 10
_FIRST_PAUSE_SECONDS = 0.01  # It doubles, so that the attempts outlast an outage of 5 s.
_HEALTHY_STEPS = 1000  # Some tasks never end an episode.


class EnvironmentFailure(ChorusError):
    """The environment fails every time. The message holds its traceback."""


class Step(NamedTuple):
    """A TF-Agents time step for each environment; every field is `[num_envs, ...]`.

    After LAST, the action is ignored and the next step is FIRST, so the real final observation
    is always seen. FIRST after any other type means that the episode in flight failed.
    """

    step_type: np.ndarray
    reward: np.ndarray
    discount: np.ndarray  # 0 where the episode terminated; 1 elsewhere, truncations included.
    observation: np.ndarray


class Environments(Protocol):
    def reset(self) -> Step: ...

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        """Steps those that are `active`, or all. The others' results mean nothing."""

    def close(self) -> None: ...


class FailureStreak:
    """Tells an environment that sometimes fails from one that always does."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._failures = self._good_steps = 0
        self._notice = Every(10.0, at_once=True)

    def passed(self, step: Step) -> None:
        self._good_steps += 1
        if self._failures and (self._good_steps > _HEALTHY_STEPS or LAST in step.step_type):
            self._failures = 0

    def failed(self, cause: str) -> None:
        self._failures += 1
        self._good_steps = 0
        if self._failures >= self._limit:
            raise EnvironmentFailure(
                f"The environment failed {self._failures} times without finishing an episode. "
                f"The last time:\n{cause}"
            )
        if self._notice.due():
            _log.warning("The environment failed, which ends the episode in flight:\n%s", cause)


class Batch:
    """Steps environments in turn, in this process.

    Gymnasium's SyncVectorEnv cannot go on after one of its environments raises.
    """

    def __init__(
        self, make: Callable[[], gymnasium.Env], spaces: Spaces, size: int, seed: int
    ) -> None:
        self._make, self._spaces, self._seed = make, spaces, seed
        self._envs: list[Any] = [None] * size
        self._made = 0
        self._needs_reset = [True] * size
        self._streak = FailureStreak(20 + 5 * size)
        self._shape = spaces.observation.shape
        # Forked processes share the global generators, which many environments draw from.
        random.seed(seed)
        np.random.seed(seed)

    def reset(self) -> Step:
        step = self._blank()
        for index in range(len(self._envs)):
            self._start_episode(index, step)
        return step

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        step = self._blank()
        native = self._native_actions(actions)
        indices = range(len(self._envs)) if active is None else np.flatnonzero(active).tolist()
        for index in indices:
            if self._needs_reset[index]:
                self._start_episode(index, step)
                continue
            try:
                observation, reward, terminated, truncated, _ = self._envs[index].step(
                    native[index]
                )
                self._store(observation, step, index)
                step.reward[index] = reward if abs(reward) <= _LARGEST_REWARD else np.inf
                if terminated or truncated:
                    step.step_type[index], step.discount[index] = LAST, not terminated
                    self._needs_reset[index] = True
            except Exception:
                self._streak.failed(traceback.format_exc().rstrip())
                self._discard(index)
                self._start_episode(index, step)
        for index in self._not_finite(step):
            self._streak.failed("Its step gave a NaN or infinite observation or reward.")
            self._start_episode(index, step)
        self._streak.passed(step)
        return step

    def close(self) -> None:
        for index in range(len(self._envs)):
            self._discard(index)

    def _blank(self) -> Step:
        """Fresh arrays each step, so that nothing aliases an environment's own buffers."""
        size = len(self._envs)
        return Step(
            np.full(size, MID, np.int32),
            np.zeros(size, np.float32),
            np.ones(size, np.float32),
            np.zeros((size, *self._shape), self._spaces.observation.stored_dtype),
        )

    def _native_actions(self, actions: np.ndarray) -> Any:
        space = self._spaces.action
        if isinstance(space, Discrete):
            return (actions + space.start).tolist()
        if space.dtype == "float32":
            return actions.copy()  # The environment may write to it.
        # Rounding to float32 may have moved a bound outwards.
        low, high = (np.reshape(side, space.shape) for side in (space.low, space.high))
        return np.clip(actions, low, high).astype(space.dtype)

    def _store(self, observation: Any, step: Step, index: int) -> None:
        space = self._spaces.observation
        if isinstance(space, Box):
            if np.shape(observation) != self._shape:
                raise ValueError(
                    f"An observation of shape {np.shape(observation)} is not in {space}."
                )
        elif not 0 <= (observation := observation - space.start) < space.n:
            raise ValueError(f"The observation {observation + space.start} is not in {space}.")
        step.observation[index] = observation

    @staticmethod
    def _not_finite(step: Step) -> list[int]:
        finite = np.isfinite(step.reward)
        if step.observation.dtype.kind == "f":
            finite &= np.isfinite(step.observation).reshape(len(finite), -1).all(axis=1)
        return [] if finite.all() else np.flatnonzero(~finite).tolist()

    def _start_episode(self, index: int, step: Step) -> None:
        step.step_type[index], step.reward[index], step.discount[index] = FIRST, 0.0, 1.0
        self._needs_reset[index] = False
        attempts = FailureStreak(_RESET_ATTEMPTS)
        for attempt in itertools.count():
            try:
                seed = None
                if self._envs[index] is None:
                    self._made += 1
                    seed = seeds.derive(self._seed, "environment", self._made)
                    self._envs[index] = self._make()
                self._store(self._envs[index].reset(seed=seed)[0], step, index)
                if not np.isfinite(step.observation[index]).all():
                    raise ValueError("Its reset gave a NaN or infinite observation.")
                return
            except ChorusError:
                raise
            except Exception:
                attempts.failed(traceback.format_exc().rstrip())
                self._discard(index)
                time.sleep(_FIRST_PAUSE_SECONDS * 2**attempt)

    def _discard(self, index: int) -> None:
        env, self._envs[index] = self._envs[index], None
        if env is not None:
            with contextlib.suppress(Exception):  # It may be the broken one.
                env.close()
