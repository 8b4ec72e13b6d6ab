"""Bootstrapped DQN with random priors (Osband et al., 2016 and 2018): deep exploration.

Each member of an ensemble is a trained network plus a fixed random one, so members disagree where
there is no data. One member acts for a whole episode.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

from common import algorithms
from common.algorithms import _q_learning as q_learning
from common.base import seeds
from common.settings import setting
from common.spaces import Discrete, Spaces

if TYPE_CHECKING:
    import tensorflow as tf

    from common.models.policies import Policies

# In a row's policy_info: 1 for each member that never trains on it.
LEFT_OUT = "left_out"


@dataclasses.dataclass(frozen=True)
class Settings(q_learning.QSettings):
    members: int = setting(10, "Networks in the ensemble.", at_least=1, at_most=256, fixed=True)
    prior_scale: float = setting(
        3.0,
        "The weight of the fixed random network, or prior, that is added to each member.",
        at_least=0,
        fixed=True,
    )
    mask_probability: float = setting(
        0.5, "The chance that a member trains on a given step.", above=0, at_most=1
    )


def make_network(settings: Settings, spaces: Spaces, seed: int, name: str, normalizer: Any) -> Any:
    """Its output is `[batch, members, actions]`."""
    own = seeds.derive(seed, name)
    return q_learning.make_network(
        settings, spaces, own, name, normalizer, members=settings.members
    )


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    import tensorflow as tf

    from common.models import networks, policies

    normalizer = networks.make_normalizer(settings, spaces)
    network, prior = (make_network(settings, spaces, seed, n, normalizer) for n in ("q", "prior"))

    def values(observation: Any) -> tf.Tensor:
        return network(observation)[0] + settings.prior_scale * prior(observation)[0]

    def one_member(now: policies.Situation) -> policies.Decision:
        """The state is the episode's member, counted from 1."""
        size = policies.batch_size(now.observation)
        draws = policies.uniform([size, 1 + settings.members], now.seed * [1, -1])
        drawn = tf.cast(policies.choose(draws[:, :1], settings.members) + 1, tf.float32)
        state = tf.where(now.state > 0, now.state, drawn)
        own = tf.one_hot(tf.cast(state[:, 0], tf.int32) - 1, settings.members)
        q = tf.reduce_sum(own[:, :, None] * values(now.observation), axis=1)
        left_out = tf.cast(draws[:, 1:] >= settings.mask_probability, tf.float32)
        action = q_learning.best_action(spaces, q, now.observation)
        return policies.Decision(action, state, {LEFT_OUT: left_out})

    greedy = q_learning.greedy_in(spaces, lambda seen: tf.reduce_mean(values(seen), axis=1))
    made = q_learning.epsilon_greedy_policies(
        settings, spaces, network, normalizer, greedy, policies.Behaviour(one_member, state_size=1)
    )
    variables = (*made.variables, *prior.variables)
    return dataclasses.replace(made, variables=variables, network=(network, prior))


def make_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: algorithms.Training
) -> algorithms.Agent:
    import tensorflow as tf
    from tf_agents.trajectories import Transition

    online, prior = policies.network
    target = make_network(settings, spaces, training.seed, "target_q", policies.normalizer)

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


ALGORITHM = algorithms.Algorithm(
    name="bootstrapped_dqn",
    settings=Settings,
    action_spaces=(Discrete,),
    make_policies=make_policies,
    make_agent=make_agent,
    defaults={
        "algorithm": {
            "hidden_sizes": (50, 50),
            "epsilon_start": 0.0,
            "epsilon_end": 0.0,
            "double": False,
            "target_update_period": 4,
        },
    },
    slow_defaults=q_learning.SLOW_DEFAULTS,
    policy_info=lambda settings, _: {LEFT_OUT: (settings.members,)},
    gives_errors=True,
)
