"""Deep deterministic policy gradient (Lillicrap et al., 2016): an actor that climbs one critic."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from common import algorithms
from common.algorithms import sac
from common.settings import setting
from common.spaces import Box, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings(algorithms.Settings):
    actor_learning_rate: float | None = setting(
        None, "The policy network's learning rate. `none` means `learning_rate`.", above=0
    )
    target_update_tau: float = setting(
        0.005,
        "The fraction of the way that the target networks move towards the trained ones each time "
        "they are updated.",
        above=0,
        at_most=1,
    )
    exploration_noise: float = setting(
        0.2,
        "The standard deviation of the noise that is added at each step, for actions scaled to "
        "[-1, 1].",
        at_least=0,
    )
    noise_damping: float = setting(
        0.15,
        "The fraction of the earlier noise that fades at each step. Below 1 this gives "
        "Ornstein-Uhlenbeck noise, and 1 gives independent Gaussian noise.",
        above=0,
        at_most=1,
    )
    gradient_clipping: float | None = algorithms.gradient_clipping(None)
    reward_scale: float = algorithms.reward_scale()


def make_actor(
    settings: Settings,
    spaces: Spaces,
    seed: int,
    name: str,
    normalizer: Any,
    noise: Callable[[tf.Tensor], Any] = lambda _: 0.0,
) -> Any:
    """`noise` takes `[batch, size]` actions in [-1, 1] to what is added to them."""
    import tensorflow as tf

    from common.models import networks

    assert isinstance(spaces.action, Box)
    space: Box = spaces.action

    def head(outputs: tf.Tensor) -> tf.Tensor:
        return networks.from_unit(space, tf.tanh(outputs) + noise(outputs))

    return networks.Network(settings, spaces, normalizer, space.size, head, seed, name)


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    import tensorflow as tf

    from common.models import networks, policies

    assert isinstance(spaces.action, Box)
    space: Box = spaces.action
    normalizer = networks.make_normalizer(settings, spaces)
    actor = make_actor(settings, spaces, seed, "actor", normalizer)
    state_size = space.size if settings.noise_damping < 1 else 0

    def greedy(observation: Any, _seed: tf.Tensor) -> tf.Tensor:
        return actor(observation)[0]

    def noisy(now: policies.Situation) -> policies.Decision:
        unit = tf.reshape(networks.to_unit(space, actor(now.observation)[0]), [-1, space.size])
        noise = settings.exploration_noise * policies.normal(tf.shape(unit), now.seed)
        if state_size:
            noise += (1 - settings.noise_damping) * now.state
        return policies.Decision(
            networks.from_unit(space, unit + noise), noise if state_size else ()
        )

    return policies.Policies(
        (*actor.variables, *normalizer.variables),
        policy=greedy,
        greedy=greedy,
        collect=policies.Behaviour(noisy, state_size),
        network=actor,
        normalizer=normalizer,
    )


def mended(stock: type, actor: Any, critics: Sequence[Any]) -> Any:
    """One of TF-Agents' two deterministic agents, with losses that follow the batch's weights.

    Both average the critics' loss over one device's share, and leave out a layer's penalties.
    DDPG's actor loss also multiplies `[batch, size]` by `[batch]`.
    """
    import tensorflow as tf

    from common.models import networks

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
    settings: Settings,
    spaces: Spaces,
    actor: Any,
    critics: Sequence[Any],
    training: algorithms.Training,
    **own: Any,
) -> algorithms.Agent:
    """Makes the agent of class `kind`, with the arguments that both take and its `own`."""
    import tensorflow as tf

    from common.models import optimizers, specs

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
        **own,
    )
    agent.initialize()
    losses = algorithms.named_losses("critic_loss", "actor_loss")
    return algorithms.Agent(agent.train, agent.variables, adams, losses, {})


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    from tf_agents.agents.ddpg import ddpg_agent

    from common.models import networks

    actor, normalizer, seed = policies.network, policies.normalizer, training.seed
    critic, target_critic = (
        networks.make_critic(settings, spaces, seed, name, normalizer)
        for name in ("critic", "target_critic")
    )
    return assemble(
        mended(ddpg_agent.DdpgAgent, actor, [critic]),
        settings,
        spaces,
        actor,
        [critic],
        training,
        target_actor_network=make_actor(settings, spaces, seed, "target_actor", normalizer),
        target_critic_network=target_critic,
    )


# It fits the same actions as SAC, and starts from the same defaults.
ALGORITHM = dataclasses.replace(
    sac.ALGORITHM,
    name="ddpg",
    settings=Settings,
    make_policies=make_policies,
    make_agent=make_agent,
    defaults_with=lambda *_: {},
)
