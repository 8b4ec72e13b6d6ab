"""Run folders from each released format must resume whole. Add archives; never remake one."""

import ctypes.util
import tarfile

import numpy as np
import pytest

import chorus
from common.storage.run_folder import RunFolder
from learner import checkpoints
from tests.learner.training.test_fused import FILLED_IN
from tests.support.processes import ROOT, rows, sets, summary

ARCHIVES = sorted((ROOT / "tests" / "data").glob("runs_format_*.tar.xz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
@pytest.mark.parametrize("name", ["dqn", "sac"])
def test_a_stored_run_resumes_whole(start, tmp_path, archive, name):
    with tarfile.open(archive) as stored:
        stored.extractall(tmp_path)
    run = tmp_path / name
    if "pixels = true" in (run / "config.toml").read_text() and not ctypes.util.find_library("EGL"):
        pytest.skip("libEGL is missing")
    old, old_rows, best = checkpoints.load(RunFolder(run)), rows(run), summary(run)["eval_return"]
    further = sets("stop.train_steps=101", "algorithm.learning_rate=1e-12")
    command = start(
        "chorus", "train", f"--config={name}/config.toml", f"--root_dir={name}", *further
    )
    assert "damaged" not in command.ends_with(0, "Resuming", "101 updates").output
    new = checkpoints.load(RunFolder(run))
    assert new.variables.keys() - set(FILLED_IN) == old.variables.keys()
    # The normalized recipe puts each unit's weights back to length 1, which rounds them.
    rounding = 1e-6 if "normalized" in (run / "config.toml").read_text() else 1e-7
    for key in [key for key in old.variables if key.endswith("kernel") and "target" not in key]:
        np.testing.assert_allclose(new.variables[key], old.variables[key], rounding, 1e-9)
    assert rows(run)[: len(old_rows)] == old_rows
    assert rows(run)[-1]["replay_size"] >= old_rows[-1]["replay_size"]
    assert new.progress.best.first.mean_return >= best
    assert summary(run)["eval_return"] == new.progress.best.mean_return


@pytest.mark.parametrize("name", ["dqn", "sac"])
def test_a_policy_with_standardised_inputs_acts_as_it_did_in_its_release(tmp_path, name):
    """`acted.npz` has what 16a2183's `load_policy` did, also far beyond the clip of its inputs."""
    with tarfile.open(ROOT / "tests" / "data" / "runs_format_2.tar.xz") as stored:
        stored.extractall(tmp_path)
    acted = np.load(tmp_path / name / "acted.npz")
    actions = chorus.load_policy(tmp_path / name).batch(acted["observations"])
    np.testing.assert_allclose(actions, acted["actions"], atol=1e-5)
