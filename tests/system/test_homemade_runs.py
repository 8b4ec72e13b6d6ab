"""Whole runs on environments as people write them."""

import signal

import numpy as np
import pytest

from tests.support.homemade_envs import STEPS
from tests.support.processes import (
    CHEAP,
    DEADLINE,
    ENDLESS,
    HOMEMADE,
    SMALL,
    sets,
    summary,
    trains_on,
    until,
)

TRAIN = ["chorus", "train", "--root_dir=run", HOMEMADE, *CHEAP]
SHORT = sets("stop.train_steps=64")
CALLS = """
import chorus, numpy as np, tensorflow as tf
from tf_agents.trajectories import restart
seen = np.zeros(2, np.float32)
for path in ("run", "out"):
    policy = chorus.load_policy(path)
    free = policy(seen)
    assert [policy(seen, np.arange(3) == n) for n in range(3)] == [0, 1, 2]
model = tf.saved_model.load("out")
serve, both = model.signatures["unmasked"], tf.zeros([2, 2])
assert serve(observation=both)["action"].numpy().tolist() == [free, free]
masks = tf.constant([[False, False, True], [True, False, False]])
masked = model.signatures["serving_default"](observation=both, action_mask=masks)
assert masked["action"].numpy().tolist() == [2, 0]
best = tf.saved_model.load("run/policies/best_policy")
assert best.action(restart(both, 2)).action.numpy().tolist() == [free, free]
"""


def unsteady(fault, after, within):
    kwargs = f"env.kwargs={{fault = '{fault}', after = {after}, within = 'chorus-{within}'}}"
    return ["--env=Unsteady-v0", *sets(kwargs)]


def test_a_newly_found_mask_holds_and_is_optional_for_callers(start, tmp_path):
    train = ["chorus", "train", "--root_dir=run", HOMEMADE, *SMALL, "--env=Doors-v0", *SHORT]
    start(*train).ends_with(0, "Random play earned no reward")
    assert summary(tmp_path / "run")["eval_return"] == 0
    start("chorus", "export", "--root_dir=run", HOMEMADE, "--output=out", "--tflite").ends_with(
        0, "signature unmasked"
    )
    start("python", CALLS).ends_with(0)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_normal_end_closes_every_copy_and_leaves_no_subprocess(start, tmp_path, workers):
    own = sets("env.kwargs.seconds=0.8", f"env.workers={workers}", "env.isolated=false")
    command = start(*TRAIN, "--env=Licensed-v0", *SHORT, *own).ends_with(0)
    assert not list(tmp_path.glob("licence-*"))
    until(lambda: not command.family(), command.family)


def test_a_run_that_makes_progress_outlives_its_crashes(start, tmp_path):
    command = start(*TRAIN, *unsteady("crash", 1500, "actor"), *sets("stop.env_steps=6200"))
    assert command.ends_with(0).output.count("SIGSEGV") >= 4
    assert summary(tmp_path / "run")["eval_return"] == STEPS


def test_frozen_and_hung_children_are_replaced_before_the_others_give_up(start, tmp_path):
    command = start(*TRAIN, *unsteady("hang", 1500, "actor"), *ENDLESS, "--deadline_seconds=30")
    trains_on(tmp_path / "run", 8)
    started = len(command.output)  # A slow start may outlast this deadline, which is no matter.
    command.says("or its environment hung")
    assert "Gave up" not in command.output[started:].partition("or its environment hung")[0]
    command.child("chorus-replay-server").send_signal(signal.SIGSTOP)
    command.says("Restarting server")
    assert "Gave up waiting for the replay server" not in command.output


def test_a_last_evaluation_that_hangs_is_told(start, tmp_path):
    command = start(*TRAIN, *unsteady("hang", 0, "evaluator"), *SHORT, DEADLINE)
    command.ends_with(0, "But the last weights have no score", "--set stop.train_steps=128")
    found = summary(tmp_path / "run")
    assert (found["status"], found["eval_return"]) == ("finished", None)
    assert "evaluation did not end" in found["reason"]
    assert "Restarting learner" not in command.output


def test_logs_are_bounded(start, tmp_path):
    start(*TRAIN, *unsteady("print", 0, ""), *sets("stop.env_steps=3000")).ends_with(0)
    sizes = [path.stat().st_size for path in tmp_path.glob("run/logs/actor-0.log*")]
    assert len(sizes) == 2 and np.sum(sizes) <= 20 << 20
