"""An update that is written as a few named losses, one for each part of an agent."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo

from common.algorithms.training import Agent, Training, named_losses
from common.models import networks, optimizers


class Batch(NamedTuple):
    """n-step transitions. The reward is scaled, and the discount has its gamma."""

    o_tm1: Any
    a_tm1: tf.Tensor
    r_t: tf.Tensor
    discount_t: tf.Tensor
    o_t: Any
    seed: Callable[[int], tf.Tensor]  # Of this update's draw with that number.
    is_step: tf.Tensor  # 0 for a row that lies between two episodes.

    @classmethod
    def of(cls, transition: Any, weights: tf.Tensor, settings: Any, training: Training) -> "Batch":
        before, taken, after = transition
        return cls(
            before.observation,
            taken.action,
            getattr(settings, "reward_scale", 1.0) * after.reward,
            settings.gamma * after.discount,
            after.observation,
            lambda number: training.update_seed() + [number, 0],  # noqa: RUF005
            weights,
        )

    def target(self, v_t: tf.Tensor) -> tf.Tensor:
        return tf.stop_gradient(self.r_t + self.discount_t * v_t)

    def td_loss(self, q_tm1: tf.Tensor, v_t: tf.Tensor) -> tf.Tensor:
        """`[batch]` squared errors, summed over the `[batch, critics]` values."""
        return tf.reduce_sum((q_tm1 - self.target(v_t)[:, None]) ** 2, axis=1)


@dataclasses.dataclass(frozen=True)
class Part:
    """What one loss moves."""

    networks: Sequence[Any] = ()
    targets: Sequence[Any] = ()  # Copies that follow the networks.
    variables: Sequence[tf.Variable] = ()  # Those that belong to no network.
    learning_rate: float | None = None  # In place of the algorithm's.

    @property
    def trained(self) -> list[tf.Variable]:
        return [*(v for each in self.networks for v in each.trainable_variables), *self.variables]


Losses = Callable[[Batch], Mapping[str, tf.Tensor]]  # Each is `[batch]`.


def gradients(
    losses: Losses, batch: Batch, parts: Mapping[str, Part]
) -> tuple[LossInfo, dict[str, list[tf.Tensor]]]:
    """The mean of each loss, and its gradients for the part of the same name alone."""
    with tf.GradientTape(persistent=True) as tape:
        means = {
            name: tf.nn.compute_average_loss(loss * batch.is_step)
            + sum(map(networks.penalty, parts[name].networks))
            for name, loss in losses(batch).items()
        }
    by_part = {name: tape.gradient(means[name], part.trained) for name, part in parts.items()}
    return LossInfo(tf.add_n(list(means.values())), means), by_part


def make_agent(
    losses: Losses,
    parts: Mapping[str, Part],
    settings: Any,
    training: Training,
    *,
    momentum: bool = True,
) -> Agent:
    """Each update takes one step of Adam for each part, down the loss of its name."""
    adams, step = {}, training.train_step
    for name, part in parts.items():
        rate = part.learning_rate or settings.learning_rate
        adams[name] = optimizers.make("adam", rate, settings.gradient_clipping)
        if not momentum:
            adams[name].beta_1 = 0.0
        optimizers.build(adams[name], part.trained)
    followed = [part for part in parts.values() if part.targets]
    leaders = [v for part in followed for each in part.networks for v in each.variables]
    followers = [v for part in followed for each in part.targets for v in each.variables]
    follow = optimizers.follower(leaders, followers, settings.target_update_tau, period=1)

    def train(transition: Any, weights: tf.Tensor) -> LossInfo:
        info, by_part = gradients(losses, Batch.of(transition, weights, settings, training), parts)
        for name, part in parts.items():
            optimizers.apply(adams[name], by_part[name], part.trained, debug=training.debug)
        step.assign_add(1)
        follow()
        return info

    variables = [v for p in parts.values() for n in (*p.networks, *p.targets) for v in n.variables]
    variables += [v for part in parts.values() for v in part.variables]
    return Agent(train, [*variables, step], list(adams.values()), named_losses(*parts), {})
