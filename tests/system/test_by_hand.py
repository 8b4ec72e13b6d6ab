import itertools
import signal

import numpy as np
import pytest

from common.wire import tables
from common.wire.connection import inserts
from tests.support import experiments
from tests.support.processes import ENDLESS, rows, sets, summary, trains_on, until


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["server", "learner", "actor"]))[::2], ids="-".join
)
def test_the_three_start_in_any_order_and_all_end_with_the_run(cluster, order):
    flags = {"server": sets("stop.train_steps=300"), "learner": [], "actor": []}
    started = {}
    for role in order:
        started[role] = getattr(cluster, role)(*flags[role])
        if role == "server":
            started[role].says("Serving on port")
        else:
            started[role].says(
                "Connected to" if "server" in started else "Waiting for the replay server"
            )
    for command in started.values():
        command.ends_with(0)
    result = summary(cluster.learner_dir)
    assert (result["status"], result["train_steps"]) == ("finished", 300)
    # 300 updates of 32 at 8 samples an insert, give or take the minimum size and the slack.
    assert 1000 < result["env_steps"] < 1700
    assert not (cluster.server_dir / "policies").exists()


def test_warm_up_is_the_runs_and_each_actor_has_its_own_stream(cluster):
    short = [
        "--samples_per_insert=0",
        "--replay_buffer_capacity=1e5",
        "--min_table_size_before_sampling=1",
    ]
    cluster.server(*short, *sets("actor.initial_collect_steps=0"), env="Numbered-v0")
    connection = cluster.connect()
    for task, steps in [(1, 400), (2, 800), (1, 1200), (3, 1200)]:
        actor = cluster.actor(f"--initial_collect_steps={steps}", task=task)
        actor.says("Waiting for the learner's first weights")
        actor.send(signal.SIGTERM)
        actor.ends_with(143)
    firsts = np.concatenate([item[1][0] for item in experiments.all_items(connection)])
    assert 1200 <= len(firsts) < 1250
    assert len(np.unique(firsts, axis=0)) == len(firsts)


def test_weights_are_pulled_only_when_they_have_changed(cluster):
    cluster.server(*ENDLESS, *sets("replay.samples_per_insert=0", "eval.episodes=0"))
    learner, _ = cluster.learner(), cluster.actor()
    trains_on(cluster.learner_dir)
    learner.send(signal.SIGTERM)
    learner.ends_with(143)
    connection = cluster.connect()

    def pulls_after(items):
        target = inserts(connection.info(), tables.EXPERIENCE) + items
        until(lambda: inserts(connection.info(), tables.EXPERIENCE) > target)
        return connection.info()[tables.VARIABLES].rate_limiter_info.sample_stats.completed

    until(lambda: pulls_after(50) == pulls_after(50))  # The last push may yet be pulled.
    assert 0 < pulls_after(100) == pulls_after(100)


def test_an_actor_can_be_only_an_evaluator(cluster):
    cluster.server(*sets("stop.env_steps=1200"))
    evaluator = cluster.actor("--role=evaluate", task=7)
    evaluator.says("Connected to")
    cluster.actor("--role=collect")
    cluster.learner().ends_with(0)
    evaluator.ends_with(0, "scores")
    assert "Collecting" not in evaluator.output
    assert (
        rows(cluster.learner_dir)[-1]["eval_train_steps"]
        == summary(cluster.learner_dir)["train_steps"]
    )
