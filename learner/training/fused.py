"""K updates in one call, on one device or on several."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import Trajectory

from common.algorithms.declaration import RolloutSettings
from common.algorithms.training import Agent, Training
from common.config import Config
from common.models import networks
from common.models.normalizer import Normalizer
from common.process import runtime
from common.spaces import Stack
from common.specs.rows import COST, LOGGED
from learner.input import stacks, transitions
from learner.training import strategy

# Where items are weighted, each item's importance weight follows them.
Columns = Sequence[tf.Tensor]

_LEAST_ERROR = 1e-6  # So that any step can be sampled again.


class Updates(Protocol):
    def stage(self, items: Columns) -> Columns:
        """Puts one call's `[items, time, ...]` on the devices, in the types that replay stores."""

    def run(self, count: tf.Tensor, staged: Columns) -> tf.Tensor:
        """Does the first `count` updates. Returns the sum of each loss, then of each metric.

        Where items are weighted, each sequence's error follows.
        """


@dataclasses.dataclass(frozen=True)
class Parts:
    agent: Agent
    normalizer: Normalizer | None
    config: Config
    row: Trajectory  # The spec of one row of experience.
    stack: Stack | None  # If a row holds only the newest frame.
    devices: strategy.Devices
    training: Training
    weighted: bool = False  # Importance weights follow the items, and errors the figures.

    def lazy_sequences(self, items: Columns) -> tuple[Trajectory, Callable[[Any], Any]]:
        """`[sequences, time, ...]`, and what turns any of its observations into real ones."""
        rows = tf.nest.pack_sequence_as(self.row, items[: len(tf.nest.flatten(self.row))])
        if (most := self.config.algorithm.reward_clipping) is not None:
            rows = rows._replace(reward=tf.clip_by_value(rows.reward, -most, most))
        if self.config.env.cost_key:  # It has been priced.
            rows = rows._replace(reward=rows.reward - rows.policy_info[COST])
        if self.config.dataset.imitation_updates and not self.config.algorithm.on_policy:
            logged = np.zeros(rows.reward.shape, np.float32)
            logged[::2] = 1  # The items that a `LoggedReader` fills.
            rows = rows._replace(
                policy_info={**dict(rows.policy_info), LOGGED: tf.constant(logged)}
            )
        pack = self.config.replay.sequences_per_item
        if (stack := self.stack) is None:
            return transitions.unpack(rows, pack), lambda observation: observation
        rows, pool = stacks.number(rows, stack)
        return transitions.unpack(rows, pack), lambda numbers: stacks.rebuild(numbers, pool, stack)

    def sequences(self, items: Columns) -> Trajectory:
        sequences, observe = self.lazy_sequences(items)
        return sequences._replace(observation=observe(sequences.observation))

    def examples(self, sequences: Trajectory) -> tuple[Any, tf.Tensor]:
        """What an agent that reads replay trains on, and a weight for each sequence."""
        algorithm, single_steps = self.config.algorithm, self.agent.single_steps
        single = single_steps() if single_steps else False
        if self.agent.unrolls:
            return transitions.unroll(sequences, algorithm.n_step, algorithm.gamma, single)
        return transitions.n_step(sequences, algorithm.gamma, single)

    def importance(self, items: Columns) -> tuple[tf.Tensor, ...]:
        return (items[-1],) if self.weighted else ()


def make(parts: Parts) -> Updates:
    if parts.agent.prepare is not None:
        return _OnRollouts(parts)
    if parts.devices.strategy is None:
        return _OnOneDevice(parts)
    return _Replicated(parts)


class _OnOneDevice:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def stage(self, items: Columns) -> Columns:
        (device,) = self._parts.devices.names
        return items if device == runtime.HOST else _copy(items, device)

    def run(self, count: tf.Tensor, staged: Columns) -> tf.Tensor:
        parts, config = self._parts, self._parts.config
        sequences, observe = parts.lazy_sequences(staged)
        batches = _fold(
            (*parts.examples(sequences), *parts.importance(staged)),
            config.learner.updates_per_call,
            config.algorithm.batch_size,
        )

        observed = ("rows",) if parts.agent.unrolls else ("time_step", "next_time_step")

        def with_observations(steps: Any) -> Any:
            return steps._replace(observation=observe(steps.observation))

        def update(index: tf.Tensor) -> tf.Tensor:
            batch, *weights = _pick(batches, index)
            seen = {name: with_observations(getattr(batch, name)) for name in observed}
            return _train(parts, index, batch._replace(**seen), *weights)

        if parts.normalizer is not None and parts.normalizer.variables:
            # Every row begins a sequence, so the first rows are a fair sample.
            _observe(parts, observe(_pick(sequences.observation, 0, axis=1)))
        return _repeat(update, count, parts)


class _Replicated:
    """Each device takes an equal slice of every batch, and the gradients are summed."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._names = parts, parts.devices.names
        self._split = tf.function(self._slices, autograph=False)

    def stage(self, items: Columns) -> Columns:
        with tf.device(runtime.HOST):
            slices = self._split(items)
        return tf.nest.flatten(list(map(_copy, slices, self._names)))

    def _slices(self, items: Columns) -> list[tuple]:
        """For each device, `[K, its share of the batch, time, ...]`, and any importance."""
        config, count = self._parts.config, len(self._names)
        share = config.algorithm.batch_size // count
        whole = (self._parts.sequences(items), *self._parts.importance(items))
        batches = _fold(whole, config.learner.updates_per_call, count, share)
        return [_pick(batches, index, axis=1) for index in range(count)]

    def run(self, count: tf.Tensor, staged: Columns) -> tf.Tensor:
        parts = self._parts
        layout = (parts.row, *parts.importance(staged))
        slices = tf.nest.pack_sequence_as([layout] * len(self._names), staged)

        def on_device(index: tf.Tensor, share: tuple) -> tf.Tensor:
            sequences, *importance = _pick(share, index)
            return _train(parts, index, *parts.examples(sequences), *importance)

        if parts.normalizer is not None and parts.normalizer.variables:
            observations = [_pick(each[0].observation, 0, axis=2) for each in slices]
            _observe(parts, tf.nest.map_structure(lambda *x: tf.concat(x, 1), *observations))
        return _repeat(_on_each_device(on_device, slices, parts), count, parts)


class _OnRollouts:
    """The agent prepares a call's examples once, and then each epoch visits them in a new order."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def stage(self, items: Columns) -> Columns:
        devices = self._parts.devices
        return items if devices.strategy else _copy(items, devices.names[0])

    def run(self, count: tf.Tensor, staged: Columns) -> tf.Tensor:
        parts = self._parts
        assert parts.agent.prepare is not None
        rollouts = parts.sequences(staged)
        _observe(parts, rollouts.observation)
        steps = parts.agent.prepare(rollouts)
        orders = tf.split(self._order(steps[1].shape[0]), len(parts.devices.names), axis=1)

        def on_device(index: tf.Tensor, share: tuple) -> tf.Tensor:
            order, all_steps = share
            return _train(parts, index, *_pick(all_steps, _pick(order, index)))

        shares = [(order, steps) for order in orders]
        return _repeat(_on_each_device(on_device, shares, parts), count, parts)

    def _order(self, size: int) -> tf.Tensor:
        """`[K, batch]` examples. Sorting is slow, so fixed shuffles get a random turn."""
        config, training = self._parts.config, self._parts.training
        assert isinstance(config.algorithm, RolloutSettings)
        batch, random = config.algorithm.batch_size, np.random.default_rng(0)
        epochs = [
            random.permutation(size)[: size // batch * batch]
            for _ in range(config.algorithm.epochs)
        ]
        seed = training.update_seed()
        turn = tf.random.stateless_uniform((), seed, 0, size, tf.int32, alg="philox")
        return (np.reshape(epochs, (-1, batch)).astype(np.int32) + turn) % size


def _on_each_device(
    update: Callable[[tf.Tensor, Any], tf.Tensor], shares: Sequence[Any], parts: Parts
) -> Callable[[tf.Tensor], tf.Tensor]:
    """The loop stays outside: devices cannot meet to sum gradients inside one of their own."""
    if (spread := parts.devices.strategy) is None:
        return lambda index: update(index, shares[0])
    shares = spread.experimental_distribute_values_from_function(
        lambda context: shares[context.replica_id_in_sync_group]
    )
    plain = tf.autograph.experimental.do_not_convert(update)
    return lambda index: spread.reduce("SUM", spread.run(plain, (index, shares)), axis=None)


def _observe(parts: Parts, observation: Any) -> None:
    """Before a call's updates, so that even the first of them sees inputs of unit size."""
    if parts.normalizer is not None:
        parts.normalizer.update(observation)


def _train(
    parts: Parts, index: tf.Tensor, batch: Any, is_step: tf.Tensor, importance: Any = None
) -> tf.Tensor:
    """The call's update number `index`. Returns this device's part of what `run` does."""
    agent = parts.agent
    with networks.updating():
        info = agent.train(batch, is_step if importance is None else is_step * importance)
    figures = [loss(info) for loss in agent.losses.values()]
    figures += [metric(info) / len(parts.devices.names) for metric in agent.metrics.values()]
    if importance is None:
        return tf.convert_to_tensor(figures, tf.float32)
    assert agent.errors is not None
    errors = is_step * tf.maximum(agent.errors(info), _LEAST_ERROR)
    devices, replica = len(parts.devices.names), tf.distribute.get_replica_context()
    turn = index * devices + tf.cast(replica.replica_id_in_sync_group, tf.int32)
    place = tf.one_hot(turn, parts.config.learner.updates_per_call * devices)
    return tf.concat([figures, tf.reshape(place[:, None] * errors, [-1])], 0)


def _repeat(update: Callable[[tf.Tensor], tf.Tensor], count: tf.Tensor, parts: Parts) -> tf.Tensor:
    def body(index: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.summary.record_if(parts.training.debug and bool(index == 0)):
            return index + 1, sums + update(index)

    errors = parts.config.sequences_per_call * parts.weighted
    start = (tf.constant(0), tf.zeros(len(parts.agent.figures) + errors))
    return tf.while_loop(lambda index, _: index < count, body, start, parallel_iterations=1)[1]


def _fold(nest: Any, *outer: int) -> Any:
    """Splits each field's first axis into `outer`."""
    return tf.nest.map_structure(lambda field: tf.reshape(field, [*outer, *field.shape[1:]]), nest)


def _pick(nest: Any, index: Any, axis: int = 0) -> Any:
    return tf.nest.map_structure(lambda field: tf.gather(field, index, axis=axis), nest)


def _copy(nest: Any, device: str) -> Any:
    with tf.device(device):
        return tf.nest.map_structure(tf.identity, nest)
