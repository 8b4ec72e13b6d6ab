"""What a sweep does for bsuite: its ids and budgets, its own CSV logs, and its own scores."""

import collections
import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from common import settings
from common.base import extras
from common.base.errors import ChorusError, UsageError, suggest
from common.config import reading
from common.config.sections import Stop
from common.environments.families import bsuite as family
from common.storage import atomic, episode_log


def expand(texts: Sequence[str]) -> list[str]:
    """Experiments, ids and ranges of ids, as ids."""
    extras.require("--bsuite", "bsuite", "bsuite")
    from bsuite import sweep

    ids: list[str] = []
    for text in texts:
        name, _, numbers = text.strip().lower().removeprefix("bsuite:").partition("/")
        own = [each for each in sweep.SWEEP if name in ("all", experiment_of(each))]
        if not own:
            advice = suggest(name, map(experiment_of, sweep.SWEEP))
            raise UsageError(f"bsuite has no experiment {name[:100]!r}. {advice}")
        span = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", numbers or f"0-{len(own) - 1}")
        if not span or not int(span[1]) <= int(span[2] or span[1]) < len(own):
            raise UsageError(
                f"--bsuite: {name} has the ids 0-{len(own) - 1}, not {numbers[:100]!r}."
            )
        ids += own[int(span[1]) : int(span[2] or span[1]) + 1]
    return list(dict.fromkeys(ids))


def experiment_of(bsuite_id: str) -> str:
    return bsuite_id.partition("/")[0]


def size_of(experiment: str) -> int:
    return len(expand([experiment]))


def id_in(data: Mapping[str, Any]) -> str | None:
    """The bsuite id of a config that has not been checked yet, if it has one."""
    prefix, _, name = reading.read_env(data).id.rpartition(":")
    if prefix != "bsuite":
        return None
    extras.require(name[:100], "bsuite", "bsuite")
    return family.resolve(name)


def budget(bsuite_id: str) -> list[str]:
    """Assignments that put the task's episodes in place of a preset's or a file's stops."""
    from bsuite import sweep

    none = [f"stop.{key}={settings.NONE}" for key in settings.fields(Stop)]
    return [*none, f"stop.episodes={sweep.EPISODES[bsuite_id]}"]


def logging(bsuite_id: str, data: Mapping[str, Any]) -> list[str]:
    """Assignments that log what bsuite scores."""
    try:
        with contextlib.closing(family.make(bsuite_id, {}, False)) as task:
            keys = [*reading.read_env(data).info_keys, *task.env.bsuite_info()]
    except OSError as error:  # The mnist tasks download their images.
        raise ChorusError(f"bsuite could not load {bsuite_id} ({error}). Leave it out.") from None
    return ["metrics.episode_log=true", f"env.info_keys={json.dumps(keys, ensure_ascii=False)}"]


def write_log(bsuite_id: str, episodes: Path, folder: Path) -> bool:
    """Shows bsuite's own logger the run's episodes. Returns whether they fill the budget."""
    from bsuite import sweep
    from bsuite.logging import csv_logging

    played = episode_log.read(episodes)[: sweep.EPISODES[bsuite_id]]
    with atomic.scratch(folder) as scratch:
        env = csv_logging.wrap_environment(_Replay(played), bsuite_id, str(scratch))
        for episode in played:
            env.reset()
            for _ in range(episode.length):
                env.step(0)
        for file in scratch.iterdir():
            file.replace(folder / file.name)
    return len(played) == sweep.EPISODES[bsuite_id]


class _Replay:
    """The episodes of many copies of a task, as if one had played them all."""

    def __init__(self, episodes: Sequence[episode_log.Episode]) -> None:
        import dm_env

        self.bsuite_num_episodes, self._episodes = len(episodes), iter(episodes)
        self._totals: dict[str, float] = collections.defaultdict(float)
        self._first, self._middle = dm_env.restart(()), dm_env.transition(0.0, ())
        self._last = dm_env.termination(0.0, ())

    def reset(self) -> Any:
        self._episode, self._steps = next(self._episodes), 0
        return self._first

    def step(self, _action: int) -> Any:
        self._steps += 1
        if self._steps < self._episode.length:
            return self._middle
        for key, value in self._episode.info.items():
            total = self._totals[key]
            self._totals[key] = max(total, value) if key == family.BEST_EPISODE else total + value
        return self._last._replace(reward=self._episode.total_reward)

    def bsuite_info(self) -> dict[str, float]:
        return dict(self._totals)


def scores(folder: Path, ids: Sequence[str]) -> dict[str, float]:
    """By experiment, from those of the logs in `folder` that are of `ids`."""
    if not ids:
        return {}
    with warnings.catch_warnings(), _series_append():
        warnings.simplefilter("ignore")
        from bsuite.experiments import summary_analysis
        from bsuite.logging import csv_load

        logs, _ = csv_load.load_bsuite(str(folder))
        table = summary_analysis.bsuite_score(logs[logs.bsuite_id.isin(ids)])
    return dict(zip(table.bsuite_env, map(float, table.score), strict=True))


@contextlib.contextmanager
def _series_append() -> Iterator[None]:
    """bsuite 0.3.6 scores deep_sea with a method that pandas 2 removed."""
    import pandas as pd

    with mock.patch.object(pd.Series, "append", lambda *both: pd.concat(both), create=True):
        yield
