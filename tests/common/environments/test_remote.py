"""Environments in a worker of another Python."""

import contextlib
import itertools
import sys

import numpy as np
import pytest

from common import spaces
from common.base.errors import UsageError
from common.config.sections import Env
from common.environments import factory, remote
from common.process import imports
from common.specs import actions
from common.specs.step_types import FIRST, MID
from tests.common.environments.test_batch import running
from tests.support import other_packages
from tests.support.experiments import resolved
from tests.support.processes import ROOT, until

SUPPORT = ROOT / "tests" / "support"
pytestmark = pytest.mark.slow


@pytest.fixture
def other_python():
    return imports.load([str(SUPPORT / "numpy2_envs.py")], str(other_packages.python()))


def batch(chosen, size, **options):
    return contextlib.closing(
        factory.make_batch(chosen.config.env, chosen.spaces, size, 0, **options)
    )


def trace(env, assignments):
    chosen, random = resolved(env, "ppo", "env.slow=false", *assignments), np.random.default_rng(0)
    with batch(chosen, 2, repeatable=True) as envs:
        steps = [envs.reset([4, 5])]
        for _ in range(12):
            steps.append(envs.step(actions.sample(chosen.spaces, steps[-1].observation, 2, random)))
    return chosen.config, chosen.spaces, [[a.tolist() for a in spaces.flatten(s)] for s in steps]


@pytest.mark.parametrize(
    ("file", "env", "assignments"),
    [
        ("", "CartPole-v1", []),
        ("space_envs", "Cue-v0", ["env.kwargs={sees='dict', does='multi_discrete', mask='info'}"]),
        ("homemade_envs", "Doors-v0", []),
        ("homemade_envs", "Engine-v0", []),
        ("homemade_envs", "Gauge-v0", ["env.kwargs.wrapper=own", "eval.fresh_envs=true"]),
        ("homemade_envs", "NewStyleGym-v0", []),
        ("../../examples/dm_env_env", "Aim-v0", []),
    ],
)
@pytest.mark.usefixtures("unhurried")
def test_a_worker_gives_the_same_settings_spaces_and_steps(monkeypatch, file, env, assignments):
    monkeypatch.setattr(sys, "path", list(sys.path))
    files = [f"{SUPPORT / file}.py"] * bool(file)
    if "examples" in file:
        imports.load(files)
    here = trace(env, assignments)
    # The old gym and dm_env are not in the other environment.
    imports.load(
        files, str(other_packages.python()) if file in ("", "space_envs") else sys.executable
    )
    assert trace(env, assignments) == here


def test_cartpoles_step_as_one_array_there_too():
    chosen, seen = resolved("CartPole-v1", "dqn", "env.slow=false"), []
    for python in (None, str(other_packages.python())):
        imports.load([], python)
        with batch(chosen, 3, native=True) as envs:
            assert isinstance(envs, factory.VectorBatch)
            steps = [envs.reset(), *(envs.step(np.arange(3) % 2) for _ in range(20))]
        seen.append([[each.tolist() for each in step[:5]] for step in steps])
    assert seen[0] == seen[1]


def test_no_two_workers_share_a_generator_from_an_import():
    imports.load([str(SUPPORT / "homemade_envs.py")], sys.executable)
    with batch(resolved("Dice-v0", "dqn", "env.workers=2", "env.isolated=false"), 4) as envs:
        assert len(set(envs.reset().observation.ravel())) == 8


def test_values_cross_between_versions_of_numpy(other_python):
    value = "{'chorus.tuple' = [{'chorus.numpy' = {dtype = 'int8', values = [2]}}, 1979-05-27]}"
    chosen = resolved("numpy2-v0", "dqn", f"env.kwargs.given={value}")
    assert (chosen.config.env.id, chosen.config.stop.eval_return) == ("Numpy2-v0", 4)
    assert list(other_python) == ["numpy2_envs"]
    with contextlib.closing(factory.make(chosen.config.env, 7)) as env:
        observation, _ = env.reset(seed=0)
        _, reward, terminated, _, info = env.step(int(observation[0]))
        assert [env.step(0)[3] for _ in range(3)] == [False, False, True]
    assert (reward, type(reward), terminated, info["index"]) == (1, np.float32, False, 7)
    assert info["given"] == "(NP.INT8(2), DATETIME.DATE(1979, 5, 27))"
    assert info["odd"] == {"mood": 3, "flag": True, "thing": "<Guess>"}


@pytest.mark.parametrize(
    ("fault", "others", "cause"),
    [
        ("raise", MID, 'numpy2_envs.py", line'),
        ("crash", FIRST, "was killed by SIGSEGV"),
        ("hang", FIRST, "longer than env.step_timeout_seconds"),
    ],
)
def test_a_failure_costs_only_the_episodes_in_flight(other_python, said, fault, others, cause):
    timeout = ["env.step_timeout_seconds=15"] * (fault == "hang")
    chosen = resolved("Numpy2-v0", "dqn", "env.slow=false", *timeout)
    chosen.config.env.kwargs["fault"] = fault  # Only now, or the inspection would meet it.
    before = running()
    with batch(chosen, 2) as envs:
        envs.reset()
        assert envs.step(np.array([2, 0])).step_type.tolist() == [FIRST, others]
        assert envs.step(np.array([0, 0])).step_type.tolist() == [MID, MID]
    assert cause in said() and ("Traceback" in said()) == (fault == "raise")
    until(lambda: not running() - before)


@pytest.mark.parametrize(
    ("env", "assignments", "message"),
    [
        ("ALE/Pong-v5", [], "does not serve Atari"),
        ("dm_control:cartpole-swingup", [], "does not serve dm_control"),
        ("gym:CartPole-v1", [], "needs gym, which .*other.* lacks"),
        ("Nupmy2-v0", [], "Did you mean Numpy2-v0"),
        ("Numpy2-v0", ["env.kwargs.gven=1"], "does not take these env.kwargs. TypeError: .*gven"),
        ("LunarLander-v3", [], "needs a package that is missing"),
    ],
)
def test_what_a_worker_cannot_serve_is_refused_by_name(other_python, env, assignments, message):
    with pytest.raises(UsageError, match=message):
        resolved(env, "dqn", *assignments)


def test_a_step_is_timed_without_the_trip_to_its_worker(other_python, monkeypatch):
    with contextlib.closing(factory.make(Env("Numpy2-v0"))) as env:
        env.reset(seed=0)
        monkeypatch.setattr(remote.time, "perf_counter", itertools.count(0, 10**6).__next__)
        assert 0 < remote.timed_step(env, 0)[1] < 10**6


def test_an_interpreter_that_cannot_serve_is_refused(tmp_path):
    no_site = tmp_path / "python"
    no_site.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    no_site.chmod(0o755)
    cases = {no_site: "lacks NumPy", tmp_path / "absent": "no Python at", "false": "status 1"}
    for python, message in cases.items():
        with pytest.raises(UsageError, match=message):
            imports.load([], str(python))
    with pytest.raises(UsageError, match=r"No module named 'gym'.*It ran in .*other"):
        imports.load([str(SUPPORT / "homemade_envs.py")], str(other_packages.python()))
