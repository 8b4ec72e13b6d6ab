"""The TPU learner's packages, without a TPU. Its TensorFlow is only ever read, never imported."""

import json
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import reverb
import tensorflow as tf
from tf_agents.trajectories import restart

import chorus
from tests.support.processes import ROOT, SMALL, assert_rows_go_forward, sets, summary, trains_on

TWIN = ROOT / ".venv-tpu-twin"
needs_twin = pytest.mark.skipif(
    not (TWIN / "ready").exists(), reason="`make .venv-tpu-twin/ready` builds that stack"
)


def pins(name):
    return dict(line.split("==") for line in (ROOT / name).read_text().split())


def test_the_tpus_lock_differs_from_the_usual_one_only_around_tensorflow():
    usual, tpu = pins("requirements.lock"), pins("requirements-tpu.lock")
    moved = {name for name in tpu if usual.get(name, tpu[name]) != tpu[name]}
    assert moved == {"keras", "tensorboard"}, "Run `make lock`."
    assert not {"tensorflow", "dm-reverb"} & set(tpu)


@needs_twin
@pytest.mark.learning
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_run_moves_between_that_learner_and_the_usual_one(cluster, env):
    other, run = (
        {"program": str(TWIN / "bin" / "chorus-learner"), "cold": True},
        cluster.learner_dir,
    )
    usual = sets("algorithm.recipe=normalized", "learner.xla=true", "stop.env_steps=none")
    server = cluster.server(*usual, env=env)
    actor = cluster.actor()
    for turn, options in enumerate([other, {}, other]):
        learner = cluster.learner(**options)
        trains_on(run, 200)
        learner.send(signal.SIGTERM)
        learner.ends_with(143, *["Resuming at update"] * bool(turn))
        assert summary(run)["train_steps"] >= 200 * (turn + 1)
    assert_rows_go_forward(run)
    assert server.status is None and actor.status is None


@needs_twin
@pytest.mark.learning
def test_that_learner_solves_cartpole_and_its_policy_loads_in_the_usual_stack(cluster, start):
    own = [f"--root_dir={cluster.server_dir}", f"--port={cluster.port}", "--interface=lo"]
    start("chorus-replay-server", *own, "--preset=cartpole_dqn"), cluster.actor()
    cluster.learner(program=str(TWIN / "bin" / "chorus-learner"), cold=True).ends_with(0, "solved")
    score = start("chorus", "eval", f"--root_dir={cluster.learner_dir}", "--json").ends_with(0)
    assert json.loads(score.output)["mean_return"] > 400
    policy = tf.saved_model.load(str(cluster.learner_dir / "policies" / "best_policy"))
    seen = np.random.default_rng(0).normal(0, 0.1, (100, 4)).astype(np.float32)
    actions = policy.action(restart(seen, 100)).action.numpy().tolist()
    assert actions == chorus.load_policy(cluster.learner_dir).batch(seen).tolist()
    assert set(actions) == {0, 1}


@needs_twin
@pytest.mark.learning
def test_a_whole_run_takes_that_stack_and_a_users_network(start):
    own = [
        f"--imports={ROOT / 'examples' / 'my_network.py'}",
        *sets("algorithm.network=layer_norm"),
    ]
    command = [str(TWIN / "bin" / "chorus"), "train", "--env=CartPole-v1", "--root_dir=run", *SMALL]
    start(*command, *own, *sets("stop.train_steps=16"), cold=True).ends_with(0)


def symbols(libraries, kind):
    listed = subprocess.check_output(["nm", "-D", "-j", f"--{kind}-only", *libraries], text=True)
    return {line.partition("@")[0] for line in listed.split() if not line.endswith(":")}


def needs_of(packages):
    """What the Reverb in a site-packages folder takes from the TensorFlow beside it."""
    own = list((packages / "reverb").rglob("*.so"))
    given = symbols((packages / "tensorflow").glob("libtensorflow_*.so.2"), "defined")
    return symbols(own, "undefined") & given


@needs_twin
@pytest.mark.learning
@pytest.mark.skipif(not shutil.which("nm"), reason="it needs nm, from binutils")
def test_the_tpus_tensorflow_has_every_symbol_that_its_reverb_needs(tmp_path):
    wanted = f"tensorflow-tpu=={pins('requirements-tpu.lock')['tensorflow-tpu']}"
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", wanted]
    subprocess.run(download, cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = [name for name in wheel.namelist() if name.startswith("tensorflow/libtensorflow_")]
        given = symbols([wheel.extract(name, tmp_path) for name in names], "defined")
    needed = needs_of(next(TWIN.glob("lib/*/site-packages")))
    assert len(needed) > 100 and needed <= given
    assert not needs_of(Path(reverb.__file__).parents[1]) <= given  # So this check can fail.
