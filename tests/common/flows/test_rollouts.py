from types import SimpleNamespace

import numpy as np
import tensorflow as tf

from common import flows
from common.environments import factory
from common.flows.parts.sequence_writer import SequenceWriter
from common.specs.rows import Row
from common.wire import tables
from learner.progress import Progress
from tests.support import experiments
from tests.support.processes import TOYS, rows, sets, summary, until

SHORT = ["actor.num_envs=2", "algorithm.rollout_steps=4", "algorithm.batch_size=8"]


def test_each_rollout_is_used_once_in_order_unless_it_is_stale(tmp_path):
    chosen = experiments.make(
        "Numbered-v0", "ppo", *SHORT, "algorithm.epochs=10", "algorithm.max_lag=2"
    )
    envs = factory.make_batch(chosen.config.env, chosen.spaces, 2, 0)
    flow = flows.of(chosen)
    consumer = SimpleNamespace(stage=list, item_specs=tf.nest.flatten(flow.row_spec()))
    versions = [100, 79, 80, 121, 100]  # The learner is at 100, and a call is 10 updates.
    with experiments.serving(chosen, tmp_path) as connection:
        writer, step = SequenceWriter(connection.client, chosen), envs.reset()
        for t in range(4 * len(versions) + 1):
            version = np.full(2, versions[max(0, t - 1) // 4])
            info = {"log_prob": np.full(2, t, np.float32), tables.WEIGHTS_STEP: version}
            action = np.zeros(2, np.int64)
            writer.append(Row.between(step, action, step := envs.step(action), info))
        assert not writer.flush(0.5)  # The queue is full.
        reader = flow.reader(connection, consumer, Progress(train_steps=100))
        taken = [until(lambda: reader.get(1))[3].numpy()[0, :, 0].tolist() for _ in range(3)]
        assert taken == [[0, 1, 2, 3, 4], [8, 9, 10, 11, 12], [16, 17, 18, 19, 20]]
        assert reader.gauges["stale_rollouts"] == 4
        assert reader.get(0.3) is None and not connection.info()[tables.EXPERIENCE].current_size
        reader.close()


def test_ppo_counts_its_steps_bounds_its_lag_and_outlives_each_process(start, tmp_path):
    settings = sets(*SHORT, "env.kwargs.journal=steps", "env.kwargs.delay=0.001", "eval.episodes=0")
    settings += sets(
        "metrics.interval_seconds=0.2", "checkpoint.interval_seconds=1", "algorithm.max_lag=2"
    )
    settings += sets("learner.xla=false", "algorithm.hidden_sizes=[16]")
    train = ["chorus", "train", TOYS, "--env=Numbered-v0", "--algorithm=ppo", "--root_dir=run"]
    run = tmp_path / "run"
    start(*train, *settings, "--num_actors=3", *sets("stop.env_steps=600")).ends_with(0)
    assert 600 <= (tmp_path / "steps").stat().st_size == summary(run)["env_steps"] < 600 + 3 * 2
    assert 0 < max(row.get("rollout_lag", 0) for row in rows(run)) <= 2

    command = start(*train, *settings, *sets("stop.env_steps=none"))
    for title in ("replay-server", "learner", "actor", None):
        goal = rows(run)[-1]["train_steps"] + 80
        until(lambda goal=goal: rows(run)[-1]["train_steps"] > goal, lambda: command.output)
        if title:
            command.child(f"chorus-{title}").kill()
    assert not list(run.glob("checkpoints/replay/replay_*"))
