"""Lets the learner train on each sampled item several times, since Reverb's cost is per item."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from common.base import limits
from common.config import Config
from common.flows.flow import Consumer

_MOST_FETCHES = 128
_SHARE = 10  # It draws from the last tenth of its fetches, so new experience is not kept waiting.


class Pool:
    """A consumer that takes fewer items for a call, and draws the call from its recent ones.

    The more fetches it draws from, the further apart are the uses of an item. Close together, they
    would add to the noise of training as a smaller batch does.
    """

    def __init__(self, consumer: Consumer, config: Config, seed: int) -> None:
        self._consumer, self._random = consumer, np.random.default_rng(seed)
        self._count, self._fresh = config.items_per_call, config.fetched_per_call
        self._reuse, self._fetches = config.replay.reuse, 0
        self.item_specs = [
            tf.TensorSpec((self._fresh, *spec.shape[1:]), spec.dtype)
            for spec in consumer.item_specs
        ]
        size = sum(spec.shape.num_elements() * spec.dtype.size for spec in self.item_specs)
        self._slots = max(self._reuse, min(_MOST_FETCHES, limits.POOL_BYTES // size))
        self._columns = [
            np.empty((self._slots * self._fresh, *spec.shape[1:]), spec.dtype.as_numpy_dtype)
            for spec in self.item_specs
        ]

    def stage(self, items: Sequence[tf.Tensor], importance: Any = None) -> Sequence[tf.Tensor]:
        first = self._fetches % self._slots * self._fresh
        for column, values in zip(self._columns, items, strict=True):
            column[first : first + self._fresh] = values
        self._fetches += 1
        recent = min(max(self._fetches // _SHARE, self._reuse), self._fetches, self._slots)
        ages = self._random.integers(recent * self._fresh, size=self._count)
        places = first + self._fresh - 1 - ages  # One below 0 counts from the end.
        return self._consumer.stage([tf.constant(each.take(places, 0)) for each in self._columns])
