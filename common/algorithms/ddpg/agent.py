"""The policies and the update of `ddpg`."""

from tf_agents.agents.ddpg import ddpg_agent

from common.algorithms.ddpg.config import Settings
from common.algorithms.shared import deterministic
from common.algorithms.training import Agent, Training
from common.models import networks
from common.models.policies import Policies
from common.spaces import Spaces

make_policies = deterministic.make_policies


def make_agent(settings: Settings, spaces: Spaces, policies: Policies, training: Training) -> Agent:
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
