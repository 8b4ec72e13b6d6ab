"""Writes each step, and beside it the sequences that the environment has judged for other goals."""

from collections.abc import Callable
from typing import Any

import numpy as np
import reverb

from common import spaces
from common.bare.goals import ACHIEVED, AGES, DESIRED, FATES, NO_STEP, REWARDS, TERMINATED
from common.config.experiment import Experiment
from common.environments import goals
from common.flows.flow import ActorSide
from common.flows.parts.sequence_writer import SequenceWriter
from common.flows.parts.writers import ReplayWriter
from common.specs.rows import EXTREME, Row, Step
from common.specs.step_types import FIRST, LAST, MID


class RelabellingWriter(ReplayWriter):
    def __init__(self, link: ActorSide, experiment: Experiment, window: int) -> None:
        super().__init__(link, experiment)
        self._relabelled, self._recent = _Apart(link, experiment), Recent(experiment, window)

    def has_room(self, timeout_seconds: float) -> bool:
        return self._both(ReplayWriter.has_room, timeout_seconds)

    def flush(self, timeout_seconds: float) -> bool:
        return self._both(ReplayWriter.flush, timeout_seconds)

    def write(self, step: Step, action: np.ndarray, after: Step, info: Any, version: int) -> None:
        self._recent.add(step, action, after, info)
        self._notes = after.notes
        super().write(step, action, after, info, version)

    def _append(self, row: Row) -> bool:
        """The last draws serve again for the rows that close a stopped actor's episodes."""
        if completed := super()._append(row):
            for each in self._recent.relabelled(self._notes):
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
    """The last `window` observations of each environment, and what the actor did at each."""

    def __init__(self, experiment: Experiment, window: int) -> None:
        self._spaces, self._window, self._now = experiment.spaces, window, 0
        places = goals.parts(self._spaces)
        self._sources = dict(zip(places[DESIRED], places[ACHIEVED], strict=True))
        self._seen: list[np.ndarray] = []  # `[window, num_envs, ...]` for each leaf.
        self._done: dict[Any, np.ndarray] = {}  # The same for the action, and for its info.
        # After a failure, an environment's history no longer lines up with this one.
        self._trusted_from = np.zeros(experiment.config.actor.num_envs, np.int64)

    def add(self, step: Step, action: np.ndarray, after: Step, info: Any) -> None:
        done = {None: action, **dict(info)}
        if not self._seen:
            self._seen = list(map(self._filled, spaces.flatten(step.observation)))
            self._done = {name: self._filled(each) for name, each in done.items()}
        for name, each in done.items():
            self._done[name][self._now % self._window] = each
        self._now += 1
        for ring, each in zip(self._seen, spaces.flatten(after.observation), strict=True):
            ring[self._now % self._window] = each
        self._trusted_from[(after.step_type == FIRST) & (step.step_type != LAST)] = self._now

    def relabelled(self, notes: Any) -> list[Row]:
        """The rows of one sequence for each draw in the newest step's `notes`."""
        ages, rewards, fates = (notes[name] for name in (AGES, REWARDS, FATES))
        envs = np.arange(len(ages)).repeat(ages.shape[1])
        start, goal = (self._now - np.maximum(ages, 0).astype(np.int64)).reshape(-1, 2).T
        rewards, fates = (
            np.pad(each.reshape(len(envs), -1), [(0, 0), (0, 1)]) for each in (rewards, fates)
        )
        sound = (start >= self._trusted_from[envs]) & (np.abs(rewards) < EXTREME).all(1)
        steps, rewards = (fates != NO_STEP).sum(1) * sound, np.where(sound[:, None], rewards, 0)
        wanted = {
            place: self._seen[source][goal % self._window, envs].astype(self._seen[place].dtype)
            for place, source in self._sources.items()
        }
        rows = []
        for t in range(rewards.shape[1]):
            at = (start + np.minimum(t, steps)) % self._window, envs
            leaves = (wanted[n] if n in wanted else ring[at] for n, ring in enumerate(self._seen))
            info = {name: ring[at] for name, ring in self._done.items()}
            rows.append(
                Row(
                    np.where(t < steps, MID, LAST).astype(np.int32),
                    spaces.pack(self._spaces.observation, leaves),
                    info.pop(None),
                    info,
                    np.select([t + 1 < steps, t < steps], [MID, LAST], FIRST).astype(np.int32),
                    rewards[:, t].astype(np.float32),
                    (fates[:, t] != TERMINATED).astype(np.float32),
                )
            )
        return rows

    def _filled(self, first: np.ndarray) -> np.ndarray:
        return np.repeat(first[None], self._window, 0)
