"""Chorus after an install has changed a package that TensorFlow or TF-Agents requires."""

import sys

import pytest

from common.base.errors import UsageError
from common.process import stack
from tests.support import other_packages
from tests.support.processes import SMALL, sets, summary

NOTEBOOK = """
import wrapt, tensorflow, typing_extensions
assert hasattr(typing_extensions, "TypeAliasType"), "older than 4.6"
import chorus
from launch import main
main.dispatch(["export", "--root_dir=run", "--output=out", "--onnx"])
print("Acts:", [chorus.load_policy(path)([0, 0, 0, 0]) in (0, 1) for path in ("run", "out")])
"""
API = """
import chorus
for call in (lambda path: chorus.train("CartPole-v1", root_dir=path), chorus.load_policy):
    try:
        call("run")
    except chorus.ChorusError as error:
        print("Raised:", error)
"""
ADDRESS = "--replay_buffer_server_address=127.0.0.1:1"


def test_a_newer_typing_extensions_still_trains_exports_and_loads(start, tmp_path):
    newer = other_packages.as_if_installed("typing_extensions", tmp_path / "packages")
    short = sets("stop.train_steps=8", "algorithm.lstm_size=4")
    train = ["chorus", "train", "--env=CartPole-v1", "--root_dir=run", *SMALL, *short]
    start(*train, cold=True, env=newer).ends_with(0)
    assert summary(tmp_path / "run")["train_steps"] == 8
    start(sys.executable, "-c", NOTEBOOK, env=newer).ends_with(
        0, "takes observation, state, and returns action and next_state", "Acts: [True, True]"
    )


@pytest.mark.parametrize(
    "words",
    [
        ["chorus", "train", "--env=CartPole-v1", "--root_dir=run"],
        ["chorus", "sweep", "--env=CartPole-v1", "--root_dir=run"],
        ["chorus", "check", "--env=CartPole-v1"],
        ["chorus", "eval", "--root_dir=run"],
        ["chorus", "export", "--root_dir=run", "--output=run"],
        [
            "chorus",
            "collect",
            "--env=CartPole-v1",
            "--policy=random",
            "--episodes=1",
            "--output=run",
        ],
        ["chorus-replay-server", "--env=CartPole-v1", "--root_dir=run"],
        ["chorus-learner", ADDRESS, "--root_dir=run"],
        ["chorus-actor", ADDRESS, "--root_dir=run"],
    ],
    ids=lambda words: words[words[0] == "chorus"],
)
def test_numpy_2_is_refused_in_two_lines_before_a_folder_is_made(start, tmp_path, words):
    numpy_2 = other_packages.as_if_installed("numpy", tmp_path / "packages")
    cause, fix = start(*words, cold=True, env=numpy_2).ends_with(2).output.splitlines()
    assert "numpy 2." in cause and "tensorflow 2.15.1 needs numpy<2.0.0" in cause
    assert "pip install 'numpy<2.0.0'" in fix and "--env_python=PATH" in fix
    assert not (tmp_path / "run").exists()


def test_with_numpy_2_the_python_api_raises_and_help_still_answers(start, tmp_path):
    numpy_2 = other_packages.as_if_installed("numpy", tmp_path / "packages")
    output = start(sys.executable, "-c", API, env=numpy_2).ends_with(0).output
    assert output.count("Raised: TensorFlow, Reverb or TF-Agents no longer loads: numpy 2.") == 2
    assert not (tmp_path / "run").exists()
    start("chorus", "train", "--help", cold=True, env=numpy_2).ends_with(0, "--num_actors")


@pytest.fixture
def claim(tmp_path, monkeypatch):
    """Makes a package's metadata give another version."""

    def claim(name, version):
        folder = tmp_path / f"{name}-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return claim


def broken():
    raise ImportError


def test_versions_that_are_known_to_work_cost_no_trial_import(claim):
    claim("typing_extensions", "4.16.0")
    claim("pygame", "2.6.1")
    stack.check(broken)


def test_an_unmet_requirement_is_refused_only_if_the_import_fails(claim):
    claim("protobuf", "6.33.0")
    claim("tf_agents", "0.17.0")
    stack.check(lambda: None)
    with pytest.raises(UsageError, match=r"pip install tf-agents==0.19.0 'protobuf<5.0.0dev'"):
        stack.check(broken)
