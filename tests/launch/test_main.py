import subprocess
import sys

import pytest

from tests.support.processes import BIN


@pytest.mark.parametrize(
    ("command", "status", "phrase"),
    [
        ("chorus --help", 0, "train"),
        ("chorus train --help", 0, "--num_actors"),
        ("chorus presets", 0, "pendulum_sac               SAC"),
        ("chorus presets --show=cartpole_dqn", 0, 'id = "CartPole-v1"'),
        ("chorus config --env=Pendulum-v1", 0, 'recipe = "normalized"'),
        ("chorus trian", 2, "Did you mean train?"),
        ("chorus train --prest=cartpole_dqn", 2, "Did you mean --preset?"),
        ("chorus train --preset=cartpole_dqn", 2, "--root_dir is required"),
        ("chorus train --root_dir=run", 2, "Say what to train"),
        ("chorus train --root_dir=run --preset=cartpole_dqn seed=1", 2, "Put --set before"),
        ("chorus train --root_dir=run --preset=cartpole_dqn --num_actors=two", 2, "num_actors"),
        ("chorus train --root_dir=run --preset=pendulum_sac --set algorithm.gama=1", 2, "gamma?"),
        ("chorus train --root_dir=run --env=CartPole-v1 --algorithm=sac", 2, "cannot act"),
        ("chorus status", 2, "Give either"),
        (
            "chorus-actor --replay_buffer_server_address=localhost:1 "
            "--variable_container_server_address=localhost",
            2,
            "HOST:PORT",
        ),
        ("chorus-actor --help", 0, "--task"),
        ("chorus-actor --replay_buffer_server_address=localhost", 2, "HOST:PORT"),
        ("chorus-learner --root_dir=run", 2, "--replay_buffer_server_address is required"),
        (
            "chorus-replay-server --root_dir=run --preset=cartpole_dqn --replay_buffer_capacity=5",
            2,
            "never sample",
        ),
    ],
)
def test_help_and_mistakes_are_answered_without_tensorflow(tmp_path, command, status, phrase):
    program, *arguments = command.split()
    argv = [sys.executable, "-X", "importtime", BIN / program, *arguments]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert done.returncode == status and phrase in said, said[-1000:]
    assert "tensorflow" not in done.stderr and "Traceback" not in said
    assert not list(tmp_path.iterdir())
