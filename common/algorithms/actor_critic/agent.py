"""The policies and the update of `actor_critic`."""

from typing import Any

import tensorflow as tf
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories import Trajectory

from common.algorithms.actor_critic.config import Settings
from common.algorithms.training import Agent, Training, named_losses
from common.models import distributions, networks, optimizers, returns
from common.models.policies import Policies
from common.models.recurrent import SequenceNetwork, over_time
from common.spaces import Spaces


def for_policy(spaces: Spaces, outputs: tf.Tensor) -> tf.Tensor:
    """A Gaussian's mean is squashed: beyond the actions' bounds nothing would draw it back."""
    logits = sum(spaces.choices.counts) if spaces.choices else 0
    if logits == outputs.shape[-1] - 1:
        return outputs[..., :-1]
    mean = tf.tanh(outputs[..., logits:-1])
    return tf.concat([outputs[..., :logits], mean], -1) if logits else mean


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    """One network gives the policy's outputs, and last the value."""
    kind = distributions.make(spaces, settings.initial_std)
    normalizer = networks.make_normalizer(settings, spaces)
    network = SequenceNetwork(
        settings, spaces, normalizer, kind.outputs + 1, seed, "actor_critic", per_action=(0, 1)
    )

    def step(observation: Any, state: Any) -> tuple[tf.Tensor, Any]:
        outputs, state = network.step(observation, state)
        return for_policy(spaces, outputs), state

    return distributions.policies_of(kind, network, normalizer, step, network.state_size)


def v_trace(
    settings: Settings, steps: Any, is_step: tf.Tensor, value: tf.Tensor, ratio: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The `[batch, T]` value targets and advantages of `steps`, from `[batch, T + 1]` values.

    `ratio` is each action's probability now, over that when it was taken.
    """
    rho, discount = tf.minimum(ratio, settings.rho_clip), settings.gamma * steps.discount
    c = settings.trace_lambda * tf.minimum(ratio, settings.c_clip)
    delta = steps.reward + discount * value[:, 1:] - value[:, :-1]
    correction = returns.carried_back(rho * delta, discount * c, is_step)
    later = tf.concat([correction[:, 1:], tf.zeros_like(correction[:, :1])], 1)
    return value[:, :-1] + correction, rho * (delta + discount * later)


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    (network, kind), scale = policies.network, returns.make_scale()
    trained = [*network.trainable_variables, *kind.variables]
    optimizer = optimizers.make("adam", settings.learning_rate, settings.gradient_clipping)
    optimizers.build(optimizer, trained)

    def assess(rollouts: Trajectory) -> dict[str, tf.Tensor]:
        """Each is `[batch, T]`. Not in training mode: dropout would pass for stale weights."""
        outputs, (steps, is_step) = network.unroll(rollouts), returns.steps_of(rollouts)
        parameters = over_time(
            kind.parameters, for_policy(spaces, outputs[:, :-1]), steps.observation
        )
        log_prob = over_time(kind.log_prob, parameters, steps.policy_info.get("draw", steps.action))
        value = tf.stop_gradient(outputs[:, :, -1]) * scale.deviation() + scale.mean
        ratio = tf.exp(tf.stop_gradient(log_prob) - steps.policy_info["log_prob"])
        target, advantage = v_trace(settings, steps, is_step, value, ratio)
        rho = tf.minimum(ratio, settings.rho_clip)
        return {
            "target": target,
            "policy_loss": is_step * -log_prob * advantage / scale.deviation(),
            "value_loss": is_step * 0.5 * (outputs[:, :-1, -1] - scale.standardize(target)) ** 2,
            "entropy": is_step * over_time(kind.entropy, parameters),
            "rho": is_step * rho + (1 - is_step),
        }

    def prepare(rollouts: Trajectory) -> tuple[Trajectory, tf.Tensor]:
        returns.rescale(scale, assess(rollouts)["target"], network.output_layer)
        return rollouts, tf.ones_like(rollouts.reward[:, 0])

    def train(rollouts: Trajectory, weights: tf.Tensor) -> LossInfo:
        with tf.GradientTape() as tape:
            means = {
                name: tf.nn.compute_average_loss(tf.reduce_mean(each, 1) * weights)
                for name, each in assess(rollouts).items()
            }
            loss = means["policy_loss"] + settings.value_cost * means["value_loss"]
            loss += networks.penalty(network) - settings.entropy_cost * means["entropy"]
        optimizers.apply(optimizer, tape.gradient(loss, trained), trained, debug=training.debug)
        training.train_step.assign_add(1)
        return LossInfo(loss, means)

    return Agent(
        train,
        [*scale.variables, training.train_step],
        [optimizer],
        losses=named_losses("value_loss", "entropy", "rho"),
        metrics={},
        prepare=prepare,
    )
