"""The policies and the update that the learners from logged episodes share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo

from common.algorithms.declaration import AlgorithmSettings
from common.algorithms.shared import descent
from common.algorithms.shared.offline_settings import OfflineSettings
from common.algorithms.training import Agent, Training, named_losses
from common.models import actors, networks, optimizers
from common.models.batch_moments import BatchMoments
from common.models.policies import Behaviour, Policies, Situation
from common.spaces import Spaces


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
    losses: descent.Losses,
    trains: Mapping[str, Sequence[Any]],
    targets: Sequence[tuple[Any, Any]],
    settings: OfflineSettings,
    spaces: Spaces,
    training: Training,
) -> Agent:
    """The agent whose update lowers all the `[batch]` `losses` in one step of Adam.

    Each moves only the networks or variables that `trains` has under its name. `targets` pairs
    networks with the copies that follow them. The batch's action is as critics take it.
    """

    def variables_of(parts: Sequence[Any]) -> list[tf.Variable]:
        return [v for part in parts for v in getattr(part, "variables", [part])]

    def as_part(members: Sequence[Any]) -> descent.Part:
        loose = [each for each in members if isinstance(each, tf.Variable) and each.trainable]
        return descent.Part([x for x in members if not isinstance(x, tf.Variable)], variables=loose)

    parts = {name: as_part(members) for name, members in trains.items()}
    trained = [variable for part in parts.values() for variable in part.trained]
    rate = training.falling_rate(settings.learning_rate, settings.final_rate_share, updates=0)
    optimizer = optimizers.make("adam", rate, clipping=None)
    optimizers.build(optimizer, trained)
    leaders, followers = (variables_of([pair[side] for pair in targets]) for side in (0, 1))
    tau = getattr(settings, "target_update_tau", 1.0)
    follow = optimizers.follower(leaders, followers, tau, period=1)
    rewards = BatchMoments(1, "rewards") if getattr(settings, "normalize_rewards", False) else None

    def scaled(reward: tf.Tensor, is_step: tf.Tensor) -> tf.Tensor:
        if rewards is None:
            return reward
        rewards.update(reward[:, None], is_step)
        return tf.math.divide_no_nan(reward, tf.sqrt(rewards.variance + rewards.mean**2))

    def train(transition: Any, weights: tf.Tensor) -> LossInfo:
        before, taken, after = transition
        taken = taken._replace(action=actors.for_critics(spaces, taken.action))
        after = after._replace(reward=scaled(after.reward, weights))
        batch = descent.Batch.of((before, taken, after), weights, settings, training)
        info, by_part = descent.gradients(losses, batch, parts)
        gradients = [gradient for each in by_part.values() for gradient in each]
        optimizers.apply(optimizer, gradients, trained, debug=training.debug)
        training.train_step.assign_add(1)
        follow()
        return info

    learned = variables_of([each for members in trains.values() for each in members])
    logged = named_losses(*(parts if len(parts) > 1 else ()))
    unit = rewards.variables if rewards else ()
    variables = [*learned, *followers, *unit, training.train_step]
    return Agent(train, variables, [optimizer], logged, {}, unit_variables=unit)
