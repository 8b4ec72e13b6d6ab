"""Hindsight replay (Andrychowicz et al., 2017): steps are also stored with goals that were reached.

Only actors have the environment's functions, so they relabel. Each real item comes with the same
number of further ones, which keeps the count of steps and the rate limiter exact. Those hold real
steps again where relabelling would be wrong, or has stopped.
"""

from __future__ import annotations

import dataclasses
import functools
from fractions import Fraction
from typing import Any

from common.config.experiment import Experiment
from common.flows import replay
from common.flows.flow import ActorSide, Flow, Reader, Writer

WINDOW = 200  # How many of a copy's last steps are drawn from. No goal is further ahead.


def apply(flow: Flow, experiment: Experiment) -> Flow:
    config = experiment.config
    goals, settings = config.replay.hindsight_goals, config.replay

    def wrap(env: Any, _place: int | None) -> Any:
        from common.environments import wrappers

        steps = config.algorithm.sequence_length - 1
        return wrappers.viewed(env, "hindsight", goals, steps, WINDOW)

    def writer(actor: ActorSide) -> Writer:
        from common.flows.parts.relabelling import RelabellingWriter

        return RelabellingWriter(actor, experiment, WINDOW)

    def reader(*arguments: Any) -> Reader:
        from common.flows.parts.retraction import RetractingReader

        return RetractingReader(flow.reader, flow.row_spec(), *arguments)

    # To the limiter, it is a run with that many more copies of the environment.
    ratio = settings.samples_per_insert and settings.samples_per_insert / (1 + goals)
    stored = dataclasses.replace(
        config,
        actor=dataclasses.replace(config.actor, num_envs=config.actor.num_envs * (1 + goals)),
        replay=dataclasses.replace(settings, samples_per_insert=ratio),
    )
    least = min(settings.min_size * (1 + goals), settings.capacity)
    return dataclasses.replace(
        flow,
        rate_limiter=functools.partial(replay.rate_limiter, stored, least),
        wrap=wrap,
        writer=writer,
        reader=reader,
        steps_per_item=Fraction(flow.steps_per_item, 1 + goals),
        remark=f"Goals are relabelled in hindsight: each step is also stored with {goals} that "
        "its episode went on to reach.",
    )
