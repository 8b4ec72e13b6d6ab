"""Many environments stepped as one, where one's failure costs only its own episode."""

import contextlib
import itertools
import logging
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from common.base import seeds
from common.base.errors import ChorusError, UsageError
from common.config.sections import Env
from common.environments import masks, padding, remote
from common.environments.info_keys import InfoKeys
from common.environments.observations import Observations
from common.portable import generators, layers, redaction
from common.portable.serving import EnvironmentFailure
from common.portable.wrappers import DISCOUNT, NOTES
from common.process import descendants, health, signals
from common.process.clocks import Every
from common.process.worker import Died
from common.spaces import MASK, Spaces
from common.specs.actions import in_own_form
from common.specs.rows import EXTREME, Step
from common.specs.step_types import FIRST, LAST, MID

_log = logging.getLogger(__name__)

RESET_ATTEMPTS = 10
FIRST_PAUSE_SECONDS = 0.01  # It doubles, so that the attempts outlast an outage of 5 s.
_HEALTHY_STEPS = 1000  # Some tasks never end an episode.
NOT_FINITE = "Its step gave a NaN or infinite observation or reward, or one of 1e19 or more."

Make = Callable[[int], Any]  # From its place in the batch.


class Progress:
    """Is told before each call into an environment, since a whole batch may take long."""

    stepping: Callable[[], None] = staticmethod(health.pulse)  # Before a step or a reset.
    starting: Callable[[], None] = staticmethod(health.pulse)  # Before making or awaiting one.


class Environments(Protocol):
    def reset(self, seeds: Sequence[int] | None = None) -> Step: ...

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        """Steps those that are `active`, or all. The others' results mean nothing."""

    def close(self) -> None: ...


class Trainable(Environments, Protocol):
    def set_metrics(self, row: Mapping[str, float]) -> None:
        """Each that has an `on_metrics` gets the row before its next episode."""


def cause_of(error: Exception) -> str:
    """The traceback of a worker's death would show only our own code."""
    if isinstance(error, Died):
        return str(error)
    return "".join(traceback.format_exception(error)).rstrip()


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
        cause = redaction.clean(cause)
        if self._failures >= self._limit:
            self._failures = 0
            raise EnvironmentFailure(
                f"The environment failed {self._limit} times without finishing an episode. "
                f"The last time:\n{cause}"
            )
        if self._notice.due():
            _log.warning("The environment failed, which ends the episode in flight:\n%s", cause)


class Batch:
    """Steps environments in turn, in this process.

    Gymnasium's SyncVectorEnv cannot go on after one of its environments raises.
    """

    def __init__(
        self,
        make: Make,
        spaces: Spaces,
        size: int,
        seed: int,
        settings: Env = Env(),  # noqa: B008
        *,
        fresh: bool = False,
        warns: bool = False,
        progress: Progress = Progress(),  # noqa: B008
    ) -> None:
        """If they are to be `fresh`, each `reset` makes the environments anew.

        One batch of a run `warns` of `env.info_keys` that are missing.
        """
        self._make, self._spaces, self._seed, self._progress = make, spaces, seed, progress
        self._observations, self._info_keys = Observations(spaces), settings.info_keys
        self._close_seconds, self._fresh = settings.close_timeout_seconds, fresh
        self._checks_masks = spaces.mask_checked and spaces.mask is not None
        self._refuses_mask, self._met_mask = spaces.refuses_mask, False
        self._whole = np.ones(size, bool)  # False where the last `info` lacked the mask.
        self._info = InfoKeys(self._info_keys, size)
        self._warns = warns and bool(self._info_keys)
        self._envs: list[Any] = [None] * size
        self._remote: dict[int, remote.RemoteEnv] = {}
        self._notes: dict[str, np.ndarray] = {}
        self._copies_made = 0
        self._metrics: Mapping[str, float] | None = None
        self._listeners: list[Any] = [None] * size  # Each one's `on_metrics`, if it has that.
        self._heard: list[Mapping[str, float] | None] = [None] * size
        self._needs_reset = [True] * size
        self._streak = FailureStreak(20 + 5 * size)
        self._other_processes = descendants.of()
        generators.seed(seed)

    def reset(self, seeds: Sequence[int] | None = None) -> Step:
        step = self._blank()
        for index in range(len(self._envs)):
            if self._fresh:
                self._discard(index)
            self._start_episode(index, step, None if seeds is None else seeds[index])
        return self._finished(step)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        step, store = self._blank(), self._observations.store
        native = in_own_form(self._spaces, actions)
        indices = range(len(self._envs)) if active is None else np.flatnonzero(active).tolist()
        for index in indices if self._remote else ():
            if (env := self._remote.get(index)) and not self._needs_reset[index]:
                env.expect("step", native[index])
            elif env and not self._has_news(index):  # That must get there before the reset.
                env.expect("reset", None)
        for index in indices:
            self._progress.stepping()
            if self._needs_reset[index]:
                self._start_episode(index, step)
                continue
            try:
                observation, reward, terminated, truncated, info = self._envs[index].step(
                    native[index]
                )
                self._whole[index] = store(step.observation, index, observation, info)
                if not isinstance(reward, float | int):
                    reward = float(np.asarray(reward).item())
                step.reward[index] = reward if abs(reward) < EXTREME else np.inf
                if self._info_keys:
                    self._info.note(index, info, bool(terminated or truncated))
                if terminated or truncated:
                    step.step_type[index], step.discount[index] = LAST, not terminated
                    self._needs_reset[index] = True
                if info and isinstance(info, dict):
                    self._heed(index, step, info)
            except padding.TooLarge:
                raise
            except Exception as error:
                self._streak.failed(cause_of(error))
                self._discard(index)
                self._start_episode(index, step)
        for index in self._not_finite(step):
            self._streak.failed(NOT_FINITE)
            self._start_episode(index, step)
        self._streak.passed(step)
        self._warn(final=False)
        return self._finished(step, active)

    def set_metrics(self, row: Mapping[str, float]) -> None:
        self._metrics = row

    def close(self) -> None:
        """Within env.close_timeout_seconds. What they started and left running is then killed."""
        end = time.monotonic() + self._close_seconds
        self._warn(final=True)
        with signals.deferred(), descendants.ended_after(self._other_processes):
            for index in range(len(self._envs)):
                with contextlib.suppress(TimeoutError):
                    if (left := end - time.monotonic()) > 0:
                        with signals.interrupted_after(left):
                            self._discard(index)
                if time.monotonic() >= end:
                    _log.warning(
                        "%d environments had not closed after %g s. To wait longer, raise "
                        "env.close_timeout_seconds.",
                        len(self._envs) - index,
                        self._close_seconds,
                    )
                    return

    def _has_news(self, index: int) -> bool:
        return self._listeners[index] is not None and self._heard[index] is not self._metrics

    def _inform(self, index: int) -> None:
        if self._has_news(index):
            self._heard[index] = self._metrics
            self._listeners[index](dict(self._metrics or {}))

    def _heed(self, index: int, step: Step, info: dict) -> None:
        if DISCOUNT in info:
            if not 0 <= info[DISCOUNT] <= 1:
                raise ValueError(f"Its discount is {info[DISCOUNT]}, which is not from 0 to 1.")
            step.discount[index] *= info[DISCOUNT]
        if self._refuses_mask and info.get(MASK) is not None:
            self._met_mask = True
        for name, note in info[NOTES].items() if NOTES in info else ():
            if name not in self._notes:
                self._notes[name] = np.zeros((len(self._envs), *np.shape(note)))
            self._notes[name][index] = note

    def _blank(self) -> Step:
        """Until it is `_finished`, its observation is a list of leaves."""
        size = len(self._envs)
        return Step(
            np.full(size, MID, np.int32),
            np.zeros(size, np.float32),
            np.ones(size, np.float32),
            self._observations.blank(size),
            self._info.values,
        )

    def _finished(self, step: Step, active: np.ndarray | None = None) -> Step:
        observation = self._observations.nest(step.observation)
        notes = {name: each.copy() for name, each in self._notes.items()}
        step = Step(*step[:3], observation, self._info.values.copy(), notes)
        if fault := masks.LATE if self._met_mask else self._mask_fault(step, active):
            raise UsageError(fault)
        return step

    def _mask_fault(self, step: Step, active: np.ndarray | None) -> str:
        if not self._checks_masks:
            return ""
        acts = (step.step_type != LAST) & step.moves & (True if active is None else active)
        if not self._whole[acts].all():
            return masks.MISSING
        return masks.fault(self._spaces, step.observation[MASK][acts])

    def _warn(self, *, final: bool) -> None:
        for warning in self._info.warnings(final=final) if self._warns else ():
            _log.warning("%s", warning)

    @staticmethod
    def _not_finite(step: Step) -> list[int]:
        finite = np.isfinite(step.reward)
        for leaf in step.observation:
            if leaf.dtype.kind == "f":
                finite &= (np.abs(leaf) < EXTREME).reshape(len(finite), -1).all(axis=1)
        return [] if finite.all() else np.flatnonzero(~finite).tolist()

    def _start_episode(self, index: int, step: Step, seed: int | None = None) -> None:
        step.step_type[index], step.reward[index], step.discount[index] = FIRST, 0.0, 1.0
        self._needs_reset[index] = False
        if self._info_keys:
            self._info.start(index)
        attempts = FailureStreak(RESET_ATTEMPTS)
        for attempt in itertools.count():
            try:
                if self._envs[index] is None:
                    self._copies_made += 1
                    if seed is None or attempt:
                        seed = seeds.derive(self._seed, "environment", self._copies_made)
                    self._progress.starting()
                    self._envs[index] = self._make(index)
                    if inner := remote.within(self._envs[index]):
                        self._remote[index] = inner
                    self._listeners[index] = layers.method(self._envs[index], "on_metrics")
                self._progress.stepping()
                self._inform(index)
                observation, info = self._envs[index].reset(seed=seed)
                self._whole[index] = self._observations.store(
                    step.observation, index, observation, info
                )
                if not all((np.abs(leaf[index]) < EXTREME).all() for leaf in step.observation):
                    raise ValueError("Its reset gave a NaN, infinite or extreme observation.")
                if isinstance(info, dict):
                    self._heed(index, step, info)
                return
            except ChorusError:
                raise
            except Exception as error:
                attempts.failed(cause_of(error))
                self._discard(index)
                self._progress.starting()
                time.sleep(FIRST_PAUSE_SECONDS * 2**attempt)

    def _discard(self, index: int) -> None:
        env, self._envs[index] = self._envs[index], None
        self._remote.pop(index, None)
        self._listeners[index] = self._heard[index] = None
        if env is not None:
            with contextlib.suppress(Exception):  # It may be the broken one.
                env.close()
