"""Reads prioritised replay: importance weights come with the samples, and errors go back."""

import contextlib
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import reverb
import tensorflow as tf

from common.config import Config
from common.flows.flow import Consumer, Counters
from common.flows.parts.prefetcher import Prefetcher
from common.wire import tables
from common.wire.connection import Connection, ServerLost, lost_on_error

_MOST_CALLS_BEHIND = 8


def importance(probabilities: np.ndarray, exponent: float, batch_size: int) -> np.ndarray:
    """`(N p)^-exponent` for a call's samples, over the largest in each one's batch. N cancels."""
    batches = np.maximum(probabilities, np.finfo(np.float64).tiny).reshape(-1, batch_size)
    return ((batches.min(axis=1, keepdims=True) / batches) ** exponent).astype(np.float32).ravel()


class PrioritizedPrefetcher(Prefetcher):
    def __init__(
        self, connection: Connection, consumer: Consumer, config: Config, counters: Counters
    ) -> None:
        self._config, self._counters = config, counters
        self._keys = np.zeros(0, np.uint64)  # Of the items last handed over.
        self._priorities = _PriorityWriter(connection)
        super().__init__(connection, consumer)

    def trained(self, errors: np.ndarray, share_weights: Callable[[], None]) -> None:
        """Gives the first of the items last handed over their new priorities."""
        self._counters.top_priority = max(self._counters.top_priority, float(errors.max()))
        self._priorities.send(self._keys[: len(errors)], errors)

    def close(self) -> None:
        super().close()
        self._priorities.close()

    def _prepare(self, sample: reverb.ReplaySample) -> Any:
        used = self._counters.budget_used(self._config.stop)
        exponent = self._config.replay.importance_exponent(self._counters.env_steps, used)
        weights = importance(
            sample.info.probability.numpy(), exponent, self._config.algorithm.batch_size
        )
        gauges = {"importance_exponent": exponent, "importance_weight": float(weights.mean())}
        return self._stage(sample.data, tf.constant(weights)), sample.info.key.numpy(), gauges

    def _take(self, prepared: Any) -> Sequence[tf.Tensor]:
        staged, self._keys, self.gauges = prepared
        return staged


class _PriorityWriter:
    """Sends each call's priorities in one request, from a thread that can be left behind."""

    def __init__(self, connection: Connection) -> None:
        self._client = connection.client
        self._waiting: queue.SimpleQueue = queue.SimpleQueue()
        threading.Thread(target=self._run, name="priorities", daemon=True).start()

    def send(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        """Never blocks. What a server that is away misses is sampled again and scored again."""
        if self._waiting.qsize() < _MOST_CALLS_BEHIND:
            self._waiting.put((keys, priorities))

    def close(self) -> None:
        self._waiting.put(None)

    def _run(self) -> None:
        for keys, priorities in iter(self._waiting.get, None):
            updates = dict(zip(keys.tolist(), priorities.tolist(), strict=True))
            with contextlib.suppress(ServerLost), lost_on_error():
                self._client.mutate_priorities(tables.EXPERIENCE, updates)
