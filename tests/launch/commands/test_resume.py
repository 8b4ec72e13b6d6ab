import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from common.storage.run_folder import RunFolder
from common.wire import tables
from common.wire.connection import Connection
from launch.results.stored_run import StoredRun
from learner import checkpoints
from learner.publishing import process
from tests.support import toy_envs
from tests.support.processes import (
    CHEAP,
    ENDLESS,
    SMALL,
    assert_rows_go_forward,
    rows,
    sets,
    snapshot,
    summary,
    train_steps,
    trains_on,
    until,
)

TRAIN = ["chorus", "train", "--env=CartPole-v1", "--root_dir=run", "--imports=toy_envs.py", *SMALL]
FIRST = sets("stop.train_steps=1500")


@pytest.fixture(scope="module")
def original(start_for_module, shared):
    def train(work):  # In two parts, so that it has two checkpoints of each kind.
        shutil.copy(toy_envs.__file__, work)
        # The classic recipe can diverge, and stands still at a rate of 0.
        for stop in (sets("stop.train_steps=1400", "algorithm.recipe=classic"), FIRST):
            start_for_module(*TRAIN, *stop, cwd=work).ends_with(0)

    return shared("original", train)


@pytest.fixture
def run(original, tmp_path):
    """A finished run, copied to another place."""
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    return tmp_path / "run"


def saved(run):
    return checkpoints.load(RunFolder(run), read_only=True)


def test_a_finished_run_exits_at_once(start, run):
    before = snapshot(run)
    start(*TRAIN, *FIRST).ends_with(0, "already finished")
    assert snapshot(run) == before


def test_a_finished_run_started_by_hand_ends_all_three(cluster, run):
    cluster.server_dir = cluster.learner_dir = run
    before = (run / "metrics.jsonl").read_bytes()
    server, actor = cluster.server(*FIRST, env="CartPole-v1"), cluster.actor()
    actor.says("Connected")
    cluster.learner().ends_with(0, "already finished")
    actor.ends_with(0), server.ends_with(0)
    assert (run / "metrics.jsonl").read_bytes() == before


def test_a_raised_limit_resumes_with_everything_in_place(start, run):
    old, old_rows = saved(run), rows(run)
    start(*TRAIN, *sets("stop.train_steps=1501", "algorithm.learning_rate=1e-12")).ends_with(
        0, "Resuming"
    )
    new = saved(run)
    for name, value in old.variables.items():
        if value.dtype.kind == "i":
            assert new.variables[name] == value + 1, name
        elif name.startswith("agent/") and "epsilon" not in name:
            np.testing.assert_allclose(new.variables[name], value, atol=1e-9, err_msg=name)
        elif name.endswith("/v"):
            assert (new.variables[name] >= 0.998 * value).all(), name
    assert new.variables["agent/epsilon"] <= old.variables["agent/epsilon"] < 1
    assert new.progress.best.first.mean_return >= old.progress.best.first.mean_return
    assert rows(run)[len(old_rows)]["best_eval_return"] > 0  # For the first line of progress.
    assert new.progress.wall_seconds > old.progress.wall_seconds
    assert rows(run)[: len(old_rows)] == old_rows
    assert rows(run)[-1]["replay_size"] >= old_rows[-1]["replay_size"]
    assert 0 <= new.progress.env_steps - old.progress.env_steps < 600


def test_other_evaluation_settings_end_the_old_best_score_and_keep_its_policy(start, run):
    old, weights = saved(run).progress.best, (run / "policies/best_policy/weights.npz").read_bytes()
    command = start(*TRAIN, *FIRST, *sets("eval.env_kwargs.sutton_barto_reward=true"))
    command.ends_with(0, "no longer stands", f"--policy={old.train_steps}")
    assert old.mean_return > 0 >= summary(run)["eval_return"]  # Now only a fall pays, and -1.
    assert process.published_best(RunFolder(run))[0].mean_return == summary(run)["eval_return"]
    assert (run / "policies/former_1_best_policy/weights.npz").read_bytes() == weights
    shutil.rmtree(RunFolder(run).policy_checkpoints.path(old.train_steps), ignore_errors=True)
    RunFolder(run).policy_checkpoints.path(9999).mkdir()
    assert StoredRun(RunFolder(run)).choose(str(old.train_steps)).weights.to_npz() == weights
    assert RunFolder(run).finished(RunFolder(run).stored_experiment())


def test_a_resume_takes_a_new_capacity_and_ratio(start, run):
    start(*TRAIN, *ENDLESS, *sets("replay.capacity=800", "replay.samples_per_insert=64"))
    before = rows(run)[-1]
    trains_on(run, 1500)
    table = Connection(*RunFolder(run).noted_server()).info()[tables.EXPERIENCE]
    assert (table.max_size, table.current_size, table.rate_limiter_info.samples_per_insert) == (
        100,
        100,
        64,
    )
    after = rows(run)[-1]
    samples = (after["train_steps"] - before["train_steps"]) * 32
    assert samples / (after["env_steps"] - before["env_steps"]) == pytest.approx(64, rel=0.25)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ("env.id=Acrobot-v1", "env.id is 'Acrobot-v1', but was 'CartPole-v1'"),
        ("env.kwargs.max_episode_steps=5", "env.kwargs"),
        ("algorithm.hidden_sizes=[8]", "algorithm.hidden_sizes"),
        ("algorithm.name=c51", "algorithm.name"),
    ],
)
def test_another_environment_or_network_is_refused_and_nothing_is_touched(
    start, run, change, field
):
    before = snapshot(run)
    start(*TRAIN, *FIRST, "--set", change).refuses(field)
    assert snapshot(run) == before


def test_edited_imports_need_a_flag_once(start, run, tmp_path):
    with open(tmp_path / "toy_envs.py", "a") as file:
        file.write("REWARD = 2\n")
    further = sets("stop.train_steps=1600")
    start(*TRAIN, *further).refuses("toy_envs", "--allow_changed_imports")
    start(*TRAIN, *further, "--allow_changed_imports").ends_with(0, "1,600 updates")
    start(*TRAIN, *further).ends_with(0, "already finished")


def test_init_from_takes_the_weights_and_not_the_counters(start, run, tmp_path):
    before = snapshot(run)
    new = [*TRAIN, "--root_dir=new", "--init_from=run", "--seed=5"]
    start(*new, *sets("algorithm.hidden_sizes=[8]")).refuses(
        "--init_from", "algorithm.hidden_sizes"
    )
    start(*new, "--init_from=nowhere").refuses("holds no checkpoint")
    start(*new, *sets("stop.train_steps=1", "algorithm.learning_rate=1e-12")).ends_with(0)
    source, started = saved(run).variables, saved(tmp_path / "new").variables
    np.testing.assert_allclose(
        started["agent/q/dense_0/kernel"], source["agent/q/dense_0/kernel"], atol=1e-9
    )
    assert started["agent/train_step"] == started["optimizer_0/iter"] == 1
    assert snapshot(run) == before


def test_damaged_checkpoints_fall_back_and_no_users_file_is_lost(start, run):
    mine = [run / "notes.txt", run / "policies/policy/notes.txt"]
    for kind, victim in [("learner", "variables.npz"), ("replay", "items.tfrecord")]:
        older, newest = sorted((run / "checkpoints" / kind).glob(f"{kind}_*"))
        os.truncate(newest / victim, 0 if kind == "replay" else 100)
        (newest.parent / "9999-12-31").mkdir()
        mine += [older / "notes.txt", newest / "notes.txt", newest.parent / "9999-12-31/notes.txt"]
    for number, path in enumerate(mine):
        path.write_text(str(number))
    with open(run / "config.toml", "a") as file:
        file.write("# my remark\n")
    best = process.published_best(RunFolder(run))[0].first
    command = start(*TRAIN, *FIRST, *sets("stop.train_steps=1600")).ends_with(0)
    assert (
        command.output.count("Skipping the damaged checkpoint")
        == command.output.count("Falling back")
        == 2
    )
    assert "with 0 sequences" not in (run / "logs/server.log").read_text().split("Falling back")[1]
    assert len({path.read_text() for path in run.rglob("notes.txt")}) == len(mine)
    assert "# my remark" in (run / "config.edited-1.toml").read_text()
    assert saved(run).progress.best.first.mean_return >= best.mean_return
    assert_rows_go_forward(run)
    events = EventAccumulator(str(run)).Reload().Scalars("train_steps")
    assert [event.step for event in events] == [row["train_steps"] for row in rows(run)]


def test_a_run_whose_checkpoints_are_all_damaged_does_not_start_over(start, run):
    for path in run.glob("checkpoints/learner/*/variables.npz"):
        path.write_bytes(b"")
    before = rows(run)
    start(*TRAIN, *sets("stop.train_steps=1600")).ends_with(1, "Every checkpoint in", "is damaged")
    assert rows(run) == before


@pytest.mark.parametrize(
    "gone", [["checkpoints", "summary.json"], ["checkpoints/learner/learner_*"]]
)
def test_a_run_whose_checkpoints_are_gone_does_not_start_over(start, run, gone):
    for path in [path for pattern in gone for path in run.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = snapshot(run)
    start(*TRAIN, *sets("stop.train_steps=1600")).refuses("holds no checkpoint")
    assert snapshot(run) == before


def test_a_folders_name_stays_text(start, run, tmp_path):
    odd = run.rename(tmp_path / "run [1] *?%s caf\u00e9")
    more = sets("stop.train_steps=1600", "actor.num_envs=32")
    start(*TRAIN, f"--root_dir={odd}", *more).ends_with(0, "Resuming", f"'--root_dir={odd}'")
    assert rows(odd)[-1]["replay_size"] > rows(odd)[-1]["env_steps"] > 6000
    assert len(list((odd / "checkpoints/replay").glob("replay_*"))) == 2


def test_fewer_environments_than_a_pack_are_refused_with_the_reason(start, run):
    start(*TRAIN, *sets("actor.num_envs=4")).refuses("was 8, and must divide actor.num_envs")


def test_a_folder_with_someone_elses_results_is_refused(start, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "metrics.jsonl").write_text("mine")
    start(*TRAIN, "--imports=").refuses("not from a Chorus run")
    assert (tmp_path / "run" / "metrics.jsonl").read_text() == "mine"


def test_divergence_ends_the_run_and_leaves_only_finite_weights(start, run):
    start(*TRAIN, *ENDLESS, *sets("algorithm.reward_scale=1e38")).ends_with(1, "Training diverged")
    assert summary(run)["status"] == "failed"
    assert all(np.isfinite(value).all() for value in saved(run).variables.values())
    _, best = process.published_best(RunFolder(run))
    assert all(np.isfinite(value).all() for value in best.variables)
    start(*TRAIN, *sets("stop.train_steps=1600", "algorithm.reward_scale=1")).ends_with(0)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_keeps_the_last_good_checkpoints(small_disk, start):
    run = small_disk / "run"
    argv = [
        *TRAIN,
        *CHEAP,
        "--imports=",
        f"--root_dir={run}",
        *sets("checkpoint={interval_seconds = 0.2, replay_interval_seconds = 0.5}"),
        *sets("publish.interval_seconds=0.5"),
        "--set",
        "stop.train_steps=none",
    ]
    command = start(*argv)
    until(
        lambda: (
            list(run.glob("checkpoints/replay/replay_*"))
            and (run / "policies/policy").exists()
            and train_steps(run)
        )
    )

    def fill():
        with pytest.raises(OSError), open(small_disk / "filler", "ab", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
        return all(
            each in command.output
            for each in (
                "learner: Could not checkpoint",
                "server: Could not checkpoint",
                "Could not publish",
            )
        )

    until(fill, lambda: command.output)
    good = saved(run).progress.train_steps
    (small_disk / "filler").unlink()
    trains_on(run)
    command.send(signal.SIGTERM)
    command.ends_with(143)
    assert "Restarting" not in command.output
    assert saved(run).progress.train_steps > good
    assert_rows_go_forward(run)
    resumed = start(*argv, *sets(f"stop.train_steps={train_steps(run) + 10}")).ends_with(0)
    assert "damaged" not in resumed.output


def test_a_last_checkpoint_that_cannot_be_written_is_an_error(start, tmp_path):
    command = start(*TRAIN, *CHEAP, "--imports=", *ENDLESS)
    trains_on(tmp_path / "run")
    (tmp_path / "run/checkpoints/learner/learner_0000000001").write_text("a file in the way")
    command.send(signal.SIGINT)
    command.ends_with(1, "Could not write the last checkpoint")
