"""The policies and the update of SAC's `classic` recipe."""

import collections
import itertools
import math
import threading
from typing import Any

import tensorflow as tf
from tf_agents.agents.sac import sac_agent

from common.algorithms.sac_classic import variants
from common.algorithms.sac_classic.config import Settings
from common.algorithms.shared import soft_actor
from common.algorithms.training import Agent, Training, named_losses
from common.models import networks, optimizers, specs
from common.models.policies import FunctionPolicy, Policies
from common.spaces import Box, Spaces

_DRAWS_PER_UPDATE = 3  # For the critics' target, the actor's loss and the temperature's.


make_policies = soft_actor.make_policies


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    varied = settings.cross_norm or settings.path_consistency
    make = variants.make_agent if varied else _make_stock_agent
    return soft_actor.with_images(make, settings, spaces, policies, training)


def _make_stock_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    assert isinstance(spaces.action, Box)
    space: Box = spaces.action
    # Each device's update is traced in a thread of its own, and they take turns.
    draws: dict = collections.defaultdict(lambda: itertools.cycle(range(_DRAWS_PER_UPDATE)))

    class SeededSacAgent(sac_agent.SacAgent):
        """Draws its noise from the seed and the train step: the stock draw ignores both in XLA."""

        def _actions_and_log_probs(self, time_steps: Any, **_: Any) -> Any:
            numbers = draws[threading.get_ident()]
            draw = training.train_step * _DRAWS_PER_UPDATE + next(numbers)
            seed = training.update_seed(draw)
            return soft_actor.sample(space, policies.network, time_steps.observation, seed)

    def act(observation: Any, seed: tf.Tensor) -> tf.Tensor:
        return soft_actor.sample(space, policies.network, observation, seed)[0]

    critics, targets = networks.make_critics(
        settings, spaces, training.seed, ["critic_1", "critic_2"], policies.normalizer
    )
    adams = [
        optimizers.make("adam", settings.learning_rate, settings.gradient_clipping)
        for _ in range(3)
    ]
    entropy = settings.target_entropy
    agent = SeededSacAgent(
        specs.time_step_spec(spaces),
        specs.action_spec(spaces),
        actor_network=policies.network,
        actor_policy_ctor=lambda **_: FunctionPolicy(spaces, act, policies.network.variables),
        critic_network=critics[0],
        critic_network_2=critics[1],
        target_critic_network=targets[0],
        target_critic_network_2=targets[1],
        actor_optimizer=adams[0],
        critic_optimizer=adams[1],
        alpha_optimizer=adams[2],
        target_update_tau=settings.target_update_tau,
        gamma=settings.gamma,
        reward_scale_factor=settings.reward_scale,
        initial_log_alpha=math.log(settings.initial_alpha),
        target_entropy=-float(space.size) if entropy is None else entropy,
        summarize_grads_and_vars=training.debug,
        train_step_counter=training.train_step,
    )
    optimizers.build(adams[0], policies.network.trainable_variables)
    optimizers.build(adams[1], critics[0].trainable_variables + critics[1].trainable_variables)
    optimizers.build(adams[2], [agent._log_alpha])
    losses = named_losses("critic_loss", "actor_loss")
    agent.initialize()
    return Agent(
        agent.train, agent.variables, adams, losses, {"alpha": lambda _: tf.exp(agent._log_alpha)}
    )
