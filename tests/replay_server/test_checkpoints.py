import numpy as np
import pytest

from common.base.errors import UsageError
from common.flows.parts.sequence_writer import SequenceWriter
from common.wire import connection as connections
from common.wire import messages, tables
from replay_server.checkpoints import ReplayCheckpoints, Restored
from tests.support import experiments
from tests.support.experiments import labels, rows_of

BASE = ["Numbered-v0", "dqn", "algorithm.n_step=1", "actor.num_envs=4", "replay.min_size=4"]


def checkpoints_for(tmp_path, *assignments):
    chosen = experiments.make(*BASE, "replay.samples_per_insert=0", *assignments)
    scratch = tmp_path / f"scratch-{len(list(tmp_path.iterdir()))}"
    scratch.mkdir()
    return chosen, ReplayCheckpoints(tmp_path / "replay", scratch, chosen)


@pytest.fixture
def written(tmp_path):
    chosen, checkpoints = checkpoints_for(tmp_path)
    rows = list(rows_of(chosen, 101))
    with experiments.serving(chosen, tmp_path, checkpoints.checkpointer) as connection:
        writer = SequenceWriter(connection.client, chosen)
        for row in rows:
            writer.append(row)
        assert writer.flush(30)
        connection.send(tables.REPORTS, messages.Report("a", 0, "collect"))
        connection.insert(tables.STATE, [b"ended"])
        assert checkpoints.save(connection.client, "abc")
    return rows[:-1]


@pytest.mark.parametrize(("capacity", "items"), [(1000, 100), (120, 30)])
def test_the_newest_experience_comes_back_and_no_other_table(tmp_path, written, capacity, items):
    chosen, checkpoints = checkpoints_for(tmp_path, f"replay.capacity={capacity}")
    assert checkpoints.stage_newest() == Restored("abc", items)
    with experiments.serving(chosen, tmp_path, checkpoints.checkpointer) as connection:
        found, info = experiments.all_items(connection), connection.info()
    assert labels([item[1][0] for item in found]) == labels(
        [row.observation for row in written[-items:]]
    )
    assert [name for name, table in info.items() if table.current_size] == [tables.EXPERIENCE]
    assert info[tables.EXPERIENCE].max_size == capacity / 4


@pytest.mark.parametrize("ratio", [0.25, 1000])
def test_under_a_new_ratio_neither_side_starts_in_debt(tmp_path, written, ratio):
    chosen, checkpoints = checkpoints_for(tmp_path, f"replay.samples_per_insert={ratio}")
    checkpoints.stage_newest()
    with experiments.serving(chosen, tmp_path, checkpoints.checkpointer) as connection:
        table = connection.info()[tables.EXPERIENCE]
    assert np.isclose(table.rate_limiter_info.samples_per_insert, ratio)
    assert connections.can_insert(table) and connections.can_sample(table)


def test_a_restore_takes_todays_sampler_and_keeps_the_priorities(tmp_path):
    found = []
    for sampler in ("prioritized=true", "priority_exponent=1", "prioritized=false"):
        own = ["replay={sequences_per_item = 1, prioritized = true}", f"replay.{sampler}"]
        chosen, checkpoints = checkpoints_for(tmp_path, *own)
        restored = checkpoints.stage_newest()
        with experiments.serving(chosen, tmp_path, checkpoints.checkpointer) as connection:
            checkpoints.clear_scratch()
            writer = SequenceWriter(connection.client, chosen)
            for index, row in enumerate(rows_of(chosen, 0 if restored.items else 3)):
                writer.priority = 9.0**index
                writer.append(row)
            assert writer.flush(30) and checkpoints.save(connection.client, "abc")
            items = connection.client.sample(tables.EXPERIENCE, 50, emit_timesteps=False)
            found.append(next(4 * i.info.probability for i in items if i.info.priority == 81))
    assert found == pytest.approx([0.75, 0.9, 0.5])


def test_another_runs_replay_is_refused(tmp_path, written):
    with pytest.raises(UsageError, match=r"replay of another run: algorithm\.n_step"):
        checkpoints_for(tmp_path, "algorithm.n_step=2")[1].stage_newest()


def test_a_checkpoint_follows_a_folder_that_moves_while_reverb_writes_it(tmp_path):
    chosen, checkpoints = checkpoints_for(tmp_path)
    with experiments.serving(chosen, tmp_path, checkpoints.checkpointer) as connection:

        class Moving:
            def checkpoint(self):
                (tmp_path / "replay").rename(tmp_path / "moved")
                return connection.client.checkpoint()

        assert checkpoints.save(Moving(), "abc")
    assert not (tmp_path / "replay").exists() and list(tmp_path.glob("moved/replay_*"))
