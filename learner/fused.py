"""K updates in one call, on one device or on several."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import tensorflow as tf
from tf_agents.trajectories import Trajectory

from common import algorithms
from common.config import Config
from learner import strategy, transitions

Columns = Sequence[tf.Tensor]


class Updates(Protocol):
    def stage(self, items: Columns) -> Columns:
        """Puts one call's `[items, time, ...]` on the devices, in the types that replay stores."""

    def run(self, count: tf.Tensor, staged: Columns) -> tf.Tensor:
        """Does the first `count` updates. Returns the sum of each loss, then of each metric."""


def make(
    agent: algorithms.Agent, config: Config, row: Trajectory, devices: strategy.Devices, debug: bool
) -> Updates:
    """`row` is the spec of one row of experience."""
    if devices.strategy is None:
        return _OnOneDevice(agent, config, row, devices, debug)
    return _Replicated(agent, config, row, devices, debug)


class _OnOneDevice:
    def __init__(
        self,
        agent: algorithms.Agent,
        config: Config,
        row: Trajectory,
        devices: strategy.Devices,
        debug: bool,
    ) -> None:
        self._agent, self._config, self._row, self._debug = agent, config, row, debug
        (self._device,) = devices.names

    def stage(self, items: Columns) -> Columns:
        return items if self._device == strategy.HOST else _copy(items, self._device)

    def run(self, count: tf.Tensor, staged: Columns) -> tf.Tensor:
        config, items = self._config, tf.nest.pack_sequence_as(self._row, staged)
        sequences = transitions.unpack(items, config.replay.sequences_per_item)
        batches = _fold(
            transitions.n_step(sequences, config.algorithm.gamma),
            config.learner.updates_per_call,
            config.algorithm.batch_size,
        )

        def update(index: tf.Tensor) -> tf.Tensor:
            batch, weights = _pick(batches, index)
            return _train(self._agent, batch, weights, share=1.0)

        return _repeat(update, count, self._agent, self._debug)


class _Replicated:
    """Each device takes an equal slice of every batch, and the gradients are summed."""

    def __init__(
        self,
        agent: algorithms.Agent,
        config: Config,
        row: Trajectory,
        devices: strategy.Devices,
        debug: bool,
    ) -> None:
        assert devices.strategy is not None
        self._agent, self._config, self._row, self._debug = agent, config, row, debug
        self._strategy, self._names = devices.strategy, devices.names
        self._split = tf.function(self._slices, autograph=False)

    def stage(self, items: Columns) -> Columns:
        with tf.device(strategy.HOST):
            slices = self._split(tf.nest.pack_sequence_as(self._row, items))
        return tf.nest.flatten(list(map(_copy, slices, self._names)))

    def _slices(self, items: Trajectory) -> list[Trajectory]:
        """For each device, `[K, its share of the batch, time, ...]`."""
        config, count = self._config, len(self._names)
        batches = _fold(
            transitions.unpack(items, config.replay.sequences_per_item),
            config.learner.updates_per_call,
            count,
            config.algorithm.batch_size // count,
        )
        return [_pick(batches, index, axis=1) for index in range(count)]

    def run(self, count: tf.Tensor, staged: Columns) -> tf.Tensor:
        slices = tf.nest.pack_sequence_as([self._row] * len(self._names), staged)
        sequences = self._strategy.experimental_distribute_values_from_function(
            lambda context: slices[context.replica_id_in_sync_group]
        )

        @tf.autograph.experimental.do_not_convert
        def on_replica(index: tf.Tensor, own: Trajectory) -> tf.Tensor:
            batch, weights = transitions.n_step(_pick(own, index), self._config.algorithm.gamma)
            return _train(self._agent, batch, weights, share=1 / len(self._names))

        # The loop stays outside: replicas cannot meet to sum gradients inside one of their own.
        def update(index: tf.Tensor) -> tf.Tensor:
            figures = self._strategy.run(on_replica, (index, sequences))
            return self._strategy.reduce("SUM", figures, axis=None)

        return _repeat(update, count, self._agent, self._debug)


def _train(agent: algorithms.Agent, batch: Any, weights: tf.Tensor, share: float) -> tf.Tensor:
    """One update. Returns this device's part of each figure."""
    info = agent.tf_agent.train(batch, weights)
    figures = [loss(info) for loss in agent.losses.values()]
    figures += [share * metric(info) for metric in agent.metrics.values()]
    return tf.convert_to_tensor(figures, tf.float32)


def _repeat(
    update: Callable[[tf.Tensor], tf.Tensor], count: tf.Tensor, agent: algorithms.Agent, debug: bool
) -> tf.Tensor:
    def body(index: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.summary.record_if(debug and bool(index == 0)):
            return index + 1, sums + update(index)

    start = (tf.constant(0), tf.zeros(len(agent.figures)))
    return tf.while_loop(lambda index, _: index < count, body, start, parallel_iterations=1)[1]


def _fold(nest: Any, *outer: int) -> Any:
    """Splits each field's first axis into `outer`."""
    return tf.nest.map_structure(lambda field: tf.reshape(field, [*outer, *field.shape[1:]]), nest)


def _pick(nest: Any, index: Any, axis: int = 0) -> Any:
    return tf.nest.map_structure(lambda field: tf.gather(field, index, axis=axis), nest)


def _copy(nest: Any, device: str) -> Any:
    with tf.device(device):
        return tf.nest.map_structure(tf.identity, nest)
