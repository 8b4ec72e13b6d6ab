"""The policies and the update that the learners from logged episodes share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo

from common.algorithms.declaration import AlgorithmSettings
from common.algorithms.shared.offline_settings import OfflineSettings
from common.algorithms.training import Agent, Training, named_losses
from common.models import actors, networks, optimizers
from common.models.batch_moments import BatchMoments
from common.models.policies import Behaviour, Policies, Situation
from common.spaces import Spaces


class Batch(NamedTuple):
    """n-step transitions. The discount has its gamma, and the action is as critics take it."""

    o_tm1: Any
    a_tm1: tf.Tensor
    r_t: tf.Tensor
    discount_t: tf.Tensor
    o_t: Any
    seed: Callable[[int], tf.Tensor]  # Of this update's draw with that number.
    is_step: tf.Tensor  # 0 for a row that lies between two episodes.

    def td_loss(self, q_tm1: tf.Tensor, v_t: tf.Tensor) -> tf.Tensor:
        """`[batch]`: the twins' squared errors, summed."""
        wanted = tf.stop_gradient(self.r_t + self.discount_t * v_t)
        return tf.reduce_sum((q_tm1 - wanted[:, None]) ** 2, axis=1)


def actor_policies(settings: AlgorithmSettings, spaces: Spaces, seed: int) -> Policies:
    normalizer = networks.make_normalizer(settings, spaces)
    standardized = getattr(settings, "standardize_actions", False)
    actor = actors.Actor(settings, spaces, seed, "actor", normalizer, standardized=standardized)

    def stochastic(observation: Any, seed: tf.Tensor) -> tf.Tensor:
        return actors.for_environment(spaces, actor(observation).sample(seed))

    return Policies(
        (*actor.network.variables, *actor.statistics, *normalizer.variables),
        policy=stochastic,
        greedy=lambda observation, _: actors.for_environment(spaces, actor(observation).mode()),
        collect=stochastic,
        network=actor,
        normalizer=normalizer,
    )


def greedy_policies(
    act: Callable[[Any], tf.Tensor], parts: Sequence[Any], normalizer: Any
) -> Policies:
    """Of a learner whose policy is deterministic. Each of its `parts` has a `network`."""

    def greedy(observation: Any, _seed: tf.Tensor) -> tf.Tensor:
        return act(observation)

    variables = (*(v for part in parts for v in part.network.variables), *normalizer.variables)
    return Policies(variables, greedy, greedy, greedy, network=parts, normalizer=normalizer)


def greedy_action(policies: Policies, observation: Any) -> tf.Tensor:
    return Behaviour.of(policies.greedy)(Situation(observation, seed=None)).action


def soft_actor_losses(
    policy: Any, q: Callable[[tf.Tensor], tf.Tensor], log_alpha: tf.Variable, seed: tf.Tensor
) -> dict[str, tf.Tensor]:
    """SAC's, for `policy` and its temperature. `q` takes actions to the twins' values."""
    action, log_pi = (each[:, 0] for each in policy.samples(1, seed))
    return {
        "actor_loss": tf.exp(log_alpha) * log_pi - tf.reduce_min(q(action), axis=1),
        "alpha_loss": -log_alpha * tf.stop_gradient(log_pi - action.shape[1]),
    }


def descend(
    losses: Callable[[Batch], Mapping[str, tf.Tensor]],
    trains: Mapping[str, Sequence[Any]],
    targets: Sequence[tuple[Any, Any]],
    settings: OfflineSettings,
    spaces: Spaces,
    training: Training,
) -> Agent:
    """The agent whose update lowers all the `[batch]` `losses` in one step of Adam.

    Each moves only the networks or variables that `trains` has under its name. `targets` pairs
    networks with the copies that follow them.
    """

    def variables_of(parts: Sequence[Any], kind: str = "variables") -> list[tf.Variable]:
        return [v for part in parts for v in getattr(part, kind, [part])]

    groups = {
        name: [each for each in variables_of(parts, "trainable_variables") if each.trainable]
        for name, parts in trains.items()
    }
    trained = [variable for group in groups.values() for variable in group]
    rate = training.falling_rate(settings.learning_rate, settings.final_rate_share, updates=0)
    optimizer = optimizers.make("adam", rate, clipping=None)
    optimizers.build(optimizer, trained)
    leaders, followers = (variables_of([pair[side] for pair in targets]) for side in (0, 1))
    tau = getattr(settings, "target_update_tau", 1.0)
    follow = optimizers.follower(leaders, followers, tau, period=1)
    rewards = BatchMoments(1, "rewards") if getattr(settings, "normalize_rewards", False) else None

    def scaled(reward: tf.Tensor, is_step: tf.Tensor) -> tf.Tensor:
        if rewards is not None:
            rewards.update(reward[:, None], is_step)
            reward = tf.math.divide_no_nan(reward, tf.sqrt(rewards.variance + rewards.mean**2))
        return getattr(settings, "reward_scale", 1.0) * reward

    def train(transition: Any, weights: tf.Tensor) -> LossInfo:
        before, taken, after = transition
        batch = Batch(
            before.observation,
            actors.for_critics(spaces, taken.action),
            scaled(after.reward, weights),
            settings.gamma * after.discount,
            after.observation,
            lambda number: training.update_seed() + [number, 0],  # noqa: RUF005
            weights,
        )
        with tf.GradientTape(persistent=True) as tape:
            means = {
                name: tf.nn.compute_average_loss(each * weights)
                + sum(networks.penalty(part) for part in trains[name] if hasattr(part, "losses"))
                for name, each in losses(batch).items()
            }
        gradients = [g for name, group in groups.items() for g in tape.gradient(means[name], group)]
        optimizers.apply(optimizer, gradients, trained, debug=training.debug)
        training.train_step.assign_add(1)
        follow()
        return LossInfo(tf.add_n(list(means.values())), means)

    learned = variables_of([part for parts in trains.values() for part in parts])
    parts = list(trains) if len(trains) > 1 else []
    unit = rewards.variables if rewards else ()
    variables = [*learned, *followers, *unit, training.train_step]
    return Agent(train, variables, [optimizer], named_losses(*parts), {}, unit_variables=unit)
