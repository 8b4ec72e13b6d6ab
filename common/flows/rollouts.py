"""A queue of rollouts, for on-policy algorithms: each is trained on once, while it is fresh."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from common.config.experiment import Experiment
from common.flows.flow import ActorSide, Consumer, Counters, Fill, Flow, Reader, Writer
from common.wire import tables

if TYPE_CHECKING:
    from common.wire.connection import Connection


def make(experiment: Experiment) -> Flow:
    config = experiment.config

    def row_spec() -> Any:
        from common.flows.parts import trajectory

        return trajectory.row_spec(experiment, counters=[tables.WEIGHTS_STEP])

    def sampler() -> Any:
        import reverb

        return reverb.selectors.Fifo()

    def rate_limiter(_: Fill) -> Any:
        import reverb

        return reverb.rate_limiters.Queue(config.capacity_items)

    def writer(actor: ActorSide) -> Writer:
        from common.flows.parts.writers import RolloutWriter

        return RolloutWriter(actor, experiment)

    def reader(connection: Connection, consumer: Consumer, counters: Counters) -> Reader:
        from common.flows.parts.rollout_reader import RolloutReader

        return RolloutReader(connection, consumer, config, counters)

    return Flow(
        row_spec=row_spec,
        sampler=sampler,
        rate_limiter=rate_limiter,
        max_times_sampled=1,
        paced=True,
        checkpointed=False,  # A restored queue would hand out its rollouts a second time.
        writer=writer,
        steps_per_item=config.replay.sequences_per_item * config.algorithm.stride,
        warms_up=False,
        weight_megabytes_per_second=math.inf,  # Each rollout needs the newest weights.
        reader=reader,
        subject=config.env.id,
    )
