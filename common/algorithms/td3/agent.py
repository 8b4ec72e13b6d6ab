"""The policies and the update of `td3`."""

import functools
from typing import Any

import tensorflow as tf
from tf_agents.agents.td3 import td3_agent
from tf_agents.agents.tf_agent import LossInfo

from common.algorithms.shared import deterministic
from common.algorithms.td3.config import Settings
from common.algorithms.training import Agent, Training
from common.models import networks, optimizers
from common.models.policies import Policies, normal
from common.spaces import Spaces

make_policies = deterministic.make_policies


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    actor, normalizer, period = policies.network, policies.normalizer, settings.actor_update_period
    critics, (target_1, target_2) = networks.make_critics(
        settings, spaces, training.seed, ["critic_1", "critic_2"], normalizer
    )

    def smoothing(action: tf.Tensor) -> tf.Tensor:
        # The agent's own ignores the seed under XLA, and the actions' scale and bounds always.
        noise = settings.target_noise * normal(tf.shape(action), training.update_seed())
        return tf.clip_by_value(noise, -settings.target_noise_clip, settings.target_noise_clip)

    class Td3Agent(deterministic.mended(td3_agent.Td3Agent, actor, critics)):  # type: ignore[misc]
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

    return deterministic.assemble(
        Td3Agent,
        settings,
        spaces,
        actor,
        critics,
        training,
        critic_network_2=critics[1],
        target_actor_network=deterministic.make_actor(
            settings, spaces, training.seed, "target_actor", normalizer, smoothing, trained=False
        ),
        target_critic_network=target_1,
        target_critic_network_2=target_2,
        target_update_period=period,
        target_policy_noise=0.0,
        target_policy_noise_clip=0.0,
    )
