"""The agent of TF-Agents' stock distributed SAC job, as an algorithm.

chorus train --imports=my_agent.py --env=Pendulum-v1 --algorithm=stock_sac --root_dir=run
"""

from typing import Any

import tensorflow as tf
from tf_agents.agents.ddpg.critic_network import CriticNetwork
from tf_agents.agents.sac.sac_agent import SacAgent
from tf_agents.agents.sac.tanh_normal_projection_network import TanhNormalProjectionNetwork
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork

import chorus


def make_agent(time_step_spec: Any, action_spec: Any, train_step: Any, settings: Any) -> SacAgent:
    observation_spec, sizes = time_step_spec.observation, settings.hidden_sizes
    return SacAgent(
        time_step_spec,
        action_spec,
        actor_network=ActorDistributionNetwork(
            observation_spec,
            action_spec,
            fc_layer_params=sizes,
            continuous_projection_net=TanhNormalProjectionNetwork,
        ),
        critic_network=CriticNetwork((observation_spec, action_spec), joint_fc_layer_params=sizes),
        actor_optimizer=tf.keras.optimizers.legacy.Adam(settings.learning_rate),
        critic_optimizer=tf.keras.optimizers.legacy.Adam(settings.learning_rate),
        alpha_optimizer=tf.keras.optimizers.legacy.Adam(settings.learning_rate),
        target_update_tau=0.005,
        gamma=settings.gamma,
        train_step_counter=train_step,
    )


chorus.register_algorithm(
    "stock_sac",
    make_agent,
    defaults={"algorithm": {"batch_size": 256}, "replay": {"samples_per_insert": 256}},
)
