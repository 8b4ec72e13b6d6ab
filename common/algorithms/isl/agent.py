"""The policies and the update of `isl`."""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories import Transition

from common.algorithms.isl.config import Settings
from common.algorithms.shared import q_learning
from common.algorithms.training import Agent, Training, named_losses
from common.base import seeds
from common.models import dense, networks, optimizers
from common.models.choices import Choices
from common.models.policies import Policies
from common.spaces import Discrete, Spaces

_LEAST_BOUND = 1e-12
_LEAST_GAP = 1e-7  # Between two bounds, as a share of the lower. Equal ones are this far apart.


def trade_off(
    q: tf.Tensor, bound: tf.Tensor, allowed: tf.Tensor, kappa: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """The policy's `[batch, actions]` probabilities, and the `[batch]` value of the state.

    Only actions on the upper hull of the origin and the points (bound, bound * q) are ever taken.
    One whose edges have the slopes `left` and `right` has the weight

        bound * (exp(left / kappa) - exp(right / kappa))

    and the value is kappa * log(sum of the weights / largest bound). The paper sorts the actions
    to find the hull. Comparing every pair needs no loop.
    """
    # `[batch, action, other action]`
    own, other, index = bound[:, :, None], bound[:, None, :], np.arange(q.shape[1])
    below = (other < own) | (tf.equal(other, own) & (index[None, :] < index[:, None]))
    pair = allowed[:, None, :] & (index[None, :] != index[:, None])
    gap = tf.maximum(tf.abs(own - other) / other, _LEAST_GAP) * tf.where(below, 1.0, -1.0)
    slope = q[:, :, None] + (q[:, :, None] - q[:, None, :]) / gap
    left = tf.minimum(q, tf.reduce_min(tf.where(pair & below, slope, float("inf")), axis=2))
    right = tf.minimum(left, tf.reduce_max(tf.where(pair & ~below, slope, -float("inf")), axis=2))
    top = tf.reduce_max(tf.where(allowed, q, -float("inf")), axis=1, keepdims=True)
    edges = tf.exp((left - top) / kappa) - tf.exp((right - top) / kappa)
    weights = tf.where(allowed, bound * edges, 0.0)
    total = tf.reduce_sum(weights, axis=1, keepdims=True)
    largest = tf.reduce_max(tf.where(allowed, bound, 0.0), axis=1, keepdims=True)
    return weights / total, (top + kappa * tf.math.log(total / largest))[:, 0]


def make_values(
    settings: Settings,
    spaces: Spaces,
    seed: int,
    name: str,
    normalizer: Any,
    *,
    trained: bool = True,
) -> Any:
    """Its output is `[batch, actions]`."""
    assert isinstance(spaces.action, Discrete)
    seed = seeds.derive(seed, name)
    return networks.Network(
        settings, spaces, normalizer, spaces.action.n, lambda x: x, seed, name, trained=trained
    )


def make_bounds(
    settings: Settings,
    spaces: Spaces,
    seed: int,
    name: str,
    normalizer: Any,
    *,
    trained: bool = True,
) -> Any:
    """Each action's bound has its own layers, so that trying one leaves the others uncertain."""

    def squash(outputs: tf.Tensor) -> tf.Tensor:
        return _LEAST_BOUND + settings.max_bound * tf.sigmoid(outputs[:, :, 0])

    assert isinstance(spaces.action, Discrete)
    seed, layers = seeds.derive(seed, name), dense.side_by_side(spaces.action.n)
    return networks.Network(
        settings, spaces, normalizer, 1, squash, seed, name, layers=layers, trained=trained
    )


def _allowed(spaces: Spaces, observation: Any) -> tf.Tensor:
    return Choices(spaces).allowed(observation)[:, 0]


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    normalizer, options = networks.make_normalizer(settings, spaces), Choices(spaces)
    q = make_values(settings, spaces, seed, "q", normalizer)
    bound = make_bounds(settings, spaces, seed, "bound", normalizer)

    def seeking(observation: Any, seed: tf.Tensor) -> tf.Tensor:
        allowed = _allowed(spaces, observation)
        chances, _ = trade_off(q(observation)[0], bound(observation)[0], allowed, settings.kappa)
        return options.sample(tf.math.log(chances)[:, None], seed)

    return Policies(
        (*q.variables, *bound.variables, *normalizer.variables),
        policy=seeking,
        greedy=q_learning.greedy_in(spaces, lambda observation: q(observation)[0]),
        collect=seeking,
        network=(q, bound),
        normalizer=normalizer,
    )


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    q, bound = policies.network
    seed, normalizer = training.seed, policies.normalizer
    rho = make_values(settings, spaces, seed, "rho", normalizer)
    target_q = make_values(settings, spaces, seed, "target_q", normalizer, trained=False)
    target_bound = make_bounds(settings, spaces, seed, "target_bound", normalizer, trained=False)
    targets = [*target_q.variables, *target_bound.variables]
    follow = optimizers.follower(
        [*q.variables, *bound.variables], targets, 1.0, settings.target_update_period
    )
    groups = [[*q.trainable_variables, *rho.trainable_variables], bound.trainable_variables]
    rates = settings.learning_rate, settings.bound_learning_rate
    adams = [optimizers.make("adam", rate, settings.gradient_clipping) for rate in rates]
    for adam, group in zip(adams, groups, strict=True):
        optimizers.build(adam, group)

    def train(transition: Transition, weights: tf.Tensor) -> LossInfo:
        before, taken, after = transition
        allowed, bound_t = _allowed(spaces, after.observation), target_bound(after.observation)[0]
        _, v_t = trade_off(target_q(after.observation)[0], bound_t, allowed, settings.kappa)
        r_t, discount_t = settings.reward_scale * after.reward, settings.gamma * after.discount
        eta1, eta2 = settings.eta1, settings.eta2
        with tf.GradientTape() as tape:
            q_tm1, rho_tm1, bound_tm1 = (
                q_learning.value_of(each(before.observation, training=True)[0], taken.action)
                for each in (q, rho, bound)
            )
            delta, mean_delta = r_t + discount_t * v_t - q_tm1, tf.stop_gradient(rho_tm1)
            wanted = (1 - eta1) * tf.abs(delta) + eta1 * tf.abs(mean_delta)
            wanted += discount_t * tf.reduce_max(tf.where(allowed, bound_t, 0.0), axis=1)
            each_loss = {
                "value_loss": (1 - eta2) * 0.5 * delta**2 + eta2 * mean_delta * delta,
                "rho_loss": 0.5 * (tf.stop_gradient(delta) - rho_tm1) ** 2,
                "bound_loss": 0.5 * (tf.stop_gradient(wanted) - bound_tm1) ** 2,
            }
            losses = {k: tf.nn.compute_average_loss(v * weights) for k, v in each_loss.items()}
            loss = tf.add_n([*losses.values(), *map(networks.penalty, (q, rho, bound))])
        for adam, group, gradients in zip(adams, groups, tape.gradient(loss, groups), strict=True):
            optimizers.apply(adam, gradients, group, debug=training.debug)
        training.train_step.assign_add(1)
        follow()
        return LossInfo(loss, losses | {"bound": tf.reduce_mean(bound_tm1)})

    return Agent(
        train,
        [*rho.variables, *targets, *follow.variables, training.train_step],
        adams,
        losses=named_losses("value_loss", "rho_loss", "bound_loss"),
        metrics={"bound": lambda info: info.extra["bound"]},
    )
