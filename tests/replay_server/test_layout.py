import pytest
import tensorflow as tf

from common.wire import messages, tables
from tests.support import experiments


def info(tmp_path, *assignments):
    shape = ["algorithm.n_step=2", "algorithm.hidden_sizes=[8]", "replay.sequences_per_item=4"]
    chosen = experiments.make("CartPole-v1", "dqn", *shape, *assignments)
    with experiments.serving(chosen, tmp_path) as connection:
        return connection.client.server_info(10)


def test_the_tables_are_uniform_fifo_and_one_slot_with_signatures(tmp_path):
    found = info(
        tmp_path, "replay.capacity=1000", "replay.min_size=101", "replay.samples_per_insert=5"
    )
    experience, variables = found[tables.EXPERIENCE], found[tables.VARIABLES]
    assert experience.sampler_options.uniform and experience.remover_options.fifo
    assert (experience.max_size, experience.rate_limiter_info.min_size_to_sample) == (250, 26)
    assert experience.rate_limiter_info.samples_per_insert == 5
    assert experience.signature.observation.shape == (3, 4, 4)
    assert variables.max_size == 1
    assert variables.signature["train_step"] == tf.TensorSpec((), tf.int64)
    assert [tuple(s.shape) for s in variables.signature["policy_variables"]] == [
        (4, 8),
        (8,),
        (8, 2),
        (2,),
        (),
    ]


@pytest.mark.parametrize("off", ["0", "none"])
def test_without_a_ratio_only_the_minimum_size_holds(tmp_path, off):
    limiter = info(tmp_path, f"replay.samples_per_insert={off}")[
        tables.EXPERIENCE
    ].rate_limiter_info
    assert limiter.min_size_to_sample == 250
    assert limiter.min_diff < -1e300 and limiter.max_diff > 1e300


def test_a_late_heartbeat_undoes_neither_the_end_nor_a_takeover(tmp_path):
    def after(claim, status, train_steps):
        connection.send_state(messages.RunState("", "", claim, status, 0, train_steps, 0))
        return connection.read(tables.STATE, messages.RunState).train_steps

    with experiments.serving(experiments.make("CartPole-v1", "dqn"), tmp_path) as connection:
        assert [after(0, "running", n) for n in (1, 2, 3)] == [1, 2, 3]
        assert after(0, "finished", 9) == after(0, "running", 4) == 9
        assert after(1, "running", 10) == after(0, "finished", 9) == 10
