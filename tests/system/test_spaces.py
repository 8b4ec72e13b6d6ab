"""With no preset and no setting, the defaults solve a small task of each kind of space."""

import tomllib

import pytest

import chorus
from tests.support import space_envs
from tests.support.processes import CUES, rows, sets, summary

MIXED = [
    ("dict", "discrete", "info", "dqn"),
    ("channels_last", "multi_binary", None, "ppo"),
]
EACH = [(sees, "discrete", None, "dqn") for sees in space_envs.OBSERVATIONS]
EACH += [("tuple", "discrete", "observation", "dqn")]
EACH += [("large", "box", None, "sac"), ("multi_discrete", "multi_discrete", "info", "ppo")]
EACH += [("multi_binary", "whole", None, "sac"), ("channels_first", "multi_discrete", None, "ppo")]


@pytest.mark.parametrize(
    ("sees", "does", "mask", "algorithm"),
    [*MIXED, *(pytest.param(*each, marks=pytest.mark.learning) for each in EACH)],
)
def test_the_defaults_solve_it(start, tmp_path, sees, does, mask, algorithm):
    kwargs = {"sees": sees, "does": does} | ({"mask": mask} if mask else {})
    own = sets(*(f"env.kwargs.{key}={value}" for key, value in kwargs.items()))
    command = start("chorus", "train", CUES, "--env=Cue-v0", "--root_dir=run", *own)
    command.ends_with(0, f"Training {algorithm}", "Solved")
    assert not any("lost_episodes" in row for row in rows(tmp_path / "run"))
    assert "failed" not in command.output
    policy, env, total = chorus.load_policy(tmp_path / "run"), space_envs.Cue(**kwargs), 0
    for seed in range(30):
        observation, info = env.reset(seed=seed)
        total += env.step(policy(observation, info.get("action_mask")))[1]
    assert total / 30 > 0.7  # Chance earns at most half.


def test_a_slow_simulator_gets_workers_and_each_copy_its_own_index(start, tmp_path):
    (tmp_path / "licences").mkdir()
    command = ["chorus", "train", CUES, "--env=Licensed-v0", "--root_dir=run", "--num_actors=2"]
    output = start(*command, *sets("env.kwargs.folder=licences")).ends_with(0, "Solved").output
    assert "failed" not in output
    config = tomllib.loads((tmp_path / "run" / "config.toml").read_text())
    assert (config["env"]["slow"], config["env"]["workers"]) == (True, 8)
    assert len(list((tmp_path / "licences").iterdir())) == 1 + 8 + 4 + 8


def test_info_is_logged_and_picks_the_best_policy_on_held_out_settings(start, tmp_path):
    own = sets("eval.best_by=-right", "eval.env_kwargs.bonus=10", "env.info_keys=note")
    own += sets("stop.env_steps=8000", "eval.interval_env_steps=1", "eval.episodes=50")
    own += sets("algorithm.recipe=classic")  # At a rate of 0, nothing in it moves.
    train = ["chorus", "train", CUES, "--env=Cue-v0", "--root_dir=run", *own]
    start(*train, *sets("algorithm.learning_rate=1e-12", "stop.env_steps=2000")).ends_with(0)
    start(*train, *sets("metrics.interval_seconds=0.1", "algorithm.learning_rate=1e-3")).ends_with(
        0
    )
    found = rows(tmp_path / "run")
    scored = [row for row in found if "eval_return" in row]
    assert all(20 <= row["eval_return"] <= 22 for row in scored)
    assert max(row["episode_return"] for row in found if "episode_return" in row) <= 2
    assert any(0 < row.get("info/right", 0) < 1 for row in found)
    assert not any("info/note" in row for row in found)
    assert scored[-1]["eval_info/right"] == 1 and scored[-1]["eval_return"] == 22
    assert summary(tmp_path / "run")["eval_return"] < 22  # The lowest was asked for.
