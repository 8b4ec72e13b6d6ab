"""Uniformly random actions: a baseline score, and a check of the plumbing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from common import algorithms
from common.spaces import Box, Discrete, Spaces

if TYPE_CHECKING:
    from common.policies import Policies


def make_policies(settings: algorithms.Settings, spaces: Spaces, seed: int) -> Policies:
    import tensorflow as tf

    from common import policies

    space = spaces.action

    def act(observation: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        fraction = policies.uniform([tf.shape(observation)[0], *space.shape], seed)
        if isinstance(space, Discrete):
            return policies.choose(fraction, space.n)
        low, high = space.bounds()
        return tf.minimum(low + fraction * (high - low), high)

    return policies.Policies(variables=(), policy=act, greedy=act, collect=act)


def make_agent(
    settings: algorithms.Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    from tf_agents.agents.random import random_agent

    from common import specs

    agent = random_agent.RandomAgent(
        specs.time_step_spec(spaces),
        specs.action_spec(spaces),
        train_step_counter=training.train_step,
        num_outer_dims=1,
    )
    return algorithms.Agent(agent, optimizers=[], losses={}, metrics={})


ALGORITHM = algorithms.Algorithm(
    name="random",
    settings=algorithms.Settings,
    action_spaces=(Discrete, Box),
    make_policies=make_policies,
    make_agent=make_agent,
    defaults={"replay": {"samples_per_insert": 8}},
)
