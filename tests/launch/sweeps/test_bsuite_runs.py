import numpy as np
import pandas as pd
import pytest
from bsuite.logging import csv_logging

from common.environments.families import bsuite as family
from common.storage import episode_log
from launch.sweeps import bsuite_runs


def test_experiments_ids_and_ranges_expand_in_order_and_once():
    ids = bsuite_runs.expand(["memory_len/9", " Deep_Sea/1-2", "bsuite:deep_sea/2"])
    assert ids == ["memory_len/9", "deep_sea/1", "deep_sea/2"]
    assert [len(bsuite_runs.expand([name])) for name in ("catch", "all")] == [20, 468]


@pytest.mark.parametrize("name", ["catch/0", "memory_len/3", "deep_sea/0", "cartpole_noise/0"])
def test_the_log_is_the_one_that_bsuite_writes_when_it_watches_the_task(tmp_path, name):
    task, random = family.make(name, {}, False), np.random.default_rng(0)
    task.env = csv_logging.wrap_environment(task.env, name, str(tmp_path / "theirs"))
    for number in range(14):
        task.reset()
        rewards, over = [], False
        while not over:
            _, reward, over, _, info = task.step(random.integers(task.action_space.n))
            rewards.append(reward)
        episode = episode_log.Episode(number, len(rewards), float(sum(rewards)), info)
        episode_log.append(tmp_path / "episodes", [episode])
        with open(tmp_path / "episodes", "a") as file:
            file.write('{"length": 3, "ret')  # As a kill leaves it.
    assert not bsuite_runs.write_log(name, tmp_path / "episodes", tmp_path / "ours")
    theirs, ours = (next((tmp_path / each).iterdir()) for each in ("theirs", "ours"))
    assert ours.name == theirs.name
    pd.testing.assert_frame_equal(pd.read_csv(ours), pd.read_csv(theirs), check_dtype=False)


def test_deep_sea_scores_the_share_of_sizes_solved_within_the_budget(tmp_path):
    for name, bad in {"deep_sea/0": 100, "deep_sea/1": 10_000, "deep_sea/2": 0}.items():
        flags = [{"total_bad_episodes": float(n < bad)} for n in range(12_000)]
        episode_log.append(
            log := tmp_path / name, (episode_log.Episode(n, 1, 0.0, f) for n, f in enumerate(flags))
        )
        assert bsuite_runs.write_log(name, log, tmp_path / "logs")
    assert bsuite_runs.scores(tmp_path / "logs", ["deep_sea/0", "deep_sea/1"]) == {"deep_sea": 0.5}


@pytest.mark.parametrize("name", ["memory_len/0", "catch/0", "bandit_noise/0", "umbrella_length/0"])
def test_copies_of_a_task_follow_their_own_seeds(name):
    def play(seed):
        task = family.make(name, {}, False)
        task.reset(seed=seed)
        return [(task.reset()[0].tolist(), task.step(0)[1]) for _ in range(30)]

    assert play(1) == play(1) != play(2)
