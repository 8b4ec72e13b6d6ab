import pytest

from tests.support.processes import SMALL, TOYS, sets, summary


@pytest.mark.parametrize(
    ("env", "algorithm", "goal"),
    [("Match-v0", "dqn", 1.0), ("Match-v0", "c51", 1.0), ("Reach-v0", "sac", -0.1)],
)
def test_each_algorithm_solves_a_toy_task(start, tmp_path, env, algorithm, goal):
    settings = sets(
        f"stop.eval_return={goal}",
        "stop.train_steps=30000",
        "eval.episodes=32",
        "algorithm.learning_rate=0.01",
    )
    command = ["chorus", "train", f"--env={env}", TOYS, "--root_dir=run", *SMALL, *settings]
    if algorithm == "c51":
        command += ["--algorithm=c51", *sets("replay.prioritized=true")]
    start(*command).ends_with(0, f"Training {algorithm}", "Solved")
    assert summary(tmp_path / "run")["eval_return"] >= goal


@pytest.mark.parametrize(("env", "mean"), [("Match-v0", 1 / 3), ("Reach-v0", -1.086)])
def test_random_scores_what_chance_does(start, tmp_path, env, mean):
    settings = sets("stop.env_steps=1000", "eval.episodes=2000", "learner.xla=true")
    command = ["chorus", "train", f"--env={env}", "--algorithm=random", TOYS, "--root_dir=run"]
    start(*command, *SMALL, *settings).ends_with(0)
    assert summary(tmp_path / "run")["last_eval_return"] == pytest.approx(mean, abs=0.08)


@pytest.mark.learning
@pytest.mark.parametrize("preset", ["cartpole_dqn", "pendulum_sac", "cartpole_ppo", "pendulum_ppo"])
@pytest.mark.parametrize("seed", range(3))
def test_each_preset_stops_solved(start, tmp_path, preset, seed):
    start(
        "chorus", "train", f"--preset={preset}", f"--seed={seed}", "--root_dir=run", cold=True
    ).wait(600)
    assert summary(tmp_path / "run")["status"] == "solved"
