"""Counts a collector's episodes: for its reports, for its log, and against the run's budget."""

from pathlib import Path

import numpy as np

from actor.link import ActorLink
from common.specs.rows import Step
from common.specs.step_types import FIRST, LAST
from common.storage import episode_log
from common.storage.run_folder import RunFolder

_LARGEST_INFO = 1e50


class EpisodeCounter:
    def __init__(self, link: ActorLink, folder: RunFolder | None) -> None:
        self._link, self._config = link, link.experiment.config
        self._folder = folder if self._config.metrics.episode_log else None
        self._returns = np.zeros(self._config.actor.num_envs)
        self._lengths = np.zeros(self._config.actor.num_envs, np.int64)
        self._logged = 0
        self._peers: tuple | None = None
        self._others = 0  # The run has at least this many episodes that are not in our report.

    def add(self, step: Step, after: Step) -> None:
        self._returns += after.reward
        self._lengths += step.moves
        self._link.report.reward_sum += float(after.reward.sum(dtype=np.float64))
        if (ended := after.step_type == LAST).any():
            self._finish(self._returns[ended], self._lengths[ended], after.info[ended])
            self._returns[ended] = self._lengths[ended] = 0
        if (began := after.step_type == FIRST).any():
            self._link.report.lost_episodes += int((step.step_type[began] != LAST).sum())
            self._returns[began] = self._lengths[began] = 0

    def spent(self) -> bool:
        """Whether the learner will count stop.episodes once it has this actor's next report."""
        budget = self._config.stop.episodes
        return budget is not None and self._run_total() >= budget

    def _run_total(self) -> int:
        state, report = self._link.state, self._link.report
        if (peers := (report.sender, state and state.learner)) != self._peers:
            self._peers, self._others = peers, 0  # A new learner may count from a checkpoint.
        if state is not None:
            self._others = max(self._others, state.episodes - report.episodes)
        return self._others + report.episodes

    def _write(
        self, path: Path, returns: np.ndarray, lengths: np.ndarray, info: np.ndarray
    ) -> None:
        self._logged, lines = max(self._logged, self._run_total()), []
        for total, length, row in zip(
            returns.tolist(), lengths.tolist(), info.tolist(), strict=True
        ):
            self._logged += 1
            values = zip(self._config.env.info_keys, row, strict=True)
            known = {key: value for key, value in values if abs(value) < _LARGEST_INFO}
            lines.append(episode_log.Episode(self._logged, length, total, known))
        episode_log.append(path, lines)

    def _finish(self, returns: np.ndarray, lengths: np.ndarray, info: np.ndarray) -> None:
        report, keys = self._link.report, self._config.env.info_keys
        if self._folder is not None:  # First, so that it has every episode that was reported.
            self._write(self._folder.episode_log(self._link.task), returns, lengths, info)
        report.episodes += len(returns)
        report.return_sum += float(returns.sum())
        report.length_sum += int(lengths.sum())
        for key, column in zip(keys, info.T, strict=True):
            values, (total, count) = (
                column[np.abs(column) < _LARGEST_INFO],
                report.info.get(key, (0, 0)),
            )
            report.info = report.info | {key: (total + float(values.sum()), count + len(values))}
