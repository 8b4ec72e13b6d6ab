import contextlib

import numpy as np
import tensorflow as tf

from common import flows
from common.archive import episode, sampling
from common.archive.archive import Archive
from common.archive.episode import Layout
from common.flows.parts import dataset_loader
from common.spaces import Box, Discrete, Spaces
from common.wire import tables
from learner.input import transitions
from tests.support import archives, experiments

RECORDED = Spaces(Box((2,), "float32"), Discrete(2))


def record(folder, count):
    """Episode n has n % 7 + 1 steps that each pay 1, and terminates if n is even."""
    for first in range(0, count, 5):
        made = []
        for n in range(first, first + 5):
            steps = n % 7 + 1
            seen = [np.array([(n, t) for t in range(steps + 1)])]
            discount = np.append(np.ones(steps - 1), n % 2)
            made.append(
                Layout(RECORDED).build(episode.identify(n), seen, 0, np.ones(steps), discount)
            )
        archives.write(folder, RECORDED, made)
    return {(n, t) for n in range(count) for t in range(n % 7 + 1)}


@contextlib.contextmanager
def fed(tmp_path, *assignments):
    own = [f"dataset.uri={tmp_path / 'data'}", "actor.num_envs=4"]
    chosen = experiments.make(
        "Numbered-v0",
        "dqn",
        *own,
        "algorithm.batch_size=4",
        "learner.updates_per_call=1",
        *assignments,
    )
    made = flows.of(chosen).loader(30, 0)
    with experiments.serving(chosen, tmp_path, fill=made.fill) as connection:
        made.load(connection.client, lambda: None)
        yield chosen, made, connection


def steps_in(chosen, items):
    columns = [tf.constant(np.stack(column)) for column in zip(*items, strict=True)]
    rows = transitions.unpack(tf.nest.pack_sequence_as(flows.of(chosen).row_spec(), columns), 4)
    (before, _, after), is_step = transitions.n_step(rows, gamma=1.0)
    fields = before.observation, after.observation, after.reward, after.discount
    return [field.numpy()[is_step.numpy() > 0].tolist() for field in fields]


def test_held_out_episodes_never_reach_replay(tmp_path):
    recorded = record(tmp_path / "data", 30)
    episodes, count = sampling.for_a_run(Archive(str(tmp_path / "data"), 30), 0.2)
    held_out = {each.steps["observation"][0, 0] for each in episodes[:count]}
    with fed(tmp_path, "dataset.held_out=0.2") as (chosen, _, connection):
        before, *_ = steps_in(chosen, experiments.all_items(connection))
    assert len(held_out) == 6
    assert set(map(tuple, before)) == {(n, t) for n, t in recorded if n not in held_out}


def test_a_dataset_that_fits_is_loaded_once_and_every_step_is_right(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset_loader, "_GROUP_BYTES", 2000)
    recorded = record(tmp_path / "data", 30)
    with fed(tmp_path) as (chosen, made, connection):
        found = steps_in(chosen, experiments.all_items(connection))
        assert connection.info()[tables.EXPERIENCE].current_size == made.fill.items
    assert {tuple(before) for before in found[0]} == recorded
    assert len(found[0]) < 1.1 * len(recorded)
    for (n, t), after, reward, discount in zip(*found, strict=True):
        end = min(t + 3, n % 7 + 1)
        assert (after, reward, discount) == ([n, end], end - t, end <= n % 7 or n % 2)


def test_a_larger_one_streams_through_at_the_learners_pace(tmp_path):
    recorded, seen = record(tmp_path / "data", 60), set()
    with fed(tmp_path, "replay.capacity=40", "replay.samples_per_insert=4") as (
        chosen,
        made,
        connection,
    ):
        made.start(connection.client)
        for _ in range(200):
            items = connection.sample(tables.EXPERIENCE, 10)
            seen |= set(map(tuple, steps_in(chosen, items)[0]))
        table = connection.info()[tables.EXPERIENCE]
        assert table.current_size == 10 and table.rate_limiter_info.insert_stats.completed < 540
        made.check()
    assert seen == recorded


def test_a_prefill_does_not_wait_for_samples_and_earns_none(tmp_path):
    record(tmp_path / "data", 200)
    prefill = "dataset.prefill=true", "replay={samples_per_insert = 1, min_size = 1}"
    with fed(tmp_path, *prefill) as (_, made, connection):
        limiter = connection.info()[tables.EXPERIENCE].rate_limiter_info
    assert limiter.insert_stats.completed == made.fill.items > 200
    assert made.fill.items - limiter.min_diff == 8  # The slack of any run.
