import contextlib
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from common.environments import factory, worker_batch
from common.environments.batch import Batch, EnvironmentFailure
from common.specs.step_types import FIRST, LAST, MID
from tests.support import experiments, toy_envs

IN_WORKER = "env.step_timeout_seconds=600"
# Only where a step that is taken for a hang, on a slow machine, changes nothing that is checked.
IMPATIENT = "env.step_timeout_seconds=0.5"


def batch(env, *assignments, size=4, seed=0):
    chosen = experiments.make(env, "random", *assignments)
    return contextlib.closing(factory.make_batch(chosen.config.env, chosen.spaces, size, seed))


def running():
    """The live processes below this one."""
    alive = set()
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            alive |= {process} if process.status() != psutil.STATUS_ZOMBIE else set()
    return alive


def run(envs, steps, size=4):
    return [envs.reset()] + [envs.step(np.zeros(size, np.int64)) for _ in range(steps)]


@pytest.mark.parametrize("where", [[], [IN_WORKER]])
@pytest.mark.parametrize(("terminates", "discount"), [("true", 0), ("false", 1)])
def test_an_episode_ends_with_its_real_final_observation(terminates, discount, where):
    kwargs = f"env.kwargs={{states = 5, steps = 2, terminates = {terminates}}}"
    with batch("Ring-v0", kwargs, *where) as envs:
        seen = [tuple(field[0] for field in step[:4]) for step in run(envs, 4)]
    assert seen == [
        (FIRST, 0, 1, 0),
        (MID, 1, 1, 1),
        (LAST, 2, discount, 2),
        (FIRST, 0, 1, 0),
        (MID, 1, 1, 1),
    ]


def test_seeds_separate_environments_and_repeat_them():
    def first(seed):
        with batch("CartPole-v1", seed=seed) as envs:
            return envs.reset().observation[:, 0].tolist()

    assert first(1) == first(1)
    assert len({*first(1), *first(2)}) == 8


def test_actions_reach_the_environment_in_its_own_terms():
    with batch("Match-v0") as envs:
        assert envs.step(envs.reset().observation).reward.tolist() == [1] * 4
    with batch("Reach-v0") as envs:
        envs.reset()
        at_bounds = np.nextafter(
            np.float32([[1.1], [1.1], [5.1], [5.1]]), np.float32([[0], [9], [0], [9]])
        )
        assert envs.step(at_bounds).step_type.tolist() == [LAST] * 4


@pytest.mark.parametrize(
    "fault",
    [
        "raise",
        "nan_observation",
        "nan_reward",
        "inf_reward",
        "huge_reward",
        "hang",
        "crash",
        "exit",
    ],
)
def test_a_fault_costs_episodes_and_leaves_no_bad_number(fault):
    in_worker = fault in ("hang", "crash", "exit")
    kwargs = f"env.kwargs={{fault = '{fault}', fault_rate = {0.03 if in_worker else 0.3}}}"
    with batch(
        "Numbered-v0", kwargs, *[IMPATIENT if fault == "hang" else IN_WORKER] * in_worker
    ) as envs:
        steps = run(envs, 200)
    types = np.array([step.step_type for step in steps])
    lost = (types[1:] == FIRST) & (types[:-1] != LAST)
    assert lost.any() and (types == LAST).sum() > 30
    assert in_worker or (lost.sum(axis=1) == 1).any()  # Its neighbours play on.
    assert all(np.isfinite(field).all() for step in steps for field in step[:5])


@pytest.mark.parametrize(
    ("fault", "where", "cause"),
    [
        ("raise", [], "(?s)Traceback.*fell over"),
        ("raise", [IN_WORKER], "(?s)Traceback.*fell over"),
        ("reset", [], "(?s)Traceback.*will not start"),
        ("nan_reward", [], "NaN or infinite"),
        ("hang", [IMPATIENT], "hung for longer"),
        ("crash", [IN_WORKER], "SIGKILL"),
    ],
)
def test_an_environment_that_always_fails_is_given_up(fault, where, cause):
    with (
        batch("Numbered-v0", f"env.kwargs.fault={fault}", *where) as envs,
        pytest.raises(EnvironmentFailure, match=cause),
    ):
        run(envs, 200)


def test_the_timeout_is_for_one_step_not_the_whole_batch(monkeypatch):
    with batch("Numbered-v0", "env.kwargs.delay=0.02", IN_WORKER, size=50) as envs:
        envs.reset()
        calls = envs._shares[0]._progress.counts
        # By this clock each step takes 100 s, and so the batch takes far over the timeout.
        clock = SimpleNamespace(monotonic=lambda: 100.0 * calls[0])
        monkeypatch.setattr(worker_batch, "time", clock)
        assert FIRST not in envs.step(np.zeros(50, np.int64)).step_type


def test_a_simulator_that_is_away_for_a_moment_is_waited_for():
    def make(_):
        if time.monotonic() < back:
            raise ConnectionRefusedError
        return toy_envs.Ring()

    spaces, back = experiments.make("Ring-v0", "random").spaces, time.monotonic() + 0.5
    assert Batch(make, spaces, 1, 0).reset().step_type.tolist() == [FIRST]
