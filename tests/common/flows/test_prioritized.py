import collections

import numpy as np
import pytest
import tensorflow as tf

from common import flows
from common.assembly import layers, resuming
from common.base.errors import UsageError
from common.flows.parts.priorities import importance
from common.flows.parts.sequence_writer import SequenceWriter
from common.specs.step_types import LAST
from common.storage import folder_checks
from common.storage.run_folder import RunFolder
from common.wire import tables
from learner.progress import Progress
from learner.training.trainer import Trainer
from tests.common.algorithms.test_dqn import ROWS, TINY
from tests.support import experiments
from tests.support.experiments import rows_of
from tests.support.processes import until


def test_weights_undo_the_bias_within_each_batch():
    weights = importance(np.array([0.1, 0.4, 0.01, 0.09]), 0.5, batch_size=2)
    assert weights == pytest.approx([1, 1 / 2, 1, 1 / 3])


def test_the_exponent_rises_in_a_line_and_stays():
    replay = experiments.make("Ring-v0", "dqn", "replay.importance_steps=100").config.replay
    assert [replay.importance_exponent(n, 0.9) for n in (0, 50, 999)] == pytest.approx(
        [0.4, 0.7, 1]
    )


def test_a_weight_scales_the_update_and_not_the_priority():
    trainer = Trainer(experiments.make("Ring-v0", "dqn", *TINY, "replay.prioritized=true"))
    trainer.restore({name: np.zeros_like(value) for name, value in trainer.state().items()})
    items = [tf.constant([values], dtype) for dtype, values in ROWS]
    _, errors = trainer.train_with_errors(trainer.stage(items, tf.constant([0.25])), 1)
    assert errors.tolist() == [2]  # The reward.
    assert trainer.state()["agent/q/dense_0/kernel"][0, 0] == pytest.approx(0.1 * 0.25 * 2 * 2)


def test_errors_become_priorities_and_the_server_samples_by_them(tmp_path):
    chosen = experiments.make(
        "Ring-v0",
        "dqn",
        *TINY,
        "env.kwargs={states = 3, steps = 3}",
        "algorithm.learning_rate=1e-30",
        "algorithm.batch_size=16",
        "learner.updates_per_call=4",
        "learner.xla=false",
        "actor.num_envs=1",
        "replay={prioritized = true, priority_exponent = 2, samples_per_insert = 0, min_size = 1}",
    )
    trainer, progress = Trainer(chosen), Progress()
    trainer.restore({name: np.zeros_like(value) for name, value in trainer.state().items()})
    trainer.compile()
    with experiments.serving(chosen, tmp_path) as connection:
        writer = SequenceWriter(connection.client, chosen)
        writer.priority = 100.0
        for row in rows_of(chosen, 9):
            writer.append(row)
        assert writer.flush(30)

        def sample(count):
            return list(connection.client.sample(tables.EXPERIENCE, count, emit_timesteps=False))

        def rescored():
            prefetcher.trained(trainer.train_with_errors(prefetcher.get(30), 4)[1], None)
            return all(item.info.priority < 100 for item in sample(20))

        prefetcher = flows.of(chosen).reader(connection, trainer, progress)
        until(rescored)
        prefetcher.close()
        items = sample(700)
    # With Q at 0 the error is the reward: 1, 2 or 3. A row that is no step is never drawn again.
    assert all(item.data[0][0] != LAST for item in items)
    assert all(item.info.priority == pytest.approx(item.data[4][0]) for item in items)
    counts = collections.Counter(round(item.info.priority) for item in items)
    assert [counts[n] for n in (1, 2, 3)] == pytest.approx([50, 200, 450], abs=65)
    assert progress.top_priority == pytest.approx(3)


@pytest.mark.parametrize(
    ("algorithm", "pack", "advice"),
    [("ppo", 0, "use bootstrapped_dqn, c51, dqn"), ("dqn", 4, "to 1, not 4")],
)
def test_what_cannot_be_prioritised_is_refused(algorithm, pack, advice):
    with pytest.raises(UsageError, match=advice):
        experiments.make(
            "Ring-v0", algorithm, "replay.prioritized=true", f"replay.sequences_per_item={pack}"
        )


def test_turning_priorities_on_in_a_packed_run_is_refused_before_anything_is_written(tmp_path):
    folder, old = RunFolder(tmp_path), experiments.make("CartPole-v1", "dqn")
    folder.record(old)
    given = layers.read(env="CartPole-v1", assignments=["replay.prioritized=true"])
    with pytest.raises(UsageError, match="needs one sequence an item"):
        folder_checks.check_resume(
            folder, resuming.resolve(given, old, {}, 60), allow_changed_imports=False
        )
