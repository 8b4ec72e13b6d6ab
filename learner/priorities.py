"""Prioritised replay's two halves in the learner: weights for samples, and new priorities."""

import contextlib
import queue
import threading

import numpy as np

from common import tables
from common.connection import Connection, ServerLost, lost_on_error

_MOST_CALLS_BEHIND = 8


def importance(probabilities: np.ndarray, exponent: float, batch_size: int) -> np.ndarray:
    """`(N p)^-exponent` for a call's samples, over the largest in each one's batch. N cancels."""
    batches = np.maximum(probabilities, np.finfo(np.float64).tiny).reshape(-1, batch_size)
    return ((batches.min(axis=1, keepdims=True) / batches) ** exponent).astype(np.float32).ravel()


class PriorityWriter:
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
