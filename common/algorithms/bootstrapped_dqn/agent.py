"""The policies and the update of `bootstrapped_dqn`."""

import dataclasses
from typing import Any

import tensorflow as tf
from tf_agents.trajectories import Transition

from common.algorithms.bootstrapped_dqn.config import LEFT_OUT, Settings
from common.algorithms.shared import q_learning
from common.algorithms.training import Agent, Training
from common.base import seeds
from common.models import dense, networks
from common.models.policies import (
    Behaviour,
    Decision,
    Policies,
    Situation,
    batch_size,
    choose,
    uniform,
)
from common.spaces import Spaces


def make_network(
    settings: Settings, spaces: Spaces, seed: int, name: str, normalizer: Any, *, trained: bool
) -> Any:
    """Its output is `[batch, members, actions]`."""
    seed, layers = seeds.derive(seed, name), dense.side_by_side(settings.members)
    return q_learning.make_network(
        settings, spaces, seed, name, normalizer, layers=layers, trained=trained, per_action=None
    )


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    normalizer = networks.make_normalizer(settings, spaces)
    network = make_network(settings, spaces, seed, "q", normalizer, trained=True)
    prior = make_network(settings, spaces, seed, "prior", normalizer, trained=False)

    def values(observation: Any) -> tf.Tensor:
        return network(observation)[0] + settings.prior_scale * prior(observation)[0]

    def one_member(now: Situation) -> Decision:
        """The state is the episode's member, counted from 1."""
        size = batch_size(now.observation)
        draws = uniform([size, 1 + settings.members], now.seed * [1, -1])
        drawn = tf.cast(choose(draws[:, :1], settings.members) + 1, tf.float32)
        state = tf.where(now.state > 0, now.state, drawn)
        member = tf.one_hot(tf.cast(state[:, 0], tf.int32) - 1, settings.members)
        q = tf.reduce_sum(member[:, :, None] * values(now.observation), axis=1)
        left_out = tf.cast(draws[:, 1:] >= settings.mask_probability, tf.float32)
        action = q_learning.best_action(spaces, q, now.observation)
        return Decision(action, state, {LEFT_OUT: left_out})

    greedy = q_learning.greedy_in(spaces, lambda seen: tf.reduce_mean(values(seen), axis=1))
    dithered = q_learning.epsilon_greedy_policies(
        settings, spaces, network, normalizer, greedy, Behaviour(one_member, state_size=1)
    )
    variables = (*dithered.variables, *prior.variables)
    return dataclasses.replace(dithered, variables=variables, network=(network, prior))


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    online, prior = policies.network
    target = make_network(
        settings, spaces, training.seed, "target_q", policies.normalizer, trained=False
    )

    def loss(transition: Transition) -> tuple[tf.Tensor, tf.Tensor]:
        """Each member has its own target. Values are `[batch, members, actions]`."""
        before, taken, after = transition
        o_tm1, o_t = before.observation, after.observation
        prior_tm1, prior_t = (settings.prior_scale * prior(o)[0] for o in (o_tm1, o_t))
        q_t = target(o_t)[0] + prior_t
        a_t = q_learning.best_action(
            spaces, online(o_t)[0] + prior_t if settings.double else q_t, o_t
        )
        r_t, discount_t = settings.reward_scale * after.reward, settings.gamma * after.discount
        wanted = r_t[:, None] + discount_t[:, None] * q_learning.value_of(q_t, a_t)
        q_tm1 = online(o_tm1, training=True)[0] + prior_tm1
        errors = wanted - q_learning.value_of(q_tm1, taken.action[:, None])
        kept = 1 - taken.info[LEFT_OUT]
        return tf.reduce_mean(kept * errors**2, 1), tf.reduce_mean(tf.abs(errors), 1)

    return q_learning.descend(loss, "td_error", settings, online, target, training)
