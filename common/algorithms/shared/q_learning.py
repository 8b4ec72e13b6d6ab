"""What the Q-learners share: values of actions, epsilon-greedy policies and the update."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo

from common.algorithms.shared.q_settings import QSettings
from common.algorithms.training import Agent, Training
from common.models import choices, networks, optimizers
from common.models.choices import Choices
from common.models.policies import (
    Behaviour,
    Decision,
    Policies,
    Situation,
    batch_size,
    choose,
    uniform,
)
from common.spaces import Discrete, Spaces


def output_layer(
    settings: QSettings, spaces: Spaces, each: tuple[int, ...] = ()
) -> tuple[int, Callable[[tf.Tensor], tf.Tensor]]:
    """Its width, and the head that makes it `[..., actions, *each]`."""
    assert isinstance(spaces.action, Discrete)
    rows, axis = spaces.action.n + settings.dueling, -1 - len(each)

    def head(outputs: tf.Tensor) -> tf.Tensor:
        outputs = tf.reshape(outputs, [-1, rows, *each]) if each else outputs
        if not settings.dueling:
            return outputs
        value, advantages = tf.split(outputs, [1, rows - 1], axis)
        return value + advantages - tf.reduce_mean(advantages, axis, keepdims=True)

    return rows * math.prod(each), head


def per_action(settings: QSettings, each: tuple[int, ...]) -> tuple[int, int]:
    """Where in that layer the actions' outputs begin, and how many each has."""
    return settings.dueling * math.prod(each), math.prod(each)


def make_network(
    settings: QSettings,
    spaces: Spaces,
    seed: int,
    name: str,
    normalizer: Any = None,
    each: tuple[int, ...] = (),
    **structure: Any,
) -> Any:
    """Its output is `[batch, actions, *each]`. `structure` is for `Network`."""
    width, head = output_layer(settings, spaces, each)
    structure = {"per_action": per_action(settings, each), **structure}
    return networks.Network(settings, spaces, normalizer, width, head, seed, name, **structure)


def allowed_values(spaces: Spaces, q: tf.Tensor, observation: Any) -> tf.Tensor:
    """`[batch, actions]` or `[batch, members, actions]`, with what a mask forbids far below."""
    if spaces.mask is None:
        return q
    allowed = Choices(spaces).allowed(observation)
    return tf.where(allowed if q.shape.rank == 3 else allowed[:, 0], q, choices.FORBIDDEN)


def best_action(spaces: Spaces, q: tf.Tensor, observation: Any) -> tf.Tensor:
    return tf.argmax(allowed_values(spaces, q, observation), q.shape.rank - 1)


def gap(spaces: Spaces, q: tf.Tensor, observation: Any, action: tf.Tensor) -> tf.Tensor:
    """How much worse `action` is than the best one, as in Bellemare et al. (2016)."""
    best = tf.reduce_max(allowed_values(spaces, q, observation), 1)
    return tf.nn.relu(best - value_of(q, action))


def value_of(q: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
    """`[..., actions]` values at `[...]` actions. The gradient of a gather would be a scatter."""
    return tf.reduce_sum(q * tf.one_hot(action, q.shape[-1]), axis=-1)


def greedy_in(spaces: Spaces, values: Callable[[Any], tf.Tensor]) -> Behaviour:
    return Behaviour.of(
        lambda observation, _: best_action(spaces, values(observation), observation)
    )


def epsilon_greedy_policies(
    settings: QSettings,
    spaces: Spaces,
    network: Any,
    normalizer: Any,
    greedy: Behaviour,
    exploring: Behaviour | None = None,
) -> Policies:
    """Collects with `exploring`, or else `greedy`, and now and then at random."""
    options = Choices(spaces)
    epsilon = tf.Variable(settings.epsilon_start, trainable=False, name="epsilon")

    def dithered(inner: Behaviour, chance: Callable[[Situation], Any]) -> Behaviour:
        def decide(now: Situation) -> Decision:
            decision = inner(now)
            draw, pick = tf.unstack(uniform([2, tf.size(decision.action)], now.seed))
            if spaces.mask is None:
                other = choose(pick, options.total)
            else:
                other = options.at_random(now.observation, -1 - now.seed)
            return decision._replace(action=tf.where(draw < chance(now), other, decision.action))

        return Behaviour(decide, inner.state_size)

    return Policies(
        variables=(*network.variables, epsilon, *normalizer.variables),
        policy=greedy,
        greedy=greedy,
        collect=dithered(exploring or greedy, lambda now: epsilon_of_each(settings, epsilon, now)),
        evaluation=dithered(greedy, lambda _: settings.eval_epsilon)
        if settings.eval_epsilon
        else None,
        network=network,
        normalizer=normalizer,
        schedules=[(epsilon, settings.epsilon)],
    )


def epsilon_of_each(settings: QSettings, epsilon: tf.Variable, now: Situation) -> tf.Tensor:
    """That of each environment in the batch."""
    if not (size := settings.epsilon_ladder):
        return epsilon
    places = (now.first % size + tf.range(batch_size(now.observation))) % size
    return tf.maximum(epsilon, tf.gather(settings.rungs().astype(np.float32), places))


def make_optimizer(settings: QSettings, network: Any, rate: Any = None) -> Any:
    optimizer = optimizers.make(
        settings.optimizer,
        rate or settings.learning_rate,
        settings.gradient_clipping,
        settings.optimizer_epsilon,
    )
    optimizers.build(optimizer, network.trainable_variables)
    return optimizer


def descend(
    loss: Callable[[Any], tuple[tf.Tensor, tf.Tensor]],
    figure: str,
    settings: QSettings,
    online: Any,
    target: Any,
    training: Training,
    rate: Callable[[], tf.Tensor] | None = None,
) -> Agent:
    """The agent that lowers `loss` in `online`, which `target` follows.

    `loss` takes a batch to each sequence's loss and its error, whose mean is logged as `figure`.
    `rate` gives a learning rate that changes.
    """
    optimizer, trained = make_optimizer(settings, online, rate), online.trainable_variables
    follow = optimizers.follower(
        online.variables,
        target.variables,
        settings.target_update_tau,
        settings.target_update_period,
    )

    def train(batch: Any, weights: tf.Tensor) -> LossInfo:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trained)
            losses, errors = loss(batch)
            total = tf.nn.compute_average_loss(losses * weights) + networks.penalty(online)
        optimizers.apply(optimizer, tape.gradient(total, trained), trained, debug=training.debug)
        training.train_step.assign_add(1)
        follow()
        return LossInfo(total, errors)

    return Agent(
        train,
        [*target.variables, *follow.variables, training.train_step],
        [optimizer],
        losses={"loss": lambda info: info.loss},
        metrics={figure: lambda info: tf.reduce_mean(info.extra)},
        errors=lambda info: info.extra,
    )
