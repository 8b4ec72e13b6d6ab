import csv
import signal
import sys
from pathlib import Path

import pytest
from PIL import Image

from common.config import toml_text
from common.storage import episode_log
from common.storage.run_folder import RunFolder
from launch.sweeps.search import state
from tests.support.processes import SMALL, TOYS, sets, small, snapshot, summary, train_steps, until

SWEEP = ["chorus", "sweep", "--env=Ring-v0", TOYS, "--root_dir=out"]
RING = [*SWEEP, "--algorithm=random", *small("random")]
GAMMA = "--search=algorithm.gamma=0..1"


def table(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_stops_goes_on_grows_and_keeps_what_is_done(start, tmp_path):
    out, grid = tmp_path / "out", "--grid=env.kwargs.steps=2,3"
    command = start(*RING, grid, "--parallel=2", *sets("stop.train_steps=1e9"))
    runs = [out / f"env.kwargs.steps={steps}" / "seed-0" for steps in (2, 3)]
    until(lambda: all(map(train_steps, runs)), lambda: command.output)
    start(*RING, grid, *sets("stop.train_steps=1e9")).ends_with(1, "in use by a sweep")
    command.send(signal.SIGINT)
    command.ends_with(130, "Run the same command again")
    assert not command.family() and [summary(run)["status"] for run in runs] == ["stopped"] * 2

    goal = max(summary(run)["train_steps"] for run in runs) + 16
    sweep = [*RING, *sets(f"stop.train_steps={goal}")]
    start(*sweep, grid).ends_with(0, "[2/2]", "env.kwargs.steps  runs ")
    assert "Resuming" in (runs[0] / "logs" / "launcher.log").read_text()
    done = snapshot(runs[0])
    start(*sweep, "--grid=env.kwargs.steps=2,3,4").ends_with(
        0, "3 runs in out, of which 2 are done"
    )
    assert snapshot(runs[0]) == done
    found = [
        (r["env.kwargs.steps"], r["status"], r["eval_return"]) for r in table(out / "results.csv")
    ]
    assert found == [("2", "finished", "3.0"), ("3", "finished", "6.0"), ("4", "finished", "7.0")]
    assert len(Image.open(out / "plot.png").getcolors(1 << 24)) > 100
    start(*sweep, grid, *sets("actor.num_envs=16")).refuses("another actor.num_envs")
    (tmp_path / "toy_envs.py").write_text(Path(TOYS.partition("=")[2]).read_text() + "# Edited.")
    start(*sweep, grid, "--imports=toy_envs.py").refuses("(toy_envs) has changed")


def test_a_failed_run_stops_no_other_and_text_stays_text(start, tmp_path):
    grid = "--grid=env.kwargs.fault=raise,=SUM(A1,../A2)"  # The second is no fault that it knows.
    own = ["--env=Numbered-v0", "--parallel=1", *sets("stop.train_steps=16")]
    command = start(*RING, grid, *own).ends_with(1, "1 of 2 runs failed", "fell over")
    assert "0 of 1" in command.output and "1 of 1" in command.output
    rows = table(tmp_path / "out" / "results.csv")
    assert [(r["env.kwargs.fault"], r["status"]) for r in rows] == [
        ("raise", "failed"),
        ("'=SUM(A1,../A2)", "finished"),
    ]
    assert len(list((tmp_path / "out").glob("*/seed-0"))) == 2


def test_a_bsuite_run_keeps_to_its_budget_through_a_kill_and_bsuite_scores_it(start, tmp_path):
    sweep = [
        "chorus",
        "sweep",
        "--bsuite=bandit/3",
        "--algorithm=random",
        "--root_dir=out",
        *small("random"),
    ]
    sweep += sets("actor.num_envs=50", "replay.samples_per_insert=0", "env.info_keys=[]")
    run = RunFolder(tmp_path / "out" / "bandit-3" / "seed-0")
    start(*sweep, *sets("stop.episodes=1000")).ends_with(0, "0 of 20")
    lost = [episode_log.Episode(n, 1, 0.0, {"total_regret": 99}) for n in range(1001, 3000)]
    episode_log.append(run.episode_log(0), lost)  # Played after the checkpoint, before a kill.
    start(*sweep).ends_with(0, "1 of 20")
    assert summary(run.root)["episodes"] == len(episode_log.read(run.episode_log(0))) == 10_000
    log = table(tmp_path / "out" / "bsuite_logs" / "seed-0" / "bsuite_id_-_bandit-3.csv")
    assert log[-1]["episode"] == "10000"
    assert float(log[-1]["total_regret"]) == pytest.approx(5000, rel=0.03)  # Arms pay 0 to 1.
    (score,) = table(tmp_path / "out" / "bsuite.csv")
    assert score["ids"] == "bandit/3" and 0 <= float(score["score"]) < 0.03


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--seeds=0"], "a count like 3"),
        (["--seeds=3-1"], "a count like 3"),
        (["--grid=algorithm.gamma"], "KEY=A,B"),
        (["--grid=seed=1,2"], "--seeds"),
        (["--grid=algorithm.gama=0.5,0.9"], "Did you mean algorithm.gamma"),
        (["--grid=algorithm.gamma=0.5,2"], "With algorithm.gamma=2"),
        (["--grid=algorithm.name=dqn,td3"], "td3 cannot act"),
        (["--grid=algorithm.name=dqn,ppo", "--grid=algorithm.burn_in=4"], "burn_in for ppo"),
        (["--bsuite=catch"], "Leave out --env"),
        (["--env=", "--bsuite=cath"], "Did you mean catch"),
        (["--env=", "--bsuite=catch/5-20"], "ids 0-19"),
        (["--root_dir=s3://bucket/runs"], "local folder"),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_run_starts(refused, tmp_path, flags, advice):
    refused([*SWEEP, "--algorithm=dqn", *flags], advice)
    assert not (tmp_path / "out").exists()


def test_a_search_resumes_after_a_kill_and_its_best_config_wins_on_a_new_seed(start, tmp_path):
    out, rate = tmp_path / "out", "algorithm.learning_rate"
    search = ["chorus", "sweep", "--env=Gated-v0", "--imports=tests.launch.sweeps.search.gated_env"]
    search += [*SMALL, *sets(f"{rate}=1e-12", "stop.env_steps=2000", "eval.episodes=30")]
    search += sets("algorithm.recipe=classic")  # The other's weights cannot grow, or diverge.
    search += [f"--search={rate}=0.01,1e30", "--seeds=1", "--parallel=1", "--root_dir=out"]

    def learning():
        trials = record.trials if (record := state.read(out)) else []
        sound = [out / f"trials/{t.number}/seed-0" for t in trials if t.values[rate] == "0.01"]
        return next(filter(train_steps, sound), None)

    (tmp_path / "hold").touch()
    command = start(*search)
    run = until(learning, lambda: command.output)
    command.kill()
    command = start(*search)  # At once, while the killed one's run still saves.
    command.says(f"goes on with {rate}=0.01")
    (tmp_path / "hold").unlink()
    command.ends_with(0, "1 failed", "diverged", "scores higher on new seeds")
    assert "Resuming" in (run / "logs" / "launcher.log").read_text() and not command.family()

    trials = {row[rate]: row["status"] for row in table(out / "trials.csv")}
    assert trials == {"0.01": "finished", "1e30": "failed"}
    best, plain = table(out / "comparison.csv")
    assert [(row["config"], row["seed"]) for row in (best, plain)] == [
        ("best", "1"),
        ("starting", "1"),
    ]
    assert float(best["last_eval_return"]) == 1 > float(plain["last_eval_return"])
    tuned, retrained = (
        toml_text.read_file(path)
        for path in (out / "best.toml", tmp_path / best["folder"] / "config.toml")
    )
    assert tuned["algorithm"]["learning_rate"] == 0.01 and retrained == tuned | {"seed": 1}
    assert len(Image.open(out / "plot.png").getcolors(1 << 24)) > 100
    start(*RING).refuses("holds a search")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--trials=5"], "Add --search"),
        ([GAMMA, "--grid=algorithm.n_step=1,3"], "takes no --grid"),
        ([GAMMA, "--seeds=0-2"], "The trials use seed 0"),
        ([GAMMA, *sets("stop.seconds=60")], "Add a budget"),
        ([GAMMA, *sets("eval.episodes=0")], "eval.episodes above 0"),
        (["--search=algorithm.gama=0..1"], "Did you mean algorithm.gamma"),
        (["--search=algorithm.gamma=0.9..2"], "must be at most 1"),
        (["--search=algorithm.n_step=1.5..4"], "must be a whole number"),
        (["--search=algorithm.name=1..2"], "must be text"),
        (["--search=algorithm.name=dqn,td3"], "td3 cannot act"),
        (["--search=algorithm.name=dqn,ppo", "--search=algorithm.double=on,off"], "double for ppo"),
        (["--algorithm=ppo", "--search=replay.samples_per_insert=1..8"], "would have no effect"),
        (["--search=replay.samples_per_insert=0,none"], "the same config"),
        (["--search=seed=1..9"], "lucky seed"),
        (["--search=stop.env_steps=100..200"], "changes the budget"),
        (["--search=eval.max_episode_steps=1,2"], "could not be compared"),
        (["--search=env.kwargs.steps=2..4"], "--set eval.env_kwargs.steps=VALUE"),
    ],
)
def test_a_wrong_search_is_refused_before_any_trial_starts(refused, tmp_path, flags, advice):
    refused([*SWEEP, "--algorithm=dqn", *flags], advice)
    assert not (tmp_path / "out").exists()


def test_a_search_without_optuna_names_the_extra(refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    refused([*SWEEP, "--algorithm=dqn", GAMMA], "pip install -c requirements.lock -e '.[search]'")
