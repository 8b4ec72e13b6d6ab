"""Twin delayed DDPG (Fujimoto et al., 2018): two critics, smoothed targets and a slower actor."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

from common import algorithms
from common.algorithms import ddpg
from common.settings import setting
from common.spaces import Spaces

if TYPE_CHECKING:
    from common.models.policies import Policies


@dataclasses.dataclass(frozen=True)
class Settings(ddpg.Settings):
    actor_update_period: int = setting(
        2,
        "The policy and the target networks are updated once in this many updates of the critics.",
        at_least=1,
    )
    target_noise: float = setting(
        0.2,
        "The standard deviation of the noise that is added to the target policy's action, which "
        "is scaled to [-1, 1].",
        at_least=0,
    )
    target_noise_clip: float = setting(
        0.5, "That noise is clipped to plus or minus this.", at_least=0
    )


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf
    from tf_agents.agents.td3 import td3_agent
    from tf_agents.agents.tf_agent import LossInfo

    from common.models import networks, optimizers
    from common.models.policies import normal

    actor, normalizer, period = policies.network, policies.normalizer, settings.actor_update_period
    *critics, target_1, target_2 = (
        networks.make_critic(settings, spaces, training.seed, name, normalizer)
        for name in ("critic_1", "critic_2", "target_critic_1", "target_critic_2")
    )

    def smoothing(action: tf.Tensor) -> tf.Tensor:
        # The agent's own ignores the seed under XLA, and the actions' scale and bounds always.
        noise = settings.target_noise * normal(tf.shape(action), training.update_seed())
        return tf.clip_by_value(noise, -settings.target_noise_clip, settings.target_noise_clip)

    class Td3Agent(ddpg.mended(td3_agent.Td3Agent, actor, critics)):  # type: ignore[misc]
        def _train(self, experience: Any, weights: tf.Tensor) -> LossInfo:
            """The stock one delays the actor in a way that fails on several devices."""

            def descend(loss: Any, trained: list[tf.Variable], optimizer: Any) -> tf.Tensor:
                with tf.GradientTape(watch_accessed_variables=False) as tape:
                    tape.watch(trained)
                    value = loss()
                self._apply_gradients(tape.gradient(value, trained), trained, optimizer)
                return value

            def update_actor(before: Any, weights: tf.Tensor) -> tf.Tensor:
                loss = functools.partial(self.actor_loss, before, weights, training=True)
                return descend(loss, actor.trainable_variables, self._actor_optimizer)

            before, taken, after = experience
            critic_loss = descend(
                lambda: self.critic_loss(
                    before, taken.action, after, weights=weights, training=True
                ),
                [each for critic in critics for each in critic.trainable_variables],
                self._critic_optimizer,
            )
            training.train_step.assign_add(1)
            actor_loss = optimizers.every(
                period, training.train_step, update_actor, before, weights
            )
            self._update_target()
            actor_loss *= period  # It is 0 at the other updates, and a call's mean is logged.
            return LossInfo(actor_loss + critic_loss, td3_agent.Td3Info(actor_loss, critic_loss))

    return ddpg.assemble(
        Td3Agent,
        settings,
        spaces,
        actor,
        critics,
        training,
        critic_network_2=critics[1],
        target_actor_network=ddpg.make_actor(
            settings, spaces, training.seed, "target_actor", normalizer, smoothing
        ),
        target_critic_network=target_1,
        target_critic_network_2=target_2,
        target_update_period=period,
        target_policy_noise=0.0,
        target_policy_noise_clip=0.0,
    )


ALGORITHM = dataclasses.replace(
    ddpg.ALGORITHM,
    name="td3",
    settings=Settings,
    make_agent=make_agent,
    defaults={
        **ddpg.ALGORITHM.defaults,
        "algorithm": {"batch_size": 256, "exploration_noise": 0.1, "noise_damping": 1.0},
    },
)
