"""Runs whose folder is on a real S3 server. Each `node` has a local disk of its own."""

import json
import shutil
import signal

import fsspec
import pytest

from common.base.errors import UsageError
from common.storage import atomic
from common.storage.mirror import Mirror
from common.storage.object_store import ObjectStore
from common.storage.run_folder import RunFolder
from learner.uploading import lease
from tests.support.processes import (
    CHEAP,
    ENDLESS,
    TOYS,
    assert_rows_go_forward,
    rows,
    sets,
    summary,
    until,
)
from tests.support.s3 import S3

RUN = "bucket/my runs/first"
URI = f"s3://{RUN}"
OFTEN = sets("checkpoint.interval_seconds=2", "publish.interval_seconds=2", "publish.keep=2")
SELDOM = sets("checkpoint.interval_seconds=1e6", "publish.interval_seconds=1e6")


@pytest.fixture
def s3(start, tmp_path):
    return S3(start, tmp_path)


@pytest.fixture
def node(s3, tmp_path):
    return lambda name: s3.environment | {"XDG_CACHE_HOME": str(tmp_path / name)}


@pytest.fixture
def train(start, node):
    def train(on, *flags, uri=URI):
        experiment = ["--env=Paced-v0", TOYS, *CHEAP, *OFTEN]
        return start("chorus", "train", *experiment, f"--root_dir={uri}", *flags, env=node(on))

    return train


@pytest.fixture
def download(s3, tmp_path):
    def download(name):
        s3.files.get(f"{RUN}/", f"{tmp_path / name}/", recursive=True)
        return tmp_path / name

    return download


def checkpointed_steps(s3):
    """Of each whole checkpoint in the store, oldest first."""
    steps = []
    for name in sorted(s3.files.glob(f"{RUN}/checkpoints/learner/*/{atomic.MANIFEST}")):
        try:
            progress = s3.files.cat_file(name.replace(atomic.MANIFEST, "progress.json"))
        except FileNotFoundError:
            continue
        steps.append(json.loads(progress)["train_steps"])
    return steps


def test_a_run_is_published_whole_and_goes_on_from_another_machine(
    s3, train, download, tmp_path, start, node
):
    train("a", "--set=stop.train_steps=100", *SELDOM).ends_with(0, f"{URI}/policies/best_policy")
    mine = f"{RUN}/policies/best_policy/notes.txt"
    s3.files.pipe_file(mine, b"mine")
    first = download("first")
    train("b", "--set=stop.train_steps=100", *SELDOM).ends_with(0, "already finished")
    train("b", "--set=stop.train_steps=200", *SELDOM).ends_with(0, "Resuming")
    # The first machine's copy is now stale.
    train("a", "--set=stop.train_steps=210", *SELDOM).ends_with(0, "Resuming")
    shutil.rmtree(next(tmp_path.glob("a/chorus/*/checkpoints/learner/learner_*")).parent)
    train("a", "--set=stop.train_steps=210", *SELDOM).ends_with(0, "already finished")
    train("c", "--set=algorithm.hidden_sizes=[8]").refuses(URI, "hidden_sizes")

    last = download("last")
    assert summary(last)["train_steps"] == 210
    assert rows(last)[: len(rows(first))] == rows(first)
    assert 200 in [row["train_steps"] for row in rows(last)]
    assert_rows_go_forward(last)
    published = [path.parent for path in last.rglob(atomic.MANIFEST)]
    assert len(published) == 4 + 2 + 2
    for folder in published:
        atomic.verify(folder)
    assert len(list(last.rglob("variables.index"))) == 4 + 2
    assert s3.files.cat_file(mine) == b"mine"
    assert list(last.glob("events.out.tfevents.*")) and not list(last.rglob("replay*"))
    assert not list(last.glob("config.edited*"))

    scored = start("chorus", "eval", f"--root_dir={URI}", "--follow", TOYS, env=node("d"))
    scored.ends_with(0, "At update 210")
    seeded = train("c", f"--init_from={URI}", "--set=stop.train_steps=8", uri="s3://bucket/second")
    seeded.ends_with(0)
    assert b"from the weights in s3://" in s3.files.cat_file("bucket/second/logs/learner.log")
    s3.files.rm(RUN, recursive=True)
    train("a", "--set=stop.train_steps=8").ends_with(0, "Training dqn", " 8 updates")


def test_a_killed_learner_resumes_on_a_new_node_past_a_damaged_upload(s3, cluster, node, download):
    own = [f"--root_dir={URI}", f"--checkpoint_dir={cluster.server_dir}"]
    cluster.server(*ENDLESS, *OFTEN, *own)
    cluster.actor(f"--root_dir={URI}")
    learner = cluster.learner(f"--root_dir={URI}", env=node("a"))
    until(lambda: len(steps := checkpointed_steps(s3)) >= 2 and steps[0], lambda: learner.output)
    cluster.learner(f"--root_dir={URI}", env=node("b")).ends_with(1, URI, "in use by a learner")
    learner.kill()
    *_, whole, _ = checkpointed_steps(s3)
    newest = max(s3.files.glob(f"{RUN}/checkpoints/learner/*/{atomic.MANIFEST}"))
    s3.files.pipe_file(newest.replace(atomic.MANIFEST, "variables.npz"), b"cut")
    s3.files.pipe_file(f"{RUN}/checkpoints/learner/learner_0000009999/progress.json", b"{")

    learner = cluster.learner(f"--root_dir={URI}", env=node("b"))
    learner.says(f"Resuming at update {whole},")
    learner.says("Checkpointed update")
    learner.send(signal.SIGTERM)
    learner.ends_with(143)
    run = download("run")
    assert summary(run)["train_steps"] == checkpointed_steps(s3)[-1] == rows(run)[-1]["train_steps"]
    assert_rows_go_forward(run)


def test_a_learner_that_was_replaced_while_frozen_writes_no_more(s3, train):
    # A request that has begun cannot be called back, so it freezes with none under way.
    first = train("a", *ENDLESS, *SELDOM, *sets("eval.episodes=0"))
    until(lambda: len(s3.files.glob(f"{RUN}/policies/**/{atomic.MANIFEST}")) == 3 + 1)
    frozen, before = first.child("chorus-learner"), s3.files.cat_file(f"{RUN}/{lease.NAME}")
    until(lambda: s3.files.cat_file(f"{RUN}/{lease.NAME}") != before)
    frozen.send_signal(signal.SIGSTOP)
    second = train("b", *ENDLESS, *SELDOM)
    second.says("updates")
    second.send(signal.SIGTERM)
    second.ends_with(143)
    left = s3.files.cat(RUN, recursive=True, on_error="omit")
    frozen.send_signal(signal.SIGCONT)
    first.refuses("Another learner has taken over")
    assert s3.files.cat(RUN, recursive=True, on_error="omit") == left


def test_a_learner_that_is_replaced_amid_an_upload_stops_there(s3, tmp_path, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", s3.files.storage_options)
    monkeypatch.setattr(lease, "_SILENCE_SECONDS", 1.5)
    folder, held = RunFolder(tmp_path / "local", URI), lease.Lease(ObjectStore(URI))
    with atomic.publishing(folder.best_policy) as staging:
        for name in "abc":
            (staging / name).write_text(name)
    held.take()

    def freeze_after_one_file():
        if s3.files.find(f"{RUN}/policies"):
            lease.Lease(ObjectStore(URI)).take()
        held.check()

    with pytest.raises(UsageError, match="has taken over"):
        Mirror(folder, ObjectStore(URI, freeze_after_one_file)).push()
    assert len(s3.files.find(f"{RUN}/policies")) == 1


def test_training_outlasts_a_store_that_is_down_and_nothing_is_lost(s3, train, tmp_path):
    command = train("a", *ENDLESS)
    until(lambda: checkpointed_steps(s3), lambda: command.output)
    s3.server.kill()
    command.says("will try again")
    (local,) = (tmp_path / "a" / "chorus").iterdir()
    reached = rows(local)[-1]["train_steps"] + 100
    until(lambda: rows(local)[-1]["train_steps"] > reached)
    command.send(signal.SIGTERM)
    command.ends_with(1, f"Could not write to {URI}", f"is kept in {local}")
    s3.start()
    train("a", "--set=stop.train_steps=1").ends_with(0)
    assert checkpointed_steps(s3)[-1] > reached


def test_what_cannot_work_is_told_at_once(s3, train, start, node, cluster):
    missing = train("a", uri="s3://no-such-bucket/run").ends_with(1, "Check that the bucket")
    assert "Traceback" not in missing.output
    wrong = node("a") | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    cluster.learner(f"--root_dir={URI}", env=wrong).ends_with(1, f"Cannot use {URI}", "credentials")
    cluster.server(f"--root_dir={URI}").refuses("also give --checkpoint_dir")
    train("a", uri="s3://bucket/../run").refuses("s3://BUCKET/PATH")
    s3.files.pipe_file(f"{RUN}/metrics.jsonl", b"another program's")
    train("a").refuses(f"{URI}/metrics.jsonl is not from a Chorus run")
    assert s3.files.find(RUN) == [f"{RUN}/learner.lease", f"{RUN}/metrics.jsonl"]
