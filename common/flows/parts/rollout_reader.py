"""Takes rollouts from the queue, each once, and only when the learner is ready to train on them."""

import queue
import threading
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from common.algorithms.declaration import RolloutSettings
from common.config import Config
from common.flows.flow import Consumer, Counters
from common.process.threads import Background
from common.wire import tables
from common.wire.connection import Connection, ServerLost, lost_on_error

_RETRY_SECONDS = 0.5


class RolloutReader:
    """Unlike a `Prefetcher` it never reads ahead, since the queue's length paces the actors."""

    def __init__(
        self, connection: Connection, consumer: Consumer, config: Config, counters: Counters
    ) -> None:
        self.connection, self._stage = connection, consumer.stage
        self._config, self._counters = config, counters
        names = [spec.name for spec in consumer.item_specs]
        self._version_column = names.index(tables.WEIGHTS_STEP)
        self._wanted, self._closed = threading.Event(), threading.Event()
        self._ready: queue.Queue = queue.Queue()
        self.gauges = {"stale_rollouts": 0.0, "rollout_lag": 0.0}
        self._thread = Background("rollouts", self._run)

    def get(self, timeout_seconds: float) -> Sequence[tf.Tensor] | None:
        self._wanted.set()
        try:
            columns = self._ready.get(timeout=timeout_seconds)
        except queue.Empty:
            self._thread.check()
            return None
        self._wanted.clear()
        self._ready.task_done()
        return self._stage([tf.constant(each) for each in columns])

    def trained(self, errors: np.ndarray, share_weights: Callable[[], None]) -> None:
        share_weights()  # So that the rollouts which the next take sets off have them.

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()

    def _run(self) -> None:
        items: list[list[np.ndarray]] = []
        while self._wanted.wait() and not self._closed.is_set():
            try:
                items += self._fresh(self._take(self._config.items_per_call - len(items)))
            except (ServerLost, ValueError):  # Or an item that does not fit the signature.
                self._closed.wait(_RETRY_SECONDS)
            if len(items) == self._config.items_per_call:
                self.gauges["rollout_lag"] = max(map(self._lag, items))
                self._ready.put([np.stack(column) for column in zip(*items, strict=True)])
                self._ready.join()
                items = []

    def _take(self, count: int) -> list[list[np.ndarray]]:
        with lost_on_error():
            return self.connection.sample_blocking(tables.EXPERIENCE, count)

    def _fresh(self, items: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
        settings = self._config.algorithm
        assert isinstance(settings, RolloutSettings)
        fresh = [item for item in items if self._lag(item) <= settings.max_lag]
        dropped = (len(items) - len(fresh)) * self._config.replay.sequences_per_item
        self.gauges["stale_rollouts"] += dropped
        return fresh

    def _lag(self, item: Sequence[np.ndarray]) -> float:
        """In calls. Weights can be ahead too, if a resume lost the updates that made them."""
        versions = item[self._version_column][-self._config.algorithm.stride :]  # The rest overlap.
        updates = np.abs(self._counters.train_steps - versions).max()
        return float(updates) / self._config.learner.updates_per_call
