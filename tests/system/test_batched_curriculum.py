import json

from tests.support import vector_envs
from tests.support.processes import rows, sets, summary

FLAGS = ["--root_dir=run", f"--imports={vector_envs.__file__}"]
TRAIN = [
    *("chorus", "train", "--env=FourCounts-v0", "--algorithm=ppo", "--num_actors=2", *FLAGS),
    *sets("env.kwargs.mode=SameStep", "env.kwargs.kind=Levels", "env.info_keys=level"),
    *sets("algorithm.rollout_steps=16", "algorithm.batch_size=32", "algorithm.epochs=1"),
]


def test_a_batched_curriculum_is_scored_apart_and_resumes_at_its_level(start, tmp_path):
    start(*TRAIN, *sets("stop.env_steps=2000")).ends_with(0)
    before = rows(tmp_path / "run")
    start(*TRAIN, *sets("stop.env_steps=4000", "metrics.interval_seconds=0.1")).ends_with(0)
    every = rows(tmp_path / "run")
    levels = [row["info/level"] for row in every[len(before) :] if "info/level" in row]
    assert levels and min(levels) >= 2000
    assert {row["eval_info/level"] for row in every if "eval_return" in row} == {0}
    assert all(1 <= row["reward_per_step"] <= 4 for row in every if "reward_per_step" in row)
    ended = summary(tmp_path / "run")
    assert ended["eval_return"] == 5 and 4000 <= ended["env_steps"] < 4008
    scored = start("chorus", "eval", *FLAGS, "--episodes=8", "--json").ends_with(0)
    assert json.loads(scored.output.splitlines()[-1])["mean_return"] == 5
