"""A program written against the first release. It uses each public name and argument.

Never edit it to make it pass: that would be a break for every such program.
"""

from pathlib import Path

import gymnasium
import numpy as np
import tensorflow as tf
from tf_agents.agents import DqnAgent
from tf_agents.networks.q_network import QNetwork

import chorus
from chorus import (
    ChorusError,
    Policy,
    Result,
    load_policy,
    register_algorithm,
    register_environment,
    register_network,
    train,
)

tf.constant(1.0) + 1  # As in a notebook. A process that has run an op cannot fork TensorFlow.


class Mine(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, pay=None):
        self._pay = pay or {"right": 1}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue = self.np_random.integers(3)
        return self._cue, {"action_mask": np.ones(3, np.int8)} if self._pay["right"] > 1 else {}

    def step(self, action):
        return 0, self._pay["right"] * (action == self._cue), True, False, {}


def agent(time_step_spec, action_spec, train_step, settings):
    network = QNetwork(
        time_step_spec.observation, action_spec, fc_layer_params=settings.hidden_sizes
    )
    adam = tf.keras.optimizers.legacy.Adam(settings.learning_rate)
    return DqnAgent(time_step_spec, action_spec, network, adam, train_step_counter=train_step)


def network(observation_spec):
    return tf.keras.layers.CategoryEncoding(3, output_mode="one_hot")


assert set(chorus.__all__) >= {"train", "load_policy", "Policy", "Result", "ChorusError"}
settings = {"env.kwargs": {"pay": {"right": 2}}, "stop.eval_return": 2, "stop.seconds": None}
result = train(Mine, root_dir="my run", settings=settings | {"eval.episodes": 40})
assert isinstance(result, Result) and (result.root_dir, result.status) == ("my run", "solved")
assert (
    result.eval_return == 2 and min(result.env_steps, result.train_steps, result.wall_seconds) > 0
)
for policy in (
    result.load_policy(),
    result.load_policy(policy="best"),
    load_policy(Path("my run")),
):
    assert isinstance(policy, Policy) and policy.train_steps > 0
    policy.reset()
    assert [policy(cue, action_mask=[1, 1, 1]) for cue in range(3)] == [0, 1, 2]
    assert policy(observation=0, action_mask=[0, 1, 0]) == 1
assert load_policy(path="my run", policy=0).train_steps == 0

register_environment(name="Mine-v0", make=Mine, max_episode_steps=5, reward_threshold=1)
register_network(name="one_hot", make=network)
register_algorithm(name="mine", make=agent, defaults={"algorithm": {"batch_size": 32}})
Path("more.py").write_text("print('imported')")
Path("short.toml").write_text("[stop]\ntrain_steps = 8\n[learner]\nxla = false\n")
result = train(
    env="Mine-v0",
    root_dir=Path("other"),
    algorithm="mine",
    preset="cartpole_dqn",
    config=Path("short.toml"),
    seed=3,
    settings={"algorithm.network": "one_hot", "eval.episodes": 0},
    imports=[Path("more.py")],
    num_actors=1,
    use_gpu=False,
    quiet=True,
)
assert (result.status, result.train_steps, result.eval_return) == ("finished", 8, None)
try:
    train("CartPole-v1", root_dir="refused", settings={"stop.env_step": 5}, quiet=True)
except ChorusError as error:
    print("refused:", error)
