"""Each example, and the Python API."""

import pytest

from tests.support.processes import ROOT, SMALL, TOYS, sets, summary

EXAMPLES = ROOT / "examples"
TRAIN = ["chorus", "train", "--root_dir=run"]


@pytest.mark.parametrize(
    ("file", "env"),
    [("old_gym_env", "Guess-v0"), ("dm_env_env", "Aim-v0"), ("py_environment", "Countdown-v0")],
)
def test_each_kind_of_environment_is_solved_with_no_other_setting(start, file, env):
    start(*TRAIN, f"--imports={EXAMPLES / file}.py", f"--env={env}").ends_with(0, "Solved")


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("my_network", ["--env=Reach-v0", *sets("algorithm.network=layer_norm")]),
        ("my_agent", ["--env=Reach-v0", "--algorithm=stock_sac", *sets("learner.xla=true")]),
    ],
)
@pytest.mark.parametrize(
    ("steps", "end"), [(32, ""), pytest.param(3e4, "Solved", marks=pytest.mark.learning)]
)
def test_a_users_network_or_agent_learns_resumes_and_exports(
    start, tmp_path, file, flags, steps, end
):
    imports = f"{TOYS},{EXAMPLES / file}.py"
    own = [imports, *SMALL, *flags, *sets("algorithm.learning_rate=0.01", "eval.episodes=16")]
    own += sets("algorithm.normalize_observations=true")
    start(*TRAIN, *own, *sets("stop.train_steps=16", "eval.episodes=0")).ends_with(0)
    start(*TRAIN, *own, *sets("stop.eval_return=-0.2", f"stop.train_steps={steps}")).ends_with(
        0, "Resuming", end
    )
    assert "will not compile" not in (tmp_path / "run" / "logs" / "learner.log").read_text()
    start("chorus", "export", "--root_dir=run", "--output=out", imports).ends_with(0)
    assert "--imports" in start("chorus", "eval", "--root_dir=run", TOYS).ends_with(1).output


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
