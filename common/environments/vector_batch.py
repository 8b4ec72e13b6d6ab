"""A batch that is one vector environment, whose failure costs the episodes of all its copies."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from common.base import seeds
from common.base.errors import ChorusError, UsageError
from common.environments import batch, masks
from common.portable.vectors import Stepped
from common.spaces import MASK
from common.specs.actions import in_batched_form
from common.specs.rows import EXTREME, Step
from common.specs.step_types import FIRST, LAST, MID


class VectorBatch(batch.Batch):
    """Its `make` takes a seed, and gives a `vectors.Vector`. Every copy steps, `active` or not.

    It keeps that where a `Batch` has its first environment.
    """

    def reset(self, seeds: Sequence[int] | None = None) -> Step:
        assert seeds is None, "It has one random stream for all its copies."
        if self._fresh:
            self._discard(0)
        return self._start_episodes()

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        self._progress.stepping()
        try:
            stepped = Stepped(*self._envs[0].step(in_batched_form(self._spaces, actions)))
            step = self._from(stepped)
            if self._has_news(0) and LAST in step.step_type:
                self._inform(0)
        except ChorusError:
            raise
        except Exception as error:
            self._streak.failed(batch.cause_of(error))
            self._discard(0)
            return self._start_episodes()
        self._streak.passed(step)
        self._warn(final=False)
        return step

    def _from(self, stepped: Stepped) -> Step:
        began, ended, finals = stepped.began, stepped.terminated | stepped.truncated, stepped.finals
        kinds, restarted = np.full(len(ended), MID, np.int32), np.zeros(len(ended), bool)
        kinds[ended], kinds[began] = LAST, FIRST
        shown, whole = self._observations.store_all(len(ended), stepped.observation, stepped.info)
        last = [leaf.copy() for leaf in shown] if finals else shown
        for index, (observation, info) in finals.items():
            self._observations.store(last, index, observation, info)
            restarted[index] = True
        # A sum of squares is the quickest test, and is too strict only near the limit.
        numbers = [stepped.reward, *last, *(shown if finals else ())]
        if not all(np.vdot(each, each) < EXTREME**2 for each in numbers if each.dtype.kind == "f"):
            raise ValueError(batch.NOT_FINITE)
        if self._refuses_mask and stepped.info.get(MASK) is not None:
            raise UsageError(masks.LATE)
        nest = self._observations.nest
        if self._checks_masks:
            self._check_masks(nest(shown)[MASK], whole, restarted | ~ended)
        return Step(
            kinds,
            stepped.reward.astype(np.float32),
            (~stepped.terminated).astype(np.float32),
            nest(last),
            self._follow_keys(stepped, ended, restarted) if self._info_keys else self._info.values,
            restarts=(restarted, nest(shown)) if finals else (),
        )

    def _follow_keys(self, stepped: Stepped, ended: np.ndarray, restarted: np.ndarray) -> Any:
        self._info.start(stepped.began)
        self._info.note_all(stepped.info, ~(stepped.began | restarted), ended)
        for index, (_, info) in stepped.finals.items():
            self._info.note(index, info, last=True)
        values = self._info.values.copy()
        self._info.start(restarted)
        return values

    def _check_masks(self, flags: np.ndarray, whole: Any, acts: np.ndarray) -> None:
        if not (whole | ~acts).all():
            raise UsageError(masks.MISSING)
        if fault := masks.fault(self._spaces, flags[acts]):
            raise UsageError(fault)

    def _start_episodes(self) -> Step:
        size, attempts = len(self._envs), batch.FailureStreak(batch.RESET_ATTEMPTS)
        everyone, nobody = np.ones(size, bool), np.zeros(size, bool)
        for attempt in itertools.count():
            try:
                if not self._envs[0]:
                    self._make_vector()
                self._progress.stepping()
                self._inform(0)
                observation, info = self._envs[0].reset()
                zeros = np.zeros(size)
                return self._from(Stepped(observation, zeros, nobody, nobody, info, everyone, {}))
            except ChorusError:
                raise
            except Exception as error:
                attempts.failed(batch.cause_of(error))
                self._discard(0)
                self._progress.starting()
                time.sleep(batch.FIRST_PAUSE_SECONDS * 2**attempt)
        raise AssertionError

    def _make_vector(self) -> None:
        self._copies_made += 1
        self._progress.starting()
        vector = self._make(seeds.derive(self._seed, "vector", self._copies_made))
        self._envs[0], self._listeners[0] = vector, vector.on_metrics
