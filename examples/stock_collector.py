"""Feeds a Chorus learner from a collector made only of stock TF-Agents parts.

    chorus-replay-server --preset=cartpole_dqn --set replay.sequences_per_item=1 \
        --root_dir=runs/server --port=8008 --interface=lo --allow_anyone &
    chorus-learner --replay_buffer_server_address=localhost:8008 --root_dir=runs/stock &
    python examples/stock_collector.py --replay_buffer_server_address=localhost:8008 \
        --root_dir=runs/stock --env=CartPole-v1 --steps=3000

A stock client cannot show the key, which is why the server needs --allow_anyone.
"""

import os
import time

import reverb
from absl import app, flags
from tf_agents.environments import suite_gym
from tf_agents.experimental.distributed import reverb_variable_container as containers
from tf_agents.policies import py_tf_eager_policy
from tf_agents.replay_buffers import reverb_utils
from tf_agents.train import actor
from tf_agents.train.utils import train_utils

ADDRESS = flags.DEFINE_string("replay_buffer_server_address", None, "HOST:PORT.", required=True)
ROOT_DIR = flags.DEFINE_string("root_dir", None, "The learner's folder.", required=True)
ENV = flags.DEFINE_string("env", "CartPole-v1", "A gym id.")
STEPS = flags.DEFINE_integer("steps", 3000, "Steps to collect.")

STEPS_PER_PULL = 100
TABLE = "uniform_table"


def main(_: list[str]) -> None:
    path = os.path.join(ROOT_DIR.value, "policies", "collect_policy")
    while not os.path.exists(path):
        print(f"Waiting for {path}", flush=True)
        time.sleep(1)
    policy = py_tf_eager_policy.SavedModelPyTFEagerPolicy(path, load_specs_from_pbtxt=True)
    train_step = train_utils.create_train_step()
    variables = {containers.POLICY_KEY: policy.variables(), containers.TRAIN_STEP_KEY: train_step}
    container = containers.ReverbVariableContainer(ADDRESS.value)

    client = reverb.Client(ADDRESS.value)
    length = client.server_info()[TABLE].signature.reward.shape[0]
    # Without padding and tiling, sequences longer than 2 would miss each episode's last steps.
    observer = reverb_utils.ReverbAddTrajectoryObserver(
        client,
        TABLE,
        sequence_length=length,
        stride_length=1,
        pad_end_of_episodes=length > 2,
        tile_end_of_episodes=length > 2,
    )
    collector = actor.Actor(
        suite_gym.load(ENV.value), policy, train_step, STEPS_PER_PULL, observers=[observer]
    )
    for _ in range(STEPS.value // STEPS_PER_PULL):
        container.update(variables)
        collector.run()
    observer.flush()
    print(f"Collected {STEPS.value} steps; the last weights were from update {train_step.numpy()}.")


if __name__ == "__main__":
    app.run(main)
