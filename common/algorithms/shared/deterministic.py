"""What `ddpg` and `td3` share: a deterministic policy with noise, and TF-Agents' agents mended."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from common.algorithms.shared.deterministic_settings import DeterministicSettings
from common.algorithms.training import Agent, Training, named_losses
from common.models import dense, networks, optimizers, specs
from common.models.policies import Behaviour, Decision, Policies, Situation, normal
from common.spaces import Box, Spaces


def make_actor(
    settings: DeterministicSettings,
    spaces: Spaces,
    seed: int,
    name: str,
    normalizer: Any,
    noise: Callable[[tf.Tensor], Any] = lambda _: 0.0,
    *,
    layers: dense.Layers = dense.plain,
    trained: bool = True,
) -> Any:
    """`noise` takes `[batch, size]` actions in [-1, 1] to what is added to them."""
    assert isinstance(spaces.action, Box)
    space: Box = spaces.action

    def head(outputs: tf.Tensor) -> tf.Tensor:
        return networks.from_unit(space, tf.tanh(outputs) + noise(outputs))

    return networks.Network(
        settings, spaces, normalizer, space.size, head, seed, name, layers=layers, trained=trained
    )


def make_policies(
    settings: DeterministicSettings, spaces: Spaces, seed: int, layers: dense.Layers = dense.plain
) -> Policies:
    assert isinstance(spaces.action, Box)
    space: Box = spaces.action
    normalizer = networks.make_normalizer(settings, spaces)
    actor = make_actor(settings, spaces, seed, "actor", normalizer, layers=layers)
    state_size = space.size if settings.noise_damping < 1 else 0

    def greedy(observation: Any, _seed: tf.Tensor) -> tf.Tensor:
        return actor(observation)[0]

    def noisy(now: Situation) -> Decision:
        unit = tf.reshape(networks.to_unit(space, actor(now.observation)[0]), [-1, space.size])
        noise = settings.exploration_noise * normal(tf.shape(unit), now.seed)
        if state_size:
            noise += (1 - settings.noise_damping) * now.state
        return Decision(networks.from_unit(space, unit + noise), noise if state_size else ())

    return Policies(
        (*actor.variables, *normalizer.variables),
        policy=greedy,
        greedy=greedy,
        collect=Behaviour(noisy, state_size),
        network=actor,
        normalizer=normalizer,
    )


def mended(stock: type, actor: Any, critics: Sequence[Any]) -> Any:
    """One of TF-Agents' two deterministic agents, with losses that follow the batch's weights.

    Both average the critics' loss over one device's share, and leave out a layer's penalties.
    DDPG's actor loss also multiplies `[batch, size]` by `[batch]`.
    """

    class Mended(stock):
        def critic_loss(self, *steps: Any, weights: tf.Tensor, training: bool) -> tf.Tensor:
            loss = super().critic_loss(*steps, weights=weights, training=training)
            devices = tf.distribute.get_strategy().num_replicas_in_sync
            return loss / devices + sum(map(networks.penalty, critics))

        def actor_loss(self, time_steps: Any, weights: tf.Tensor, training: bool) -> tf.Tensor:
            observation = time_steps.observation
            q, _ = critics[0]((observation, actor(observation, training=training)[0]))
            return tf.nn.compute_average_loss(-q * weights) + networks.penalty(actor)

    return Mended


def assemble(
    kind: type,
    settings: DeterministicSettings,
    spaces: Spaces,
    actor: Any,
    critics: Sequence[Any],
    training: Training,
    **arguments: Any,
) -> Agent:
    """Makes the agent of class `kind`, with what both take and further `arguments`."""
    rates = settings.actor_learning_rate or settings.learning_rate, settings.learning_rate
    adams = [optimizers.make("adam", rate, settings.gradient_clipping) for rate in rates]
    optimizers.build(adams[0], actor.trainable_variables)
    optimizers.build(adams[1], [v for critic in critics for v in critic.trainable_variables])
    agent = kind(
        specs.time_step_spec(spaces),
        specs.action_spec(spaces),
        actor_network=actor,
        critic_network=critics[0],
        actor_optimizer=adams[0],
        critic_optimizer=adams[1],
        target_update_tau=settings.target_update_tau,
        td_errors_loss_fn=tf.math.squared_difference,
        gamma=settings.gamma,
        reward_scale_factor=settings.reward_scale,
        summarize_grads_and_vars=training.debug,
        train_step_counter=training.train_step,
        **arguments,
    )
    agent.initialize()
    losses = named_losses("critic_loss", "actor_loss")
    return Agent(agent.train, agent.variables, adams, losses, {})
