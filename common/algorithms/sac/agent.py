"""The policies and the update of SAC's `normalized` recipe."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo

from common.algorithms.sac.config import Settings
from common.algorithms.shared import imitation, memory, soft_actor
from common.algorithms.shared.options import FINAL_RATE
from common.algorithms.training import Agent, Training, named_losses
from common.base import seeds
from common.models import actors, categorical, holding, networks, normalized, optimizers
from common.models.policies import Behaviour, Decision, Policies, Situation, normal, uniform
from common.models.reward_scale import RewardScale
from common.spaces import Box, Spaces

_ACTOR_PERIOD = 2  # Updates of the critics for each of the actor's.
_IMITATION = 1000.0  # The first weight of a squared distance to a logged action, in units of alpha.


def _shape(settings: Settings, *, tracks: bool) -> dict[str, Any]:
    """What the actor's network and the critics' have in common."""
    layers = normalized.layers(tracks=tracks, smooth=settings.activation == "silu")
    return {"layers": layers, "memory": settings.lstm_size, "skips": settings.skip_inputs}


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    shape, averaged = _shape(settings, tracks=True), bool(settings.average_updates)
    policies = soft_actor.make_policies(settings, spaces, seed, averaged=averaged, **shape)
    assert isinstance(spaces.action, Box)
    space: Box = spaces.action

    def with_noise(observation: Any, noise: tf.Tensor) -> tf.Tensor:
        (mean, log_std), _ = policies.network(soft_actor.encoded(policies.encoder, observation))
        return soft_actor.to_action(space, mean + tf.exp(log_std) * noise)

    held = holding_noise(space.size, settings.hold_steps, with_noise)
    return memory.remembering(settings, spaces, seed, dataclasses.replace(policies, held=held))


def holding_noise(size: int, longest: int, act: Callable[[Any, tf.Tensor], Any]) -> Behaviour:
    """`act` takes observations and noise. The state is the noise, and its steps left."""

    def decide(now: Situation) -> Decision:
        held, left, count = now.state[:, :-1], now.state[:, -1], tf.shape(now.state)[0]
        noise = tf.where(left[:, None] > 0, held, normal([count, size], now.seed))
        drawn = holding.steps(uniform([count], -1 - now.seed), longest)
        left = tf.where(left > 0, left, drawn) - 1
        return Decision(act(now.observation, noise), tf.concat([noise, left[:, None]], 1))

    return Behaviour(decide, size + 1)


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    return soft_actor.with_images(_make_categorical_agent, settings, spaces, policies, training)


def _make_categorical_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    assert isinstance(spaces.action, Box)
    space, actor, step = spaces.action, policies.network, training.train_step

    def make_critic(name: str, *, trained: bool) -> Any:
        return networks.Network(
            settings,
            spaces,
            policies.normalizer,
            categorical.ATOMS,
            lambda logits: logits,
            seeds.derive(training.seed, name),
            name,
            takes_action=True,
            trained=trained,
            **_shape(settings, tracks=trained),
        )

    numbers = range(1, settings.critics + 1)
    critics = [make_critic(f"critic_{n}", trained=True) for n in numbers]
    targets = [make_critic(f"target_critic_{n}", trained=False) for n in numbers]
    log_alpha = tf.Variable(math.log(settings.initial_alpha), name="log_alpha")
    entropy = (
        -spaces.action.size / 2 if settings.target_entropy is None else settings.target_entropy
    )
    scale = RewardScale(settings.gamma, settings.n_step, training.replay_steps)
    trained = [[v for each in critics for v in each.trainable_variables]]
    trained += [actor.trainable_variables, [log_alpha]]
    rate = training.falling_rate(
        settings.learning_rate, FINAL_RATE, settings.decay_updates, settings.most_decay_updates
    )
    adams = [optimizers.make("adam", rate, settings.gradient_clipping) for _ in trained]
    for adam, variables in zip(adams, trained, strict=True):
        optimizers.build(adam, variables)
    online, followers = (
        [v for each in pair for v in each.variables] for pair in (critics, targets)
    )
    follow = optimizers.follower(online, followers, settings.target_update_tau, 1)

    def critic_loss(batch: Any, weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Z(o_tm1, a_tm1) <- r_t + discount_t * (Z'(o_t, a_t) - alpha * log pi(a_t | o_t))"""
        (_, _, _, o_tm1), (a_tm1, _, _), (_, r_t, discount_t, o_t) = batch
        r_t, discount_t = scale(r_t, discount_t, weights), settings.gamma * discount_t
        z = categorical.support()
        drawn = soft_actor.sample(space, actor, o_t, training.update_seed(2 * step))
        a_t, log_pi_t = map(tf.stop_gradient, drawn)
        both = normalized.together((o_tm1, a_tm1), (o_t, a_t))
        each_p_t = (tf.nn.softmax(each(both, training=True, half=1)[0]) for each in targets)
        p_t = functools.reduce(_lower, each_p_t)
        soft_r_t = r_t - discount_t * tf.exp(log_alpha) * log_pi_t
        wanted = categorical.moved(p_t, soft_r_t, discount_t, on_cpu=training.on_cpu)
        logits = [each(both, training=True, half=0)[0] for each in critics]
        later, projected = discount_t * tf.reduce_sum(p_t * z, 1), tf.reduce_sum(wanted * z, 1)
        weights *= scale.weights(categorical.mean(logits[0], z), soft_r_t, later, projected)
        losses, errors = zip(*(categorical.loss(wanted, each) for each in logits), strict=True)
        penalties = sum(map(networks.penalty, critics))
        loss = tf.nn.compute_average_loss(sum(losses) * weights) + penalties
        return loss, sum(errors) / len(critics)

    def improve_actor(o: Any, weights: tf.Tensor, *logged: tf.Tensor) -> tf.Tensor:
        """Lowers alpha * log pi(a | o) - Q(o, a), and moves alpha towards the wanted entropy.

        Any `logged` are the actions that were taken, and how strongly to copy each.
        """
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trained[1:])
            gaussian, _ = actor(o, training=True)
            a, log_pi = soft_actor.draw(space, gaussian, training.update_seed(2 * step + 1))
            z, alpha = categorical.support(), tf.stop_gradient(tf.exp(log_alpha))
            each_q = (categorical.mean(each((o, a))[0], z) for each in critics)
            q = functools.reduce(tf.minimum, each_q)
            distance = _distance(spaces, gaussian[0], *logged) if logged else 0.0
            loss = tf.nn.compute_average_loss((alpha * (log_pi + distance) - q) * weights)
            excess = tf.stop_gradient(-log_pi - entropy)
            alpha_loss = tf.nn.compute_average_loss(log_alpha * excess * weights)
            total = loss + networks.penalty(actor) + alpha_loss
        gradients = tape.gradient(total, trained[1:])
        for adam, part, variables in zip(adams[1:], gradients, trained[1:], strict=True):
            optimizers.apply(adam, part, variables, debug=training.debug)
        return loss

    def average_actor() -> None:
        """Early on it spans only the last tenth of the updates, or it would lag far behind."""
        span = tf.clip_by_value(tf.cast(step, tf.float32) / 10, 1, settings.average_updates)
        optimizers.blend(actor.variables, policies.average.variables, 1 / span)

    def train(batch: Any, weights: tf.Tensor) -> LossInfo:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trained[0])
            loss, errors = critic_loss(batch, weights)
        gradients = tape.gradient(loss, trained[0])
        optimizers.apply(adams[0], gradients, trained[0], debug=training.debug)
        seen = tf.nest.map_structure(tf.stop_gradient, batch.time_step.observation)
        logged = []
        if training.imitation_updates:
            logged = [batch.action_step.action, _IMITATION * imitation.weights(batch, training)]
        actor_loss = _ACTOR_PERIOD * optimizers.every(
            _ACTOR_PERIOD, step, improve_actor, seen, weights, *logged
        )
        step.assign_add(1)
        follow()
        if policies.average:
            average_actor()
        return LossInfo(loss + actor_loss, _Parts(loss, actor_loss, errors))

    agent = Agent(
        train,
        [*online, *followers, *follow.variables, log_alpha, *scale.variables, step],
        adams,
        named_losses("critic_loss", "actor_loss"),
        {"alpha": lambda _: tf.exp(log_alpha), "reward_unit": lambda _: scale.unit()},
        errors=lambda info: info.extra.errors,
        single_steps=scale.single_steps,
        unit_variables=scale.variables,
    )
    return memory.over_sequences(agent, settings, policies, training, rate)


def _distance(spaces: Spaces, mean: tf.Tensor, action: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """`[batch]`: from the greedy action to a logged one, squared and weighted."""
    unit = actors.for_critics(spaces, action)
    return weights * tf.reduce_sum((tf.tanh(mean) - unit) ** 2, 1)


def _lower(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Of two `[batch, atoms]` distributions, the one with the lower mean."""
    difference = tf.reduce_sum((first - second) * categorical.support(), 1, keepdims=True)
    return tf.where(difference < 0, first, second)


class _Parts(NamedTuple):
    critic_loss: Any
    actor_loss: Any
    errors: Any
