"""Prioritised replay: a sequence is sampled by its last error, and weighted to undo that bias."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from common.config.experiment import Experiment
from common.flows.flow import Consumer, Counters, Flow, Reader

if TYPE_CHECKING:
    from common.wire.connection import Connection


def apply(flow: Flow, experiment: Experiment) -> Flow:
    """The writer stays: it gives new sequences the run's top priority, which only rises here."""
    config = experiment.config

    def sampler() -> Any:
        import reverb

        return reverb.selectors.Prioritized(config.replay.priority_exponent)

    def reader(connection: Connection, consumer: Consumer, counters: Counters) -> Reader:
        from common.flows.parts.priorities import PrioritizedPrefetcher

        return PrioritizedPrefetcher(connection, consumer, config, counters)

    return dataclasses.replace(flow, sampler=sampler, reader=reader, weighted=True)
