"""Advantage actor-critic with V-trace, as in IMPALA (Espeholt et al., 2018), and perhaps an LSTM.

V-trace corrects for rollouts that older weights collected. TF-Agents has no such agent.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from common import algorithms
from common.settings import setting
from common.spaces import Box, Discrete, Mixed, MultiDiscrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings(algorithms.RolloutSettings):
    lstm_size: int = algorithms.lstm_size()
    rho_clip: float = setting(
        1.0, "V-trace's limit on the importance weight of each TD error (rho).", above=0
    )
    c_clip: float = setting(
        1.0,
        "V-trace's limit on the importance weights that carry a TD error back to earlier steps "
        "(c).",
        above=0,
    )
    trace_lambda: float = setting(
        0.95,
        "How much of a TD error is carried back by each step, like GAE's lambda.",
        at_least=0,
        at_most=1,
    )
    value_cost: float = setting(0.5, "The weight of the value loss.", at_least=0)
    entropy_cost: float = setting(0.01, "The weight of the entropy bonus.", at_least=0)
    initial_std: float = setting(
        0.6, "The initial standard deviation of Box actions, which are scaled to [-1, 1].", above=0
    )
    gradient_clipping: float | None = algorithms.gradient_clipping(1.0)

    @property
    def examples_per_rollout(self) -> int:
        return 1


def for_policy(spaces: Spaces, outputs: tf.Tensor) -> tf.Tensor:
    """A Gaussian's mean is squashed: beyond the actions' bounds nothing would draw it back."""
    import tensorflow as tf

    logits = sum(spaces.choices.counts) if spaces.choices else 0
    if logits == outputs.shape[-1] - 1:
        return outputs[..., :-1]
    mean = tf.tanh(outputs[..., logits:-1])
    return tf.concat([outputs[..., :logits], mean], -1) if logits else mean


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    """One network gives the policy's outputs, and last the value."""
    from common.models import distributions, networks
    from common.models.recurrent import SequenceNetwork

    kind = distributions.make(spaces, settings.initial_std)
    normalizer = networks.make_normalizer(settings, spaces)
    network = SequenceNetwork(settings, spaces, normalizer, kind.outputs + 1, seed, "actor_critic")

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
    import tensorflow as tf

    from common.models import returns

    rho, discount = tf.minimum(ratio, settings.rho_clip), settings.gamma * steps.discount
    c = settings.trace_lambda * tf.minimum(ratio, settings.c_clip)
    delta = steps.reward + discount * value[:, 1:] - value[:, :-1]
    correction = returns.carried_back(rho * delta, discount * c, is_step)
    later = tf.concat([correction[:, 1:], tf.zeros_like(correction[:, :1])], 1)
    return value[:, :-1] + correction, rho * (delta + discount * later)


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf
    from tf_agents.agents.tf_agent import LossInfo
    from tf_agents.trajectories import Trajectory

    from common.models import networks, optimizers, returns
    from common.models.recurrent import over_time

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

    return algorithms.Agent(
        train,
        [*scale.variables, training.train_step],
        [optimizer],
        losses=algorithms.named_losses("value_loss", "entropy", "rho"),
        metrics={},
        prepare=prepare,
    )


ALGORITHM = algorithms.Algorithm(
    name="actor_critic",
    settings=Settings,
    action_spaces=(Discrete, MultiDiscrete, Box, Mixed),
    make_policies=make_policies,
    make_agent=make_agent,
    policy_info=algorithms.stored_draw_and_state,
    defaults={
        "algorithm": {
            "batch_size": 8,
            "rollout_steps": 32,
            "epochs": 2,
            "learning_rate": 1e-3,
            "hidden_sizes": (64, 64),
            "normalize_observations": True,
        },
        "eval": {"interval_env_steps": 10_000},
    },
    slow_defaults={"algorithm": {"batch_size": 4, "epochs": 4}},
    image_defaults={"algorithm": {"batch_size": 4, "epochs": 1}},
)
