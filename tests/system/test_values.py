"""From environment to gradient through a real server: are the learned values the true ones?"""

import numpy as np
import pytest
import tensorflow as tf

from common import flows
from common.flows.parts.sequence_writer import SequenceWriter
from learner.progress import Progress
from learner.training.trainer import Trainer
from tests.support import experiments
from tests.support.experiments import rows_of

# With gamma = 1/2, and s + 1 paid on leaving state s.
ENDS_AFTER_3 = [2.75, 3.5, 3]
ENDS_AFTER_7 = [3.859375, 5.71875, 7.4375, 8.875, 9.75, 9.5, 7]
RING_OF_3 = [22 / 7, 30 / 7, 32 / 7]  # v0 = 1 + v1 / 2, v1 = 2 + v2 / 2, v2 = 3 + v0 / 2


@pytest.mark.slow
@pytest.mark.parametrize("n_step", [1, 5])
@pytest.mark.parametrize(
    ("states", "steps", "terminates", "values"),
    [
        (3, 3, "true", ENDS_AFTER_3),
        (7, 7, "true", ENDS_AFTER_7),
        (3, 4, "false", RING_OF_3),
        (3, 8, "false", RING_OF_3),
    ],
    ids=["terminates early", "terminates late", "truncated early", "truncated late"],
)
def test_dqn_learns_the_values_solved_by_hand(tmp_path, n_step, states, steps, terminates, values):
    chosen = experiments.make(
        "Ring-v0",
        "dqn",
        f"env.kwargs={{states = {states}, steps = {steps}, terminates = {terminates}}}",
        f"algorithm.n_step={n_step}",
        "algorithm.gamma=0.5",
        "algorithm.hidden_sizes=[]",
        "algorithm.optimizer=sgd",
        "algorithm.learning_rate=0.3",
        "algorithm.reward_scale=1",
        "algorithm.target_update_period=8",
        "algorithm.batch_size=32",
        "actor.num_envs=16",
        "replay.samples_per_insert=0",
    )
    trainer = Trainer(chosen)
    trainer.compile()
    with experiments.serving(chosen, tmp_path) as connection:
        writer = SequenceWriter(connection.client, chosen)
        for row in rows_of(chosen, 200):
            writer.append(row._replace(action=np.arange(16) % 2))
        assert writer.flush(30)
        prefetcher = flows.of(chosen).reader(connection, trainer, Progress())
        for _ in range(30):
            trainer.train(prefetcher.get(30), 32)
        prefetcher.close()
    learned, _ = trainer.policies.network(tf.range(states, dtype=tf.int64))
    np.testing.assert_allclose(learned, np.transpose([values, values]), atol=0.01)
