"""Writes each step, and beside it the sequences that the environment has judged for other goals."""

from collections.abc import Callable
from typing import Any

import numpy as np
import reverb

from common import spaces
from common.config.experiment import Experiment
from common.environments import goals
from common.flows.flow import ActorSide
from common.flows.parts.retraction import ASSUMED, REAL, RELABELLED
from common.flows.parts.sequence_writer import SequenceWriter
from common.flows.parts.writers import ReplayWriter
from common.portable import goals as notes
from common.portable.goals import ACHIEVED, DESIRED, GOES_ON, NO_STEP, TERMINATED, UNKNOWN, Check
from common.specs.evidence import Evidence
from common.specs.rows import EXTREME, Row, Step
from common.specs.step_types import FIRST, LAST, MID


class RelabellingWriter(ReplayWriter):
    def __init__(self, link: ActorSide, experiment: Experiment, window: int) -> None:
        super().__init__(link, experiment)
        self._relabelled, self._recent = _Apart(link, experiment), Recent(experiment, window)
        self._audit, self._steps = goals.Audit(), 0

    def has_room(self, timeout_seconds: float) -> bool:
        return self._both(ReplayWriter.has_room, timeout_seconds)

    def flush(self, timeout_seconds: float) -> bool:
        return self._both(ReplayWriter.flush, timeout_seconds)

    def write(self, step: Step, action: np.ndarray, after: Step, info: Any, version: int) -> None:
        self._recent.add(step, action, after, info)
        self._steps += len(action)
        self._share(after.notes[notes.CHECK])
        super().write(step, action, after, info, version)

    def _share(self, checks: np.ndarray) -> None:
        """The run's evidence comes from the learner, and what these steps add goes back."""
        link, audit = self._link, self._audit
        if link.state is not None:
            audit.evidence = audit.evidence.merged(link.state.goals)
            self._steps = max(self._steps, link.state.env_steps)
        audit.add(checks)
        before, link.report.goals = link.report.goals, audit.evidence
        if (before.fault, before.ends_at) != (audit.evidence.fault, audit.evidence.ends_at):
            link.report_now()

    def _append(self, row: Row) -> bool:
        """The last draws serve again for the rows that close a stopped actor's episodes."""
        if completed := super()._append(row):
            warm = self._steps >= self._experiment.config.replay.min_size
            for each in self._recent.relabelled(self._audit.evidence, may_assume=warm):
                self._relabelled._append(each)
        return completed

    def _both(self, call: Callable[[ReplayWriter, float], bool], seconds: float) -> bool:
        return all([call(self, seconds / 2), call(self._relabelled, seconds / 2)])


class _Apart(ReplayWriter):
    """Its sequences share no rows, and are no steps of the run."""

    def _open(self, client: reverb.Client, earlier: Any) -> SequenceWriter:
        config = self._experiment.config
        lanes = config.actor.num_envs * config.replay.hindsight_goals
        return SequenceWriter(client, self._experiment, earlier, apart=lanes)

    def _count(self, row: Row) -> None:
        pass


class Recent:
    """The last `window` observations of each environment, and what happened at each."""

    def __init__(self, experiment: Experiment, window: int) -> None:
        self._spaces, self._window, self._now = experiment.spaces, window, 0
        places, size = goals.parts(self._spaces), experiment.config.actor.num_envs
        self._sources = dict(zip(places[DESIRED], places[ACHIEVED], strict=True))
        self._seen: list[np.ndarray] = []  # `[window, num_envs, ...]` for each leaf.
        self._done: dict[Any, np.ndarray] = {}  # The same for the action, and for its info.
        self._rewards, self._discounts = np.zeros((2, window, size), np.float32)
        self._terminated = np.zeros((window, size), bool)
        # After a failure, an environment's history no longer lines up with this one.
        self._trusted_from = np.zeros(size, np.int64)
        self._goals_matter = self._has_ending_rule = self._redraws_goals = False

    def add(self, step: Step, action: np.ndarray, after: Step, info: Any) -> None:
        done, at = {None: action, **dict(info)}, self._now % self._window
        if not self._seen:
            self._seen = list(map(self._filled, spaces.flatten(step.observation)))
            self._done = {name: self._filled(each) for name, each in done.items()}
        for name, each in done.items():
            self._done[name][at] = each
        self._notes, check = after.notes, Check(*after.notes[notes.CHECK].T)
        self._rewards[at], self._discounts[at] = after.reward, after.discount
        self._terminated[at] = check.fate == TERMINATED
        self._goals_matter = self._goals_matter or bool(np.any(check.nearness))
        self._has_ending_rule = self._has_ending_rule or bool(np.any(check.has_ending_rule))
        self._now += 1
        for ring, each in zip(self._seen, spaces.flatten(after.observation), strict=True):
            ring[self._now % self._window] = each
        arrived = np.equal(check.nearness, 0) & (check.fate == GOES_ON)
        for ring in (self._seen[place] for place in self._sources if arrived.any()):
            self._redraws_goals |= bool((ring[at] != ring[self._now % self._window])[arrived].any())
        self._trusted_from[(after.step_type == FIRST) & (step.step_type != LAST)] = self._now

    def relabelled(self, evidence: Evidence, *, may_assume: bool) -> list[Row]:
        """The rows of one sequence for each of the newest step's draws.

        A sequence that cannot be relabelled rightly is stored again as it really was.
        """
        ages = self._notes[notes.AGES]
        envs = np.arange(len(ages)).repeat(ages.shape[1])
        start, goal = (self._now - np.maximum(ages, 0).astype(np.int64)).reshape(-1, 2).T
        rewards, nearness, fates = (
            self._notes[name].reshape(len(envs), -1)
            for name in (notes.REWARDS, notes.NEARNESS, notes.FATES)
        )
        drawn = (fates != NO_STEP) & (start >= self._trusted_from[envs])[:, None]
        ends, assumed = _endings(fates, nearness, evidence)
        known = drawn & (fates != UNKNOWN) & (np.abs(rewards) < EXTREME)
        if evidence.ends_at is not None or not (may_assume or self._has_ending_rule):
            known &= ~assumed
        redrawn = (nearness == 0) & self._redraws_goals
        stops = ends | redrawn
        within = drawn & (np.cumsum(stops, 1) == stops)  # Up to the first stop.
        relabel = (known | ~within).all(1) & (self._goals_matter and not evidence.fault)
        kind = np.where(relabel, np.where((assumed & within).any(1), ASSUMED, RELABELLED), REAL)

        at = (start[:, None] + np.arange(fates.shape[1])) % self._window, envs[:, None]
        discounts = np.where(self._terminated[at], 1, self._discounts[at]) * ~ends
        within = np.where(relabel[:, None], within, drawn)
        rewards = np.where(within, np.where(relabel[:, None], rewards, self._rewards[at]), 0)
        discounts = np.where(within, np.where(relabel[:, None], discounts, self._discounts[at]), 1)
        steps, keeps_goal = within.sum(1), ~(redrawn & within).any(1)
        rows = []
        for t in range(fates.shape[1] + 1):
            # Where an arrival draws a new goal, the real one serves as that draw.
            swapped = relabel & ((t < steps) | keeps_goal)
            seen, action, info = self._recall(envs, start + np.minimum(t, steps), goal, swapped)
            following = np.where(t + 1 < steps, MID, np.where(t < steps, LAST, FIRST))
            after = (
                (kind, 0, 1) if t == fates.shape[1] else (following, rewards[:, t], discounts[:, t])
            )
            types = (each.astype(np.int32) for each in (np.where(t < steps, MID, LAST), after[0]))
            paid = (np.full(len(envs), each, np.float32) for each in after[1:])
            rows.append(Row(next(types), seen, action, info, next(types), *paid))
        return rows

    def _recall(
        self, envs: np.ndarray, when: np.ndarray, goal: np.ndarray, swapped: np.ndarray
    ) -> tuple[Any, np.ndarray, dict]:
        """Observations, actions and their info. `goal` is when each swapped goal was achieved."""
        at = when % self._window, envs
        leaves = [ring[at] for ring in self._seen]
        for place, source in self._sources.items():
            leaves[place][swapped] = self._seen[source][goal[swapped] % self._window, envs[swapped]]
        info = {name: ring[at] for name, ring in self._done.items()}
        return spaces.pack(self._spaces.observation, leaves), info.pop(None), info

    def _filled(self, first: np.ndarray) -> np.ndarray:
        return np.repeat(first[None], self._window, 0)


def _endings(
    fates: np.ndarray, nearness: np.ndarray, evidence: Evidence
) -> tuple[np.ndarray, np.ndarray]:
    """The steps that terminate, and those that are nearer than any real one that went on."""
    ends = fates == TERMINATED
    if evidence.ends_at is not None:
        ends |= nearness >= evidence.ends_at
    if (limit := evidence.goes_on_at) is None:
        return ends, ~ends
    return ends, ~ends & (nearness > limit + 1e-5 * abs(limit))
