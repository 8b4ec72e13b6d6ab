"""Samples the next call's items, and takes them to the devices, while the present call trains."""

import logging
import queue
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import reverb
import tensorflow as tf

from common.flows.flow import Consumer
from common.process import machine, runtime
from common.process.threads import Background
from common.wire import messages, tables
from common.wire.connection import Connection

_log = logging.getLogger(__name__)

_NEARBY_REQUEST = 64  # Items.
# A request takes a round trip, so a distant server is asked for more than one call's items.
_ITEMS_PER_SECOND = 10_000
_MOST_CALLS_AHEAD, _MOST_BYTES_AHEAD = 8, 64 << 20
_RETRY_SECONDS = 0.5
_NOTICE_SECONDS = 10.0
_LEAST_SHARE_BYTES = 1 << 18  # Of a call, for a further sampler to be worth its thread.
_MOST_SAMPLERS = 16


def samplers(specs: Sequence[tf.TensorSpec], cores: int) -> int:
    """Reverb's own threads, which receive and unpack items side by side without the GIL."""
    shares = min(specs[0].shape[0], _bytes(specs) // _LEAST_SHARE_BYTES)
    return max(1, min(cores - 1, shares, _MOST_SAMPLERS))


def _bytes(specs: Sequence[tf.TensorSpec]) -> int:
    return sum(spec.shape.num_elements() * spec.dtype.size for spec in specs)


class Prefetcher:
    """Reads from one connection. Only its thread blocks on Reverb, and it can be left behind."""

    def __init__(self, connection: Connection, consumer: Consumer) -> None:
        self.connection = connection
        self._stage, self._specs = consumer.stage, tuple(consumer.item_specs)
        self.gauges: dict[str, float] = {}
        self._ready: queue.Queue = queue.Queue(maxsize=1)
        self._closed = False
        self._samplers = samplers(self._specs, machine.cores())
        self._thread = Background("prefetch", self._run)

    def get(self, timeout_seconds: float) -> Sequence[tf.Tensor] | None:
        try:
            return self._take(self._ready.get(timeout=timeout_seconds))
        except queue.Empty:
            if not self._closed:
                self._thread.check()
            return None

    def trained(self, errors: np.ndarray, share_weights: Callable[[], None]) -> None:
        """Uniform replay needs nothing back."""

    def close(self) -> None:
        self._closed = True
        self.get(0)  # Frees the thread, if it is waiting to hand over.

    def _prepare(self, sample: reverb.ReplaySample) -> Any:
        """In the sampling thread: makes what `_take` gets."""
        return self._stage(sample.data)

    def _take(self, prepared: Any) -> Sequence[tf.Tensor]:
        return prepared

    def _run(self) -> None:
        noticed = -_NOTICE_SECONDS
        while not self._closed:
            try:
                with tf.device(runtime.HOST):
                    self._hand_over(self._dataset())
            except tf.errors.OpError as error:
                # Reverb accepts an item of the wrong shape, and only the sampler objects to it.
                if not self._closed and time.monotonic() - noticed >= _NOTICE_SECONDS:
                    noticed = time.monotonic()
                    wrong = isinstance(error, tf.errors.InvalidArgumentError)
                    _log.log(
                        logging.WARNING if wrong else logging.INFO,
                        "Sampling failed, and starts again.%s (%s)",
                        " A stock TF-Agents collector needs replay.sequences_per_item=1." * wrong,
                        messages.printable(error.message[-300:]),
                    )
                time.sleep(_RETRY_SECONDS)

    def _hand_over(self, samples: tf.data.Dataset) -> None:
        for sample in samples:
            if not self._closed:
                self._ready.put(self._prepare(sample))
            if self._closed:
                return

    def _request_size(self) -> int:
        """Each sampler's. Near the server, all of them together take at most one call ahead."""
        count = self._specs[0].shape[0]
        most = count * max(1, min(_MOST_CALLS_AHEAD, _MOST_BYTES_AHEAD // _bytes(self._specs)))
        in_a_round_trip = int(self.connection.round_trip_seconds * _ITEMS_PER_SECOND)
        nearby = min(count, _NEARBY_REQUEST * self._samplers)
        return max(nearby, min(in_a_round_trip, most)) // self._samplers

    def _dataset(self) -> tf.data.Dataset:
        count = self._specs[0].shape[0]
        options = tf.data.Options()
        # A hidden prefetch would take samples that the rate limiter counts as trained on.
        options.experimental_optimization.inject_prefetch = False
        options.experimental_optimization.apply_default_optimizations = False
        options.autotune.enabled = False
        items = reverb.TrajectoryDataset(
            self.connection.client.server_address,
            tables.EXPERIENCE,
            dtypes=tuple(spec.dtype for spec in self._specs),
            shapes=tuple(spec.shape[1:] for spec in self._specs),
            max_in_flight_samples_per_worker=self._request_size(),
            num_workers_per_iterator=self._samplers,
        )
        return items.batch(count, drop_remainder=True).with_options(options)
