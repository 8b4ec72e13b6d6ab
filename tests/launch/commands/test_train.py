import os
import re
import signal
import tomllib

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tf_agents.policies.py_tf_eager_policy import SavedModelPyTFEagerPolicy
from tf_agents.trajectories import restart

from tests.support.processes import (
    CHEAP,
    ENDLESS,
    SMALL,
    TOYS,
    assert_rows_go_forward,
    rows,
    sets,
    small,
    summary,
    trains_on,
    until,
)

TRAIN = ["chorus", "train", "--root_dir=run", *SMALL]
CLASSIC = ["chorus", "train", "--root_dir=run", *CHEAP]
POLICIES = ["policy", "greedy_policy", "collect_policy", "best_policy"]


@pytest.fixture(scope="module", params=["Paced-v0", "Pendulum-v1"])
def finished(request, start_for_module, tmp_path_factory):
    """A whole run with two actors, started as a user starts it."""
    work = tmp_path_factory.mktemp("finished")
    settings = sets("stop.train_steps=1001", "publish.interval_seconds=0.3", "publish.keep=2")
    own = [f"--env={request.param}", TOYS, "--num_actors=2", *settings]
    command = start_for_module(*TRAIN, *own, cwd=work, cold=request.param == "Paced-v0")
    return command.ends_with(0), work / "run"


def load(folder, name):
    return SavedModelPyTFEagerPolicy(str(folder / "policies" / name), load_specs_from_pbtxt=True)


def test_the_terminal_shows_progress_and_what_to_do_next_and_nothing_else(finished):
    command, _ = finished
    # On a slow machine, compiling takes long enough for the other processes to remark on it.
    notice = re.compile(r"[\w-]+: Waiting for .* \(\d+ s so far\)\.")
    lines = [line for line in command.output.splitlines() if not notice.fullmatch(line)]
    first, *progress, reached, policy, score, export, curves, further = lines
    assert first.startswith("Training")
    assert progress and all(
        re.match(r"steps .* updates .* return .* eval .* time ", line) for line in progress
    )
    assert "Reached stop.train_steps" in reached and "1,001 updates" in reached
    assert "best_policy" in policy and "train_steps=2002" in further
    assert "chorus eval" in score and "chorus export" in export and "chorus plot" in curves
    assert not command.family()


def test_the_run_folder_holds_the_results(finished):
    _, folder = finished
    result, found = summary(folder), rows(folder)
    assert (result["status"], result["train_steps"]) == ("finished", 1001)
    assert result["eval_return"] == found[-1]["best_eval_return"]
    assert (found[-1]["env_steps"], found[-1]["eval_train_steps"]) == (result["env_steps"], 1001)
    assert_rows_go_forward(folder)
    names = set().union(*found)
    assert names >= {"episode_return", "loss", "env_steps_per_second", "train_steps_per_second"}
    assert names >= {"replay_size", "weights_age_train_steps", "weights_age_seconds"}
    assert names >= {f"time/actor/{phase}" for phase in ("environment", "policy", "write", "wait")}
    assert names >= {f"time/learner/{phase}" for phase in ("train", "publish")}
    assert max(row["actors"] for row in found) == 2
    events = EventAccumulator(str(folder)).Reload().Scalars("env_steps")
    assert [event.value for event in events] == [row["env_steps"] for row in found]
    assert tomllib.loads((folder / "config.toml").read_text())["stop"]["train_steps"] == 1001
    logs = {path.stem for path in (folder / "logs").iterdir()}
    assert logs == {"server", "learner", "actor-0", "actor-1"}
    assert not list(folder.rglob(".chorus-staging*"))


@pytest.mark.parametrize("name", POLICIES)
def test_stock_tf_agents_loads_and_updates_every_published_policy(finished, name):
    _, folder = finished
    policy, result = load(folder, name), summary(folder)
    step = restart(np.zeros(policy.time_step_spec.observation.shape, np.float32))
    assert policy.action_spec.check_array(policy.action(step).action)
    if name == "best_policy":
        # The log has every score, where a row of metrics has only the latest.
        log = (folder / "logs" / "learner.log").read_text()
        best = re.findall(rf"Update (\d+) scored .*, and then {result['eval_return']:.1f} ", log)
        assert policy.get_train_step() == int(best[-1])
    else:
        assert policy.get_train_step() == 1001
        assert policy.get_metadata()["env_step"].numpy() == result["env_steps"]
    older, newest = sorted((folder / "policies" / "checkpoints").iterdir())
    assert newest.name == "policy_checkpoint_0000001001"
    policy.update_from_checkpoint(str(older))
    assert policy.get_train_step() == int(older.name[-10:])
    stale = policy.variables()[0].numpy()
    policy.update_from_checkpoint(str(newest))
    assert policy.get_metadata()["env_step"].numpy() == result["env_steps"]
    np.testing.assert_array_equal(policy.variables()[0], load(folder, "policy").variables()[0])
    assert not np.array_equal(policy.variables()[0], stale)


def test_best_policy_is_the_very_weights_that_earned_the_score(start, tmp_path):
    # So large a rate that the policy keeps changing, on a task where one episode scores it exactly.
    settings = sets("algorithm.learning_rate=0.1", "eval.interval_env_steps=200")
    command = start(*TRAIN, "--env=Reach-v0", TOYS, *sets("env.kwargs.fixed=0.5"), *settings)
    until(lambda: len({row.get("eval_return") for row in rows(tmp_path / "run")}) > 3)
    command.send(signal.SIGTERM)
    command.ends_with(143)
    action = load(tmp_path / "run", "best_policy").action(restart(np.array([0.5]))).action
    assert -abs(action[0] - 3.5) == pytest.approx(
        summary(tmp_path / "run")["eval_return"], abs=1e-5
    )


@pytest.mark.parametrize(
    ("env", "algorithm"), [("CartPole-v1", "dqn"), ("Pendulum-v1", "sac"), ("CartPole-v1", "ppo")]
)
def test_debug_logs_gradients_and_weights(start, tmp_path, env, algorithm):
    flags = [f"--env={env}", f"--algorithm={algorithm}", "--debug"]
    flags += [*small(algorithm), *sets("stop.train_steps=16")]
    start("chorus", "train", "--root_dir=run", *flags).ends_with(0)
    tags = EventAccumulator(str(tmp_path / "run")).Reload().Tags()["tensors"]
    assert any("summarize_grads" in tag for tag in tags) and any(
        "summarize_vars" in tag for tag in tags
    )


def test_stop_seconds_ends_a_run_without_evaluation(start, tmp_path):
    start(*CLASSIC, "--env=CartPole-v1", *sets("stop.seconds=4", "eval.episodes=0")).ends_with(
        0, "greedy_policy"
    )
    result = summary(tmp_path / "run")
    assert (result["reason"], result["eval_return"]) == ("stop.seconds", None)
    assert result["wall_seconds"] >= 4


IN_A_TERMINAL = """
import contextlib, os, pty
from launch import main
pid, terminal = pty.fork()
if pid == 0:
    main.main()
with contextlib.suppress(OSError):  # That is how a terminal ends.
    while shown := os.read(terminal, 4096):
        os.write(1, shown)
"""


def test_a_terminal_gets_one_live_panel(start):
    flags = [*CLASSIC[1:], "--env=Paced-v0", TOYS, *sets("stop.train_steps=600")]
    command = start("python", IN_A_TERMINAL, *flags, env={"TERM": "xterm"})
    output = command.ends_with(0, "Reached stop.train_steps").output
    assert output.count("\x1b[1A") > 5 and " | " not in output  # It redraws in place.
    assert output.rindex("\x1b[?25h") > output.rindex("\x1b[?25l")  # The cursor is back.


def test_ctrl_c_saves_and_leaves_no_process(start, tmp_path):
    # Calls so long that the server has left before the learner sees the signal.
    slow = sets("algorithm.hidden_sizes=[512,512]", "learner.updates_per_call=64")
    command = start(*CLASSIC, "--env=CartPole-v1", *ENDLESS, *slow)
    trains_on(tmp_path / "run", 1)
    assert len(command.family()) == 6
    os.killpg(command.pid, signal.SIGINT)
    command.ends_with(130, "Stopped and saved", "again to resume")
    assert not command.family() and "Traceback" not in command.output
    assert "Lost" not in command.output
    assert summary(tmp_path / "run")["status"] == "stopped"


def test_ctrl_c_during_start_up_is_quiet(start):
    command = start(*TRAIN, "--env=CartPole-v1", cold=True)
    command.says("Training dqn")
    os.killpg(command.pid, signal.SIGINT)
    command.ends_with(130)
    assert not command.family() and "Traceback" not in command.output


def test_an_environment_that_always_fails_ends_the_run_with_its_traceback(start):
    command = start(*CLASSIC, "--env=Numbered-v0", TOYS, *sets("env.kwargs.fault=raise"))
    command.ends_with(1)
    cause = command.output.partition("\nError: ")[2]
    assert "toy_envs.py" in cause and command.output.rstrip().endswith("the simulator fell over")
    assert not command.family()
