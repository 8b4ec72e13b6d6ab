"""The policies and the update of `c51`."""

import tensorflow as tf
from tf_agents.trajectories import Transition

from common.algorithms.c51.config import Settings
from common.algorithms.shared import q_learning
from common.algorithms.training import Agent, Training
from common.models import categorical, networks
from common.models.policies import Policies
from common.spaces import Spaces


def support(settings: Settings) -> tf.Tensor:
    return categorical.support(settings.min_return, settings.max_return, settings.atoms)


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    normalizer = networks.make_normalizer(settings, spaces)
    network = q_learning.make_network(settings, spaces, seed, "q", normalizer, (settings.atoms,))
    greedy = q_learning.greedy_in(
        spaces, lambda seen: categorical.mean(network(seen)[0], support(settings))
    )
    return q_learning.epsilon_greedy_policies(settings, spaces, network, normalizer, greedy)


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    online = policies.network
    target = q_learning.make_network(
        settings,
        spaces,
        training.seed,
        "target_q",
        policies.normalizer,
        (settings.atoms,),
        trained=False,
    )

    def loss(transition: Transition) -> tuple[tf.Tensor, tf.Tensor]:
        before, taken, after = transition
        z, logits_t = support(settings), target(after.observation)[0]
        chooser = online(after.observation)[0] if settings.double else logits_t
        a_t = q_learning.best_action(spaces, categorical.mean(chooser, z), after.observation)
        r_t, discount_t = settings.reward_scale * after.reward, settings.gamma * after.discount
        wanted = categorical.project(
            r_t[:, None] + discount_t[:, None] * z,
            tf.nn.softmax(categorical.of_action(logits_t, a_t)),
            z,
        )
        logits_tm1 = categorical.of_action(
            online(before.observation, training=True)[0], taken.action
        )
        return categorical.loss(wanted, logits_tm1)

    return q_learning.descend(loss, "kl", settings, online, target, training)
