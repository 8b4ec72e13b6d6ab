"""Logged episodes that a run imitates at first, and keeps learning from while it collects."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from common.config.experiment import Experiment
from common.flows.flow import Consumer, Counters, Flow, Reader

if TYPE_CHECKING:
    from common.wire.connection import Connection


def apply(flow: Flow, experiment: Experiment) -> Flow:
    def read(deadline_seconds: float) -> list[Any]:
        from common.flows.parts import logged

        return logged.columns(experiment, flow.row_spec(), deadline_seconds)

    def reader(connection: Connection, consumer: Consumer, counters: Counters) -> Reader:
        from common.flows.parts.logged import LoggedReader

        return LoggedReader(flow.reader, experiment, connection, consumer, counters)

    updates = experiment.config.dataset.imitation_updates
    return dataclasses.replace(
        flow,
        demonstrations=read,
        reader=reader,
        updates_before_acting=updates,
        remark=f"It first imitates the logs for {updates:,} updates. {flow.remark}".strip(),
    )
