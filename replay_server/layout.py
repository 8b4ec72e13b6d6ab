"""Builds the server's tables for an experiment."""

from typing import Any

import reverb
import tensorflow as tf

from common import flows
from common.config.experiment import Experiment
from common.flows.flow import NO_FILL, Fill
from common.models import specs
from common.wire import messages, tables

_QUEUED_REPORTS = 4096
_QUEUED_EVALUATIONS = 8


def make_tables(experiment: Experiment, instance: str, fill: Fill = NO_FILL) -> list[reverb.Table]:
    flow = flows.of(experiment)
    experience = reverb.Table(
        tables.EXPERIENCE,
        sampler=flow.sampler(),
        remover=reverb.selectors.Fifo(),
        max_size=experiment.config.capacity_items,
        rate_limiter=flow.rate_limiter(fill),
        max_times_sampled=flow.max_times_sampled,
        signature=specs.with_outer_shape(flow.row_spec(), *experiment.item_shape),
    )
    policies = experiment.make_policies()
    variables = {
        "policy_variables": tuple(tf.TensorSpec(v.shape, v.dtype) for v in policies.variables),
        "train_step": tf.TensorSpec((), tf.int64),
    }
    greeting = tables.GREETING.format(protocol=messages.PROTOCOL, instance=instance)
    return [
        experience,
        _slot(tables.VARIABLES, variables),
        _slot(tables.DESCRIPTION, tf.TensorSpec((), tf.string, greeting)),
        _slot(tables.STATE, remover=reverb.selectors.MinHeap),
        _slot(tables.STATUS),
        _slot(tables.FAREWELLS),
        _mailbox(tables.REPORTS, _QUEUED_REPORTS),
        _mailbox(tables.EVALUATIONS, _QUEUED_EVALUATIONS),
        *([_slot(tables.DEMONSTRATIONS)] if flow.demonstrations else []),
    ]


def _slot(
    name: str, signature: object = None, remover: Any = reverb.selectors.Fifo
) -> reverb.Table:
    uniform, limiter = reverb.selectors.Uniform(), reverb.rate_limiters.MinSize(1)
    return reverb.Table(name, uniform, remover(), 1, limiter, signature=signature)


def _mailbox(name: str, size: int) -> reverb.Table:
    """Each item is read once. Unlike `Table.queue` it never blocks a writer: the oldest goes."""
    fifo, limiter = reverb.selectors.Fifo, reverb.rate_limiters.MinSize(1)
    return reverb.Table(name, fifo(), fifo(), size, limiter, max_times_sampled=1)
