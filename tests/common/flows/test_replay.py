import numpy as np
import pytest

from common.flows.parts.sequence_writer import SequenceWriter
from common.specs.step_types import LAST
from common.wire import tables
from common.wire.connection import can_insert
from tests.support import experiments
from tests.support.experiments import labels, rows_of
from tests.support.processes import until


@pytest.mark.parametrize(("n_step", "pack"), [(1, 1), (1, 4), (5, 2), (12, 4)])
def test_every_row_starts_exactly_one_sequence_across_a_change_of_writer(tmp_path, n_step, pack):
    chosen = experiments.make(
        "Numbered-v0",
        "dqn",
        f"algorithm.n_step={n_step}",
        f"replay.sequences_per_item={pack}",
        "actor.num_envs=4",
        "replay.samples_per_insert=0",
        "replay.min_size=1",
        "env.kwargs={fault = 'raise', fault_rate = 0.2}",
    )
    rows = list(rows_of(chosen, 50))
    with experiments.serving(chosen, tmp_path) as connection:
        earlier = ()
        for part in (rows[:23], rows[23:]):
            writer = SequenceWriter(connection.client, chosen, earlier)
            for row in part:
                writer.append(row)
            assert writer.flush(30)
            earlier = writer.unwritten
        items = experiments.all_items(connection)
    assert items[0][1].shape == ((n_step + 1, 2) if pack == 1 else (n_step + 1, pack, 2))
    assert labels([item[1][0] for item in items]) == labels(
        [row.observation for row in rows[:-n_step]]
    )
    for step_type, observation, _, _, reward, _ in items:
        real = step_type[:-1] != LAST
        np.testing.assert_array_equal(
            (observation[:-1] + np.array([0, 1]))[real], observation[1:][real]
        )
        np.testing.assert_array_equal(reward[:-1][real], observation[1:][real][:, 1])


def test_a_blocked_table_stops_the_writer_after_a_few_rows(tmp_path):
    small = [
        "actor.num_envs=4",
        "replay.min_size=40",
        "algorithm.batch_size=4",
        "learner.updates_per_call=1",
    ]
    chosen = experiments.make("Numbered-v0", "dqn", *small)
    with experiments.serving(chosen, tmp_path) as connection:
        writer, written = SequenceWriter(connection.client, chosen), 0

        def blocked():
            full = not can_insert(connection.info()[tables.EXPERIENCE])
            return full and not writer.has_room(1)

        for row in rows_of(chosen, 1000):
            if until(lambda: (writer.has_room(0.1) and "room") or blocked()) != "room":
                break
            writer.append(row)
            written += 1
        assert not writer.flush(0)
        writer.close()
    assert 18 <= written <= 40  # 10 items to the minimum size, 8 of slack, and two chunks.


def test_many_single_sequences_all_arrive_and_draw_no_warning_from_reverb(tmp_path, capfd):
    single = ["replay={sequences_per_item = 1, samples_per_insert = 0, min_size = 1}"]
    chosen = experiments.make("Numbered-v0", "dqn", "algorithm.n_step=1", *single)
    rows = list(rows_of(chosen, 21))
    with experiments.serving(chosen, tmp_path) as connection:
        writer = SequenceWriter(connection.client, chosen)
        for row in rows:
            assert writer.has_room(30)
            writer.append(row)
        assert writer.flush(30)
        items = experiments.all_items(connection)
    assert labels([item[1][0] for item in items]) == labels([r.observation for r in rows[:-1]])
    assert "pending items" not in capfd.readouterr().err
