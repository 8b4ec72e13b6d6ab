"""Whatever happens to one file of a run's folder, its history is never lost in silence."""

import json
import random
import re
import shutil
import signal

import pytest

from common.storage.run_folder import RunFolder
from learner import checkpoints
from tests.support.processes import (
    CHEAP,
    ENDLESS,
    assert_rows_go_forward,
    rows,
    sets,
    snapshot,
    summary,
    train_steps,
    trains_on,
    until,
)

TRAIN = ["chorus", "train", "--env=CartPole-v1", "--root_dir=run", *CHEAP]
OFTEN = sets("checkpoint.interval_seconds=0.5", "checkpoint.replay_interval_seconds=0.5")
DAMAGE = {
    "removed": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
}
# Each group is damaged at once, which saves runs. No file in it is the other's spare copy.
GROUPS = [
    ["run.json", "checkpoints/learner/learner_*/*", "policies/checkpoints/*/*.*", "logs/*"],
    ["config.toml", "checkpoints/learner/identity.json", "checkpoints/replay/starts.json"],
    [
        "metrics.jsonl",
        "checkpoints/replay/replay_*/*",
        "summary.json",
        "checkpoints/experiment.json",
    ],
    [
        "policies/best_policy/*.*",
        "policies/*y_policy/*.*",
        "checkpoints/learner/checkpointed.json",
        "server_address",
        "events.*",
    ],
]
# Six seeds in a row give each file every kind of damage, in a stopped run and in a killed one.
CASES = [(group, group) for group in range(len(GROUPS))] + [
    pytest.param(group, seed, marks=pytest.mark.learning)
    for group in range(len(GROUPS))
    for seed in range(12, 18)
]


@pytest.fixture(scope="module")
def ended(start_for_module, shared):
    """A run as it was stopped, and as it was later killed."""

    def train(work):
        for name in ("stopped", "killed"):
            command = start_for_module(*TRAIN, *ENDLESS, *OFTEN, cwd=work)
            folder = RunFolder(work / "run")
            trains_on(folder.root)
            until(
                lambda f=folder: f.best_policy.exists() and len(f.learner_checkpoints.numbers()) > 1
            )
            if name == "stopped":
                command.send(signal.SIGTERM)
                command.wait()
            command.clean_up()
            until(lambda command=command: not command.family())
            shutil.copytree(folder.root, work / name)

    return shared("history", train)


def copied(ended, name, tmp_path):
    return shutil.copytree(ended / name, tmp_path / "run")


def lines(run):
    return {line for path in run.glob("metrics*.jsonl") for line in path.read_bytes().splitlines()}


def policy_steps(run):
    return {path.name[-10:] for path in run.glob("policies/checkpoints/*policy_checkpoint_*")}


@pytest.mark.parametrize(("group", "seed"), CASES)
def test_a_resume_goes_on_from_the_newest_good_state(start, ended, tmp_path, group, seed):
    name = ("stopped", "killed")[seed % 2]
    run, damaged = copied(ended, name, tmp_path), set()
    for number, pattern in enumerate(GROUPS[group], seed):
        files = sorted(path for path in run.glob(pattern) if path.is_file())
        if not files and (name, pattern) == ("killed", "summary.json"):
            continue
        victim = random.Random(seed).choice([f for f in files if f.parent == files[-1].parent])
        list(DAMAGE.values())[number % 3](victim)
        damaged.add(victim.parent)
    whole = sorted(set(run.glob("checkpoints/learner/learner_*")) - damaged)
    good = json.loads((whole[-1] / "progress.json").read_text())["train_steps"]
    identity = json.loads((ended / "stopped/checkpoints/learner/identity.json").read_text())
    history, policies = lines(run), policy_steps(run)

    goal = sets(f"stop.train_steps={good + 8}", "publish.keep=1000")
    start(*TRAIN, *ENDLESS, *goal).ends_with(0, "Resuming")
    log = (run / "logs/learner.log").read_text()
    assert re.findall(r"Resuming at update (\d+)", log)[-1] == str(good)
    assert RunFolder(run).identity().run_id == identity["run_id"]
    assert history <= lines(run) and policies <= policy_steps(run)
    assert summary(run)["train_steps"] == good + 8
    assert_rows_go_forward(run)


@pytest.mark.parametrize("name", ["stopped", "killed"])
def test_a_run_whose_checkpoints_are_gone_is_refused(refused, ended, tmp_path, name):
    run = copied(ended, name, tmp_path)
    for each in run.glob("checkpoints/learner/learner_*"):
        shutil.rmtree(each)
    before = snapshot(run)
    refused([*TRAIN, *ENDLESS], "holds no checkpoint")
    assert snapshot(run) == before


@pytest.mark.parametrize(
    "lost",
    [
        ["run.json"],
        ["run.json", "checkpoints/*.json"],
        ["run.json", "checkpoints/*.json", "*/replay/*/owner.json"],
    ],
)
def test_without_its_record_a_run_still_refuses_another_task(refused, ended, tmp_path, lost):
    run = copied(ended, "killed", tmp_path)
    for path in [path for pattern in lost for path in run.glob(pattern)]:
        path.unlink()
    before = snapshot(run)
    refused([*TRAIN, "--env=Acrobot-v1"], "holds another run", "CartPole-v1")
    assert snapshot(run) == before


def test_a_runs_own_config_that_is_cut_short_is_refused_with_advice_that_works(
    start, refused, ended, tmp_path
):
    run = copied(ended, "stopped", tmp_path)
    whole = (run / "config.toml").read_text()
    (run / "config.toml").write_text(whole.partition("[stop]")[0])
    refused(["train", "--config=run/config.toml", "--root_dir=run"], "cut short", "Leave out")
    goal = sets(f"stop.train_steps={train_steps(run) + 8}")
    start("chorus", "train", "--root_dir=run", *goal).ends_with(0, "Resuming")


def test_a_run_follows_its_folder_and_writes_lost_metrics_again(start, ended, tmp_path):
    run, moved = copied(ended, "stopped", tmp_path), tmp_path / "moved"
    command = start(*TRAIN, *ENDLESS, *OFTEN)
    trains_on(run)
    first = rows(run)[0]
    (run / "metrics.jsonl").unlink()
    command.says("was removed")
    run.rename(moved)
    command.says(f"moved to {moved}")
    until(lambda: rows(moved)[:1] == [first])
    (moved / "metrics.jsonl").write_bytes(b"")
    trains_on(moved)
    command.send(signal.SIGTERM)
    command.ends_with(143, "Stopped and saved")
    assert not run.exists()
    saved = checkpoints.load(RunFolder(moved), read_only=True)
    assert saved.progress.train_steps == summary(moved)["train_steps"] == train_steps(moved)
    assert_rows_go_forward(moved)
