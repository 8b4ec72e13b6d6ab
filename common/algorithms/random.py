"""Uniformly random actions: a baseline score, and a check of the plumbing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from common import algorithms
from common.spaces import Box, Discrete, Mixed, MultiDiscrete, Spaces

if TYPE_CHECKING:
    from common.models.policies import Policies


def make_policies(settings: algorithms.Settings, spaces: Spaces, seed: int) -> Policies:
    import tensorflow as tf

    from common.models import networks, policies
    from common.models.choices import Choices

    def values(space: Box, observation: Any, seed: tf.Tensor) -> tf.Tensor:
        fraction = policies.uniform([policies.batch_size(observation), space.size], seed)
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

    return policies.Policies(variables=(), policy=act, greedy=act, collect=act)


def make_agent(
    settings: algorithms.Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    from tf_agents.agents.random import random_agent

    from common.models import specs

    agent = random_agent.RandomAgent(
        specs.time_step_spec(spaces),
        specs.action_spec(spaces),
        train_step_counter=training.train_step,
        num_outer_dims=1,
    )
    return algorithms.Agent(agent.train, agent.variables, optimizers=[], losses={}, metrics={})


ALGORITHM = algorithms.Algorithm(
    name="random",
    settings=algorithms.Settings,
    action_spaces=(Discrete, MultiDiscrete, Box, Mixed),
    make_policies=make_policies,
    make_agent=make_agent,
    defaults={"replay": {"samples_per_insert": 8}},
)
