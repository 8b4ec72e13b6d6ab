"""Gives an offline algorithm random crops, and the extra loss of `algorithm.representation`."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories import StepType, Trajectory

from common.algorithms.shared.representation_losses import LOSSES, Steps
from common.algorithms.shared.representation_settings import RepresentationSettings
from common.algorithms.training import Agent, Training, Unroll
from common.base import seeds
from common.models import images, networks, optimizers
from common.models.policies import Policies
from common.settings import NONE
from common.spaces import Box, Discrete, Spaces

_HEAD_WIDTH, _EMBEDDING_SIZE = 256, 64
_CROPS_PER_UPDATE = 4

Crop = Callable[[Any, int], Any]  # Takes observations, and which of the update's crops it is.


def optional(make_agent: Callable[..., Agent]) -> Callable[..., Agent]:
    """Wraps a `make_agent`. The extra loss trains the first network that the policy acts by."""

    @functools.wraps(make_agent)
    def make(settings: Any, spaces: Spaces, policies: Policies, training: Training) -> Agent:
        def crop(observation: Any, which: int) -> Any:
            if not settings.random_shift:
                return observation
            seed = training.update_seed(-1 - _CROPS_PER_UPDATE * training.train_step - which)
            return images.shift(spaces.observation, observation, settings.random_shift, seed)

        later = dataclasses.replace(training, rate_falls_from=settings.pretraining_share)
        plain = make_agent(settings, spaces, policies, later)
        agent = dataclasses.replace(
            plain, train=lambda batch, weights: plain.train(_seen(batch, crop), weights)
        )
        if settings.representation == NONE:
            return agent
        network = tf.nest.flatten(policies.network)[0].network
        return _with_loss(agent, _Loss(settings, spaces, network, training, crop), training)

    return make


def _seen(transition: Any, observe: Crop) -> Any:
    """With the observations of its two ends replaced."""
    before, taken, after = transition
    return type(transition)(
        before._replace(observation=observe(before.observation, 0)),
        taken,
        after._replace(observation=observe(after.observation, 1)),
    )


class _Loss:
    """It has its own heads and its own Adam, so its size need not match the algorithm's loss."""

    def __init__(
        self,
        settings: RepresentationSettings,
        spaces: Spaces,
        network: Any,
        training: Training,
        crop: Crop,
    ) -> None:
        assert isinstance(spaces.action, Discrete)
        self.settings, self._network, self._crop = settings, network, crop
        self._actions, self._debug = spaces.action.n, training.debug
        self._loss, names = LOSSES[settings.representation]
        size = network.dense[0].bias.shape.num_elements()
        shapes = {
            "model": (size + self._actions, 1 + size),
            "value": (size, 1),
            "embed": (size, _EMBEDDING_SIZE),
        }
        self._heads = {n: _head(settings, spaces, training.seed, n, *shapes[n]) for n in names}
        self.largest_reward = tf.Variable(0.0, trainable=False, name="largest_reward")
        of_heads = [v for head in self._heads.values() for v in head.trainable_variables]
        self.variables = [*of_heads, self.largest_reward]
        later = {id(v) for layer in network.dense[1:] for v in layer.variables}
        self._trained = [*(v for v in network.trainable_variables if id(v) not in later), *of_heads]
        final_share = getattr(settings, "final_rate_share", 1.0)
        rate = training.falling_rate(settings.learning_rate, final_share, updates=0)
        self.optimizer = optimizers.make("adam", rate, clipping=None)
        optimizers.build(self.optimizer, self._trained)

    def descend(self, rows: Trajectory) -> tf.Tensor:
        """One step. Returns this device's share of the loss."""
        heads = {"model": self._model, "value": self._value, "embed": self._embed}
        with tf.GradientTape() as tape:
            steps = self._steps(rows)
            losses = self._loss(steps, **{name: heads[name] for name in self._heads})
            loss = tf.nn.scale_regularization_loss(tf.reduce_mean(losses * steps.is_step[:, 0]))
        gradients = tape.gradient(loss, self._trained)
        optimizers.apply(self.optimizer, gradients, self._trained, debug=self._debug)
        return loss

    def _steps(self, rows: Trajectory) -> Steps:
        """Of all the devices' sequences, since a contrastive loss compares each with the rest."""
        ahead, within = self.settings.steps_ahead, [1.0]
        for t in range(ahead):
            within.append(within[-1] * tf.cast(rows.step_type[:, t] != StepType.LAST, tf.float32))
        is_step = tf.stack(within[1:], 1)
        first = tf.nest.map_structure(lambda field: field[:, 0], rows.observation)
        last = _at(rows.observation, tf.cast(tf.reduce_sum(is_step, 1), tf.int32))
        z, z_last, actions, rewards, discounts = map(
            _from_all_devices,
            (
                self._encode(self._crop(first, 2), training=True),
                tf.stop_gradient(self._encode(self._crop(last, 3), training=False)),
                tf.one_hot(rows.action[:, :ahead], self._actions) * is_step[:, :, None],
                tf.where(is_step > 0, rows.reward[:, :ahead], 0.0),
                rows.discount[:, :ahead],
            ),
        )
        unit = tf.maximum(self.largest_reward, tf.reduce_max(tf.abs(rewards)))
        self.largest_reward.assign(unit)
        rewards = tf.math.divide_no_nan(rewards, unit)
        return Steps(z, z_last, actions, rewards, discounts, self.settings.gamma)

    def _encode(self, observation: Any, *, training: bool) -> tf.Tensor:
        """Features have one size, so that shrinking them does not make them easier to predict."""
        hidden = self._network.dense[0](self._network.features(observation, training=training))
        z = tf.cast(tf.reshape(hidden, [hidden.shape[0], -1]), tf.float32)
        return z * tf.math.rsqrt(tf.reduce_mean(z**2, 1, keepdims=True) + 1e-8)

    def _model(self, z: tf.Tensor, action: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        outputs, _ = self._heads["model"](tf.concat([z, action], 1))
        return outputs[:, 0], outputs[:, 1:]

    def _value(self, z: tf.Tensor) -> tf.Tensor:
        return self._heads["value"](z)[0][:, 0]

    def _embed(self, z: tf.Tensor) -> tf.Tensor:
        return self._heads["embed"](z)[0]


def _head(settings: Any, spaces: Spaces, seed: int, name: str, inputs: int, outputs: int) -> Any:
    name, features = f"representation_{name}", Spaces(Box((inputs,), "float32"), spaces.action)
    shape = dataclasses.replace(settings, network="flat", hidden_sizes=(_HEAD_WIDTH,))
    return networks.Network(
        shape, features, None, outputs, lambda x: x, seeds.derive(seed, name), name
    )


def _with_loss(agent: Agent, extra: _Loss, training: Training) -> Agent:
    figures, share = {**agent.losses, **agent.metrics}, extra.settings.pretraining_share
    start_up = tf.Variable(1.0, trainable=False, name="budget_before_training")

    def update(transition: Any, weights: tf.Tensor) -> tf.Tensor:
        info = agent.train(transition, weights)
        return tf.stack([figure(info) for figure in figures.values()])

    def train(batch: Unroll, weights: tf.Tensor) -> LossInfo:
        loss = extra.descend(batch.rows)
        first, is_step = tf.nest.map_structure(lambda field: field[:, 0], batch[1:])
        inputs = _seen(first, lambda row, _: _at(batch.rows.observation, row)), weights * is_step
        if not share:
            return LossInfo(loss, update(*inputs))

        start_up.assign(tf.minimum(start_up, training.budget_used))

        def is_due() -> tf.Tensor:
            """Once the algorithm has begun, a longer budget does not bring pretraining back."""
            is_over = training.budget_used >= start_up + share * (1 - start_up)
            return is_over | (agent.optimizers[0].iterations > 0)

        due = is_due()
        results = optimizers.when(is_due, update, *inputs, shape=[len(figures)])
        training.train_step.assign_add(tf.cast(~due, tf.int64))
        return LossInfo(loss, results)

    def figure(name: str) -> Callable[[LossInfo], tf.Tensor]:
        return lambda info: info.extra[list(figures).index(name)]

    return dataclasses.replace(
        agent,
        train=train,
        variables=[*agent.variables, *extra.variables, start_up],
        unit_variables=[*agent.unit_variables, extra.largest_reward, start_up],
        optimizers=[*agent.optimizers, extra.optimizer],
        losses={name: figure(name) for name in agent.losses}
        | {"representation_loss": operator.attrgetter("loss")},
        metrics={name: figure(name) for name in agent.metrics},
        unrolls=True,
    )


def _at(observations: Any, row: tf.Tensor) -> Any:
    """One row of each `[batch, time, ...]` sequence."""
    return tf.nest.map_structure(lambda field: tf.gather(field, row, batch_dims=1), observations)


def _from_all_devices(share: tf.Tensor) -> tf.Tensor:
    """Each device's `[batch, ...]`, joined. Unlike `all_gather`, this keeps the shape static."""
    replica = tf.distribute.get_replica_context()
    place = tf.one_hot(replica.replica_id_in_sync_group, replica.num_replicas_in_sync)
    whole = replica.all_reduce("SUM", place[:, None] * tf.reshape(share, [1, -1]))
    return tf.reshape(whole, [-1, *share.shape[1:]])
