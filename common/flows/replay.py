"""Uniform replay: actors insert overlapping sequences, and the learner samples each many times."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

from common.base import seeds
from common.config import Config
from common.config.experiment import Experiment
from common.flows.flow import ActorSide, Consumer, Counters, Fill, Flow, Reader, Writer
from common.wire import tables

if TYPE_CHECKING:
    from common.wire.connection import Connection


def make(experiment: Experiment) -> Flow:
    config = experiment.config

    def row_spec() -> Any:
        from common.flows.parts import trajectory

        return trajectory.row_spec(experiment)

    def sampler() -> Any:
        import reverb

        return reverb.selectors.Uniform()

    def writer(actor: ActorSide) -> Writer:
        from common.flows.parts.writers import ReplayWriter

        return ReplayWriter(actor, experiment)

    def reader(connection: Connection, consumer: Consumer, counters: Counters) -> Reader:
        from common.flows.parts.pool import Pool
        from common.flows.parts.prefetcher import Prefetcher

        if config.replay.reuse > 1:
            seed = seeds.derive(config.seed, "pool", counters.train_steps)
            consumer = Pool(consumer, config, seed)
        return Prefetcher(connection, consumer)

    return Flow(
        row_spec=row_spec,
        sampler=sampler,
        rate_limiter=functools.partial(rate_limiter, config, config.replay.min_size),
        paced=config.replay.samples_per_insert is not None,
        checkpointed=True,
        writer=writer,
        steps_per_item=config.replay.sequences_per_item * config.algorithm.stride,
        warms_up=True,
        weight_megabytes_per_second=config.actor.pull_megabytes_per_second,
        reader=reader,
        subject=config.env.id,
    )


def rate_limiter(config: Config, min_size: int, fill: Fill) -> Any:
    """The config's limiter, converted from sequences to items."""
    import reverb

    pack = config.replay.sequences_per_item
    min_items = max(fill.items, math.ceil(min_size / pack), 1)
    ratio = config.replay.samples_per_insert if fill.goes_on else None
    if ratio is None:
        return reverb.rate_limiters.MinSize(min_items)
    ratio *= config.fetched_per_call / config.items_per_call
    # Room for one turn of either side, so that both can work at the same time.
    actor_turn = tables.CHUNK_ROWS * config.actor.num_envs / pack
    slack = max(1.0, config.fetched_per_call, ratio * actor_turn)
    return reverb.rate_limiters.SampleToInsertRatio(ratio, min_items, float(slack))
