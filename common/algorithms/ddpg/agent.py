"""The policies and the update of `ddpg`."""

import tensorflow as tf
from tf_agents.agents.ddpg import ddpg_agent

from common.algorithms.ddpg.config import Settings
from common.algorithms.shared import descent, deterministic, values
from common.algorithms.training import Agent, Training
from common.models import dense, networks, normalized
from common.models.policies import Policies
from common.spaces import Spaces


def make_policies(settings: Settings, spaces: Spaces, seed: int) -> Policies:
    # Without target networks, a plain actor is driven to a bound, where its tanh has no gradient.
    layers = normalized.layers(tracks=True) if settings.cross_norm else dense.plain
    return deterministic.make_policies(settings, spaces, seed, layers)


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
    make = _make_cross_normalized_agent if settings.cross_norm else _make_stock_agent
    return make(settings, spaces, policies, training)


def _make_cross_normalized_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    actor = policies.network
    q = values.CrossNormalized(settings, spaces, training.seed, policies.normalizer, ["critic"])

    def losses(batch: descent.Batch) -> dict[str, tf.Tensor]:
        q_tm1, q_t = q.now_and_next(batch, actor(batch.o_t)[0])
        return {
            "critic_loss": batch.td_loss(q_tm1, q_t),
            "actor_loss": -q.lowest(batch.o_tm1, actor(batch.o_tm1, training=True)[0]),
        }

    policy = descent.Part([actor], learning_rate=settings.actor_learning_rate)
    parts = {"critic_loss": q.part, "actor_loss": policy}
    return descent.make_agent(losses, parts, settings, training, momentum=False)


def _make_stock_agent(
    settings: Settings, spaces: Spaces, policies: Policies, training: Training
) -> Agent:
    actor, normalizer, seed = policies.network, policies.normalizer, training.seed
    critics, (target_critic,) = networks.make_critics(
        settings, spaces, seed, ["critic"], normalizer
    )
    return deterministic.assemble(
        deterministic.mended(ddpg_agent.DdpgAgent, actor, critics),
        settings,
        spaces,
        actor,
        critics,
        training,
        target_actor_network=deterministic.make_actor(
            settings, spaces, seed, "target_actor", normalizer, trained=False
        ),
        target_critic_network=target_critic,
    )
