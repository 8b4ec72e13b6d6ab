import types

import pytest
import tensorflow as tf

from common.flows.parts import prefetcher
from common.process import machine
from common.wire import tables
from learner.training.trainer import Trainer
from tests.support import experiments
from tests.support.draining import drain


@pytest.mark.parametrize(
    ("shape", "cores", "count"),
    [
        ((128, 5, 8, 84, 84), 1, 1),
        ((128, 5, 8, 84, 84), 8, 7),
        ((128, 5, 8, 84, 84), 96, 16),
        ((2, 5, 8, 84, 84), 8, 2),
        ((128, 2, 16), 8, 1),
    ],
)
def test_samplers_follow_the_cores_where_a_call_is_worth_sharing(shape, cores, count):
    assert prefetcher.samplers([tf.TensorSpec(shape, tf.uint8)], cores) == count


def test_only_large_rows_get_short_chunks():
    assert list(map(tables.chunk_rows, (0, 16, 84 * 84, 4 * 84 * 84, 10**7))) == [8, 8, 8, 2, 1]


@pytest.mark.parametrize("prioritized", ["false", "true"])
def test_several_samplers_keep_to_the_ratio_and_lose_no_sample(tmp_path, monkeypatch, prioritized):
    monkeypatch.setattr(machine, "cores", lambda: 5)
    monkeypatch.setattr(prefetcher, "_LEAST_SHARE_BYTES", 1)
    own = ["algorithm.batch_size=16", "learner.updates_per_call=2", "actor.num_envs=1"]
    own += [f"replay={{prioritized = {prioritized}, samples_per_insert = 4, min_size = 1}}"]
    chosen = experiments.make("Ring-v0", "dqn", "algorithm.n_step=1", *own)
    consumer = types.SimpleNamespace(item_specs=Trainer(chosen).item_specs, stage=lambda x, *_: x)
    reader, _, sampled, inserted = drain(chosen, tmp_path, consumer, rows=200, fetched=32)
    assert reader._samplers == 4 and inserted > 150
    assert sampled == pytest.approx(4 * inserted, abs=40)
