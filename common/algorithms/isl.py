"""The information-seeking learner (Cassano and Sayed, arXiv 1909.06293): deep exploration.

Beside each action's value q it learns `bound`, the paper's l: how far q may still be wrong. Its
policy trades value against what it would learn, which has a closed form. A third network, rho,
is the mean TD error, so that noise in rewards does not pass for uncertainty.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from common import algorithms
from common.algorithms import _q_learning as q_learning
from common.base import seeds
from common.settings import setting
from common.spaces import Discrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies

_LEAST_BOUND = 1e-12
_LEAST_GAP = 1e-7  # Between two bounds, as a share of the lower. Equal ones are this far apart.


@dataclasses.dataclass(frozen=True)
class Settings(algorithms.Settings):
    kappa: float = setting(
        1.0,
        "How much gaining information counts against gaining reward. Higher values explore more.",
        above=0,
    )
    eta1: float = setting(
        0.9,
        "When uncertainty is learnt, the share that comes from the mean TD error (rho) and not "
        "from the sampled one.",
        at_least=0,
        at_most=1,
    )
    eta2: float = setting(
        0.1, "The share of the mean TD error in the gradient of the values.", at_least=0, at_most=1
    )
    max_bound: float = setting(
        100.0,
        "The largest uncertainty, or bound, that an action's value can have. Each starts at half "
        "of this.",
        above=0,
        fixed=True,
    )
    bound_learning_rate: float = setting(
        3e-5,
        "The learning rate of the bounds. Keep it small, or the bounds of actions that were never "
        "tried fall along with the others.",
        above=0,
    )
    target_update_period: int = setting(
        2, "Updates between refreshes of the target networks.", at_least=1
    )
    gradient_clipping: float | None = algorithms.gradient_clipping(None)
    reward_scale: float = algorithms.reward_scale()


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
    import tensorflow as tf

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


def make_network(settings: Settings, spaces: Spaces, seed: int, name: str, normalizer: Any) -> Any:
    """Its output is `[batch, actions]`.

    Each action's bound has its own layers, so that trying one leaves the others uncertain.
    """
    import tensorflow as tf

    from common.models import networks

    def squash(outputs: tf.Tensor) -> tf.Tensor:
        return _LEAST_BOUND + settings.max_bound * tf.sigmoid(outputs[:, :, 0])

    assert isinstance(spaces.action, Discrete)
    count, own = spaces.action.n, seeds.derive(seed, name)
    if name.endswith("bound"):
        return networks.Network(settings, spaces, normalizer, 1, squash, own, name, members=count)
    return networks.Network(settings, spaces, normalizer, count, lambda x: x, own, name)


def _allowed(spaces: Spaces, observation: Any) -> tf.Tensor:
    from common.models.choices import Choices

    return Choices(spaces).allowed(observation)[:, 0]


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    import tensorflow as tf

    from common.models import networks, policies
    from common.models.choices import Choices

    normalizer, choices = networks.make_normalizer(settings, spaces), Choices(spaces)
    q, bound = (make_network(settings, spaces, seed, name, normalizer) for name in ("q", "bound"))

    def seeking(observation: Any, seed: tf.Tensor) -> tf.Tensor:
        allowed = _allowed(spaces, observation)
        chances, _ = trade_off(q(observation)[0], bound(observation)[0], allowed, settings.kappa)
        return choices.sample(tf.math.log(chances)[:, None], seed)

    return policies.Policies(
        (*q.variables, *bound.variables, *normalizer.variables),
        policy=seeking,
        greedy=q_learning.greedy_in(spaces, lambda observation: q(observation)[0]),
        collect=seeking,
        network=(q, bound),
        normalizer=normalizer,
    )


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf
    from tf_agents.agents.tf_agent import LossInfo
    from tf_agents.trajectories import Transition

    from common.models import networks, optimizers

    q, bound = policies.network
    rho, target_q, target_bound = (
        make_network(settings, spaces, training.seed, name, policies.normalizer)
        for name in ("rho", "target_q", "target_bound")
    )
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

    return algorithms.Agent(
        train,
        [*rho.variables, *targets, *follow.variables, training.train_step],
        adams,
        losses=algorithms.named_losses("value_loss", "rho_loss", "bound_loss"),
        metrics={"bound": lambda info: info.extra["bound"]},
    )


ALGORITHM = algorithms.Algorithm(
    name="isl",
    settings=Settings,
    action_spaces=(Discrete,),
    make_policies=make_policies,
    make_agent=make_agent,
    defaults={"algorithm": {"hidden_sizes": (50, 50)}},
    slow_defaults=q_learning.SLOW_DEFAULTS,
)
