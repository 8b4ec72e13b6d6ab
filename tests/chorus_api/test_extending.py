"""Each example, and the Python API."""

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.trajectories import restart

import chorus
from common.storage.run_folder import RunFolder
from learner import checkpoints
from tests.support.processes import CHEAP, ROOT, SMALL, TOYS, sets, summary

EXAMPLES = ROOT / "examples"
TRAIN = ["chorus", "train", "--root_dir=run"]
every_kind_of_environment = pytest.mark.parametrize(
    "flags",
    [
        [f"--imports={EXAMPLES / 'old_gym_env.py'}", "--env=Guess-v0"],
        [f"--imports={EXAMPLES / 'dm_env_env.py'}", "--env=Aim-v0"],
        [f"--imports={EXAMPLES / 'py_environment.py'}", "--env=Countdown-v0"],
    ],
    ids=lambda flags: flags[1].removeprefix("--env="),
)
USERS_CODE = {
    "my_network": sets("algorithm.network=layer_norm"),
    "my_agent": ["--algorithm=stock_sac", *sets("learner.xla=true")],
}


@every_kind_of_environment
def test_each_kind_of_environment_is_solved(start, flags):
    quick = sets("algorithm.learning_rate=0.01", "eval.episodes=32")
    start(*TRAIN, *flags, *CHEAP, *quick).ends_with(0, "Solved")


@pytest.mark.learning
@every_kind_of_environment
def test_each_kind_of_environment_is_solved_with_no_other_setting(start, flags):
    start(*TRAIN, *flags).ends_with(0, "Solved")


def imports_for(file):
    return f"{TOYS},{EXAMPLES / file}.py"


def training_with(file):
    quick = sets("algorithm.learning_rate=0.01", "algorithm.normalize_observations=true")
    return [*TRAIN, imports_for(file), "--env=Reach-v0", *SMALL, *USERS_CODE[file], *quick]


@pytest.mark.parametrize(
    ("file", "layer"), [("my_network", "layer_normalization"), ("my_agent", "ActorDistribution")]
)
def test_a_users_network_or_agent_trains_resumes_and_exports(start, tmp_path, file, layer):
    run, train = tmp_path / "run", training_with(file)
    start(*train, *sets("stop.train_steps=16", "eval.episodes=0")).ends_with(0)
    before = checkpoints.load(RunFolder(run)).variables
    start(*train, *sets("stop.train_steps=17")).ends_with(0, "Resuming", "17 updates")
    after = checkpoints.load(RunFolder(run)).variables
    assert "will not compile" not in (run / "logs" / "learner.log").read_text()
    weights = [name for name in before if name.startswith("agent/") and layer in name]
    assert weights, list(before)
    # One more of Adam's steps moves the user's weights, and a fresh start would move them further.
    assert 0 < max(np.abs(after[name] - before[name]).max() for name in weights) < 0.04

    start("chorus", "export", "--root_dir=run", "--output=out", imports_for(file)).ends_with(0)
    best = tf.saved_model.load(str(run / "policies" / "best_policy"))
    seen = np.array([[-0.5], [0.5]])
    expected = best.action(restart(seen, 2)).action
    np.testing.assert_allclose(chorus.load_policy(tmp_path / "out").batch(seen), expected, 1e-5)
    assert "--imports" in start("chorus", "eval", "--root_dir=run", TOYS).ends_with(1).output


@pytest.mark.learning
@pytest.mark.parametrize("file", USERS_CODE)
def test_a_users_network_or_agent_learns_through_a_resume(start, file):
    train = training_with(file)
    start(*train, *sets("stop.train_steps=16", "eval.episodes=0")).ends_with(0)
    goal = sets("stop.eval_return=-0.2", "stop.train_steps=30000", "eval.episodes=16")
    start(*train, *goal).ends_with(0, "Resuming", "Solved")


EAGER_AGENT = """
import tensorflow as tf
from tf_agents.agents import DqnAgent
from tf_agents.networks.q_network import QNetwork
import chorus

class Eager(DqnAgent):
    def _train(self, experience, weights):
        experience.reward.numpy()
        return super()._train(experience, weights)

def make(time_step_spec, action_spec, train_step, settings):
    network = QNetwork(time_step_spec.observation, action_spec, fc_layer_params=[8])
    adam = tf.keras.optimizers.Adam()
    return Eager(time_step_spec, action_spec, network, adam, train_step_counter=train_step)

chorus.register_algorithm("eager", make)
"""


def test_an_agent_that_will_not_compile_trains_unfused(start, tmp_path):
    (tmp_path / "eager.py").write_text(EAGER_AGENT)
    own = ["--imports=eager.py", "--env=CartPole-v1", "--algorithm=eager", *SMALL]
    start(*TRAIN, *own, *sets("stop.train_steps=20")).ends_with(0, "trains unfused")
    assert summary(tmp_path / "run")["train_steps"] == 20
