"""The policies and the update of `ppo`."""

import math
from typing import Any

import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories import Trajectory

from common.algorithms.ppo.config import Settings
from common.algorithms.training import Agent, Training, named_losses
from common.base import seeds
from common.models import distributions, networks, optimizers, returns
from common.models.policies import Policies
from common.models.recurrent import SequenceNetwork, as_steps
from common.spaces import Spaces
from common.specs.rows import LOGGED, STATE

_LARGEST_CORRECTION = 2.0
_FINAL_RATE = 0.1  # Of the first.
# A copy of a rule would hardly explore. These keep a few percent of its choices random, and some
# spread in its Box actions.
_IMITATION_ENTROPY, _IMITATION_LOG_STD = 0.3, math.log(0.1)
_FIRST_OUTPUT_SIZE = 0.02  # Of the usual, so that the first policy favours no action anywhere.


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    """A shared network's last output is the value. One with an LSTM is shared too.

    But a critic that sees more than the policy is always a network of its own.
    """
    kind = distributions.make(spaces, settings.initial_std)
    normalizer = networks.make_normalizer(settings, spaces)
    if settings.lstm_size:
        actor = SequenceNetwork(settings, spaces, normalizer, kind.outputs + 1, seed, "actor")
    else:
        outputs = kind.outputs + settings.shared_network
        actor = networks.Network(
            settings, spaces, normalizer, outputs, lambda x: x, seed, "actor", per_action=(0, 1)
        )
    last = actor.output_layer
    last.kernel.assign(_FIRST_OUTPUT_SIZE * last.kernel)
    last.bias.assign(0 * last.bias)

    def step(observation: Any, state: Any) -> tuple[tf.Tensor, Any]:
        outputs, state = (
            actor.step(observation, state) if settings.lstm_size else actor(observation)
        )
        return outputs[:, : kind.outputs], state

    return distributions.policies_of(kind, actor, normalizer, step, 2 * settings.lstm_size)


def advantages(
    reward: tf.Tensor, discount: tf.Tensor, is_step: tf.Tensor, value: tf.Tensor, decay: float
) -> tf.Tensor:
    """GAE over `[batch, T]`, from `[batch, T + 1]` values. `discount` includes gamma."""
    delta = reward + discount * value[:, 1:] - value[:, :-1]
    return returns.carried_back(delta, discount * decay, is_step)


def clipped_objective(ratio: tf.Tensor, advantage: tf.Tensor, clip_range: float) -> tf.Tensor:
    clipped = tf.clip_by_value(ratio, 1 - clip_range, 1 + clip_range)
    return tf.minimum(ratio * advantage, clipped * advantage)


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    (actor, kind), seed = policies.network, seeds.derive(training.seed, "critic")
    critic = None
    if spaces.critic_paths or not (settings.shared_network or settings.lstm_size):
        critic = networks.Network(
            settings, spaces, policies.normalizer, 1, lambda v: v[:, 0], seed, "critic", critic=True
        )
    scale = returns.make_unitless_scale()
    trained = [*actor.trainable_variables, *kind.variables]
    trained += critic.trainable_variables if critic else []
    rate: Any = settings.learning_rate
    if settings.decay_updates is not None:
        rate = training.falling_rate(rate, _FINAL_RATE, settings.decay_updates)
    optimizer = optimizers.make(
        "adam", rate, settings.gradient_clipping, globally=settings.clip_globally
    )
    optimizers.build(optimizer, trained)

    def examples(nest: Any) -> Any:
        """`[steps, ...]` as they are, or for an LSTM as `[sequences, time, ...]`."""
        outer = [-1, settings.unroll_steps] if settings.lstm_size else [-1]
        return tf.nest.map_structure(lambda x: tf.reshape(x, [*outer, *x.shape[1:]]), nest)

    def assess(rows: Trajectory, *, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        """The policy's `[steps, ...]` parameters, and `[steps]` values in the unit of `scale`."""
        # Never in training mode: dropout would move the ratio before any update had.
        if settings.lstm_size:
            return read(*as_steps((actor.unroll(rows), rows.observation)), training=training)
        return read(actor(rows.observation)[0], rows.observation, training=training)

    def read(outputs: tf.Tensor, observation: Any, *, training: bool = False) -> tuple:
        value = critic(observation, training=training)[0] if critic else outputs[:, -1]
        return kind.parameters(outputs[:, : kind.outputs], observation), value

    def prepare(rollouts: Trajectory) -> tuple[dict[str, Any], tf.Tensor]:
        if settings.lstm_size:
            # Sequences that began from the states of the actor's older weights would teach the
            # LSTM to read states that it no longer makes, and the policy may then collapse.
            outputs, rollouts = actor.refreshed(rollouts)
            assessed = read(*as_steps((outputs, rollouts.observation)))
        else:
            assessed = assess(as_steps(rollouts))
        parameters, value = (
            tf.reshape(each, [*rollouts.reward.shape, *each.shape[1:]]) for each in assessed
        )
        value = value * scale.deviation() + scale.mean
        taken, is_step = returns.steps_of(rollouts)
        discount = settings.gamma * taken.discount
        advantage = advantages(taken.reward, discount, is_step, value, settings.gae_lambda)
        taken, weights, advantage, target = as_steps(
            (taken, is_step, advantage, advantage + value[:, :-1])
        )
        returns.follow(scale, target)
        mean, variance = tf.nn.weighted_moments(advantage, [0], weights)
        draw = taken.policy_info.get("draw", taken.action)
        if training.imitation_updates:  # A whole call is of demonstrations, or none of it.
            imitates = training.train_step < training.imitation_updates
            draw = tf.where(imitates, kind.draw(taken.action), draw)
        log_prob = kind.log_prob(as_steps(parameters[:, :-1]), draw)
        # The clip is around the present policy. A rollout from older weights is reweighted to it,
        # which changes nothing for one that has no lag.
        lag = tf.minimum(log_prob - taken.policy_info["log_prob"], math.log(_LARGEST_CORRECTION))
        batch = {
            "rows": _needed(settings, taken),
            "draw": draw,
            "log_prob": log_prob,
            "advantage": tf.exp(lag) * (advantage - mean) / tf.sqrt(variance + 1e-30),
            "target": scale.standardize(target),
        }
        if training.imitation_updates:
            batch[LOGGED] = tf.fill(weights.shape, tf.cast(imitates, tf.float32))
        return examples((batch, weights))

    def train(batch: dict[str, Any], weights: tf.Tensor) -> LossInfo:
        rows, batch = batch["rows"], batch | {"rows": ()}
        if settings.lstm_size:
            batch, weights = as_steps((batch, weights))

        def mean(each: tf.Tensor) -> tf.Tensor:
            return tf.nn.compute_average_loss(each * weights)

        with tf.GradientTape() as tape:
            parameters, value = assess(rows, training=True)
            log_prob, entropies = kind.log_prob(parameters, batch["draw"]), kind.entropy(parameters)
            log_ratio = log_prob - batch["log_prob"]
            ratio = tf.exp(tf.minimum(log_ratio, 20.0))
            objective = clipped_objective(ratio, batch["advantage"], settings.clip_range)
            if training.imitation_updates:
                copying = tf.maximum(log_prob, -1e3) + _IMITATION_ENTROPY * entropies
                for log_std in kind.variables:
                    copying -= 2 * tf.reduce_sum(tf.nn.relu(_IMITATION_LOG_STD - log_std))
                objective = tf.where(batch[LOGGED] > 0, copying, objective)
            policy_loss = -mean(objective)
            value_loss = mean(0.5 * (value - batch["target"]) ** 2)
            entropy = mean(entropies)
            loss = policy_loss + value_loss - settings.entropy_cost * entropy
            loss += networks.penalty(actor) + (networks.penalty(critic) if critic else 0)
        optimizers.apply(optimizer, tape.gradient(loss, trained), trained, debug=training.debug)
        training.train_step.assign_add(1)
        extra = {"value_loss": value_loss, "entropy": entropy, "kl": mean(ratio - 1 - log_ratio)}
        return LossInfo(loss, extra)

    return Agent(
        train,
        [*(critic.variables if critic else ()), *scale.variables, training.train_step],
        [optimizer],
        losses=named_losses("value_loss", "entropy", "kl"),
        metrics={},
        prepare=prepare,
        unit_variables=scale.variables,
    )


def _needed(settings: Settings, rows: Any) -> Any:
    """Only what the network reads, since each update gathers its examples."""
    rows = rows._replace(step_type=(), action=(), reward=(), discount=())
    if not settings.lstm_size:
        return rows._replace(policy_info=(), next_step_type=())
    return rows._replace(policy_info={STATE: rows.policy_info[STATE]})
