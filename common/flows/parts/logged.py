"""Takes demonstrations from an archive to the learner, in one item, and into its calls."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from common import spaces
from common.archive.archive import Archive
from common.archive.episode import Episode
from common.base import limits, seeds
from common.base.errors import UsageError
from common.config.experiment import Experiment
from common.flows.flow import Consumer, Counters, Reader
from common.flows.parts import dataset_loader, sequence_writer
from common.process.threads import Background
from common.wire import tables
from common.wire.connection import Connection, ServerLost, lost_on_error

_log = logging.getLogger(__name__)


def columns(experiment: Experiment, row: Trajectory, deadline_seconds: float) -> list[np.ndarray]:
    """Whole episodes end to end, as `[rows, ...]` for each of `row`'s columns."""
    archive = Archive(str(experiment.config.dataset.uri), deadline_seconds)
    episodes: list[Episode] = []
    room = limits.DEMONSTRATION_BYTES // experiment.row_bytes
    for episode in archive.episodes(np.random.default_rng(experiment.config.seed)):
        if (room := room - episode.rows) < 0 and episodes:
            _log.info("%d episodes of %s serve as demonstrations.", len(episodes), archive.uri)
            break
        episodes.append(episode)
    if not episodes:
        raise UsageError(f"{archive.uri} holds no episodes. Collect or import some.")
    each = (dataset_loader.rows_of([episode], archive, experiment) for episode in episodes)
    stored = [sequence_writer.as_stored(rows, experiment) for rows in each]
    rows = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *stored)
    blank = tf.nest.map_structure(
        lambda spec: np.zeros((len(rows.reward), *spec.shape), spec.dtype.as_numpy_dtype),
        row.policy_info,
    )
    return spaces.flatten(rows._replace(policy_info=blank))


class LoggedReader:
    """The run's first calls hold only demonstrations. From replay, every second item then does.

    It is also the consumer of the reader inside it, so that it comes after any pool.
    """

    def __init__(
        self,
        make: Callable[[Connection, Consumer, Counters], Reader],
        experiment: Experiment,
        connection: Connection,
        consumer: Consumer,
        counters: Counters,
    ) -> None:
        self.connection, self.item_specs = connection, consumer.item_specs
        self._make, self._consumer, self._counters = make, consumer, counters
        self._config, self._item_shape = experiment.config, experiment.item_shape
        self._random = np.random.default_rng(
            seeds.derive(self._config.seed, "demonstrations", counters.train_steps)
        )
        self._columns: list[np.ndarray] = []
        self._inner: Reader | None = None
        self.gauges: dict[str, float] = {}
        self._thread = Background("demonstrations", self._fetch)

    def get(self, timeout_seconds: float) -> Sequence[tf.Tensor] | None:
        if not self._columns:
            self._thread.check()
            time.sleep(timeout_seconds)
            return None
        if self._counters.train_steps < self._config.dataset.imitation_updates:
            items = self._draw(self._config.items_per_call)
            return self._consumer.stage([tf.constant(each) for each in items])
        self._inner = self._inner or self._make(self.connection, self, self._counters)
        staged = self._inner.get(timeout_seconds)
        self.gauges = self._inner.gauges
        return staged

    def stage(self, items: Sequence[tf.Tensor], importance: Any = None) -> Sequence[tf.Tensor]:
        if not self._config.algorithm.on_policy:
            mixed = [np.array(each) for each in items]
            for column, logged in zip(mixed, self._draw(len(mixed[0][::2])), strict=True):
                column[::2] = logged
            items = [tf.constant(each) for each in mixed]
        return self._consumer.stage(items, importance)

    def trained(self, errors: np.ndarray, share_weights: Callable[[], None]) -> None:
        if self._inner is not None:
            self._inner.trained(errors, share_weights)

    def close(self) -> None:
        if self._inner is not None:
            self._inner.close()

    def _fetch(self) -> None:
        try:
            with lost_on_error():
                (item,) = self.connection.sample_blocking(tables.DEMONSTRATIONS, 1)
        except ServerLost:  # The next connection gets a reader of its own.
            return
        self._columns = item

    def _draw(self, count: int) -> list[np.ndarray]:
        """`[count, time, ...]` items. Like replay's, they run on across the ends of episodes."""
        length, *pack = self._item_shape
        starts = self._random.integers(len(self._columns[0]), size=(count, 1, *pack))
        places = starts + np.arange(length).reshape(length, *[1] * len(pack))
        return [column.take(places, 0, mode="wrap") for column in self._columns]
