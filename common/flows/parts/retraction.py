"""Keeps relabelled sequences from the learner once real steps have shown them to be unsound."""

import collections
import itertools
import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from reverb.cc import schema_pb2
from tf_agents.trajectories import Trajectory

from common.environments import goals
from common.flows.flow import Consumer, Counters, Reader
from common.specs.evidence import Evidence
from common.specs.step_types import FIRST, LAST, MID
from common.wire.connection import Connection

_log = logging.getLogger(__name__)

# A sequence's kind is the `next_step_type` of its last row, if that row is a LAST one. In real
# steps that is always FIRST, and nothing is learnt from it, so the table needs no more columns.
REAL, RELABELLED = FIRST, MID
ASSUMED = LAST  # Relabelled, and taken to go on nearer its goal than any real step had been.


def retracted(evidence: Evidence) -> tuple[int, ...]:
    """The kinds of sequence that must not be learnt from."""
    if evidence.fault:
        return RELABELLED, ASSUMED
    return () if evidence.ends_at is None else (ASSUMED,)


def real_items(records: Collection[bytes]) -> list[bytes]:
    """Of a replay checkpoint's items, those that overlap another, as no relabelled one does."""
    rows = []
    for record in records:
        column = schema_pb2.PrioritizedItem.FromString(record).flat_trajectory.columns[0]
        slices = column.chunk_slices
        rows.append([(s.chunk_key, s.offset + n) for s in slices for n in range(s.length)])
    uses = collections.Counter(row for item in rows for row in item)
    shared = (any(uses[row] > 1 for row in item) for item in rows)
    return list(itertools.compress(records, shared))


class RetractingReader:
    """It is also the consumer of the reader inside it, so that it comes after any pool."""

    def __init__(
        self,
        make: Callable[[Connection, Consumer, Counters], Reader],
        row: Trajectory,
        connection: Connection,
        consumer: Consumer,
        counters: Counters,
    ) -> None:
        self._consumer, self._counters, self.item_specs = consumer, counters, consumer.item_specs
        self._columns = tf.nest.pack_sequence_as(row, range(len(tf.nest.flatten(row))))
        self._told = False
        self._inner = make(connection, self, counters)
        self.connection, self.trained, self.close = (
            connection,
            self._inner.trained,
            self._inner.close,
        )
        self.gauges: dict[str, float] = {}

    def stage(self, items: Sequence[tf.Tensor], importance: Any = None) -> Any:
        """In the sampling thread."""
        if kinds := retracted(self._counters.goals):
            items = self._emptied(items, kinds)
        return kinds, self._consumer.stage(items, importance)

    def get(self, timeout_seconds: float) -> Sequence[tf.Tensor] | None:
        evidence = self._counters.goals
        if evidence.fault and not self._told:
            self._told = True
            _log.warning(
                "Goals are no longer relabelled in hindsight, and no relabelled step is learnt "
                "from, since %s.",
                goals.cause(evidence.fault),
            )
        kinds, staged = self._inner.get(timeout_seconds) or (None, None)
        self.gauges = self._inner.gauges
        return staged if kinds == retracted(evidence) else None  # It was staged before the news.

    def _emptied(self, items: Sequence[tf.Tensor], kinds: Sequence[int]) -> Sequence[tf.Tensor]:
        """The same `[items, time, ...]` columns, with no step in the sequences of those kinds."""
        columns, items = self._columns, list(items)
        step_type, kind = (
            np.asarray(items[each])[:, -1:] for each in (columns.step_type, columns.next_step_type)
        )
        gone = (step_type == LAST) & np.isin(kind, kinds)
        for column, value in (columns.step_type, LAST), (columns.reward, 0):
            items[column] = tf.constant(np.where(gone, value, items[column]), items[column].dtype)
        return items
