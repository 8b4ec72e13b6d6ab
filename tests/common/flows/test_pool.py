import types

import numpy as np
import pytest
import tensorflow as tf

from common.base import limits
from common.base.errors import UsageError
from common.flows.parts.pool import Pool
from learner.training.trainer import Trainer
from tests.support import experiments
from tests.support.draining import drain

CALL = ["algorithm.batch_size=16", "learner.updates_per_call=2", "actor.num_envs=1"]


def drawn(fetches):
    """The numbers of each call's 32 items, where each fetch brings the next 8."""
    specs = [tf.TensorSpec((32,), tf.int64), tf.TensorSpec((32, 2), tf.float32)]
    config = experiments.make("Ring-v0", "dqn", *CALL, "replay.reuse=4").config
    pool = Pool(types.SimpleNamespace(item_specs=specs, stage=lambda x: x), config, seed=0)
    assert [spec.shape for spec in pool.item_specs] == [(8,), (8, 2)]
    calls = []
    for numbers in np.arange(8 * fetches).reshape(-1, 8):
        first, second = pool.stage([tf.constant(numbers), tf.constant(numbers[:, None] * [1.0, 2])])
        np.testing.assert_array_equal(second, first.numpy()[:, None] * [1, 2])
        calls.append(first.numpy())
    return np.array(calls)


def test_an_item_is_used_that_many_times_on_average_and_only_while_it_is_recent():
    calls = drawn(2000)
    ages = np.arange(2000)[:, None] - calls // 8
    assert ages.min() == 0 and ages[:40].max() == 3 and ages[:500].max() < 50
    assert ages[1500:].max() == 127 and ages[1500:].mean() == pytest.approx(63.5, abs=1)
    uses = np.bincount(calls.ravel())[8 * 1400 : 8 * 1800].reshape(-1, 8)
    np.testing.assert_allclose(uses.mean(axis=0), 4, atol=0.35)


def test_large_items_make_the_pool_shorter(monkeypatch):
    monkeypatch.setattr(limits, "POOL_BYTES", 10 * 8 * 16)
    assert (np.arange(300)[:, None] - drawn(300) // 8).max() == 9


@pytest.mark.parametrize(("reuse", "fetched"), [(3, 11), (4, 8)])
def test_the_learner_does_as_many_updates_from_fewer_samples(tmp_path, reuse, fetched):
    own = f"replay={{reuse = {reuse}, samples_per_insert = 8, min_size = 1}}"
    chosen = experiments.make("Ring-v0", "dqn", "algorithm.n_step=1", *CALL, own)
    trainer = Trainer(chosen)
    _, calls, _, inserted = drain(chosen, tmp_path, trainer, rows=400, fetched=fetched)
    assert inserted > 350 and 32 * len(calls) == pytest.approx(8 * inserted, abs=100)
    assert [each.shape for each in calls[-1]] == [spec.shape for spec in trainer.item_specs]


def test_priorities_allow_no_reuse_and_a_queue_has_none():
    with pytest.raises(UsageError, match=r"Set replay\.reuse=1"):
        experiments.make("Ring-v0", "dqn", "replay={reuse = 2, prioritized = true}")
    with pytest.raises(UsageError, match="queue of fresh rollouts"):
        experiments.make("Ring-v0", "ppo", "replay.reuse=2")
