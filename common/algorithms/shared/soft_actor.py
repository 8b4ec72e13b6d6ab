"""What both recipes of `sac` share: the squashed Gaussian policy, and DrQ's ways with images."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from common.algorithms.shared.sac_settings import SacSettings
from common.algorithms.training import Agent, Training
from common.base import seeds
from common.models import dense, images, networks, optimizers
from common.models.policies import Policies, normal, squashed_log_density
from common.spaces import Box, Spaces

_LOG_STD_RANGE = (-20.0, 2.0)
_FEATURES = 50


def to_action(space: Box, pre_tanh: tf.Tensor) -> tf.Tensor:
    """`[batch, size]` unbounded values as `[batch, ...]` actions within the space's bounds."""
    return networks.from_unit(space, tf.tanh(pre_tanh))


def sample(
    space: Box, actor: Any, observation: Any, seed: Any, **mode: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    return draw(space, actor(observation, **mode)[0], seed)


def draw(space: Box, gaussian: tuple, seed: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """Actions, and their `[batch]` log-densities in the space scaled to [-1, 1]."""
    mean, log_std = gaussian
    noise = normal(tf.shape(mean), seed)
    u = mean + tf.exp(log_std) * noise
    return to_action(space, u), squashed_log_density(noise, log_std, u)


def behind_encoder(settings: SacSettings, spaces: Spaces) -> tuple[SacSettings, Spaces]:
    """The task as the actor and the critics see it."""
    if not settings.shared_encoder:
        return settings, spaces
    features = Spaces(Box((_FEATURES,), "float32"), spaces.action)
    return dataclasses.replace(settings, network="flat"), features


def make_encoder(
    settings: SacSettings, spaces: Spaces, seed: int, normalizer: Any, layers: dense.Layers
) -> Any:
    def squash(features: tf.Tensor) -> tf.Tensor:
        mean, variance = tf.nn.moments(features, [1], keepdims=True)
        return tf.tanh((features - mean) * tf.math.rsqrt(variance + 1e-5))

    shallow, seed = dataclasses.replace(settings, hidden_sizes=()), seeds.derive(seed, "encoder")
    return networks.Network(
        shallow, spaces, normalizer, _FEATURES, squash, seed, "encoder", layers=layers
    )


def encoded(encoder: Any, observation: Any) -> Any:
    return encoder(observation)[0] if encoder else observation


def make_policies(
    settings: SacSettings,
    spaces: Spaces,
    seed: int,
    layers: dense.Layers = dense.plain,
    *,
    averaged: bool = False,
    **shape: Any,
) -> Policies:
    """If `averaged`, the greedy policy has a copy of the actor, which the agent must update.

    The `shape` is further arguments of the actor's `Network`.
    """
    space = spaces.action
    assert isinstance(space, Box)

    def gaussian(outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, log_std = tf.split(outputs, 2, axis=1)
        return mean, tf.clip_by_value(log_std, *_LOG_STD_RANGE)

    normalizer = networks.make_normalizer(settings, spaces)
    encoder = (
        make_encoder(settings, spaces, seed, normalizer, layers)
        if settings.shared_encoder
        else None
    )

    def make_actor(name: str) -> Any:
        inputs = *behind_encoder(settings, spaces), None if encoder else normalizer
        return networks.Network(
            *inputs, 2 * space.size, gaussian, seed, name, layers=layers, **shape
        )

    actor, average = make_actor("actor"), make_actor("average_actor") if averaged else None

    def stochastic(observation: Any, seed: tf.Tensor) -> tf.Tensor:
        return sample(space, actor, encoded(encoder, observation), seed)[0]

    def greedy(observation: Any, _seed: tf.Tensor) -> tf.Tensor:
        (mean, _), _ = (average or actor)(encoded(encoder, observation))
        return to_action(space, mean)

    return Policies(
        tuple(v for part in (actor, encoder, normalizer, average) if part for v in part.variables),
        policy=stochastic,
        greedy=greedy,
        collect=stochastic,
        network=actor,
        average=average,
        encoder=encoder,
        normalizer=normalizer,
    )


def with_images(
    make: Callable[..., Agent],
    settings: SacSettings,
    spaces: Spaces,
    policies: Policies,
    training: Training,
) -> Agent:
    """The agent that `make` builds, behind any random shifts and shared encoder, as in DrQ."""
    encoder = policies.encoder
    inner = dataclasses.replace(policies, normalizer=None) if encoder else policies
    agent = make(*behind_encoder(settings, spaces), inner, training)
    if not (encoder or settings.random_shift):
        return agent
    adam = optimizers.make("adam", settings.learning_rate, settings.gradient_clipping)
    if encoder:
        optimizers.build(adam, encoder.trainable_variables)

    def shifted(observation: Any, which: int) -> Any:
        draw = -1 - 2 * training.train_step - which  # The other draws count up from 0.
        seed = training.update_seed(draw)
        return images.shift(spaces.observation, observation, settings.random_shift, seed)

    def train(batch: Any, weights: tf.Tensor) -> Any:
        def train_on(o_tm1: Any, o_t: Any) -> Any:
            seen = batch._replace(
                time_step=batch.time_step._replace(observation=o_tm1),
                next_time_step=batch.next_time_step._replace(observation=o_t),
            )
            return agent.train(seen, weights)

        o_tm1, o_t = batch.time_step.observation, batch.next_time_step.observation
        if settings.random_shift:
            o_tm1, o_t = shifted(o_tm1, 0), shifted(o_t, 1)
        if not encoder:
            return train_on(o_tm1, o_t)
        features_t, trained = encoder(o_t)[0], encoder.trainable_variables
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trained)
            info = train_on(encoder(o_tm1, training=True)[0], features_t)
            loss = agent.losses["critic_loss"](info) + networks.penalty(encoder)
        optimizers.apply(adam, tape.gradient(loss, trained), trained, debug=training.debug)
        return info

    return dataclasses.replace(
        agent, train=train, optimizers=[*agent.optimizers, *[adam] * bool(encoder)]
    )
