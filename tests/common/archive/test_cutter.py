import numpy as np
import pytest

from actor.recorder import as_columns
from common.archive import cutter
from common.archive.episode import Layout
from common.environments import factory
from common.specs.step_types import LAST
from tests.support import archives, experiments


def cut(chosen, steps, seed):
    """The episodes of three environments, in blocks of random lengths, and how many ended."""
    envs, random = (
        factory.make_batch(chosen.config.env, chosen.spaces, 3, seed),
        np.random.default_rng(seed),
    )
    rows = [as_columns(envs.reset(), np.zeros(3, np.int64), 0)]
    rows += [as_columns(envs.step(action := np.full(3, t % 2)), action, t) for t in range(steps)]
    whole, knife = (
        [np.stack(column, 1) for column in zip(*rows, strict=True)],
        cutter.Cutter(Layout(chosen.spaces)),
    )
    edges = np.unique(random.integers(1, steps, steps // 3))
    blocks = zip(*(np.split(column, edges, axis=1) for column in whole), strict=True)
    return [each for block in blocks for each in knife.add(block)], np.sum(whole[4] == LAST)


@pytest.mark.parametrize("fault_at", [1, 2, 3])
def test_each_episode_that_ends_is_cut_whole_and_no_failed_one(fault_at):
    faults = f"env.kwargs={{fault = 'raise', fault_at = {fault_at}, fault_rate = 0.3}}"
    episodes, ended = cut(experiments.make("Numbered-v0", "random", faults), 200, fault_at)
    assert len(episodes) == ended > 50
    archives.assert_numbered_whole(episodes)
    for each in episodes:
        chosen_at = each.steps["train_step"][:-1]
        assert (np.diff(chosen_at) == 1).all() and (
            each.steps["action"][:-1] == chosen_at % 2
        ).all()


def test_an_endless_episode_is_kept_as_truncated_ones_that_join_up(monkeypatch):
    monkeypatch.setattr(cutter, "LONGEST_BYTES", 1000)
    chosen = experiments.make("Ring-v0", "random", "env.kwargs={states = 999, steps = 999}")
    own = cut(chosen, 100, 0)[0][::3]
    rewards = np.concatenate([each.steps["reward"][:-1] for each in own])
    assert rewards.tolist() == list(range(1, len(rewards) + 1)) and len(own) >= 3
    assert not any(each.steps["is_terminal"].any() for each in own)
