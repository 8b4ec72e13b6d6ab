"""TF-Agents' stock server, actor and learner for DQN, each run as its own process.

It uses no Chorus code. The stock distributed example pushes after every update and pulls after
every step; this does so once a call and once in 64 steps, which only makes it faster.
"""

import argparse
import json

import reverb
import tensorflow as tf
from tf_agents.agents.dqn import dqn_agent
from tf_agents.environments import suite_gym
from tf_agents.experimental.distributed import reverb_variable_container as containers
from tf_agents.networks import q_network
from tf_agents.policies import py_tf_eager_policy
from tf_agents.replay_buffers import reverb_replay_buffer, reverb_utils
from tf_agents.specs import tensor_spec
from tf_agents.train import actor, learner
from tf_agents.train.utils import spec_utils, train_utils
from tf_agents.utils import common

TABLE = "uniform_table"
STEPS_PER_PULL = 64


class Job:
    def __init__(self, config: dict, port: int) -> None:
        self.config, self.port, self.address = config, port, f"127.0.0.1:{port}"
        settings = config["algorithm"]
        self.length = settings["n_step"] + 1
        self.env = suite_gym.load(config["env"]["id"])
        observation, action, time_step = spec_utils.get_tensor_specs(self.env)
        self.train_step = train_utils.create_train_step()
        self.agent = dqn_agent.DdqnAgent(
            time_step,
            action,
            q_network.QNetwork(observation, action, fc_layer_params=settings["hidden_sizes"]),
            tf.keras.optimizers.legacy.Adam(settings["learning_rate"]),
            n_step_update=settings["n_step"],
            target_update_period=settings["target_update_period"],
            td_errors_loss_fn=common.element_wise_squared_loss,
            gamma=settings["gamma"],
            train_step_counter=self.train_step,
        )
        self.agent.initialize()
        self.variables = {
            containers.POLICY_KEY: self.agent.collect_policy.variables(),
            containers.TRAIN_STEP_KEY: self.train_step,
        }

    def server(self) -> None:
        replay, limiters = self.config["replay"], reverb.rate_limiters
        limiter = limiters.MinSize(replay["min_size"])
        if (ratio := replay["samples_per_insert"]) != "none":
            call = (
                self.config["learner"]["updates_per_call"] * self.config["algorithm"]["batch_size"]
            )
            slack = float(max(call, ratio * STEPS_PER_PULL))
            limiter = limiters.SampleToInsertRatio(ratio, replay["min_size"], slack)
        uniform, fifo = reverb.selectors.Uniform, reverb.selectors.Fifo
        rows = tensor_spec.add_outer_dim(self.agent.collect_data_spec)
        weights = tf.nest.map_structure(lambda v: tf.TensorSpec(v.shape, v.dtype), self.variables)
        tables = [
            reverb.Table(TABLE, uniform(), fifo(), replay["capacity"], limiter, signature=rows),
            reverb.Table("variables", uniform(), fifo(), 1, limiters.MinSize(1), signature=weights),
        ]
        server = reverb.Server(tables, self.port)
        containers.ReverbVariableContainer(self.address).push(self.variables)
        server.wait()

    def actor(self) -> None:
        container = containers.ReverbVariableContainer(self.address)
        observer = reverb_utils.ReverbAddTrajectoryObserver(
            reverb.Client(self.address),
            TABLE,
            self.length,
            pad_end_of_episodes=True,
            tile_end_of_episodes=True,
        )
        policy = py_tf_eager_policy.PyTFEagerPolicy(self.agent.collect_policy, use_tf_function=True)
        collector = actor.Actor(
            self.env, policy, self.train_step, STEPS_PER_PULL, observers=[observer]
        )
        while True:
            container.update(self.variables)
            collector.run()

    def learner(self) -> None:
        container = containers.ReverbVariableContainer(self.address)
        replay = reverb_replay_buffer.ReverbReplayBuffer(
            self.agent.collect_data_spec, TABLE, self.length, server_address=self.address
        )

        def dataset() -> tf.data.Dataset:
            batch_size = self.config["algorithm"]["batch_size"]
            return replay.as_dataset(batch_size, num_steps=self.length).prefetch(3)

        trainer = learner.Learner(self.config["root_dir"], self.train_step, self.agent, dataset)
        while True:
            trainer.run(iterations=self.config["learner"]["updates_per_call"])
            container.push(self.variables)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role", choices=["server", "actor", "learner"])
    parser.add_argument("port", type=int)
    parser.add_argument("config", type=json.loads)
    parsed = parser.parse_args()
    getattr(Job(parsed.config, parsed.port), parsed.role)()
