"""Chorus's own links, writer and sampler, without the environments and the training."""

import itertools
import time
import types

import numpy as np
import tensorflow as tf

from actor.link import ActorLink
from common import flows
from common.algorithms import catalogue
from common.config.experiment import Experiment
from common.flows.parts.sequence_writer import SequenceWriter
from common.models import specs
from common.process import runtime
from common.process.clocks import Every
from common.specs.rows import Row
from common.specs.step_types import MID
from common.wire import messages
from common.wire.messages import Addresses
from common.wire.weights import Weights
from learner.metrics.actor_reports import ActorReports
from learner.progress import Progress
from learner.wire.link import LearnerLink

_DEADLINE_SECONDS = 600.0
_ROWS = 32
_NOISY_PIXELS = 0.05


def _rows(experiment: Experiment, random: np.random.Generator) -> list[Row]:
    size, space = experiment.config.actor.num_envs, experiment.spaces.observation
    shape, mid = (size, *space.shape), np.full(size, MID, np.int32)

    def observation() -> np.ndarray:
        if space.stored_dtype != np.uint8:
            return random.normal(size=shape).astype(space.stored_dtype)
        return random.integers(256, size=shape, dtype=np.uint8) * (
            random.random(shape) < _NOISY_PIXELS
        )

    ones = np.ones(size, np.float32)
    return [
        Row(mid, observation(), random.integers(2, size=size), (), mid, ones, ones)
        for _ in range(_ROWS)
    ]


def write(addresses: Addresses, task: int) -> None:
    """Inserts as fast as the server allows, and pulls weights as an actor does."""
    link = ActorLink(addresses, _DEADLINE_SECONDS, task, "collect")
    link.start()
    rows = _rows(link.experiment, np.random.default_rng(task))
    assert link.connection is not None
    writer = SequenceWriter(link.connection.client, link.experiment)
    link.wait_until(lambda: link.state is not None and link.state.train_steps > 0)
    for row in itertools.cycle(rows):
        while not writer.has_room(0.1):
            link.check()
        writer.append(row)


def learn(addresses: Addresses, writers: int, *, sampling: bool) -> None:
    """Pushes new weights at the configured interval, once every writer is there, and samples."""
    runtime.use_cpu(threads=1)
    link, progress, actors = LearnerLink(addresses, _DEADLINE_SECONDS), Progress(), ActorReports()
    link.start()
    link.claim("0" * 32, progress)
    config, spaces = link.experiment.config, link.experiment.spaces
    policies = catalogue.of(config.algorithm).agent.make_policies(config.algorithm, spaces, 0)
    variables = [np.asarray(each.numpy()) for each in policies.variables]
    outer = (config.items_per_call, *link.experiment.item_shape)
    row = tf.nest.flatten(flows.of(link.experiment).row_spec())
    item_specs = [specs.with_outer_shape(each, *outer) for each in row]
    assert link.connection is not None
    sink = types.SimpleNamespace(item_specs=item_specs, stage=lambda items: items)
    prefetcher = (
        flows.of(link.experiment).reader(link.connection, sink, Progress()) if sampling else None
    )
    push, status = Every(config.learner.push_interval_seconds), Every(0.5)
    while True:
        link.check()
        prefetcher.get(0.01) if prefetcher else time.sleep(0.01)
        for news in link.news():
            for report in news.reports:
                actors.add(report, progress.train_steps)
        if status.due():
            link.status = messages.Status(actors.statuses(), {})
        if push.due() and (progress.train_steps or len(actors.present()) == writers):
            progress.train_steps += 1
            link.outbox.weights = Weights(variables, progress.train_steps)
            link.announce(progress)
            link.wake()
