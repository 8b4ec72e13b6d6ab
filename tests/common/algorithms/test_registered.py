import numpy as np
import pytest
import tensorflow as tf
from tf_agents.agents import DdpgAgent, DqnAgent
from tf_agents.agents.ddpg.actor_network import ActorNetwork
from tf_agents.agents.ddpg.critic_network import CriticNetwork
from tf_agents.networks.q_network import QNetwork

import chorus
from actor.policy import BatchPolicy
from common.base import registry
from common.base.errors import UsageError
from learner.publishing.saved_models import SavedModels
from learner.training.trainer import Trainer
from tests.support import experiments


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "algorithms", {})


def test_stock_ddpg_whose_noise_has_variables_acts_trains_and_is_published(tmp_path):
    def make(step_spec, action_spec, train_step, settings):
        actor = ActorNetwork(step_spec.observation, action_spec, [32])
        critic = CriticNetwork((step_spec.observation, action_spec), joint_fc_layer_params=[32])
        adams = [tf.compat.v1.train.AdamOptimizer() for _ in range(2)]
        return DdpgAgent(
            step_spec, action_spec, actor, critic, *adams, train_step_counter=train_step
        )

    chorus.register_algorithm("theirs", make)
    chosen = experiments.make("Pendulum-v1", "theirs", "learner.updates_per_call=2")
    trainer = Trainer(chosen)
    before = trainer.weights()
    trainer.compile()
    trainer.train([tf.ones(spec.shape, spec.dtype) for spec in trainer.item_specs], 2)
    assert not np.array_equal(before.variables[0], trainer.weights().variables[0])
    policy = BatchPolicy(chosen, "collect", 1, 0)
    policy.load(trainer.weights())
    assert len({policy(np.zeros((1, 3), np.float32)).item() for _ in range(9)}) > 1
    SavedModels(chosen).write_model("collect_policy", tmp_path / "policy")
    assert tf.saved_model.load(str(tmp_path / "policy")).action


def test_an_agent_that_would_ignore_a_mask_is_refused():
    def make(step_spec, action_spec, train_step, settings):
        join = tf.keras.layers.Lambda(lambda parts: parts["action_mask"])
        network = QNetwork(step_spec.observation, action_spec, preprocessing_combiner=join)
        return DqnAgent(step_spec, action_spec, network, tf.keras.optimizers.Adam())

    chorus.register_algorithm("theirs", make)
    with pytest.raises(UsageError, match="masks its actions"):
        Trainer(experiments.make("Cue-v0", "theirs", "env.kwargs.mask=info"))
