"""The policies and the update of `random`."""

from typing import Any

import tensorflow as tf
from tf_agents.agents.random import random_agent

from common.algorithms.random.config import Settings
from common.algorithms.training import Agent, Training
from common.models import networks, specs
from common.models.choices import Choices
from common.models.policies import Policies, batch_size, uniform
from common.spaces import Box, Mixed, Spaces


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    def values(space: Box, observation: Any, seed: tf.Tensor) -> tf.Tensor:
        fraction = uniform([batch_size(observation), space.size], seed)
        return networks.from_unit(space, 2 * fraction - 1)

    def act(observation: Any, seed: tf.Tensor) -> tf.Tensor:
        if isinstance(space := spaces.action, Box):
            return values(space, observation, seed)
        chosen = Choices(spaces).at_random(observation, seed)
        if not isinstance(space, Mixed):
            return chosen
        return tf.concat(
            [tf.cast(chosen, tf.float32), values(space.box, observation, -1 - seed)], 1
        )

    return Policies(variables=(), policy=act, greedy=act, collect=act)


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    agent = random_agent.RandomAgent(
        specs.time_step_spec(spaces),
        specs.action_spec(spaces),
        train_step_counter=training.train_step,
        num_outer_dims=1,
    )
    return Agent(agent.train, agent.variables, optimizers=[], losses={}, metrics={})
